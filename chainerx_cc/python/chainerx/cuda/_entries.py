"""The backend's entry for each of the core's kernels. The headers in kernels/ say what the operands are.

An entry takes the inputs, the outputs and the attributes, and runs with the arrays' device current. It must not keep
the arrays. A fused kernel that has no entry here runs as its composite form.
"""

import contextlib
import math
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import DIGITS, DTYPES
from chainerx.cuda import _faults
from chainerx.cuda._launch import (
    INT64,
    MAX_NDIM,
    Dtype,
    Kernel,
    by_value,
    compute_type,
    operand,
    scalar,
)
from chainerx.cuda._memory import to_cupy

Arrays = tuple[Any, ...]  # None stands for an absent array.
Attrs = tuple[Any, ...]
Entry = Callable[[Arrays, Arrays, Attrs], None]

_COPY, _TAKE, _CHECK_INDICES, _ADD_AT, _IM2COL, _COL2IM = (
    Kernel("moves", name) for name in ("copy", "take", "check_indices", "add_at", "im2col", "col2im")
)
_LABEL_WEIGHT, _CROSS_ENTROPY, _WEIGHTED_SUM = (
    Kernel("softmax", name) for name in ("label_weight", "cross_entropy", "weighted_sum")
)


def _copy_into(out: ndarray, x: ndarray) -> None:
    _COPY.over_items(compute_type(x.dtype), out.size, operand(out), operand(x, out.shape))


def _dense(x: ndarray, dtype: Dtype) -> ndarray:
    if x.dtype == dtype and x.is_contiguous and (x.data_ptr + x.offset) % dtype.itemsize == 0:
        return x
    dense = _core.empty(x.shape, dtype, x.device)
    _copy_into(dense, x)
    return dense


@contextlib.contextmanager
def _written_as(dtype: Dtype, out: ndarray) -> Iterator[ndarray]:
    """A contiguous array of the dtype, whose values end up in the output."""
    dense = out if out.dtype == dtype and out.is_contiguous else _core.empty(out.shape, dtype, out.device)
    yield dense
    if dense is not out:
        _copy_into(out, dense)


def _integers(x: ndarray) -> ndarray:
    return x if x.dtype.itemsize >= 4 and x.dtype.kind == "i" else _dense(x, INT64)


