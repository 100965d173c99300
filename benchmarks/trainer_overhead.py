"""What Trainer, SerialIterator and concat_examples add to a bare loop over slices, in time and in memory.

The model is the MNIST example's 784-1000-1000-10 network, with Adam at batch 100. The two loops take turns of 20
steps, so that both see the same machine. The trainer's time includes shuffling and writing its log.
For the timing, the shipped digits are repeated to MNIST's 60,000.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from typing import Any

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import training
from chainer.training import extensions

BATCH, EXAMPLES, TURN = 100, 60_000, 20


def make_optimizer(device: Any) -> Any:
    layers = chainer.Sequential(L.Linear(784, 1000), F.relu, L.Linear(1000, 1000), F.relu, L.Linear(1000, 10))
    return chainer.optimizers.Adam().setup(L.Classifier(layers).to_device(device))


def make_trainer(optimizer: Any, dataset: Any, stop: Any, out: str) -> training.Trainer:
    iterator = chainer.iterators.SerialIterator(dataset, BATCH)
    updater = training.StandardUpdater(iterator, optimizer, device=optimizer.target.device)
    return training.Trainer(updater, stop, out, [extensions.LogReport()])


def time_epoch(optimizer: Any, dataset: Any, out: str) -> tuple[float, float]:
    """The seconds of an epoch in the bare loop and in the trainer. Both train the same model."""
    x, t = chainer.dataset.concat_examples(dataset[:], optimizer.target.device)
    one_epoch = training.triggers.IntervalTrigger(1, "epoch")
    bare = 0.0

    def take_turn_then_ask(trainer: training.Trainer) -> bool:
        nonlocal bare
        done = trainer.updater.iteration
        if done and done % TURN == 0:
            start = time.perf_counter()
            for i in range((done - TURN) * BATCH, done * BATCH, BATCH):
                optimizer.update(optimizer.target, x[i : i + BATCH], t[i : i + BATCH])
            bare += time.perf_counter() - start
        return one_epoch(trainer)

    trainer = make_trainer(optimizer, dataset, take_turn_then_ask, out)
    start = time.perf_counter()
    trainer.run()
    return bare, time.perf_counter() - start - bare


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="native:0")
    parser.add_argument("--rounds", type=int, default=5, help="epochs of each loop")
    args = parser.parse_args()
    device = chainer.get_device(args.device)
    dataset, _ = chainer.datasets.get_mnist_sample()
    steps = len(dataset) // BATCH

    with tempfile.TemporaryDirectory() as out:
        # Memory first, while the peak is this run's own.
        peaks: list[float] = []
        trainer = make_trainer(make_optimizer(device), dataset, (20, "epoch"), out)
        trainer.extend(lambda _: peaks.append(peak_megabytes()), trigger=(1, "epoch"))
        trainer.run()
        print(f"peak memory: {peaks[1]:.1f} MB after {2 * steps} iterations, {peaks[-1]:.1f} MB after {20 * steps}")
        full = chainer.datasets.TupleDataset(*chainer.dataset.concat_examples(dataset[:] * (EXAMPLES // len(dataset))))
        optimizer = make_optimizer(device)
        bare, trained = zip(*(time_epoch(optimizer, full, out) for _ in range(args.rounds)))
    steps = len(full) // BATCH
    for name, seconds in [("bare loop", bare), ("trainer", trained)]:
        print(
            f"{name}: {1000 * statistics.median(seconds) / steps:.3f} ms a step, best {1000 * min(seconds) / steps:.3f}"
        )
    print(f"ratio: {statistics.median(a / b for a, b in zip(trained, bare)):.3f} (median of {args.rounds} pairs)")


if __name__ == "__main__":
    main()
