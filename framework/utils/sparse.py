"""Sparse matrices in coordinate format, as ``F.sparse_matmul`` takes them."""

from typing import Any

import numpy

from chainer.backend import get_device_from_array
from chainer.backends.cpu import array_to_cpu
from chainer.variable import Variable


class CooMatrix:
    """A sparse matrix, or a batch of them: ``data[..., i]`` lies at ``(row[..., i], col[..., i])``.

    Entries whose row is -1 are padding. ``order`` tells how the entries are sorted (see ``get_order``),
    and is found out if None. ``data`` is kept as a Variable, which gets a gradient with ``requires_grad``.
    """

    def __init__(
        self,
        data: Any,
        row: Any,
        col: Any,
        shape: tuple[int, int],
        order: str | None = None,
        requires_grad: bool = False,
    ) -> None:
        if data.ndim not in (1, 2):
            raise ValueError(f"data must have 1 or 2 dimensions, but has shape {data.shape}")
        if not data.shape == row.shape == col.shape:
            raise ValueError(f"data, row and col must have one shape, but have {data.shape}, {row.shape}, {col.shape}")
        if len(shape) != 2 or min(shape) <= 0:
            raise ValueError(f"shape must be two positive numbers, not {shape}")
        if order not in ("C", "F", "other", None):
            raise ValueError(f"order must be 'C', 'F', 'other' or None, not {order!r}")
        self.data = Variable(data, requires_grad=requires_grad)
        self.row = row
        self.col = col
        self.shape = shape
        self.order = order or _order(array_to_cpu(row), array_to_cpu(col))

    def to_dense(self) -> Any:
        """The matrix or the batch as a raw array. Entries at the same place add up."""
        data, row, col = map(array_to_cpu, (self.data.array, self.row, self.col))
        dense = numpy.zeros(data.shape[:-1] + tuple(self.shape), data.dtype)
        used = numpy.nonzero(row >= 0)
        numpy.add.at(dense, (*used[:-1], row[used], col[used]), data[used])
        return self.data.device.send(dense)


def to_coo(x: Any, ldnz: int | None = None, requires_grad: bool = False) -> CooMatrix:
    """The non-zero entries of a matrix or a batch, each padded to at least ``ldnz`` entries.

    With ``requires_grad`` their values get a gradient.
    """
    if x.ndim not in (2, 3):
        raise ValueError(f"x must have 2 or 3 dimensions, but has shape {x.shape}")
    matrices = array_to_cpu(x if x.ndim == 3 else x[None])
    places = [numpy.nonzero(matrix) for matrix in matrices]
    shape = (len(matrices), max([ldnz or 0, *(len(rows) for rows, _ in places)]))
    data, row, col = numpy.zeros(shape, x.dtype), numpy.full(shape, -1, "int32"), numpy.full(shape, -1, "int32")
    for i, (rows, cols) in enumerate(places):
        count = len(rows)
        data[i, :count], row[i, :count], col[i, :count] = matrices[i][rows, cols], rows, cols
    if x.ndim == 2:
        data, row, col = data[0], row[0], col[0]
    data, row, col = map(get_device_from_array(x).send, (data, row, col))
    return CooMatrix(data, row, col, x.shape[-2:], requires_grad=requires_grad)


def _is_sorted(major: Any, minor: Any) -> bool:
    if major.ndim > 1:
        return all(_is_sorted(*pair) for pair in zip(major, minor))
    used = major >= 0
    major_step, minor_step = numpy.diff(major[used]), numpy.diff(minor[used])
    return bool(((major_step > 0) | ((major_step == 0) & (minor_step >= 0))).all())


def _order(row: numpy.ndarray, col: numpy.ndarray) -> str:
    return "C" if _is_sorted(row, col) else "F" if _is_sorted(col, row) else "other"


def get_order(row: Any, col: Any) -> str:
    """'C' if the entries are sorted by row and then column, 'F' if by column and then row, otherwise 'other'."""
    if row.shape != col.shape:
        raise ValueError(f"row and col must have one shape, but have {row.shape} and {col.shape}")
    row, col = array_to_cpu(row), array_to_cpu(col)
    if ((row < 0) != (col < 0)).any():
        raise ValueError("row and col must be negative, which marks padding, at the same entries")
    return _order(row, col)
