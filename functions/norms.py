"""Lengths of vectors, sizes of matrices, and what is measured with them."""

import math

import chainerx as cx
from chainer.builtin import function
from chainer.functions._axes import Axes, distinct_axes, one_axis
from chainer.functions._checks import fail, require_float, require_same_dtype
from chainer.functions._precision import narrow, widen
from chainer.functions.reductions import var
from chainerx import ndarray as Array

__all__ = ["cosine_similarity", "norm", "std"]


def _root(x: Array, degree: float = 2) -> Array:
    """Its derivatives at zero are zero, where the formula's are infinite."""
    is_zero = x == 0
    x = cx.where(is_zero, 1, x)
    return cx.where(is_zero, 0, cx.sqrt(x) if degree == 2 else x ** (1 / degree))


def _extreme(x: Array, axes: tuple[int, ...], sign: float) -> Array:
    """The largest or smallest element. Those that tie share the gradient, which a norm's must for it to be a slope."""
    if x.size == 0 and sign > 0:
        return x.sum(axes, True)
    is_extreme = x == (cx.amax if sign > 0 else cx.amin)(x, axes, True)
    return cx.where(is_extreme, x, 0).sum(axes, True) / is_extreme.sum(axes, True)


def _vector_norm(x: Array, ord: float, axes: tuple[int, ...]) -> Array:
    if ord == 2:
        return _root(cx.square(x).sum(axes, True))
    if math.isinf(ord):
        return _extreme(abs(x), axes, ord)
    if ord == 0:
        return (x != 0).sum(axes, True).astype(x.dtype)
    if ord == 1:
        return abs(x).sum(axes, True)
    if ord < 0:
        return (abs(x) ** ord).sum(axes, True) ** (1 / ord)
    return _root(_root(abs(x), 1 / ord).sum(axes, True), ord)


def _matrix_norm(x: Array, ord: float | str, axes: tuple[int, ...]) -> Array:
    if ord == "fro":
        return _vector_norm(x, 2, axes)
    if ord in ("nuc", 2, -2):
        values = cx.linalg.svd(cx.moveaxis(x, axes, (-2, -1)), compute_uv=False)
        y = values.sum(-1) if isinstance(ord, str) else _extreme(values, (-1,), ord)
        return y.reshape([1 if i in axes else size for i, size in enumerate(x.shape)])
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise ValueError(f"the ord of a matrix norm is 'fro', 'nuc', 1, 2, inf or one of their negatives, not {ord!r}")
    return _extreme(abs(x).sum(axes[0] if abs(ord) == 1 else axes[1], True), axes, ord)


@function("Norm", "x")
def norm(x: Array, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """The norm of vectors or matrices, as ``numpy.linalg.norm``. Its gradient at zero is zero.

    Args:
        x: Floats of any shape.
        ord: None gives the root of the sum of squares, over any number of axes. Along one axis, p gives
            ``sum(abs(x) ** p) ** (1 / p)``, ``inf`` the largest magnitude, and 0 the count of nonzero elements. Over
            two, it is ``"fro"``, ``"nuc"``, 2 (the largest singular value), 1 (the largest column sum of magnitudes) or
            ``inf`` (row sum), or the negative of a number for the smallest.
        axis: An axis or a tuple of them; by default all.
        keepdims: Whether those axes remain, with size 1.

    >>> F.norm(np.array([[3.0, 4.0], [0.0, 0.0]]), axis=1).array
    array([5., 0.])
    """
    require_float(x=x)
    axes = tuple(range(x.ndim)) if axis is None else distinct_axes(x, axis)
    if ord is None:
        y = _vector_norm(widen(x), 2, axes)
    elif len(axes) == 2:
        y = _matrix_norm(widen(x), ord, axes)
    elif len(axes) == 1 and not isinstance(ord, str):
        y = _vector_norm(widen(x), ord, axes)
    else:
        needed = "two axes" if isinstance(ord, str) else "one axis or two"
        fail(f"ord={ord!r} needs {needed}, but x has shape {x.shape} and axis is {axis}")
    return narrow(y if keepdims else y.squeeze(axes), x)


@function("Std", "x")
def std(x: Array, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Array:
    """The standard deviation: the root of ``var``. Where it is zero, so is its gradient.

    Args:
        x: Floats of any shape.
        axis: An axis or a tuple of them; by default all.
        ddof: Taken from the number of elements before dividing by it. The default is NumPy's; PyTorch's is 1.
        keepdims: Whether those axes remain, with size 1.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.std(x, axis=0)
    variable([1., 2.])
    """
    return narrow(_root(var.__wrapped__(widen(x), axis, ddof, keepdims)), x)


@function("CosineSimilarity", "x1", "x2")
def cosine_similarity(x1: Array, x2: Array, axis: int = 1, eps: float = 1e-8) -> Array:
    """The cosine of the angle between the vectors of x1 and x2 that lie along ``axis``, which the result lacks.

    The shapes broadcast, and ``axis`` counts in the broadcast shape. A length under ``eps`` counts as ``eps``.

    >>> F.cosine_similarity(np.array([[3.0, 4.0], [0.0, 2.0]]), np.array([1.0, 0.0]))
    variable([0.6, 0. ])
    """
    require_float(x1=x1, x2=x2)
    require_same_dtype(x1=x1, x2=x2)
    both = cx.broadcast_arrays(x1, x2)[0]
    axis = one_axis(both, axis) - both.ndim

    def unit(x: Array) -> Array:
        # Only that axis is broadcast, so that all the pairs of two sets cost one length for each vector.
        shape = [1] * (both.ndim - x.ndim) + list(x.shape)
        shape[axis] = both.shape[axis]
        x = cx.broadcast_to(widen(x), shape)
        return x / cx.maximum(_vector_norm(x, 2, (axis,)), eps)

    return narrow((unit(x1) * unit(x2)).sum(axis), x1)
