"""The command-line options and the data that the MNIST examples share."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

import chainer
from chainer import datasets


def make_parser(description: str | None, training: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    if training:
        parser.add_argument("--batchsize", "-b", type=positive, default=100, help="images in a batch")
        parser.add_argument("--epoch", "-e", type=positive, default=20, help="passes over the training set")
        parser.add_argument("--seed", type=int, help="makes the run repeatable")
    parser.add_argument("--unit", "-u", type=positive, default=1000, help="units in each hidden layer")
    parser.add_argument("--device", "-d", type=device, default="native:0", help="native:0, @numpy, cuda:0, ...")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--dataset", choices=["mnist", "fashion"], help="download a full dataset")
    source.add_argument("--data", metavar="DIR", help="read the four IDX files in a folder")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def device(name: str) -> chainer.backend.Device:
    try:
        return chainer.get_device(name)
    except Exception as error:
        raise argparse.ArgumentTypeError(str(error)) from error


@contextlib.contextmanager
def exit_on_bad_file() -> Iterator[None]:
    """The errors of Chainer's readers name the file and the cause, so one line says it all."""
    try:
        yield
    except (OSError, KeyError, ValueError) as error:
        sys.exit(f"error: {error.args[0] if isinstance(error, KeyError) else getattr(error, 'reason', error)}")


def load_data(args: argparse.Namespace) -> tuple[datasets.TupleDataset, datasets.TupleDataset]:
    """The training and test sets, of (784 pixels, label)."""
    with exit_on_bad_file():
        if args.dataset:
            return datasets.get_mnist() if args.dataset == "mnist" else datasets.get_fashion_mnist()
        if args.data:
            sets = datasets.read_mnist(args.data)
            if (top := max(label for examples in sets for _, label in examples)) > 9:
                raise ValueError(f"{args.data} has the label {top}, but the network has ten classes, 0 to 9")
            return sets
    print("Using the 5,000 MNIST digits that ship with the package; --dataset mnist downloads all 70,000.")
    return datasets.get_mnist_sample()
