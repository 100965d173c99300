"""ONNX's operators as functions of tensors. A graph is whatever its outputs lead back to."""

import contextlib
import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy
import onnx
from numpy.typing import ArrayLike, DTypeLike

from chainerx import TraceError

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Tensor | float"
END = 2**63 - 1  # As a slice's bound, the end of any axis.


class ExportError(TraceError, ValueError):
    """The model does something that the exported graph would not do."""


class _Settings(threading.local):
    opset = 0
    origin = "the model"  # The function that is being converted, for errors and the names of nodes.


settings = _Settings()
_serials = itertools.count()


@contextlib.contextmanager
def using(**changes: object) -> Iterator[None]:
    before = {name: getattr(settings, name) for name in changes}
    vars(settings).update(changes)
    try:
        yield
    finally:
        vars(settings).update(before)


@dataclass(eq=False)
class Node:
    op_type: str
    inputs: Sequence["Tensor | None"]
    attributes: dict[str, Any]
    count: int = 1  # Of its outputs.
    domain: str = ""
    origin: str = field(default_factory=lambda: settings.origin)


class Row(NamedTuple):
    """Says that a tensor is one index along an axis of another."""

    whole: "Tensor"
    axis: int
    position: int


@dataclass(eq=False)
class Tensor:
    """An output of a node, a constant, or an input of the graph. Inputs and weights have names."""

    dtype: numpy.dtype
    known_shape: Shape | None = None
    node: Node | None = None
    index: int = 0
    array: numpy.ndarray | None = None
    name: str | None = None
    # The same values by another way, for when this one differs from size to size.
    alternative: "Tensor | None" = None
    rows: list[Row] = field(default_factory=list)
    derived: dict[str, "Tensor"] = field(default_factory=dict)  # See _sequences.lift.
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def shape(self) -> Shape:
        assert self.known_shape is not None
        return self.known_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __add__(self, other: Operand) -> "Tensor":
        return each("Add", self, other)

    def __sub__(self, other: Operand) -> "Tensor":
        return each("Sub", self, other)

    def __rsub__(self, other: float) -> "Tensor":
        return each("Sub", other, self)

    def __mul__(self, other: Operand) -> "Tensor":
        return each("Mul", self, other)

    def __truediv__(self, other: Operand) -> "Tensor":
        return each("Div", self, other)

    def __neg__(self) -> "Tensor":
        return each("Neg", self)

    def __abs__(self) -> "Tensor":
        return each("Abs", self)

    def __lt__(self, other: Operand) -> "Tensor":
        return test("Less", self, other)

    def __gt__(self, other: Operand) -> "Tensor":
        return test("Greater", self, other)

    def __and__(self, other: "Tensor") -> "Tensor":
        return each("And", self, other)

    def __or__(self, other: "Tensor") -> "Tensor":
        return each("Or", self, other)

    def __invert__(self) -> "Tensor":
        return each("Not", self)


def require_opset(least: int) -> None:
    if settings.opset < least:
        raise ExportError(f"export: {settings.origin} needs an opset_version of at least {least}, not {settings.opset}")


