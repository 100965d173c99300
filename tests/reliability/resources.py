"""Long graphs, memory, threads and processes."""

import copy
import gc
import pickle
import sys
import threading

import numpy as np
from helpers import (
    check,
    close,
    devices,
    examples,
    f32,
    link_of,
    mlp,
    resident_megabytes,
    weights,
    within,
)

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import iterators, optimizers


def case_very_long_chain():
    """A chain of 200,000 operations is freed, before or after backward."""
    x = chainerx.zeros((1,), "float64").require_grad()
    y = x
    for _ in range(100000):
        y = y + 1
    del y
    y = x
    for _ in range(200000):
        y = y + 1
    close("value", y, [200000])
    chainerx.backward(y)
    del y
    close("gradient", x.grad, [1])


def case_training_frees_memory_without_the_collector():
    """Each step's graph is freed at once, even with the collector off."""
    gc.disable()
    try:
        for device in devices():
            m = link_of(device, a=np.zeros((512, 512), np.float32))
            opt = optimizers.MomentumSGD().setup(m)
            for step in range(60):
                if step == 10:
                    before = resident_megabytes()
                opt.update(lambda: F.sum(F.tanh(F.relu(m.a + 1) * m.a)))
                F.exp(m.a)  # a graph that never sees a backward pass
            growth = resident_megabytes() - before
            check(growth < 25, f"grew by {growth:.0f} MB")
    finally:
        gc.enable()


def case_threads_train_independently():
    """Threads training separate models end as if run one after another."""
    x, t = chainer.dataset.concat_examples(examples()[:])
    for device in devices():

        def train(model):
            opt = optimizers.Adam(0.05).setup(model)
            xs, ts = device.send(x), device.send(t)
            for _ in range(20):
                opt.update(lambda: F.softmax_cross_entropy(model(xs), ts))
                with chainer.no_backprop_mode():
                    model(xs)

        alone = [mlp(seed, device) for seed in range(3)]
        together = [mlp(seed, device) for seed in range(3)]
        for model in alone:
            train(model)
        threads = [threading.Thread(target=train, args=(model,)) for model in together]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-4)
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        sys.setswitchinterval(interval)
        for a, b in zip(together, alone):
            close("weights", weights(a), weights(b))


class UnreadableExample(chainer.dataset.DatasetMixin):
    def __len__(self):
        return 8

    def get_example(self, i):
        if i == 5:
            raise ValueError("example five is unreadable")
        return np.float32(i)


def case_dataset_error_reaches_the_caller():
    """An error raised by a dataset in a worker is raised again by next()."""
    for cls, kwargs in [(iterators.MultithreadIterator, {}), (iterators.MultiprocessIterator, {"n_processes": 2})]:
        it = cls(UnreadableExample(), 2, repeat=False, shuffle=False, **kwargs)
        outcome = within(4, lambda: list(it))
        check(isinstance(outcome, Exception) and "unreadable" in str(outcome), f"{cls.__name__} gave {outcome!r}")
        check(within(4, it.finalize) is None, "finalize failed")


def case_copies_are_independent():
    """A deep copy of a chain has equal values and trains on its own."""
    for device in devices():
        for name, duplicate in [
            ("copy", lambda m: m.copy(mode="copy")),
            ("deepcopy", copy.deepcopy),
            ("pickle", lambda m: pickle.loads(pickle.dumps(m))),
        ]:
            model = chainer.Chain()
            with model.init_scope():
                model.own = chainer.Parameter(f32([1, 2]))
                model.child = L.Linear(2, 1, initialW=3)
            model.to_device(device)
            before = weights(model)
            other = duplicate(model)
            check(other.own.device == device, name + " changed device")
            close(name, weights(other), before)
            x = device.send(f32([[1, 1]]))
            optimizers.SGD(1).setup(other).update(lambda: F.sum(other.child(x * other.own)))
            close(name + " after a step", other.own, [-2, -1])
            close("source of " + name, weights(model), before)
