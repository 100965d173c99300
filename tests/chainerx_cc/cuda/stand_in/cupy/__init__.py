"""A stand-in for CuPy with two devices, so that the cuda backend can be tested without a GPU.

NumPy does the arithmetic, and the host's C++ compiler builds the backend's own kernel sources. It is as strict as a
GPU: its addresses fault on the host, its arrays do not mix with NumPy's, and work must be on the current device.
``cupy.machine`` counts copies and waits, and notes each call so that it can be checked against the real CuPy.
"""

import functools
import types

import numpy

from cupy import cuda, machine
from cupy._array import compute, ndarray, uploaded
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
    return obj.copy().astype(dtype or obj.dtype) if isinstance(obj, ndarray) else uploaded(numpy.array(obj, dtype))


@noted("asnumpy")
def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else numpy.asarray(a)


@noted("copyto")
def copyto(dst, src, casting="same_kind"):
    with dst.device:
        compute(numpy.copyto, dst, asarray(src) if isinstance(src, ndarray) else src, casting=casting)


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
random = _adapted_module("random", numpy.random.RandomState(0))


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    globals()[name] = _adapted(numpy, "", name)
    return globals()[name]
