"""ChainerX's text form of an array."""

import math
from collections.abc import Iterator
from typing import Any

import numpy

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import is_float

_MOST_ITEMS = 1000  # a larger array shows only the ends of its axes
_END_ITEMS = 3
_ITEMS_PER_LINE = 10
_DECIMALS = 8
_PREFIX = "array("


def array_repr(a: ndarray) -> str:
    text = f"{_PREFIX}{_values(a)}, shape={a.shape}, dtype={a.dtype.name}, device={a.device.name!r}"
    names = a._backprop_names()
    return f"{text}, backprop_ids={names})" if names else f"{text})"


def _values(a: ndarray) -> str:
    if a.size == 0:
        return "[]"
    host = _core.to_numpy(a, copy=False)
    shortened = [a.size > _MOST_ITEMS and length > 2 * _END_ITEMS for length in a.shape]
    if any(shortened):
        ends = range(-_END_ITEMS, _END_ITEMS)
        shown = [numpy.roll(ends, _END_ITEMS) if short else range(n) for short, n in zip(shortened, a.shape)]
        host = host[numpy.ix_(*shown)]
    return _nested(
        iter(_cells(host.ravel().tolist(), "f" if is_float(a.dtype) else a.dtype.kind)), host.shape, shortened, 0
    )


def _nested(cells: Iterator[str], shape: tuple[int, ...], shortened: list[bool], axis: int) -> str:
    if axis == len(shape):
        return next(cells)
    parts = [_nested(cells, shape, shortened, axis + 1) for _ in range(shape[axis])]
    if shortened[axis]:
        parts.insert(_END_ITEMS, "...")
    inner_axes = len(shape) - 1 - axis
    if not inner_axes:
        parts = [", ".join(parts[i : i + _ITEMS_PER_LINE]) for i in range(0, len(parts), _ITEMS_PER_LINE)]
    separator = "," + "\n" * max(inner_axes, 1) + " " * (len(_PREFIX) + axis + 1)
    return f"[{separator.join(parts)}]"


def _cells(values: list[Any], kind: str) -> list[str]:
    """The values as strings of one width."""
    texts = _float_cells(values) if kind == "f" else list(map(str, values))
    width = len("False") if kind == "b" else max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _float_cells(values: list[float]) -> list[str]:
    if any(math.isfinite(v) and v != 0 and not 10**-_DECIMALS <= abs(v) < 10**_DECIMALS for v in values):
        return [f"{v:.{_DECIMALS}e}" for v in values]
    decimals = [_decimals(v) if math.isfinite(v) else 0 for v in values]
    most = max(decimals)
    return [f"{v:#.{n}f}" + " " * (most - n) if math.isfinite(v) else f" {v}" for v, n in zip(values, decimals)]


def _decimals(value: float) -> int:
    """How many of the first decimals are left once trailing zeros go. They are truncated, not rounded."""
    digits = str(int((1 + abs(value) % 1) * 10**_DECIMALS))
    return len(digits.rstrip("0")) - 1