def _copy(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    _copy_into(outputs[0], inputs[0])


def _fill(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), (value,) = outputs, attrs
    compute = compute_type(out.dtype)
    _COPY.over_items(compute, out.size, operand(out), scalar(bool(value) if out.dtype.kind == "b" else value, compute))


def _map(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), compute = outputs, DTYPES[attrs[0]]
    shape = out.shape
    operands = [scalar(value, compute) if x is None else operand(x, shape) for x, value in zip(inputs, attrs[1:])]
    kernel.over_items(compute, out.size, operand(out), *operands)


def _reduce(name: str, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,) = inputs, outputs
    if x.size == 0:
        return _fill((), outputs, (0,))
    if not attrs:
        return _copy_into(out, x)
    compute = compute_type(x.dtype)
    kept = tuple(n for axis, n in enumerate(x.shape) if axis not in attrs)
    with _written_as(compute, out) as y:
        getattr(cupy, name)(to_cupy(_dense(x, compute)), axis=attrs, out=to_cupy(y, kept))


def _along_axis(name: str, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,), (axis,) = inputs, outputs, attrs
    if out.size:
        compute = compute_type(x.dtype)
        with _written_as(compute if name == "cumsum" else INT64, out) as y:
            getattr(cupy, name)(to_cupy(_dense(x, compute)), axis=axis, out=to_cupy(y))


def _matrices(x: ndarray) -> Any:
    """cuBLAS reads a transposed matrix in place, and CuPy gathers batches as it needs to."""
    aligned = (x.data_ptr + x.offset) % x.itemsize == 0
    usable = aligned and all(stride >= 0 and stride % x.itemsize == 0 for stride in x.strides)
    return to_cupy(x if usable else _dense(x, x.dtype))


def _matmul(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (a, b, bias), (out,) = inputs, outputs
    if a.size == 0 or b.size == 0:
        _fill((), outputs, (0,))
    else:
        # dot is the cheaper to call.
        product = cupy.dot if out.ndim == 2 else cupy.matmul
        product(_matrices(a), _matrices(b), out=to_cupy(out))
    if bias is not None:
        ENTRIES["add"]((out, bias), outputs, (DTYPES.index(out.dtype), 0, 0))


def _index(kernel: Kernel, whole: ndarray, part: ndarray, indices: ndarray, axis: int) -> None:
    """Moves items between a whole array and the part that the indices pick from it."""
    length, inner = whole.shape[axis], math.prod(whole.shape[axis + 1 :])
    indices, fault = _integers(indices), _faults.address(whole.device.index)
    if part.size == 0:
        return _CHECK_INDICES.over_items(INT64, indices.size, operand(indices), length, fault)
    arrays = (part, whole, indices) if kernel is _TAKE else (whole, part, indices)
    kernel.over_items(compute_type(whole.dtype), part.size, *map(operand, arrays), indices.size, length, inner, fault)


def _take(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    _index(_TAKE, inputs[0], outputs[0], inputs[1], attrs[0])


def _add_at(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out, indices, addends), (axis,) = inputs, attrs
    total = _dense(out, compute_type(out.dtype))
    _index(_ADD_AT, total, addends, indices, axis)
    if total is not out:
        _copy_into(out, total)


def _window(attrs: Attrs, images: ndarray, columns: ndarray) -> Any:
    """The Window of kernels/moves.cu."""
    n = len(attrs) // 4
    ksize, stride, pad, dilate = (attrs[i * n : (i + 1) * n] for i in range(4))
    image, grid = images.shape[images.ndim - n :], columns.shape[columns.ndim - n :]
    axes = [value for axis in reversed(list(zip(image, grid, ksize, stride, pad, dilate))) for value in axis]
    spare = 8 * 6 * (MAX_NDIM // 2 - n)
    return by_value(struct.pack(f"{4 + len(axes)}q{spare}x", n, *map(math.prod, (image, ksize, grid)), *axes))


def _im2col(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,) = inputs, outputs
    compute = compute_type(x.dtype)
    _IM2COL.over_items(compute, out.size, operand(out), operand(x), scalar(attrs[-1], compute), _window(attrs, x, out))


def _col2im(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,) = inputs, outputs
    _COL2IM.over_items(compute_type(x.dtype), out.size, operand(out), operand(x), _window(attrs, out, x))


def _softmax(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (out,), (is_log,) = outputs, attrs
    if out.size:
        n = out.shape[-1]
        kernel.over_rows(compute_type(out.dtype), out.size // n, n, operand(out), *map(operand, inputs), int(is_log))


def _cross_entropy(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, t), (out, slope) = inputs, outputs
    (rows, classes), compute, is_mean = x.shape, compute_type(x.dtype), out.ndim == 0
    t, ignored = _integers(t), int(attrs[0]) if attrs else 0
    losses = _core.empty(rows, compute, x.device) if is_mean else out
    weight = scalar(1 / max(rows, 1) if is_mean else 1, compute)
    if is_mean and attrs:
        counted_weight = _core.empty((), compute, x.device)
        weight = operand(counted_weight)
        _LABEL_WEIGHT.over_rows(compute, 1, rows, weight, operand(t), ignored)
    results = operand(losses), scalar(0, compute) if slope is None else operand(slope)
    options = len(attrs), ignored, _faults.address(x.device.index)
    _CROSS_ENTROPY.over_rows(compute, rows, classes, *results, operand(x), operand(t), weight, *options)
    if is_mean:
        _WEIGHTED_SUM.over_rows(compute, 1, rows, operand(out), operand(losses), weight)


def _noise(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (key,), (out,) = inputs, outputs
    bits = DIGITS[out.dtype]
    options = (int(attrs[0] * 2**32), 1 / (1 - attrs[0])) if attrs else (bits,)
    kernel.over_items(compute_type(out.dtype), out.size, operand(out), operand(key), *options)


def _step(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    count = len(inputs) - len(outputs)
    width = len(outputs) // count
    for i, grad in enumerate(inputs[:count]):
        arrays = outputs[i * width : (i + 1) * width]
        kernel.over_items(compute_type(arrays[0].dtype), grad.size, *map(operand, (grad, *arrays)), *map(float, attrs))


def _family(entry: Callable[..., None], file: str, *names: str) -> dict[str, Entry]:
    return {name: partial(entry, Kernel(file, name)) for name in names}


ENTRIES: dict[str, Entry] = {
    "copy": _copy,
    "fill": _fill,
    "matmul": _matmul,
    "take": _take,
    "add_at": _add_at,
    "im2col": _im2col,
    "col2im": _col2im,
    "cross_entropy": _cross_entropy,
    **{name: partial(_reduce, name) for name in ("sum", "amax", "amin")},
    **{name: partial(_along_axis, name) for name in ("argmax", "argmin", "cumsum")},
    **_family(_softmax, "softmax", "softmax", "softmax_grad"),
    **_family(_noise, "noise", "random_uniform", "dropout_mask"),
    **_family(_step, "optimizer", "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"),
    **{name: partial(_map, Kernel("elementwise", f"map_{name}")) for _, name, *_ in _core.elementwise_rows()},
}
