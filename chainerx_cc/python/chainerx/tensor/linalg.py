"""Norms and products of several tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

import chainerx as cx
from chainerx._contraction import _from_sublists
from chainerx._dtypes import is_float
from chainerx.tensor import _reductions, _ufuncs
from chainerx.tensor._apply import apply
from chainerx.tensor._updates import store
from chainerx.tensor.errors import Unsupported
from chainerx.tensor.tensor_base import Tensor, asarray

__all__ = ["einsum", "multi_matmul", "norm"]


def norm(
    x: Any,
    ord: float | None = None,
    axis: Any = None,
    keepdims: bool = False,
    *,
    nan_to_num: bool = True,
    constant: bool | None = None,
) -> Tensor:
    """The vector norm of order ``ord`` (2 by default) along an axis. Matrix norms are not supported.

    Where the norm has no derivative the gradient is 0, or NaN if ``nan_to_num`` is False.
    """
    data = asarray(x)
    if (isinstance(axis, tuple) and len(axis) == 2) or (axis is None and ord is not None and data.ndim == 2):
        raise Unsupported("matrix norms have no gradient here; give one axis")
    if ord == 0:
        raise Unsupported("the norm of order 0 has no gradient")
    if isinstance(ord, str) or (axis is None and ord is not None and data.ndim != 1):
        raise ValueError(f"there is no norm of order {ord!r} for shape {data.shape} and axis={axis}")
    p = 2 if ord is None else ord
    if math.isinf(p):
        size = _ufuncs.absolute(x, dtype=None if is_float(data.dtype) else float, nan_to_num=nan_to_num)
        return (_reductions.max if p > 0 else _reductions.min)(size, axis, keepdims, constant=constant)

    def trace(a: cx.ndarray) -> cx.ndarray:
        if nan_to_num:
            a = _ufuncs.stopped_at(a == 0, a)
        if p == 2:
            return cx.sqrt(cx.square(a).sum(axis, keepdims))
        return ((abs(a) if nan_to_num else _ufuncs.absolute_with_nan_at_zero(a)) ** p).sum(axis, keepdims) ** (1 / p)

    return apply("norm", lambda a: numpy.linalg.norm(a, ord, axis, keepdims), trace, [x], constant, exact=True)


def einsum(*operands: Any, optimize: Any = False, out: Any = None, constant: bool | None = None) -> Tensor:
    """``numpy.einsum``. As there, a single operand that is only rearranged gives a view."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    subscripts, arrays = (operands[0], operands[1:]) if isinstance(operands[0], str) else _from_sublists(operands)
    result = apply(
        "einsum",
        functools.partial(numpy.einsum, subscripts, optimize=optimize),
        functools.partial(cx.einsum, subscripts),
        arrays,
        constant,
        view=len(arrays) == 1,
    )
    return store(result, out)


def multi_matmul(tensors: Sequence[Any], *, constant: bool | None = None) -> Tensor:
    """The product of a chain of matrices, grouped in the cheapest way. The first and last may be vectors."""
    shapes = [asarray(t).shape for t in tensors]
    if len(shapes) < 2 or any(len(s) != 2 for s in shapes[1:-1]) or not {len(shapes[0]), len(shapes[-1])} <= {1, 2}:
        raise ValueError(f"multi_matmul needs two or more matrices, with vectors only at the ends, not shapes {shapes}")
    sizes = [math.prod(shapes[0][:-1]), *(s[0] for s in shapes[1:]), math.prod(shapes[-1][1:])]

    # The least cost of each run of the chain, and where its last product divides it.
    best = {(i, i + 1): (0, i) for i in range(len(shapes))}
    for length in range(2, len(shapes) + 1):
        for i in range(len(shapes) - length + 1):
            k = i + length
            best[i, k] = min(
                (best[i, j][0] + best[j, k][0] + sizes[i] * sizes[j] * sizes[k], j) for j in range(i + 1, k)
            )
    return _product(tensors, best, 0, len(shapes), constant)


def _product(tensors: Sequence[Any], best: dict[tuple[int, int], Any], i: int, k: int, constant: Any = None) -> Any:
    if k == i + 1:
        return tensors[i]
    j = best[i, k][1]
    return _ufuncs.matmul(_product(tensors, best, i, j), _product(tensors, best, j, k), constant=constant)
