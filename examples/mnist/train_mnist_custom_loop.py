"""Trains the same network as train_mnist.py, with a loop written by hand."""

import os

import numpy
from common import load_data, make_parser
from train_mnist import MLP

import chainer
import chainer.functions as F
from chainer.dataset import concat_examples
from chainer.iterators import SerialIterator


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--out", "-o", default="result", help="folder for the trained model")
    args = parser.parse_args()
    numpy.random.seed(args.seed)
    train, test = load_data(args)

    model = MLP(args.unit).to_device(args.device)
    optimizer = chainer.optimizers.Adam().setup(model)

    for epoch in range(1, args.epoch + 1):
        total_loss = 0.0
        for batch in SerialIterator(train, args.batchsize, repeat=False):
            x, t = concat_examples(batch, args.device)
            loss = F.softmax_cross_entropy(model(x), t)
            model.cleargrads()
            loss.backward()
            optimizer.update()
            total_loss += loss.item() * len(batch)

        correct = 0.0
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            for batch in SerialIterator(test, args.batchsize, repeat=False, shuffle=False):
                x, t = concat_examples(batch, args.device)
                correct += F.accuracy(model(x), t).item() * len(batch)
        print(f"epoch {epoch}: loss {total_loss / len(train):.4f}, test accuracy {correct / len(test):.4f}")

    os.makedirs(args.out, exist_ok=True)
    chainer.serializers.save_npz(os.path.join(args.out, "mlp.npz"), model)


if __name__ == "__main__":
    main()
