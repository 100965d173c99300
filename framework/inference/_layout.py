"""Keeps the channels of images last in memory, from one convolution to the next.

Every array keeps its shape, (batch, channels, ...), and only its strides differ. So any operation can take one, and
those here are merely the ones that would otherwise put the channels back in front.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

import chainerx
from chainer.inference._fusion import batch_norm_terms
from chainer.inference._steps import step
from chainerx import _core, ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Op, Operation, Value


def channels_last(x: ndarray) -> ndarray:
    return x.transpose(0, *range(2, x.ndim), 1)


def channels_first(x: ndarray) -> ndarray:
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def as_images(x: ndarray) -> ndarray:
    """(batch, channels, ...) with one or two spatial axes, as the kernels take it."""
    return channels_last(x if x.ndim == 4 else x[:, :, None]).astype("float32", False)


def from_images(y: ndarray, like: Value) -> ndarray:
    y = y.astype(like.dtype, False)
    return channels_first(y if len(like.shape) == 4 else y[:, 0])


def window_numbers(window: Any) -> tuple[int, ...]:
    """A window as the kernels take it, with a height of 1 if it has none."""
    parts = (window.grid, 1), (window.ksize, 1), (window.stride, 1), (window.pad, 0), (window.dilate, 1)
    return tuple(number for part, usual in parts for number in (usual, *part)[-2:])


def _has_channels_last(x: object, ndim: int) -> bool:
    return isinstance(x, ndarray) and x.ndim == ndim and x.strides[1] == x.itemsize and not x.is_contiguous


def _moved_axis(axis: int, ndim: int) -> int:
    return (0, ndim - 1, *range(1, ndim - 1))[axis]


def _either(op: Op, ndim: int, rule: Callable[..., ndarray], *arguments: object) -> Any:
    """Follows the rule if the channels of an operand are last, and otherwise runs the operation as it is."""
    if any(_has_channels_last(item, ndim) for item in leaves(arguments)):
        return rule(*arguments)
    return op(*arguments)[0]


def _elementwise(operation: Operation, result: Value, *arguments: object) -> ndarray:
    def turn(x: object) -> object:
        return channels_last(x[(None,) * (len(result.shape) - x.ndim)]) if isinstance(x, ndarray) else x

    return channels_first(operation.op(*map(turn, arguments))[0])  # type: ignore[arg-type]


def _concatenate(operation: Operation, result: Value, arrays: list[ndarray], axis: int) -> ndarray:
    return channels_first(chainerx.concatenate(map_leaves(channels_last, arrays), _moved_axis(axis, arrays[0].ndim)))


def _reduction(operation: Operation, result: Value, x: ndarray, axes: tuple[int, ...] | None, _: bool) -> ndarray:
    moved = None if axes is None else tuple(sorted(_moved_axis(axis, x.ndim) for axis in axes))
    return channels_first(operation.op(channels_last(x), moved, True)[0]).reshape(result.shape)  # type: ignore[arg-type]


def _max_pool(operation: Operation, result: Value, x: ndarray, window: Any) -> ndarray:
    return from_images(_core.packed_max_pool(as_images(x), window_numbers(window)), result)


def _global_average(operation: Operation, result: Value, x: ndarray, *_: object) -> ndarray:
    return channels_last(x).mean(tuple(range(1, x.ndim - 1))).reshape(result.shape)


def _is_global(window: Any) -> bool:
    return window.ksize == window.image and not any(window.pad) and math.prod(window.grid) == 1


def keeping_layout(operation: Operation, is_used: Callable[[Value | None], bool]) -> Operation:
    """The operation, in a form whose result has its channels last if an operand does."""
    name, arguments = operation.name, operation.arguments
    ndim = max((len(value.shape) for value in operation.inputs), default=0)
    if ndim not in (3, 4) or not operation.results or any(map(is_used, operation.results[1:])):
        return operation
    result = operation.results[0]
    if result is None or any(0 in value.shape for value in (*operation.inputs, result)):
        return operation
    rule: Callable[..., ndarray]
    if "elementwise" in operation.op.tags and operation.op.tags.isdisjoint(("view", "writes")):
        rule = _elementwise
    elif "reduction" in operation.op.tags and list(arguments)[1:] == ["axes", "keepdims"]:
        rule = _reduction
    elif name == "concatenate":
        rule = _concatenate
    elif name == "max_pool" and result.dtype == numpy.float32:
        rule = _max_pool
    elif name == "average_pool" and _is_global(arguments["window"]):
        rule = _global_average
    elif name == "fixed_batch_norm" and result.dtype == numpy.float32 and (terms := batch_norm_terms(operation)):
        return _batch_norm(operation, result, terms)
    else:
        return operation
    function = functools.partial(_either, operation.op, ndim, functools.partial(rule, operation, result))
    return step(name, function, result, **arguments)


def _batch_norm(operation: Operation, result: Value, terms: tuple[numpy.ndarray, numpy.ndarray]) -> Operation:
    def run(x: ndarray, scale: ndarray, shift: ndarray) -> ndarray:
        if not _has_channels_last(x, x.ndim):
            return x * scale + shift
        return channels_first(channels_last(x) * channels_last(scale) + channels_last(shift))

    scale, shift = (Value(chainerx.array(term, "float32", device="native:0"), True) for term in terms)
    return step("scale_and_shift", run, result, x=operation.inputs[0], scale=scale, shift=shift)
