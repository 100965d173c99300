"""The backend's entry for each of the core's kernels. The headers in kernels/ say what the operands are.

An entry takes the inputs, the outputs and the attributes, and runs with the arrays' device current. It must not keep
the arrays. A fused kernel that has no entry runs as its composite form. The larger families have modules of their own.
"""

import math
import struct
from collections.abc import Callable
from functools import partial

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import DIGITS, DTYPES
from chainerx.cuda import _faults, _normalization, _optimizer, _products, _recurrent, _reductions, _windows
from chainerx.cuda._copies import copy_into, dense, fill
from chainerx.cuda._launch import INT64, Arrays, Attrs, Entry, Kernel, compute_type, flat, operand, scalar

_JOIN, _TAKE, _CHECK_INDICES, _ADD_AT = (Kernel("moves", name) for name in ("join", "take", "check_indices", "add_at"))
_LABEL_WEIGHT, _CROSS_ENTROPY, _WEIGHTED_SUM = (
    Kernel("softmax", name) for name in ("label_weight", "cross_entropy", "weighted_sum")
)


def _integers(x: ndarray) -> ndarray:
    return x if x.dtype.itemsize >= 4 and x.dtype.kind == "i" else dense(x, INT64)


def _copy(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    copy_into(outputs[0], inputs[0])


def _fill(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    fill(outputs[0], attrs[0])


def _join(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), (axis,) = outputs, attrs
    rows, pieces, start = math.prod(out.shape[:axis]), [], 0
    arrays = [x for x in inputs if x.size]
    if len(arrays) == 1:
        return copy_into(out.as_grad_stopped().reshape(arrays[0].shape), arrays[0])
    for x in arrays:
        pieces.append((x.size, struct.pack("2q", start, x.size // rows) + operand(x)))
        start += x.size // rows
    _JOIN.over_table(compute_type(out.dtype), pieces, flat(out), start)


def _map(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), compute = outputs, DTYPES[attrs[0]]
    shape = out.shape
    operands = [scalar(value, compute) if x is None else operand(x, shape) for x, value in zip(inputs, attrs[1:])]
    kernel.over_items(compute, out.size, out, *operands)


def _index(kernel: Kernel, whole: ndarray, part: ndarray, indices: ndarray, axis: int) -> None:
    """Moves items between a whole array and the part that the indices pick from it."""
    length, inner = whole.shape[axis], math.prod(whole.shape[axis + 1 :])
    indices, fault = _integers(indices), _faults.address(whole.device.index)
    if part.size == 0:
        return _CHECK_INDICES.over_items(INT64, indices.size, indices, length, fault)
    arrays = (part, whole, indices) if kernel is _TAKE else (whole, part, indices)
    kernel.over_items(compute_type(whole.dtype), part.size, *arrays, indices.size, length, inner, fault)


def _take(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    _index(_TAKE, inputs[0], outputs[0], inputs[1], attrs[0])


def _add_at(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out, indices, addends), (axis,) = inputs, attrs
    total = dense(out, compute_type(out.dtype))
    _index(_ADD_AT, total, addends, indices, axis)
    if total is not out:
        copy_into(out, total)


def _softmax(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), (is_log,) = outputs, attrs
    if out.size:
        n = out.shape[-1]
        kernel.over_rows(compute_type(out.dtype), out.size // n, n, out, *inputs, int(is_log))


def _cross_entropy(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, t), (out, slope) = inputs, outputs
    (rows, classes), compute, is_mean = x.shape, compute_type(x.dtype), out.ndim == 0
    t, ignored = _integers(t), int(attrs[0]) if attrs else 0
    losses = _core.empty(rows, compute, x.device) if is_mean else out
    weight: bytes | ndarray = scalar(1 / max(rows, 1) if is_mean else 1, compute)
    if is_mean and attrs:
        weight = _core.empty((), compute, x.device)
        _LABEL_WEIGHT.over_rows(compute, 1, rows, weight, t, ignored)
    results = losses, scalar(0, compute) if slope is None else slope
    options = len(attrs), ignored, _faults.address(x.device.index)
    _CROSS_ENTROPY.over_rows(compute, rows, classes, *results, x, t, weight, *options)
    if is_mean:
        _WEIGHTED_SUM.over_rows(compute, 1, rows, out, losses, weight)


def _noise(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (key,), (out,) = inputs, outputs
    bits = DIGITS[out.dtype]
    options = (int(attrs[0] * 2**32), 1 / (1 - attrs[0])) if attrs else (bits,)
    kernel.over_items(compute_type(out.dtype), out.size, out, key, *options)


def _family(entry: Callable[..., None], file: str, *names: str) -> dict[str, Entry]:
    return {name: partial(entry, Kernel(file, name)) for name in names}


ENTRIES: dict[str, Entry] = {
    "copy": _copy,
    "fill": _fill,
    "join": _join,
    "take": _take,
    "add_at": _add_at,
    "cross_entropy": _cross_entropy,
    **_family(_softmax, "softmax", "softmax", "softmax_grad"),
    **_family(_noise, "noise", "random_uniform", "dropout_mask"),
    **{name: partial(_map, Kernel("elementwise", f"map_{name}")) for _, name, *_ in _core.elementwise_rows()},
    **_normalization.ENTRIES,
    **_optimizer.ENTRIES,
    **_products.ENTRIES,
    **_recurrent.ENTRIES,
    **_reductions.ENTRIES,
    **_windows.ENTRIES,
}
