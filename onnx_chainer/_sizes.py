"""Finds how a constant that differs from trace to trace follows from the sizes of tensors.

Every array here has a first axis with an item for each trace. A formula is accepted only if it gives them all.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy

import chainerx
from chainerx._dtypes import DIGITS
from onnx_chainer._graph import Tensor, cast, concat, constant, each, gather, ints, op, reshape, test, where

_MOST_DIVISOR = 128
_MOST_SIZES = 24  # Among which products are searched.


class CannotFollow(Exception):
    """No formula was found."""


class Size(NamedTuple):
    """A scalar of the graph, and its value in each trace."""

    values: numpy.ndarray
    make: Callable[[], Tensor]


def size_of(x: Tensor, axis: int, values: Sequence[int]) -> Size:
    def make() -> Tensor:
        return gather(op("Shape", x, shape=(x.ndim,), dtype="int64"), axis, 0)

    return Size(numpy.array(values, object), functools.cache(make))


def _combined(how: Callable[[Any, Any], Any], *sizes: Size) -> Size:
    values = functools.reduce(how, (size.values for size in sizes))
    return Size(values, lambda: functools.reduce(how, (size.make() for size in sizes)))


def _products(sizes: Sequence[Size]) -> Iterator[Size]:
    for count in range(1, 5):
        for factors in itertools.combinations_with_replacement(sizes[: _MOST_SIZES // count], count):
            yield _combined(operator.mul, *factors)


def _line(x: numpy.ndarray, y: numpy.ndarray) -> tuple[int, int, int] | None:
    """The a, b and d for which ``y == (a * x + b) / d``."""
    low, high = x.argmin(), x.argmax()
    if x[low] == x[high]:
        return None
    a, d = Fraction(y[high] - y[low], x[high] - x[low]).as_integer_ratio()
    b = y[low] * d - a * x[low]
    return (a, b, d) if (a * x + b == y * d).all() else None


def _on_line(size: Size, a: int, b: int, d: int = 1) -> Tensor:
    y = size.make() if a == 1 else size.make() * a
    y = y + b if b else y
    return y if d == 1 else y / d


def _rounded(y: numpy.ndarray, size: Size) -> Tensor | None:
    """``a * ((x + c) // k) + b * x + d`` with b of 0 or ±1, which covers halving, rounding up and remainders."""
    x = size.values.astype("int64")
    for k in range(2, _MOST_DIVISOR + 1):
        quotients = (x + numpy.arange(k)[:, None]) // k
        for b in (0, 1, -1):
            rest = y.astype("int64") - b * x
            run, rise = quotients - quotients[:, :1], rest - rest[0]
            fits = (run * rise[x.argmax()] == rise * run[:, x.argmax(), None]).all(1) & run.any(1)
            lines = [(c, line) for c in numpy.flatnonzero(fits) if (line := _line(quotients[c].astype(object), rest))]
            if len(lines) > 1:
                return None  # The traces do not tell where it steps.
            for c, (a, d, divisor) in lines:
                if divisor == 1:
                    return _on_line(size, 1, int(c), k) * int(a) + _on_line(size, b, int(d))
    return None


def _integer(y: numpy.ndarray, sizes: Sequence[Size]) -> Tensor:
    y = y.astype(object)
    for size in sizes:
        if (size.values == y).all():
            return size.make()
    pairs = list(itertools.combinations(sizes[:_MOST_SIZES], 2))
    sums = (_combined(how, *pair) for pair in pairs for how in (operator.add, operator.sub))
    for size in itertools.chain(sizes, _products(sizes), sums):
        if line := _line(size.values, y):
            return _on_line(size, *line)
    for size in sizes[:4]:
        if len(set(y)) > 3 and abs(y).max() < 2**31 and (found := _rounded(y, size)):
            return found
    raise CannotFollow


def _real(y: numpy.ndarray, sizes: Sequence[Size]) -> Tensor:
    """A multiple of a power of a product of sizes, such as the 1 / n of a mean."""
    tolerance = 4 * 2.0 ** -DIGITS[y.dtype]
    y = y.astype("float64")
    for size, power in itertools.product(_products(sizes), (1, -1, 0.5, -0.5)):
        with numpy.errstate(all="ignore"):
            factors = y / size.values.astype("float64") ** power
            if abs(factors / factors.mean() - 1).max() <= tolerance:
                return each("Pow", cast(size.make(), "float64"), power) * factors.mean()
    if (y == y.round()).all() and abs(y).max() < 2**53:
        return _integer(y.astype("int64"), sizes)
    raise CannotFollow


def number(y: numpy.ndarray, sizes: Sequence[Size]) -> Tensor:
    if _are_equal(list(y)):
        return constant(y[0])
    if y.dtype.kind == "b":
        raise CannotFollow
    return cast(_real(y, sizes) if chainerx.is_float(y.dtype) else _integer(y, sizes), y.dtype)


def _vector(items: Sequence[Tensor]) -> Tensor:
    return concat([reshape(x, (1,)) if x.array is None else constant(x.array.reshape(1)) for x in items], 0)


def shape(shapes: numpy.ndarray, sizes: Sequence[Size], may_infer: bool = False) -> Tensor:
    """With ``may_infer``, one size that has no formula is left to Reshape."""
    items = []
    for lengths in shapes.T:
        try:
            items.append(number(lengths, sizes))
        except CannotFollow:
            if not may_infer:
                raise
            may_infer = False
            items.append(ints(-1))
    return _vector(items)


def _are_equal(arrays: Sequence[numpy.ndarray]) -> bool:
    return all(a.shape == arrays[0].shape and a.tobytes() == arrays[0].tobytes() for a in arrays[1:])


def _positions(arrays: Sequence[numpy.ndarray], axis: int, sizes: Sequence[Size]) -> Tensor:
    """The indices along an axis, in a shape that broadcasts."""
    count = number(numpy.array([a.shape[axis] for a in arrays]), sizes)
    return op("Reshape", op("Range", ints(0), count, ints(1)), ints([-1] + [1] * (arrays[0].ndim - 1 - axis)))


def _ramp(arrays: Sequence[numpy.ndarray], axes: Sequence[int], sizes: Sequence[Size]) -> Tensor:
    """Items that rise by a fixed whole step along each axis, as those of ``arange`` do."""
    if arrays[0].dtype.kind == "b" or not all(numpy.isfinite(a).all() for a in arrays):
        raise CannotFollow
    wide = [a.astype("float64") for a in arrays]
    largest = max(wide, key=lambda a: (min(a.shape[axis] for axis in axes), a.size))
    steps = [numpy.diff(largest, axis=axis).flat[0] if largest.shape[axis] > 1 else 0 for axis in axes]
    for a, given in zip(wide, arrays):
        indices = numpy.indices(a.shape, sparse=True)
        if not (
            (a.flat[0] + sum(indices[axis] * step for axis, step in zip(axes, steps))).astype(given.dtype) == given
        ).all():
            raise CannotFollow
    y = cast(number(numpy.array([a.flat[0] for a in arrays]), sizes), "float64")
    for axis, step in zip(axes, steps):
        y = y + cast(_positions(arrays, axis, sizes), "float64") * step
    return cast(y, arrays[0].dtype)


def _triangle(arrays: Sequence[numpy.ndarray], axes: Sequence[int], sizes: Sequence[Size]) -> Tensor:
    """Matrices of one value on a diagonal, or from it upwards, and another elsewhere: an identity or a causal mask."""
    largest = max(arrays, key=lambda a: a.size)
    if len(axes) != 2 or len(values := numpy.unique(largest)) != 2:
        raise CannotFollow
    indices = [numpy.indices(a.shape, sparse=True) for a in arrays]
    offsets: list[numpy.ndarray] = [each[axes[1]] - each[axes[0]] for each in indices]
    tests = {"Equal": operator.eq, "GreaterOrEqual": operator.ge}
    for (inside, outside), name in itertools.product((values, values[::-1]), tests):
        first = int(numpy.concatenate([o[a == inside] for a, o in zip(arrays, offsets)]).min())
        if all((numpy.where(tests[name](o, first), inside, outside) == a).all() for a, o in zip(arrays, offsets)):
            offset = _positions(arrays, axes[1], sizes) - _positions(arrays, axes[0], sizes)
            return where(test(name, offset, first), constant(inside), constant(outside))
    raise CannotFollow


def _varying_part(arrays: Sequence[numpy.ndarray], axes: Sequence[int], sizes: Sequence[Size]) -> Tensor:
    first = arrays[0]
    if _are_equal(arrays):
        return constant(first)
    if first.size <= 64 and all(a.shape == first.shape for a in arrays):
        items = [number(column, sizes) for column in numpy.stack(arrays).reshape(len(arrays), -1).T]
        return items[0] if first.ndim == 0 else reshape(_vector(items), first.shape)
    try:
        return _ramp(arrays, axes, sizes)
    except CannotFollow:
        return _triangle(arrays, axes, sizes)


def array(arrays: Sequence[numpy.ndarray], sizes: Sequence[Size]) -> Tensor:
    """A tensor that is each of the arrays at that trace's sizes."""
    if _are_equal(arrays):
        return constant(arrays[0])
    if len({a.ndim for a in arrays}) > 1 or not any(a.size for a in arrays):
        raise CannotFollow
    shapes = numpy.array([a.shape for a in arrays], "int64")
    if (shapes == shapes[0]).all() and arrays[0].size <= 64:
        return _varying_part(arrays, (), sizes)
    if not all(a.size for a in arrays):
        raise CannotFollow
    every = range(arrays[0].ndim)
    axes = [axis for axis in every if not all((a == a.take([0], axis)).all() for a in arrays)]
    key = tuple(slice(None if axis in axes else 1) for axis in every)
    return op("Expand", _varying_part([a[key] for a in arrays], axes, sizes), shape(shapes, sizes))
