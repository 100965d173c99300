"""Checks and small models that the reliability cases share."""

import copy
import resource
import sys
import threading

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import iterators, optimizers, training

NAN = float("nan")
INF = float("inf")
DEVICES = ("@numpy", "native:0")
_where = ""


def devices():
    """Yields each device, and names it in the message of a failed check."""
    global _where
    for name in DEVICES:
        _where = " on " + name
        yield chainer.get_device(name)
    _where = ""


def f32(values):
    return np.array(values, np.float32)


def f16(values):
    return np.array(values, np.float16)


def i32(values):
    return np.array(values, np.int32)


def host(x):
    """Returns a NumPy copy of a variable or an array of any device."""
    if isinstance(x, chainer.Variable):
        x = x.array
    if isinstance(x, chainerx.ndarray):
        x = chainerx.to_numpy(x)
    return np.array(x)


def check(condition, message):
    if not condition:
        raise AssertionError(message + _where)


def close(what, got, want, rtol=1e-5, atol=1e-6):
    """Checks values; a scalar ``want`` stands for every element."""
    if got is None:
        return check(False, what + " is None")
    got = host(got).astype(np.float64)
    want = host(want).astype(np.float64)
    if want.ndim and got.shape != want.shape:
        return check(False, f"{what} has shape {got.shape}, not {want.shape}")
    want = np.broadcast_to(want, got.shape)
    bad = ~np.isclose(got, want, rtol, atol, equal_nan=True)
    check(not bad.any(), f"{what}: got {got[bad][:3]}, want {want[bad][:3]}")


def refuses(what, func):
    """Checks that ``func`` raises an ordinary exception, and returns it."""
    try:
        func()
    except Exception as e:
        check(
            not isinstance(e, SystemError) and (str(e) or isinstance(e, MemoryError)),
            f"{what} raised the unclear {e!r}",
        )
        return e
    check(False, what + " was accepted")


def within(seconds, func):
    """Returns what ``func`` returns or raises, failing if it hangs."""
    outcome = []

    def call():
        try:
            outcome.append(func())
        except Exception as e:
            outcome.append(e)

    thread = threading.Thread(target=call, daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome:
        raise AssertionError(f"still blocked after {seconds} s")
    return outcome[0]


def differentiate(device, func, *arrays, gy=1):
    """Returns func(*arrays), then its gradient for each float argument."""
    args = [device.send(a) for a in arrays]
    args = [chainer.Variable(a) if a.dtype.kind == "f" else a for a in args]
    y = func(*args)
    y.grad = device.send(np.full(y.shape, gy, y.dtype))
    y.backward()
    return [host(y)] + [a.grad for a in args if isinstance(a, chainer.Variable)]


def link_of(device="@numpy", **arrays):
    link = chainer.Link()
    with link.init_scope():
        for name, array in arrays.items():
            setattr(link, name, chainer.Parameter(array))
    link.to_device(device)
    return link


def mlp(seed, device="@numpy", n_out=2):
    rng = np.random.RandomState(seed)
    model = chainer.Sequential(L.Linear(3, 5), F.tanh, L.Linear(5, n_out))
    for _, param in sorted(model.namedparams()):
        param.array[...] = rng.uniform(-1, 1, param.shape)
    model.to_device(device)
    return model


def weights(link):
    return np.concatenate([host(p).ravel() for _, p in sorted(link.namedparams())])


def examples(n=12):
    rng = np.random.RandomState(7)
    return chainer.datasets.TupleDataset(f32(rng.randn(n, 3)), i32(rng.randint(0, 2, n)))


def trainer_for(predictor, stop, out, optimizer=None, iterator=None):
    if optimizer is None:
        optimizer = optimizers.SGD(0.5)
    if iterator is None:
        iterator = iterators.SerialIterator(examples(), 4, shuffle=False)
    model = L.Classifier(predictor)
    optimizer.setup(model)
    updater = training.StandardUpdater(iterator, optimizer, device=predictor.device)
    return training.Trainer(updater, stop, out=out)


def static_and_plain(body, **links):
    """Returns two equal chains computing ``body``; the first is static."""

    class Plain(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                for name, link in links.items():
                    setattr(self, name, copy.deepcopy(link))

        def __call__(self, *xs):
            return body(self, *xs)

    class Static(Plain):
        @chainer.static_graph
        def __call__(self, *xs):
            return body(self, *xs)

    return Static(), Plain()


def same_gradients(what, static, plain):
    for (name, a), (_, b) in zip(sorted(static.namedparams()), sorted(plain.namedparams())):
        close(f"{what}, gradient of {name}", a.grad, b.grad, 1e-4, 1e-5)


def resident_megabytes():
    """Returns the most memory this process has held so far."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
