"""A stand-in for CuPy with two devices, so that the cuda backend can be tested without a GPU.

NumPy does the arithmetic, and the host's C++ compiler builds the backend's own kernel sources. It is as strict as a
GPU: its addresses fault on the host, its arrays do not mix with NumPy's, and work must be on the current device.
``cupy.machine`` counts launches, memory, copies and waits, and notes each call for a check against the real CuPy.
"""

import functools
import os
import types

import numpy

from cupy import cuda, machine
from cupy._array import check_overlaps, compute, ndarray, uploaded
from cupy._compiler import RawModule
from cupy.machine import noted

__version__ = "stand-in"


@noted("asarray")
def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray) and a.device == cuda.Device() and dtype in (None, a.dtype):
        return a
    return array(a, dtype)


@noted("array")
def array(obj, dtype=None, copy=True):
    return obj.copy().astype(dtype or obj.dtype) if isinstance(obj, ndarray) else uploaded(numpy.asarray(obj, dtype))


@noted("asnumpy")
def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else numpy.asarray(a)


@noted("copyto")
def copyto(dst, src, casting="same_kind"):
    with dst.device:
        if not isinstance(src, ndarray):
            return compute(numpy.copyto, dst, src, casting=casting)
        source = asarray(src)
    check_overlaps(dst, [source])
    machine.count_launch("copyto")
    machine.enqueue(lambda: numpy.copyto(dst._host, source._host, casting))


@noted("amin")
def amin(a, axis=None, out=None, keepdims=False):
    return a.min(axis=axis, out=out, keepdims=keepdims)


def _product(function, a, b, out):
    if machine.is_idle and out is not None:
        machine.count_launch(function.__name__)
        return out
    return compute(function, a, b, **{} if out is None else {"out": out})


@noted("dot")
def dot(a, b, out=None):
    assert out is None or out.flags.c_contiguous
    return _product(numpy.dot, *(x if x.flags.forc else x.copy() for x in (a, b)), out)


@noted("matmul")
def matmul(a, b, out=None):
    """A batch of matrices is first made contiguous, even if it repeats one."""
    return _product(numpy.matmul, *(x if x.flags.c_contiguous else x.copy() for x in (a, b)), out)


@noted("from_dlpack")
def from_dlpack(x):
    return x.__dlpack__(stream=1).view()


def _adapted(module, prefix, name):
    found = getattr(module, name)
    if isinstance(found, type) or not callable(found):
        return found
    return noted(prefix + name)(functools.partial(compute, found))


def _adapted_module(name, module):
    adapted = types.ModuleType(f"cupy.{name}")
    adapted.__getattr__ = functools.partial(_adapted, module, f"{name}.")
    return adapted


linalg = _adapted_module("linalg", numpy.linalg)
random = types.ModuleType("cupy.random")
_generators = {}


def _generator():
    """Each device has its own, which is made at its first use."""
    if not machine.DEVICE_COUNT:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    machine.contexts.add(device := machine.thread.device)
    if device not in _generators:
        _generators[device] = numpy.random.RandomState(int(os.environ.get("CUPY_SEED", 0)))
    return _generators[device]


def _random_function(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _adapted(_generator(), "random.", name)(*args, **kwargs)


random.__getattr__ = _random_function
random.reset_states = noted("random.reset_states")(_generators.clear)


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    globals()[name] = _adapted(numpy, "", name)
    return globals()[name]
