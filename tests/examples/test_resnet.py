"""The ResNet example, on a narrow random model and against its PyTorch twin."""

import json

import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")

SETTINGS = {"input_size": [3, 32, 32], "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.25] * 3}
CONFIG = {"architecture": "resnet18", "num_classes": 5, "num_features": 32, "pretrained_cfg": SETTINGS}


@pytest.fixture
def folder(load_example, tmp_path):
    import safetensors.torch

    torch.manual_seed(0)
    model = load_example("resnet/reference.py")["ResNet"](CONFIG)
    model(torch.randn(4, 3, 32, 32))  # Moves the running statistics.
    (folder := tmp_path / "tiny").mkdir()
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture
def images(tmp_path):
    for name, mode, level in ("dark ones", "L", 20), ("light", "RGBA", 230):
        (tmp_path / "images" / name).mkdir(parents=True)
        for i in range(6):
            Image.new("L", (40, 30 + i), level + i).convert(mode).save(tmp_path / "images" / name / f"{i}.PNG")
    for junk in ".hidden/0.png", "light/._0.png", "light/Thumbs.db", "notes.txt":
        (tmp_path / "images" / junk).parent.mkdir(exist_ok=True)
        (tmp_path / "images" / junk).write_text("not an image")
    return tmp_path / "images"


def test_the_logits_are_pytorchs(load_example, folder, device):
    model, _ = load_example("resnet/model.py")["load"](folder)
    x = torch.randn(2, 3, 37, 32)
    expected = load_example("resnet/reference.py")["load"](folder)(x).detach()
    np.testing.assert_allclose(np.asarray(model.to_device(device)(device.send(x.numpy()))), expected, atol=1e-5)


@pytest.mark.parametrize("options", [(), ("--unfreeze", "--device", "@numpy")])
def test_fine_tuning_tells_dark_from_light(example, load_example, folder, images, tmp_path, options):
    options = "--model", folder, "--epochs", 25, "--batchsize", 8, "--rate", 0.1, "--out", "tuned", *options
    *_, before, _, after = example("resnet/finetune.py", images, *options).split()
    assert float(after) < float(before.rstrip(",")) / 2
    assert ": dark ones (" in example("resnet/classify.py", images / "dark ones/0.PNG", "--model", "tuned")
    old, new = (load_example("resnet/reference.py")["load"](each).state_dict() for each in (folder, tmp_path / "tuned"))
    changed = {key.partition(".")[0] for key in old if not torch.equal(old[key], new[key])}
    assert changed == ({"fc", "layer4"} if "--unfreeze" in options else {"fc"})


def test_a_folder_without_classes_is_refused(example, folder, images):
    with pytest.raises(ValueError, match="a subfolder for each of two or more classes"):
        example("resnet/finetune.py", images / "light", "--model", folder)
