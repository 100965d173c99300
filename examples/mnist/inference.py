"""Classifies the test set with a trained model, and shows one of its answers."""

from common import exit_on_bad_file, load_data, make_parser
from train_mnist import MLP

import chainer
import chainer.functions as F


def main() -> None:
    parser = make_parser(__doc__, training=False)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", "-m", default="result/mlp.npz", help="a saved model")
    source.add_argument("--snapshot", "-s", help="a trainer's snapshot, to take the model from")
    args = parser.parse_args()

    model = MLP(args.unit).to_device(args.device)
    with exit_on_bad_file():
        if args.snapshot:
            chainer.serializers.load_npz(args.snapshot, model, path="updater/model:main/predictor/")
        else:
            chainer.serializers.load_npz(args.model, model)

    _, test = load_data(args)
    x, t = chainer.dataset.concat_examples(test[:], args.device)
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        probabilities = F.softmax(model(x))

    image, label = test[0]
    for row in image.reshape(28, 28)[::2]:
        print("".join(" .+#"[round(3 * pixel)] for pixel in row.tolist()))
    first = probabilities.array[0]
    print(f"label {label}, predicted {int(first.argmax())} with probability {float(first.max()):.3f}")
    print(f"test accuracy {F.accuracy(probabilities, t).item():.4f}")


if __name__ == "__main__":
    main()