def code_of(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(numpy.dtype(dtype))


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    with numpy.errstate(over="ignore"):
        array = numpy.asarray(value) if dtype is None else numpy.asarray(value).astype(dtype, copy=False)
    return Tensor(array.dtype, array.shape, array=array)


def ints(values: ArrayLike) -> Tensor:
    return constant(values, "int64")


def op(
    op_type: str,
    x: Tensor,
    *others: Tensor | None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    **attributes: Any,
) -> Tensor:
    """The output of an operator, by default of x's dtype. A converter need not give the shape of what it returns."""
    node = Node(op_type, (x, *others), attributes)
    return Tensor(x.dtype if dtype is None else numpy.dtype(dtype), None if shape is None else tuple(shape), node)


def as_tensor(x: Operand, dtype: DTypeLike) -> Tensor:
    return cast(x, dtype) if isinstance(x, Tensor) else constant(x, dtype)


def _broadcast(tensors: Sequence[Tensor]) -> Shape | None:
    is_known = all(x.known_shape is not None for x in tensors)
    return numpy.broadcast_shapes(*(x.shape for x in tensors)) if is_known else None


def each(op_type: str, *operands: Operand, **attributes: Any) -> Tensor:
    """An elementwise operator. Its operands take the dtype of the first tensor."""
    dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
    tensors = [as_tensor(x, dtype) for x in operands]
    return op(op_type, *tensors, shape=_broadcast(tensors), **attributes)


def test(op_type: str, *operands: Operand) -> Tensor:
    """``each``, for an operator that gives booleans."""
    result = each(op_type, *operands)
    result.dtype = numpy.dtype(bool)
    return result


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if x.dtype == dtype else op("Cast", x, shape=x.known_shape, dtype=dtype, to=code_of(dtype))


def computable(dtype: numpy.dtype) -> numpy.dtype:
    """Few operators take booleans or short integers."""
    return numpy.dtype("int32") if dtype.kind in "biu" and dtype.itemsize < 4 else dtype


def widened(x: Tensor) -> Tensor:
    return cast(x, computable(x.dtype))


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    dtype = next(each.dtype for each in (x, y) if isinstance(each, Tensor))
    tensors = [cast(condition, bool), *(as_tensor(each, computable(dtype)) for each in (x, y))]
    return cast(op("Where", *tensors, shape=_broadcast(tensors), dtype=computable(dtype)), dtype)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    while x.node is not None and x.node.op_type == "Reshape" and x.node.inputs[0] is not None:
        x = x.node.inputs[0]
    if 0 not in shape:
        return op("Reshape", x, ints(shape), shape=shape)
    return full(shape, 0, x.dtype)  # To Reshape, a zero means something else.


def expand(x: Tensor, shape: Sequence[int]) -> Tensor:
    return op("Expand", x, ints(shape), shape=shape)


def full(shape: Sequence[int], value: float, dtype: DTypeLike) -> Tensor:
    return expand(constant(value, dtype), shape)


def arange(count: int) -> Tensor:
    return op("Range", ints(0), ints(count), ints(1), shape=(count,))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == sorted(order) else op("Transpose", x, shape=[x.shape[i] for i in order], perm=[*order])


def moveaxis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(target % x.ndim, source % x.ndim)
    return transpose(x, order)


def concat(xs: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(xs[0].shape)
    shape[axis] = sum(x.shape[axis] for x in xs)
    return op("Concat", *xs, shape=shape, axis=axis)


def gather(x: Tensor, indices: Tensor | ArrayLike, axis: int) -> Tensor:
    at = widened(indices) if isinstance(indices, Tensor) else ints(indices)
    return op("Gather", x, at, shape=(*x.shape[:axis], *at.shape, *x.shape[axis + 1 :]), axis=axis)


def sliced(x: Tensor, slices: Sequence[slice], first_axis: int = 0) -> Tensor:
    """Python's slices on consecutive axes. Their bounds are kept as they were written, to suit other sizes."""
    shape, bounds = list(x.shape), []
    for axis, part in enumerate(slices, first_axis):
        shape[axis], step = len(range(shape[axis])[part]), part.step or 1
        start, stop = (0, END) if step > 0 else (END, -END)
        start, stop = start if part.start is None else part.start, stop if part.stop is None else part.stop
        # Going backwards from before the first item gives nothing, whereas ONNX would start at that item.
        bounds.append((0, 0, axis, step) if step < 0 and shape[axis] == 0 else (start, stop, axis, step))
    return op("Slice", x, *map(ints, zip(*bounds)), shape=shape) if bounds else x


def pad(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0) -> Tensor:
    """Pads the last axes. A negative width cuts."""
    before, after = ([0] * (x.ndim - len(side)) + list(side) for side in (before, after))
    wide, shape = widened(x), list(map(sum, zip(x.shape, before, after)))
    return cast(op("Pad", wide, ints(before + after), constant(value, wide.dtype), shape=shape), x.dtype)


def reduce(op_type: str, x: Tensor, axes: Sequence[int] | None, keepdims: bool = True) -> Tensor:
    axes = range(x.ndim) if axes is None else [axis % x.ndim for axis in axes]
    if not axes:
        return x
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes]
    if settings.opset >= 18 or op_type == "ReduceSum":
        return op(op_type, x, ints(axes), shape=shape, keepdims=int(keepdims))
    return op(op_type, x, shape=shape, axes=list(axes), keepdims=int(keepdims))


def either(first: Tensor, second: Tensor, given: object = None) -> Tensor:
    """The first of two equal tensors, if it is made in the same way at every size and ``given`` never changes."""
    result = op("Identity", first, shape=first.known_shape, given=given)
    result.alternative = second
    return result
