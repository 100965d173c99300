"""Sums, extremes and running sums."""

import math
from functools import partial

import cupy

from chainerx._core import ndarray
from chainerx.cuda._copies import dense, fill, permuted, written_as
from chainerx.cuda._launch import Arrays, Attrs, Entry, Kernel, Rows, compute_type
from chainerx.cuda._memory import to_cupy

_SUM, _EXTREME = Kernel("reductions", "sum"), Kernel("reductions", "extreme")


def _reduce(kernel: Kernel, options: tuple[bool, ...], inputs: Arrays, outputs: Arrays, axes: Attrs) -> None:
    (x,), (out,) = inputs, outputs
    if x.size == 0:
        return fill(out, 0)
    shape, strides = x.shape, x.strides
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    nearest = min(range(x.ndim), key=lambda axis: (shape[axis] > 1 and abs(strides[axis])) or math.inf, default=None)
    length = x.size // out.size
    rows = Rows(out.size, length, length, nearest in kept)
    kernel.reduce(compute_type(x.dtype), rows, out, permuted(x, [*kept, *axes]), *options)


def sum_into(out: ndarray, x: ndarray) -> None:
    _reduce(_SUM, (), (x,), (out,), tuple(range(x.ndim)))


def _cumsum(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,), (axis,) = inputs, outputs, attrs
    if out.size:
        compute = compute_type(x.dtype)
        with written_as(compute, out) as y:
            cupy.cumsum(to_cupy(dense(x, compute)), axis=axis, out=to_cupy(y))


ENTRIES: dict[str, Entry] = {
    "sum": partial(_reduce, _SUM, ()),
    "amax": partial(_reduce, _EXTREME, (True, False)),
    "amin": partial(_reduce, _EXTREME, (False, False)),
    "argmax": partial(_reduce, _EXTREME, (True, True)),
    "argmin": partial(_reduce, _EXTREME, (False, True)),
    "cumsum": _cumsum,
}
