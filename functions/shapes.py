"""Functions that rearrange, repeat or convert an array's elements."""

from collections.abc import Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer import backend
from chainer.builtin import function
from chainer.configuration import config
from chainer.function_node import FunctionNode
from chainer.functions._axes import Axes, distinct_axes, integer, integers, one_axis
from chainer.functions._checks import fail, require_float, require_min_ndim, require_ndim
from chainer.types import VariableLike
from chainer.variable import Variable, as_variable
from chainerx import ndarray as Array
from chainerx._dtypes import DTYPES

__all__ = [
    "broadcast",
    "broadcast_to",
    "cast",
    "copy",
    "depth2space",
    "expand_dims",
    "flatten",
    "flip",
    "fliplr",
    "flipud",
    "identity",
    "moveaxis",
    "pad",
    "repeat",
    "reshape",
    "rollaxis",
    "space2depth",
    "squeeze",
    "swapaxes",
    "tile",
    "transpose",
]


@function("Reshape", "x", tags="moves linear")
def _reshape(x: Array, shape: Sequence[int]) -> Array:
    return x.reshape(shape)


def reshape(x: VariableLike, shape: Sequence[int]) -> Variable:
    """The same elements, in row-major order, in another shape. One size may be -1, for whatever is left.

    >>> F.reshape(np.ones((2, 3, 4)), (2, -1)).shape
    (2, 12)
    """
    return as_variable(x) if type(shape) is tuple and x.shape == shape else _reshape(x, shape)


def flatten(x: VariableLike) -> Variable:
    """The elements in one dimension.

    >>> F.flatten(np.ones((2, 3))).shape
    (6,)
    """
    return reshape(x, (x.size,))


@function("ExpandDims", "x", tags="moves linear")
def expand_dims(x: Array, axis: int) -> Array:
    """Inserts an axis of size 1, which is ``axis`` of the result.

    >>> F.expand_dims(np.ones((2, 3)), -1).shape
    (2, 3, 1)
    """
    return cx.expand_dims(x, int(axis))


@function("Squeeze", "x", tags="moves linear")
def squeeze(x: Array, axis: Axes = None) -> Array:
    """Removes ``axis``, an axis of size 1 or a tuple of them; by default all that have size 1.

    >>> x = np.ones((1, 3, 1))
    >>> F.squeeze(x).shape, F.squeeze(x, 0).shape
    ((3,), (3, 1))
    """
    axes = None if axis is None else distinct_axes(x, axis)
    if axes and any(x.shape[a] != 1 for a in axes):
        raise ValueError(f"only axes of size 1 can be squeezed, but axis is {axis} and x has shape {x.shape}")
    return x.squeeze(axes)


@function("Transpose", "x", tags="moves linear indexes")
def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    """Permutes the axes, so that axis i of the result is ``axes[i]`` of x. By default it reverses them.

    >>> F.transpose(np.ones((8, 32, 24, 3)), (0, 3, 1, 2)).shape
    (8, 3, 32, 24)
    """
    return cx.transpose(x, axes)


@function("Swapaxes", "x", tags="moves linear indexes")
def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    """Exchanges ``axis1`` and ``axis2``.

    >>> F.swapaxes(np.ones((2, 3, 4)), 0, -1).shape
    (4, 3, 2)
    """
    return x.swapaxes(axis1, axis2)


