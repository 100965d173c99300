"""Checks the logits against PyTorch's, before and after fine-tuning on drawn shapes, and that the loss falls.

It needs `pip install torch` besides the `pretrained` extra.
"""

import argparse
import json
import pathlib
import sys
import tempfile

import numpy as np
import reference
import torch
from finetune import finetune
from model import DEFAULT_MODEL, find, load, read_image
from PIL import Image, ImageDraw

import chainer

TOLERANCE = 1e-3


def draw_shapes(folder, count):
    for shape in "ellipse", "rectangle":
        (folder / shape).mkdir(parents=True)
        for i in range(count):
            image = Image.new("RGB", (128, 128), tuple(np.random.randint(0, 100, 3)))
            box = [*np.random.randint(5, 45, 2), *np.random.randint(80, 120, 2)]
            getattr(ImageDraw.Draw(image), shape)(box, fill=tuple(np.random.randint(130, 256, 3)))
            image.save(folder / shape / f"{i}.png")


def logits_agree(model, folder, images):
    with torch.no_grad(), chainer.no_backprop_mode():
        expected = reference.load(folder)(torch.from_numpy(images)).numpy()
        error = np.abs(np.asarray(model(model.device.send(images))) - expected).max()
    print(f"largest difference in {expected.shape} logits: {error:.1e}")
    return error < TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    args = parser.parse_args()
    source = find(args.model)
    model, config = load(source)
    chainer.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        shapes, tuned = pathlib.Path(scratch, "shapes"), pathlib.Path(scratch, "tuned")
        draw_shapes(shapes, 20)
        images = np.stack([read_image(path, config) for path in sorted(shapes.glob("*/[01].png"))])
        passed = logits_agree(model.to_device(args.device), source, images)
        names, before, after = finetune(model, config, shapes, unfreeze=True, device=args.device, out=str(tuned))
        chainer.serializers.save_pretrained(tuned, model)
        (tuned / "config.json").write_text(json.dumps(config | {"num_classes": len(names)}))
        passed &= logits_agree(model, tuned, images)
    if not (passed and after < before):
        sys.exit("failed")
    print("passed")


if __name__ == "__main__":
    main()
