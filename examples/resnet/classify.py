"""Names the likeliest class of each image."""

import argparse

import numpy as np
from model import DEFAULT_MODEL, find, load, read_image

import chainer
import chainer.functions as F


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("images", nargs="+", help="files")
    parser.add_argument("--model", "-m", default=DEFAULT_MODEL, help="a name on the Hugging Face hub, or a folder")
    args = parser.parse_args()

    model, config = load(find(args.model))
    names = config.get("label_names", range(config["num_classes"]))
    for path in args.images:
        with chainer.no_backprop_mode():
            shares = F.softmax(model(read_image(path, config)[None])).array[0]
        print(f"{path}: {names[np.argmax(shares)]} ({shares.max():.0%})")


if __name__ == "__main__":
    main()
