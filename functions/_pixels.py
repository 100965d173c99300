"""Reading images at arbitrary positions."""

import numbers
from typing import Any

import chainerx as cx
from chainerx import _core
from chainerx import ndarray as Array


def pair(value: Any) -> tuple[Any, Any]:
    """A height and a width, from either both or one value for both."""
    height, width = (value, value) if value is None or isinstance(value, numbers.Number) else value
    return height, width


class Pixels:
    """A batch of images, laid out so that one gather reads all channels. Everything outside an image is zero.

    Image numbers, rows and columns broadcast together; the result has their shape, then an axis of channels.
    """

    def __init__(self, x: Array) -> None:
        n, channels, self._height, self._width = x.shape
        pixels = x.transpose(0, 2, 3, 1).reshape(n * self._height * self._width, channels)
        self._table = cx.concatenate([pixels, cx.zeros((1, channels), x.dtype, x.device)])

    def at(self, image: Array, row: Array, column: Array) -> Array:
        """The pixels at whole-numbered positions."""
        inside = ((row >= 0) & (row < self._height)) & ((column >= 0) & (column < self._width))
        row, column = (cx.where(inside, position, 0).astype("int64") for position in (row, column))
        return _core.take(self._table, cx.where(inside, (image * self._height + row) * self._width + column, -1), 0)

    def between(self, image: Array, row: Array, column: Array) -> Array:
        """Bilinear interpolation, differentiable in the positions too."""
        row, column = row.clip(-2, self._height + 1), column.clip(-2, self._width + 1)
        top, left = cx.floor(row.as_grad_stopped()), cx.floor(column.as_grad_stopped())
        down, right = ((part[..., None]).astype(self._table.dtype, False) for part in (row - top, column - left))
        upper, lower = (
            self.at(image, line, left) * (1 - right) + self.at(image, line, left + 1) * right for line in (top, top + 1)
        )
        return upper * (1 - down) + lower * down
