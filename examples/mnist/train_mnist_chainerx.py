"""Trains the same network with only chainerx's arrays and their gradients: no links, no optimizer, no trainer."""

import itertools

import numpy
from common import load_data, make_parser

import chainerx as cx
from chainer.dataset import concat_examples

LEARNING_RATE = 0.2

Layer = tuple[cx.ndarray, cx.ndarray]


def make_layer(n_in: int, n_out: int) -> Layer:
    weights = cx.array(numpy.random.normal(0, n_in**-0.5, (n_out, n_in)), "float32")
    return weights.require_grad(), cx.zeros(n_out, "float32").require_grad()


def predict(layers: list[Layer], x: cx.ndarray) -> cx.ndarray:
    for layer in layers[:-1]:
        x = cx.relu(cx.linear(x, *layer))
    return cx.linear(x, *layers[-1])


def main() -> None:
    parser = make_parser(__doc__)
    args = parser.parse_args()
    if args.device.xp is not cx:
        parser.error("this example needs a chainerx device, such as native:0")
    args.device.use()
    numpy.random.seed(args.seed)
    (images, labels), (test_images, test_labels) = (concat_examples(part[:]) for part in load_data(args))

    layers = [make_layer(*sizes) for sizes in itertools.pairwise([784, args.unit, args.unit, 10])]
    for epoch in range(1, args.epoch + 1):
        order = numpy.random.permutation(len(images))
        for start in range(0, len(order), args.batchsize):
            batch = order[start : start + args.batchsize]
            loss = cx.softmax_cross_entropy(predict(layers, cx.array(images[batch])), cx.array(labels[batch])).mean()
            loss.backward()
            for parameter in itertools.chain(*layers):
                values = parameter.as_grad_stopped()  # The same memory, outside the graph.
                values -= LEARNING_RATE * parameter.grad
                parameter.cleargrad()

        with cx.no_backprop_mode():
            guesses = predict(layers, cx.array(test_images)).argmax(axis=1)
        print(f"epoch {epoch}: test accuracy {(cx.to_numpy(guesses) == test_labels).mean():.4f}")


if __name__ == "__main__":
    main()
