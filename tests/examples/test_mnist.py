import json

import numpy as np
import pytest
from toy_runs import DEVICES


@pytest.fixture
def run(example):
    return lambda script, *arguments: example(f"mnist/{script}", "--unit", "50", *arguments)


@pytest.mark.parametrize("device", DEVICES)
def test_training_resuming_and_inference(run, tmp_path, device):
    out = tmp_path / "result"
    assert "5,000 MNIST digits" in run("train_mnist.py", "-d", device, "-e", "2", "-f", "1", "--seed", "0")
    accuracy = json.loads((out / "log").read_text())[-1]["validation/main/accuracy"]
    assert accuracy > 0.75 and (out / "loss.png").exists() and (out / "accuracy.png").exists()
    for source in ([], ["--snapshot", "result/snapshot_iter_80"]):
        assert run("inference.py", "-d", device, *source).endswith(f"test accuracy {accuracy:.4f}\n")
    for way in (["--compile"], ["--compile", "int8"], ["--onnx", "mlp.onnx"]):
        assert float(run("inference.py", "-d", device, *way).split()[-1]) == pytest.approx(accuracy, abs=0.005)
    assert (tmp_path / "mlp.onnx").exists()
    run("train_mnist.py", "-d", device, "-e", "2", "-r", "result/snapshot_iter_40", "-o", "again")
    with np.load(out / "mlp.npz") as whole, np.load(tmp_path / "again" / "mlp.npz") as resumed:
        np.testing.assert_equal(dict(resumed), dict(whole))


@pytest.mark.parametrize("script", ["train_mnist_custom_loop.py", "train_mnist_chainerx.py"])
def test_the_other_loops_learn(run, script):
    assert float(run(script, "-e", "3", "--seed", "0").split()[-1]) > 0.75


@pytest.mark.parametrize(
    ("option", "named"), [("--data", "nowhere/train-images-idx3-ubyte is missing"), ("--resume", "'nowhere'")]
)
def test_a_missing_file_gets_one_line(run, option, named):
    with pytest.raises(SystemExit, match=f"^error: .*{named}[^\n]*$"):
        run("train_mnist.py", option, "nowhere")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_static_graph_trains_to_the_same_weights(run, tmp_path, device):
    for out, flags in [("eager", []), ("static", ["--static"])]:
        run("train_mnist.py", "-d", device, "-e", "1", "--seed", "0", "-o", out, *flags)
    with np.load(tmp_path / "eager" / "mlp.npz") as eager, np.load(tmp_path / "static" / "mlp.npz") as static:
        for key in eager:
            np.testing.assert_allclose(static[key], eager[key], atol=1e-5)
