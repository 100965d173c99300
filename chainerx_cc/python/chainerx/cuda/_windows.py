"""Convolution and pooling.

A convolution is one product for each group, whatever the batch: the examples lie side by side in the columns.
"""

import math
import struct

from chainerx import _core
from chainerx._core import ndarray
from chainerx.cuda._copies import all_dense, copy_into, permuted, written_as
from chainerx.cuda._launch import (
    MAX_NDIM,
    ZERO,
    Arrays,
    Attrs,
    Dtype,
    Entry,
    Kernel,
    Shape,
    compute_type,
    flat,
    operand,
    scalar,
)
from chainerx.cuda._products import multiply

_IM2COL, _COL2IM, _DEPTHWISE, _DEPTHWISE_TRANSPOSE, _MAX_POOL, _MAX_UNPOOL = (
    Kernel("windows", name)
    for name in ("im2col", "col2im", "depthwise", "depthwise_transpose", "max_pool", "max_unpool")
)


def _window(attrs: Attrs, images: ndarray, on_grid: ndarray) -> bytes:
    """The Window of kernels/windows.cu."""
    n = len(attrs) // 4
    ksize, stride, pad, dilate = (attrs[i * n : (i + 1) * n] for i in range(4))
    image, grid = images.shape[images.ndim - n :], on_grid.shape[on_grid.ndim - n :]
    axes = [value for axis in reversed(list(zip(image, grid, ksize, stride, pad, dilate))) for value in axis]
    spare = 8 * 6 * (MAX_NDIM // 2 - n)
    return struct.pack(f"{4 + len(axes)}q{spare}x", n, *map(math.prod, (image, ksize, grid)), *axes)


def _im2col(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (out,) = inputs, outputs
    compute = compute_type(x.dtype)
    padding = scalar(attrs[-1], compute)
    _IM2COL.over_items(compute, out.size, out.size, out, x, padding, _window(attrs, x, out), ZERO, ZERO)


def _col2im(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (columns,), (x,) = inputs, outputs
    _COL2IM.over_items(compute_type(x.dtype), x.size, x, columns, ZERO, _window(attrs, x, columns))


def _max_pool(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x,), (y, indices) = inputs, outputs
    compute = compute_type(x.dtype)
    _MAX_POOL.over_items(compute, y.size, y, indices, x, scalar(-math.inf, compute), _window(attrs, x, y))


def _max_unpool(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (y, indices), (x,) = inputs, outputs
    _MAX_UNPOOL.over_items(compute_type(x.dtype), x.size, x, y, indices, _window(attrs, x, y))


def _side_by_side(y: ndarray, rows: int, groups: int, dtype: Dtype) -> tuple[ndarray, ndarray]:
    """Room for `rows` items at each point of y: as matrices (groups, rows / groups, N * points), and as y's shape."""
    room = _core.empty((rows, y.shape[0], *y.shape[2:]), dtype, y.device)
    return room.reshape(groups, rows // groups, -1), permuted(room, (1, 0, *range(2, y.ndim)))


def _filters(w: ndarray, groups: int) -> ndarray:
    return w.as_grad_stopped().reshape(groups, w.shape[0] // groups, -1)


def _column_rows(w: ndarray, groups: int) -> int:
    return groups * math.prod(w.shape[1:])


def _per_channel(bias: ndarray, shape: Shape) -> ndarray:
    return bias.as_grad_stopped()[(..., *[None] * (len(shape) - 2))]


def _depthwise(kernel: Kernel, out: ndarray, inputs: Arrays, window: bytes) -> None:
    w, bias = all_dense(*inputs[1:])
    kernel.over_items(compute_type(out.dtype), out.size, out, inputs[0], flat(w), flat(bias), out.shape[1], window)


def _conv(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, w, bias), (y,), groups = inputs, outputs, attrs[-1]
    compute, window = compute_type(y.dtype), _window(attrs, x, y)
    if w.shape[:2] == (groups, 1):
        return _depthwise(_DEPTHWISE, y, inputs, window)
    matrices, columns = _side_by_side(y, _column_rows(w, groups), groups, compute)
    _IM2COL.over_items(compute, columns.size, columns.size, columns, x, ZERO, window, ZERO, ZERO)
    product, result = _side_by_side(y, y.shape[1], groups, compute)
    multiply(_filters(w, groups), matrices, product)
    copy_into(y, result, None if bias is None else _per_channel(bias, y.shape))


def _conv_transpose(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (y, w, bias), (x,), groups = inputs, outputs, attrs[-1]
    compute, window = compute_type(x.dtype), _window(attrs, x, y)
    if w.shape[:2] == (groups, 1):
        return _depthwise(_DEPTHWISE_TRANSPOSE, x, inputs, window)
    matrices, gathered = _side_by_side(y, y.shape[1], groups, compute)
    copy_into(gathered, y)
    product, columns = _side_by_side(y, _column_rows(w, groups), groups, compute)
    multiply(permuted(_filters(w, groups), (0, 2, 1)), matrices, product)
    addend = ZERO if bias is None else operand(_per_channel(bias, x.shape), x.shape)
    _COL2IM.over_items(compute, x.size, x, columns, addend, window)


def _conv_filter_grad(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, y), (w,), groups = inputs, outputs, attrs[-1]
    compute, window = compute_type(w.dtype), _window(attrs, x, y)
    left, gathered = _side_by_side(y, y.shape[1], groups, compute)
    right, columns = _side_by_side(y, _column_rows(w, groups), groups, compute)
    _IM2COL.over_items(compute, columns.size + y.size, columns.size, columns, x, ZERO, window, gathered, y)
    with written_as(compute, w) as result:
        multiply(left, permuted(right, (0, 2, 1)), _filters(result, groups))


ENTRIES: dict[str, Entry] = {
    "im2col": _im2col,
    "col2im": _col2im,
    "max_pool": _max_pool,
    "max_unpool": _max_unpool,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "conv_filter_grad": _conv_filter_grad,
}
