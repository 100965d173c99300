"""Trains a new head on a frozen ResNet, from a folder of images with a subfolder for each class."""

import argparse
import json
import pathlib

import numpy as np
from model import DEFAULT_MODEL, find, load, read_image
from PIL import Image

import chainer
import chainer.links as L
from chainer import datasets, iterators, training
from chainer.training import extensions


def list_images(folder):
    """The names of the classes, and (path, label) pairs to train on and to hold out: every fifth of each class."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    names = sorted(path.name for path in folder.glob("[!._]*") if path.is_dir())
    if len(names) < 2:
        raise ValueError(f"{folder} must have a subfolder for each of two or more classes, but has {names}")
    train, held_out = [], []
    for label, name in enumerate(names):
        paths = sorted(path for path in (folder / name).rglob("[!.]*") if path.suffix.lower() in suffixes)
        if len(paths) < 2:
            raise ValueError(f"{folder / name} must have two or more images, but has {len(paths)}")
        for i, path in enumerate(paths):
            (train if i % 5 else held_out).append((path, np.int32(label)))
    return names, train, held_out


def finetune(model, config, folder, epochs=3, batchsize=16, rate=1e-2, unfreeze=False, device="native:0", out="result"):
    """Gives the model a head for the folder's classes. Returns their names, and the held-out loss before and after."""
    names, *parts = list_images(folder)
    train, held_out = (
        datasets.TransformDataset(part, lambda pair: (read_image(pair[0], config), pair[1])) for part in parts
    )

    model.freeze()
    model.fc = L.Linear(model.fc.W.shape[1], len(names), initialW=0)
    if unfreeze:
        model.layer4.unfreeze()
    classifier = L.Classifier(model)
    groups = {"*/layer4/*": {"alpha": rate / 100}, "*/b": {"weight_decay": 0}}
    optimizer = chainer.optimizers.AdamW(rate, weight_decay=0.01).setup(classifier, groups)

    updater = training.StandardUpdater(iterators.SerialIterator(train, batchsize), optimizer, device=device)
    trainer = training.Trainer(updater, (epochs, "epoch"), out)
    batches = iterators.SerialIterator(held_out, batchsize, repeat=False, shuffle=False)
    log = extensions.LogReport()
    columns = ["epoch", "main/loss", "validation/main/loss", "validation/main/accuracy"]
    for extension in extensions.Evaluator(batches, classifier, device=device), log, extensions.PrintReport(columns):
        trainer.extend(extension, call_before_training=True)
    trainer.run()
    return names, log.log[0]["validation/main/loss"], log.log[-1]["validation/main/loss"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("images", type=pathlib.Path, help="a folder with a subfolder for each class")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--epochs", "-e", type=int, default=3, help="passes over the images")
    parser.add_argument("--batchsize", "-b", type=int, default=16, help="images in a batch")
    parser.add_argument("--rate", type=float, default=1e-2, help="AdamW's step size")
    parser.add_argument("--unfreeze", action="store_true", help="train the last stage too, at a hundredth of the rate")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result/resnet", help="folder for the tuned model")
    args = parser.parse_args()

    model, config = load(find(args.model))
    chainer.seed(0)
    options = args.epochs, args.batchsize, args.rate, args.unfreeze, args.device, args.out
    names, before, after = finetune(model, config, args.images, *options)
    chainer.serializers.save_pretrained(args.out, model)
    (args.out / "config.json").write_text(json.dumps(config | {"num_classes": len(names), "label_names": names}))
    print(f"held-out loss before {before:.3f}, after {after:.3f}")


if __name__ == "__main__":
    main()
