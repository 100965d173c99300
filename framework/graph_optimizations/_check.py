"""``config.check_static_graph``: replays a call that has just run as written, and compares the two."""

from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy

from chainer import backend
from chainer.backends.gpu import copy_beside
from chainer.graph_optimizations._numbers import as_doubles
from chainer.graph_optimizations._program import Program
from chainer.graph_optimizations._recording import Recording, on_host
from chainer.variable import as_array
from chainerx._dtypes import is_float


def _differ(wanted: Iterable[Any], found: Iterable[Any]) -> bool:
    for a, b in zip(wanted, found, strict=True):
        if a is None or b is None:
            if a is not b:
                return True
            continue
        a, b = on_host(a), on_host(b)
        # A GPU may add in another order.
        rounding = float(ml_dtypes.finfo(a.dtype).eps) ** 0.75 if is_float(a.dtype) else 0
        a, b = a.astype("float64"), b.astype("float64")
        size = numpy.abs(a[numpy.isfinite(a)]).max(initial=0)
        if not numpy.allclose(a, b, rounding, rounding * size, equal_nan=True):
            return True
    return False


def difference(program: Program, recording: Recording, numbers: list[Any], before: list[Any]) -> str:
    """``before`` has copies of the arrays that the program writes to, from before the call."""
    assert recording.values is not None
    written = [as_array(recording.state.arrays[i]) for i in program.written]
    after = list(map(copy_beside, written))
    for array, old in zip(written, before):
        backend.copyto(array, old)
    try:
        run = program.replayer.start(recording.state, recording.values["extras"], as_doubles(numbers), None)
        if _differ(after, written):
            return "the arrays that it updates differ"
        if _differ(recording.outputs, [run.output(i, True, None) for i in range(len(recording.outputs))]):
            return "its outputs differ"
        for index, (seeds, gradients) in enumerate(recording.values["passes"]):
            if _differ(gradients, run.backward(index, [backend.to_chx(seed) for seed in seeds])):
                return "its gradients differ"
        return ""
    finally:
        for array, new in zip(written, after):
            backend.copyto(array, new)
