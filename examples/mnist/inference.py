"""Classifies the test set with a trained model, and shows one of its answers.

The model runs as it is, compiled by chainer.compile_inference, or exported and then in ONNX Runtime.
"""

import argparse
import sys
from collections.abc import Callable

import numpy
from common import exit_on_bad_file, load_data, make_parser
from train_mnist import MLP

import chainer
import chainer.functions as F


def make_predictor(model: chainer.Link, args: argparse.Namespace) -> Callable[[numpy.ndarray], numpy.ndarray]:
    """A function from images to the probability of each class."""
    network = chainer.Sequential(model, F.softmax)
    example = numpy.zeros((1, 784), numpy.float32)
    if args.compile:
        return chainer.compile_inference(network, example, precision=args.compile)
    if args.onnx:
        import onnx_chainer

        with exit_on_bad_file():
            onnx_chainer.export(network, example, args.onnx, input_names="images", input_shapes=("N", 784))
        try:
            import onnxruntime
        except ImportError:
            sys.exit(f"wrote {args.onnx}, but running it needs ONNX Runtime: pip install onnxruntime")
        session = onnxruntime.InferenceSession(args.onnx)
        return lambda images: numpy.asarray(session.run(None, {"images": images})[0])

    def predict(images: numpy.ndarray) -> numpy.ndarray:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return chainer.backend.CpuDevice().send(network(args.device.send(images)).array)

    return predict


def main() -> None:
    parser = make_parser(__doc__, training=False)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", "-m", default="result/mlp.npz", help="a saved model")
    source.add_argument("--snapshot", "-s", help="a trainer's snapshot, to take the model from")
    way = parser.add_mutually_exclusive_group()
    way.add_argument(
        "--compile", nargs="?", const="float32", choices=["float32", "bfloat16", "int8"], help="compile it"
    )
    way.add_argument("--onnx", metavar="FILE", help="export it to this file, and run that")
    args = parser.parse_args()

    model = MLP(args.unit).to_device(args.device)
    with exit_on_bad_file():
        if args.snapshot:
            chainer.serializers.load_npz(args.snapshot, model, path="updater/model:main/predictor/")
        else:
            chainer.serializers.load_npz(args.model, model)

    _, test = load_data(args)
    x, t = chainer.dataset.concat_examples(test[:])
    probabilities = make_predictor(model, args)(x)

    image, label = test[0]
    for row in image.reshape(28, 28)[::2]:
        print("".join(" .+#"[round(3 * pixel)] for pixel in row.tolist()))
    first = probabilities[0]
    print(f"label {label}, predicted {int(first.argmax())} with probability {float(first.max()):.3f}")
    print(f"test accuracy {F.accuracy(probabilities, t).item():.4f}")


if __name__ == "__main__":
    main()