@function("Moveaxis", "x", tags="moves linear")
def moveaxis(x: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Moves one or more axes to new places. The others keep their order."""
    require_float(x=x)
    source = distinct_axes(x, tuple(source) if isinstance(source, list) else source, "source")
    destination = distinct_axes(x, tuple(destination) if isinstance(destination, list) else destination, "destination")
    if len(source) != len(destination):
        raise ValueError(f"source {source} and destination {destination} must have the same length")
    return cx.moveaxis(x, source, destination)


@function("Rollaxis", "x", tags="moves linear")
def rollaxis(x: Array, axis: int, start: int = 0) -> Array:
    """Moves ``axis`` to just before the one that is now at ``start``, by default to the front."""
    start = x.ndim if integer("start", start) == x.ndim else one_axis(x, start, "start")
    return cx.rollaxis(x, one_axis(x, axis), start)


@function("Flip", "x", tags="moves linear")
def flip(x: Array, axis: int) -> Array:
    """Reverses the order along an axis."""
    return cx.flip(x, one_axis(x, axis))


@function("FlipLR", "a", tags="moves linear")
def fliplr(a: Array) -> Array:
    """Reverses the order along the second axis."""
    require_float(a=a)
    require_min_ndim(2, a=a)
    return a[:, ::-1]


@function("FlipUD", "a", tags="moves linear")
def flipud(a: Array) -> Array:
    """Reverses the order along the first axis."""
    require_float(a=a)
    require_min_ndim(1, a=a)
    return a[::-1]


def _image_shape(X: Array, r: int) -> tuple[int, ...]:
    require_float(X=X)
    require_ndim(4, X=X)
    if r <= 0:
        raise ValueError(f"r must be positive, not {r}")
    return X.shape


@function("Depth2Space", "X", tags="moves linear")
def depth2space(X: Array, r: int) -> Array:
    """Spreads channels over r by r blocks of pixels: (N, r * r * C, H, W) becomes (N, C, H * r, W * r)."""
    n, depth, h, w = _image_shape(X, r)
    c, left_over = divmod(depth, r * r)
    if left_over:
        fail(f"X has {depth} channels, which is not a multiple of r * r = {r * r}")
    return X.reshape(n, r, r, c, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(n, c, h * r, w * r)


@function("Space2Depth", "X", tags="moves linear")
def space2depth(X: Array, r: int) -> Array:
    """The inverse of ``depth2space``."""
    n, c, h, w = _image_shape(X, r)
    if h % r or w % r:
        fail(f"the images are {h} by {w}, which r = {r} does not divide")
    return X.reshape(n, c, h // r, r, w // r, r).transpose(0, 3, 5, 1, 2, 4).reshape(n, r * r * c, h // r, w // r)


@function("BroadcastTo", "x", tags="moves linear")
def _broadcast_to(x: Array, shape: Sequence[int]) -> Array:
    return cx.broadcast_to(x, shape)


def broadcast_to(x: VariableLike, shape: Sequence[int]) -> Variable:
    """A view of x stretched to ``shape``, by NumPy's broadcasting rules. The gradient sums over the repeats.

    >>> F.broadcast_to(np.array([1.0, 2.0]), (2, 2))
    variable([[1., 2.],
              [1., 2.]])
    """
    return as_variable(x) if type(shape) is tuple and x.shape == shape else _broadcast_to(x, shape)


@function("Broadcast", "*xs", tags="moves linear")
def _broadcast(*xs: Array) -> tuple[Array, ...]:
    return tuple(cx.broadcast_arrays(*xs))


def broadcast(*args: VariableLike) -> Variable | tuple[Variable, ...]:
    """A tuple of the arguments stretched to their common shape. A single one is returned alone.

    >>> [each.shape for each in F.broadcast(np.ones((2, 1)), np.ones((1, 3)))]
    [(2, 3), (2, 3)]
    """
    if not args:
        fail("broadcast needs at least one array")
    return as_variable(args[0]) if len(args) == 1 else _broadcast(*args)


def _counts(name: str, value: Any) -> tuple[int, ...]:
    counts = integers(name, value)
    if any(count < 0 for count in counts):
        raise ValueError(f"{name} must not be negative, but is {value}")
    return counts


@function("Repeat", "x", tags="moves linear indexes")
def repeat(x: Array, repeats: int | tuple[int, ...], axis: int | None = None) -> Array:
    """Repeats each element ``repeats`` times along ``axis``, or by default in the flattened array.

    A tuple gives each element its own count.
    """
    counts = _counts("repeats", repeats)
    if isinstance(axis, bool):
        raise TypeError(f"axis must be an int or None, not {axis}")
    if axis is None or x.ndim == 0:
        x = x.reshape(x.size)
    axis = one_axis(x, 0 if axis is None else axis)
    if len(counts) not in (1, x.shape[axis]):
        raise ValueError(f"repeats has {len(counts)} counts for {x.shape[axis]} elements")
    return cx.repeat(x, counts[0] if len(counts) == 1 else counts, axis)


@function("Tile", "x", tags="moves linear")
def tile(x: Array, reps: int | tuple[int, ...]) -> Array:
    """Repeats the whole array along its last axes, ``reps`` times along each."""
    return cx.tile(x, _counts("reps", reps))


@function("Pad", "x")
def pad(x: Array, pad_width: Any, mode: str, **keywords: Any) -> Array:
    """Extends x at its edges, as ``numpy.pad``. Where the padding is made from x, its gradient flows back to x.

    Args:
        x: Floats of any shape.
        pad_width: One number, one pair (before, after), or a pair for each axis.
        mode: One of NumPy's, such as "constant", "edge", "reflect" or "wrap".
        keywords: That mode's options, such as ``constant_values``.

    >>> F.pad(np.array([1.0, 2.0, 3.0]), (2, 0), "reflect")
    variable([3., 2., 1., 2., 3.])
    """
    require_float(x=x)
    return cx.pad(x, pad_width, mode, **keywords)


@function("Identity", "*inputs", tags="moves linear")
def identity(*inputs: Array) -> Array | tuple[Array, ...]:
    """New Variables with the same data: one for one input, otherwise a tuple.

    >>> F.identity(np.array([1.0, 2.0]))
    variable([1., 2.])
    """
    return inputs[0] if len(inputs) == 1 else inputs


@function("Cast", "x")
def _cast(x: Array, typ: numpy.dtype[Any]) -> Array:
    return x.astype(typ, copy=False)


def cast(x: VariableLike, typ: Any) -> Variable:
    """Converts x to the dtype ``typ``. Gradients pass only between float dtypes.

    >>> F.cast(np.ones(2), np.float32).dtype
    dtype('float32')
    """
    typ = numpy.dtype(typ)
    if x.dtype == typ and not config.enable_backprop:
        return as_variable(x)
    if typ in DTYPES and x.dtype in DTYPES:
        return _cast(x, typ)
    return Variable(as_variable(x).array.astype(typ, copy=False), requires_grad=False)


class Copy(FunctionNode):
    """Moves an array to ``out_device``, and its gradient back to ``in_device``."""

    def __init__(self, in_device: Any, out_device: Any) -> None:
        self.in_device, self.out_device = in_device, out_device

    def forward_chainerx(self, inputs: Any) -> Any:
        return (inputs[0].to_device(self.out_device.device),)

    def forward(self, inputs: Any) -> Any:
        return (self.out_device.send(inputs[0]),)

    def backward(self, target_input_indexes: Any, grad_outputs: Any) -> Any:
        return Copy(self.out_device, self.in_device).apply(grad_outputs)


def copy(x: VariableLike, dst: Any) -> Variable:
    """Moves x to the device ``dst``, differentiably. Only data that needs no gradient can enter or leave the core.

    >>> F.copy(np.ones(2), "@numpy").device  # or "@cupy:0", for a GPU
    <CpuDevice (numpy)>
    """
    x = as_variable(x)
    source, target = x.device, backend.get_device("@numpy" if dst is backend.cuda.DummyDevice else dst)
    if isinstance(source, backend.ChainerxDevice) != isinstance(target, backend.ChainerxDevice):
        if not x.requires_grad:
            return Variable(target.send(x.array.copy()), requires_grad=False)
        raise RuntimeError(
            f"no graph can lead from {source} to {target}; use Variable.to_device, which starts a new one"
        )
    return Copy(source, target).apply((x,))[0]
