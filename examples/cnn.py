"""Trains a small convolutional network on the 5,000 MNIST digits that ship with the package."""

import argparse
import math

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import iterators, training
from chainer.training import extensions


class Block(chainer.Chain):
    def __init__(self, channels):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(None, channels, 3, pad="same", nobias=True)
            self.norm = L.BatchNormalization(channels)

    def forward(self, x):
        return F.max_pooling_2d(F.relu(self.norm(self.conv(x))), 2)


def smoothed_loss(y, t):
    return F.softmax_cross_entropy(y, t, label_smoothing=0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epoch", "-e", type=int, default=10, help="passes over the data; 1 for a brief run")
    parser.add_argument("--device", "-d", default="native:0", help="native:0, @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", default="result", help="folder for the log")
    args = parser.parse_args()
    chainer.seed(0)
    train, test = chainer.datasets.get_mnist_sample(ndim=3)
    batchsize = 50

    network = chainer.Sequential(Block(16), Block(32), Block(64), F.dropout, L.Linear(None, 10))
    print(chainer.summarize(network, train[0][0][None]))
    model = L.Classifier(network, lossfun=smoothed_loss).to_device(args.device)
    optimizer = chainer.optimizers.Adam(5e-3).setup(model)

    updater = training.StandardUpdater(iterators.SerialIterator(train, batchsize), optimizer, device=args.device)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), args.out)
    steps = math.ceil(args.epoch * len(train) / batchsize)
    trainer.extend(extensions.WarmupCosineShift("alpha", warmup=steps // 10, total=steps))
    test_batches = iterators.SerialIterator(test, 200, repeat=False, shuffle=False)
    trainer.extend(extensions.Evaluator(test_batches, model, device=args.device))
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.PrintReport(["epoch", "elapsed_time", "main/loss", "validation/main/accuracy"]))
    trainer.run()


if __name__ == "__main__":
    main()
