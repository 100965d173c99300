"""What Trainer, SerialIterator and concat_examples add to a bare loop over slices, in time and in memory.

The model is the MNIST example's 784-1000-1000-10 network, with Adam at batch 100. Epochs of the two loops alternate
within one run, so that both see the same machine. The trainer's time includes shuffling and writing its log.
For the timing, the shipped digits are repeated to MNIST's 60,000.
"""

import argparse
import gc
import resource
import statistics
import sys
import tempfile
import timeit
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import training
from chainer.training import extensions

BATCH, EXAMPLES = 100, 60_000


def make_optimizer(device: Any) -> Any:
    layers = chainer.Sequential(L.Linear(784, 1000), F.relu, L.Linear(1000, 1000), F.relu, L.Linear(1000, 10))
    return chainer.optimizers.Adam().setup(L.Classifier(layers).to_device(device))


def make_trainer(optimizer: Any, dataset: Any, epochs: int, out: str) -> training.Trainer:
    iterator = chainer.iterators.SerialIterator(dataset, BATCH)
    updater = training.StandardUpdater(iterator, optimizer, device=optimizer.target.device)
    return training.Trainer(updater, (epochs, "epoch"), out, [extensions.LogReport()])


def time_epochs(device: Any, dataset: Any, rounds: int, out: str) -> tuple[list[float], list[float]]:
    """The seconds of each epoch in the bare loop and in the trainer. Both train the same model."""
    optimizer = make_optimizer(device)
    x, t = chainer.dataset.concat_examples(dataset[:], device)

    def bare_epoch() -> None:
        for i in range(0, len(x), BATCH):
            optimizer.update(optimizer.target, x[i : i + BATCH], t[i : i + BATCH])

    bare_epoch()
    bare, trained = [], []
    for _ in range(rounds):
        bare.append(timeit.timeit(bare_epoch, gc.enable, number=1))
        trained.append(timeit.timeit(make_trainer(optimizer, dataset, 1, out).run, gc.enable, number=1))
    return bare, trained


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="native:0")
    parser.add_argument("--rounds", type=int, default=9, help="epochs of each loop")
    args = parser.parse_args()
    device = chainer.get_device(args.device)
    dataset, _ = chainer.datasets.get_mnist_sample()
    steps = len(dataset) // BATCH

    with tempfile.TemporaryDirectory() as out:
        # Memory first, while the peak is this run's own.
        peaks: list[float] = []
        trainer = make_trainer(make_optimizer(device), dataset, 20, out)
        trainer.extend(lambda _: peaks.append(peak_megabytes()), trigger=(1, "epoch"))
        trainer.run()
        print(f"peak memory: {peaks[1]:.1f} MB after {2 * steps} iterations, {peaks[-1]:.1f} MB after {20 * steps}")
        full = chainer.datasets.TupleDataset(*chainer.dataset.concat_examples(dataset[:] * (EXAMPLES // len(dataset))))
        bare, trained = time_epochs(device, full, args.rounds, out)
    steps = len(full) // BATCH
    for name, seconds in [("bare loop", bare), ("trainer", trained)]:
        print(
            f"{name}: {1000 * statistics.median(seconds) / steps:.3f} ms a step, best {1000 * min(seconds) / steps:.3f}"
        )
    print(f"ratio: {statistics.median(a / b for a, b in zip(trained, bare)):.3f} (median of {args.rounds} pairs)")


if __name__ == "__main__":
    main()
