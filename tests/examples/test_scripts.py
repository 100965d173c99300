"""Each one-file example learns in a brief run, on NumPy and core Variables."""

import json
import re

import matplotlib.image
import pytest

each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])


def figures(label, printed):
    return [float(number) for number in re.findall(rf"{label} (\S+?),?\s", printed)]


@each_device
def test_cnn(example, tmp_path, device):
    assert "Total: 33,658 parameters" in example("cnn.py", "--epoch", 1, "--device", device)
    assert json.loads((tmp_path / "result/log").read_text())[-1]["validation/main/accuracy"] > 0.8


@each_device
def test_vae(example, device):
    first, second = figures("test loss", example("vae.py", "--epoch", 2, "--device", device))
    assert second < min(first, 170)  # The mean digit costs over 200.
    assert matplotlib.image.imread("result/vae.png").shape[:2] == (6 * 28, 12 * 28)


@each_device
def test_gan(example, tmp_path, device):
    distances = figures("distance", example("gan.py", "--steps", 300, "--device", device))
    assert distances[-1] < distances[0] / 3
    assert (tmp_path / "result/gan.png").exists()


@each_device
def test_char_lstm(example, tmp_path, device):
    sentence = "the quick brown fox jumps over the lazy dog; "
    (tmp_path / "fox.txt").write_text(sentence * 50)
    printed = example("char_lstm.py", "--text", "fox.txt", "--steps", 100, "--unit", 48, "--device", device)
    assert figures("character", printed)[-1] < 0.3
    assert sentence in printed


def test_char_lstm_on_its_own_text(example):
    first, last = figures("character", example("char_lstm.py", "--steps", 50, "--unit", 48))
    assert last < first - 2


def test_meta_learning(example):
    printed = example("meta_learning.py", "--steps", 1000)
    assert figures("after", printed)[-1] < figures("before adapting", printed)[-1] / 2


@each_device
def test_custom_function(example, device):
    assert example("custom_function.py", "--device", device).endswith("So does the second.\n")
