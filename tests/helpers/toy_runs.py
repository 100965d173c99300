"""Small models, datasets and trainers for the tests of saving and training. Worker processes import it too."""

import os
import random
import signal
import sys
import time

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import training
from chainer.serializers.npz import serialize
from chainer.training import extensions, triggers

DEVICES = ["@numpy", "native:0"]


def state_of(obj):
    return {key: array.copy() for key, array in serialize(obj).items()}


def assert_same_state(actual, expected):
    actual, expected = state_of(actual), state_of(expected)
    assert actual.keys() == expected.keys()
    for key in expected:
        np.testing.assert_array_equal(actual[key], expected[key], key)
        assert actual[key].dtype == expected[key].dtype, key


def mlp(seed=0, device="@numpy", n_out=2):
    rng = np.random.RandomState(seed)
    model = chainer.Sequential(L.Linear(3, 5), F.tanh, L.Linear(5, n_out))
    for _, param in sorted(model.namedparams()):
        param.array[...] = rng.uniform(-1, 1, param.shape)
    return model.to_device(device)


def examples(n=12, seed=7):
    rng = np.random.RandomState(seed)
    return chainer.datasets.TupleDataset(rng.randn(n, 3).astype("f"), rng.randint(0, 2, n).astype("i"))


def make_trainer(out, stop=(2, "epoch"), predictor=None, optimizer=None, iterator=None):
    """By default, three iterations make an epoch."""
    predictor = mlp() if predictor is None else predictor
    optimizer = (optimizer or chainer.optimizers.SGD(0.5)).setup(L.Classifier(predictor))
    iterator = iterator or chainer.iterators.SerialIterator(examples(), 4, shuffle=False)
    return training.Trainer(training.StandardUpdater(iterator, optimizer, device=predictor.device), stop, out)


def model_of(trainer):
    return trainer.updater.get_optimizer("main").target


class Faulty(chainer.dataset.DatasetMixin):
    """Eight examples, each its worker's process id. The sixth raises, kills its reader, or never arrives."""

    def __init__(self, fault=None):
        self.fault = fault

    def __len__(self):
        return 8

    def get_example(self, i):
        if i == 5 and self.fault == "raise":
            raise LookupError("example five is unreadable")
        if i == 5 and self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if i == 5 and isinstance(self.fault, float):
            time.sleep(self.fault)
        return os.getpid()


def jitter(example):
    x, t = example
    return (x + 0.1 * np.random.randn(3) + 0.1 * random.random()).astype("f"), t


def failing_save(path, target):
    raise OSError("the disk is full")


def dying_save(path, target):
    os.kill(os.getpid(), signal.SIGKILL)


def eventful_trainer(out, device, seed, iterator="serial"):
    """A run with every kind of state: noise, shuffling, lazy layers, two schedules and early stopping."""
    np.random.seed(seed)
    random.seed(seed)
    model = chainer.Sequential(
        L.Linear(None, 8, nobias=True), L.BatchNormalization(axis=0), F.tanh, F.dropout, L.Linear(None, 2)
    ).to_device(device)
    data = chainer.datasets.TransformDataset(examples(22), jitter)
    batches = {
        "serial": lambda: chainer.iterators.SerialIterator(data, 4),
        "threads": lambda: chainer.iterators.MultithreadIterator(examples(22), 4, n_threads=2),
        "processes": lambda: chainer.iterators.MultiprocessIterator(data, 4, n_processes=2, n_prefetch=3),
    }[iterator]()
    stop = triggers.EarlyStoppingTrigger((2, "iteration"), "validation/main/loss", 9, max_trigger=(60, "iteration"))
    trainer = make_trainer(out, stop, model, chainer.optimizers.Adam(0.05), batches)
    held_out = chainer.iterators.SerialIterator(examples(8, seed=1), 4, repeat=False)
    trainer.extend(extensions.Evaluator(held_out, model_of(trainer), device=device), trigger=(2, "iteration"))
    trainer.extend(extensions.StepShift("alpha", 0.9, 2), trigger=(3, "iteration"))
    trainer.extend(extensions.ExponentialShift("alpha", 0.5), trigger=(1, "epoch"))
    trainer.extend(extensions.LogReport(postprocess=lambda entry: entry.pop("elapsed_time")))
    return trainer


def run_until_killed(out, device, seed, kill_at, moment):
    """Snapshots every iteration, and dies at the start of one or in the middle of writing its snapshot."""

    def save(path, target):
        chainer.serializers.save_npz(path, target)
        if moment == "writing" and target["updater/iteration"] == kill_at:
            os.truncate(path, os.path.getsize(path) // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    def maybe_die(trainer):
        if moment == "training" and trainer.updater.iteration == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    trainer = eventful_trainer(out, device, seed)
    trainer.extend(maybe_die, priority=1000)
    trainer.extend(extensions.snapshot(save, n_retains=2, autoload=True), trigger=(1, "iteration"))
    trainer.run()
    return trainer


def run_forever(out):
    """Prints the workers' process ids, and trains until it is interrupted."""
    import multiprocessing

    trainer = make_trainer(out, None, iterator=chainer.iterators.MultiprocessIterator(examples(), 4, n_processes=2))
    trainer.extend(extensions.snapshot(filename="last", writer=extensions.snapshot_writers.ThreadWriter()))

    def announce(_):
        print(*(child.pid for child in multiprocessing.active_children()), flush=True)

    trainer.extend(announce, trigger=triggers.ManualScheduleTrigger(3, "epoch"))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    trainer.run()


if __name__ == "__main__":
    run_forever(sys.argv[1])
