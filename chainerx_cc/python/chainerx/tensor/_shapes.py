"""Rearranging, repeating and joining. Each result is a view exactly when NumPy's is."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx as cx
from chainerx import _core
from chainerx.tensor._apply import apply
from chainerx.tensor._graph import to_core
from chainerx.tensor._updates import store
from chainerx.tensor.tensor_base import Tensor, asarray, unwrap

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "moveaxis",
    "ravel",
    "repeat",
    "reshape",
    "roll",
    "sliding_window_view",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
]


def _reshaped(name: str, compute: Callable[..., Any], a: Any, constant: bool | None) -> Tensor:
    """An operation that changes only the shape. NumPy works that out, on an array that takes no memory."""

    def trace(x: cx.ndarray) -> cx.ndarray:
        return x.reshape(compute(numpy.empty(x.shape, [])).shape)

    return apply(name, compute, trace, [a], constant, view=True)


def reshape(a: Any, newshape: Any = None, *, shape: Any = None, constant: bool | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    sizes = shape if newshape is None else newshape
    if sizes is None:
        raise TypeError("reshape needs a shape")
    sizes = tuple(sizes) if isinstance(sizes, list) else sizes
    return _reshaped("reshape", lambda x: x.reshape(sizes), a, constant)


def ravel(a: Any, *, constant: bool | None = None) -> Tensor:
    """The elements in one dimension: a view if they are contiguous."""
    return _reshaped("ravel", numpy.ravel, a, constant)


def flatten(a: Any, *, constant: bool | None = None) -> Tensor:
    """A copy of the elements in one dimension."""
    return _reshaped("flatten", lambda x: x.flatten(), a, constant)


def squeeze(a: Any, axis: Any = None, *, constant: bool | None = None) -> Tensor:
    """Removes the given axes of size 1, or all such axes."""
    return _reshaped("squeeze", lambda x: numpy.squeeze(x, axis), a, constant)


def expand_dims(a: Any, axis: Any, *, constant: bool | None = None) -> Tensor:
    """Inserts axes of size 1."""
    return _reshaped("expand_dims", lambda x: numpy.expand_dims(x, axis), a, constant)


def _at_least(ndim: int, compute: Any, tensors: tuple[Any, ...], constant: bool | None) -> Any:
    def widened(t: Any) -> Tensor:
        if isinstance(t, Tensor) and t.ndim >= ndim and constant in (None, t.constant):
            return t
        return _reshaped(compute.__name__, compute, t, constant)

    return widened(tensors[0]) if len(tensors) == 1 else list(map(widened, tensors))


def atleast_1d(*tensors: Any, constant: bool | None = None) -> Any:
    """Each argument with at least one dimension. Several come back as a list."""
    return _at_least(1, numpy.atleast_1d, tensors, constant)


def atleast_2d(*tensors: Any, constant: bool | None = None) -> Any:
    """Each argument with at least two dimensions. Several come back as a list."""
    return _at_least(2, numpy.atleast_2d, tensors, constant)


def atleast_3d(*tensors: Any, constant: bool | None = None) -> Any:
    """Each argument with at least three dimensions. Several come back as a list."""
    return _at_least(3, numpy.atleast_3d, tensors, constant)


def broadcast_to(a: Any, shape: Any, *, constant: bool | None = None) -> Tensor:
    """A read-only view stretched to a shape."""
    return apply(
        "broadcast_to",
        lambda x: numpy.broadcast_to(x, shape),
        lambda x: cx.broadcast_to(x, shape),
        [a],
        constant,
        view=True,
    )


def one_or_many(values: tuple[Any, ...]) -> Any:
    """Reads ``f((1, 2))`` and ``f(1, 2)`` alike."""
    if len(values) == 1:
        return values[0]
    if not all(hasattr(value, "__index__") for value in values):
        raise TypeError(f"expected one sequence or separate ints, not {values}")
    return values


def transpose(a: Any, *order: Any, axes: Any = None, constant: bool | None = None) -> Tensor:
    """Permutes the axes, given as one sequence or one by one. With none, reverses them."""
    axes = one_or_many(order) if order else axes
    permute = operator.methodcaller("transpose", None if axes is None else numpy.atleast_1d(unwrap(axes)).tolist())
    return apply("transpose", permute, permute, [a], constant, view=True)


def swapaxes(a: Any, axis1: int, axis2: int, *, constant: bool | None = None) -> Tensor:
    """Exchanges two axes."""
    return apply(
        "swapaxes", lambda x: x.swapaxes(axis1, axis2), lambda x: x.swapaxes(axis1, axis2), [a], constant, view=True
    )


def moveaxis(a: Any, source: Any, destination: Any, *, constant: bool | None = None) -> Tensor:
    """Moves one or more axes to new places. The others keep their order."""
    # An array whose sizes are its axis numbers shows where NumPy sends each.
    order = numpy.moveaxis(numpy.empty(range(asarray(a).ndim)), source, destination).shape
    return transpose(a, order, constant=constant)


def _gather(x: cx.ndarray, axis: int | None, compute: Callable[[numpy.ndarray], numpy.ndarray]) -> cx.ndarray:
    """Does to an axis of x, or to all its elements, what ``compute`` does to their indices."""
    if axis is None or x.ndim == 0:
        x, axis = x.reshape(x.size), 0
    return _core.take(x, to_core(compute(numpy.arange(x.shape[axis]))), axis)


def repeat(a: Any, repeats: Any, axis: int | None = None, *, constant: bool | None = None) -> Tensor:
    """Repeats each element along an axis, or of the flattened tensor. A sequence gives each its own count."""
    counts = numpy.array(repeats, int) if isinstance(repeats, list | tuple) else numpy.array(repeats)
    return apply(
        "repeat",
        lambda x: x.repeat(counts, axis),
        lambda x: _gather(x, axis, lambda i: i.repeat(counts)),
        [a],
        constant,
    )


def roll(a: Any, shift: Any, axis: Any = None, *, constant: bool | None = None) -> Tensor:
    """Shifts the elements cyclically along axes, or through the flattened tensor."""

    def compute(x: numpy.ndarray) -> numpy.ndarray:
        return numpy.roll(x, shift, axis)

    return apply("roll", compute, lambda x: _gather(x, None, lambda i: compute(i.reshape(x.shape))), [a], constant)


def concatenate(
    tensors: Sequence[Any], axis: int | None = 0, out: Any = None, dtype: Any = None, *, constant: bool | None = None
) -> Tensor:
    """Joins tensors along an axis that they have, or with None after flattening them."""
    if out is not None and dtype is not None:
        raise TypeError("concatenate takes out or dtype, but not both")
    result = apply(
        "concatenate",
        lambda *xs: numpy.concatenate(xs, axis, dtype=dtype),
        lambda *xs: cx.concatenate(xs, axis),
        list(tensors),
        constant,
        exact=dtype is not None,
    )
    return store(result, out)


def stack(tensors: Sequence[Any], axis: int = 0, out: Any = None, *, constant: bool | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return store(
        apply("stack", lambda *xs: numpy.stack(xs, axis), lambda *xs: cx.stack(xs, axis), list(tensors), constant), out
    )


def _positive_ints(name: str, value: Any, count: int) -> tuple[int, ...]:
    values = (value,) * count if isinstance(value, int | numpy.integer) else tuple(value)
    if not all(isinstance(v, int | numpy.integer) for v in values):
        raise TypeError(f"{name} must hold ints, not {value!r}")
    if len(values) != count or any(v <= 0 for v in values):
        raise ValueError(f"{name} must be {count} positive ints, not {value!r}")
    return tuple(map(int, values))


def sliding_window_view(arr: Any, window_shape: Sequence[int], step: Any, dilation: Any = None) -> numpy.ndarray:
    """A read-only NumPy view of every window over the last axes, of shape ``(*places, *other axes, *window)``."""
    if isinstance(arr, Tensor) and not arr.constant:
        raise TypeError("sliding_window_view has no gradient; pass the tensor's data")
    array, count = asarray(arr), len(window_shape)
    window = _positive_ints("window_shape", window_shape, count)
    steps = _positive_ints("step", step, count)
    gaps = _positive_ints("dilation", 1 if dilation is None else dilation, count)
    lead = array.ndim - count
    if lead < 0 or any(size * gap > extent for size, gap, extent in zip(window, gaps, array.shape[lead:])):
        raise ValueError(f"a window of shape {window} with dilation {gaps} does not fit shape {array.shape}")
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, gaps)]
    windows = numpy.lib.stride_tricks.sliding_window_view(array, spans, tuple(range(lead, array.ndim)))  # type: ignore[call-overload]
    thinned: Any = (..., *(slice(None, None, s) for s in (*steps, *gaps)))
    return numpy.moveaxis(windows[thinned], range(lead, array.ndim), range(count))
