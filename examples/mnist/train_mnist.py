"""Trains a multilayer perceptron on MNIST with a Trainer."""

import os

import numpy
from common import exit_on_bad_file, load_data, make_parser

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import training
from chainer.training import extensions


class MLP(chainer.Chain):
    def __init__(self, n_units: int, n_out: int = 10) -> None:
        super().__init__()
        with self.init_scope():
            self.l1 = L.Linear(None, n_units)  # The input size is taken from the first batch.
            self.l2 = L.Linear(n_units, n_units)
            self.l3 = L.Linear(n_units, n_out)

    def forward(self, x: chainer.Variable) -> chainer.Variable:
        return self.l3(F.relu(self.l2(F.relu(self.l1(x)))))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--out", "-o", default="result", help="folder for the log, plots and last two snapshots")
    parser.add_argument("--frequency", "-f", type=int, default=-1, help="epochs between snapshots; -1: only the last")
    parser.add_argument("--resume", "-r", metavar="FILE", help="go on from this snapshot")
    parser.add_argument("--autoload", action="store_true", help="go on from the newest snapshot under --out")
    parser.add_argument("--static", action="store_true", help="replay whole steps, as chainer.static_update does")
    args = parser.parse_args()
    numpy.random.seed(args.seed)
    train, test = load_data(args)

    # A Classifier computes the loss of its predictor's output, and reports that and the accuracy.
    model = L.Classifier(MLP(args.unit))
    model.to_device(args.device)
    optimizer = chainer.optimizers.Adam().setup(model)

    train_iter = chainer.iterators.SerialIterator(train, args.batchsize)
    test_iter = chainer.iterators.SerialIterator(test, args.batchsize, repeat=False, shuffle=False)
    updater = training.StandardUpdater(train_iter, optimizer, device=args.device, static=args.static)
    trainer = training.Trainer(updater, (args.epoch, "epoch"), out=args.out)

    losses = ["main/loss", "validation/main/loss"]
    accuracies = ["main/accuracy", "validation/main/accuracy"]
    trainer.extend(extensions.Evaluator(test_iter, model, device=args.device))
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.PrintReport(["epoch", *losses, *accuracies, "elapsed_time"]))
    trainer.extend(extensions.PlotReport(losses, "epoch", filename="loss.png"))
    trainer.extend(extensions.PlotReport(accuracies, "epoch", filename="accuracy.png"))
    trainer.extend(extensions.ProgressBar(update_interval=10))
    frequency = args.frequency if args.frequency > 0 else args.epoch
    trainer.extend(extensions.snapshot(n_retains=2, autoload=args.autoload), trigger=(frequency, "epoch"))

    if args.resume:
        with exit_on_bad_file():
            chainer.serializers.load_npz(args.resume, trainer)
    trainer.run()
    chainer.serializers.save_npz(os.path.join(args.out, "mlp.npz"), model.predictor)


if __name__ == "__main__":
    main()
