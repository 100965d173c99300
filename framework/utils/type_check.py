"""What ``check_type_forward`` is written in.

A check runs first in *light mode*, on the arrays themselves, where conditions are plain booleans. Only if that
fails does it run again on expressions, which can say what was expected and what was found.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

import chainerx
from chainer.utils._expressions import (
    Atom,
    BinaryOperator,
    BoolBinaryOperator,
    Call,
    Constant,
    Expr,
    GetAttr,
    GetItem,
    InvalidType,
    Testable,
    UnaryOperator,
    Variable,
    _eval_expr,
    _repr,
    _thread_local,
)
from chainer.utils.array import array_module

__all__ = [
    "Atom", "BinaryOperator", "BoolBinaryOperator", "Call", "Constant", "Expr", "GetAttr", "GetItem", "InvalidType",
    "LightMode", "LightTypeInfoTuple", "Testable", "TypeInfo", "TypeInfoTuple", "UnaryOperator", "Variable", "_repr",
    "eval", "expect", "expect_broadcast_shapes", "get_function_check_context", "get_light_types", "get_types",
    "in_light_mode", "light_mode", "make_variable", "prod", "same_types",
]  # fmt: skip

_Shapes = Sequence[tuple[int, ...] | None] | None


class TypeInfo:
    """The shape and dtype of an array."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape = shape
        self.dtype = dtype
        self.ndim = len(shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)


class TypeInfoTuple(tuple[Any, ...]):
    """The types of a function's inputs, as expressions."""

    name = "in_types"

    def size(self) -> Variable:
        """The number of inputs, as an expression."""
        return Variable(len(self), f"{self.name}.size")


class LightTypeInfoTuple(tuple[Any, ...]):
    """A function's inputs in light mode."""

    __slots__ = ()

    def size(self) -> int:
        """The number of inputs."""
        return len(self)


def _type_info(array: Any, shape: tuple[int, ...] | None) -> TypeInfo:
    return TypeInfo((), None) if array is None else TypeInfo(array.shape if shape is None else shape, array.dtype)


def get_types(data: tuple[Any, ...], name: str, accept_none: bool, *, shapes: _Shapes = None) -> TypeInfoTuple:
    """Expressions called ``name[0]``, ``name[1]``, ... for the types of the arrays. ``shapes`` override theirs."""
    if not isinstance(data, tuple):
        raise AssertionError(f"{name} must be a tuple of arrays, not {type(data).__name__}")
    if not accept_none and any(array is None for array in data):
        raise InvalidType(None, None, f"{name} holds None where an array is needed")
    infos = map(_type_info, data, shapes or [None] * len(data))
    types = TypeInfoTuple(Variable(info, f"{name}[{i}]") for i, info in enumerate(infos))
    types.name = name
    return types


def get_light_types(data: Sequence[Any], *, shapes: _Shapes = None) -> LightTypeInfoTuple:
    """``get_types`` for light mode, where an array stands for its own type."""
    return LightTypeInfoTuple(data if shapes is None else map(_type_info, data, shapes))


class LightMode:
    """Inside ``with light_mode``, this thread's checks work on plain values."""

    def __enter__(self) -> None:
        _thread_local.light_mode = True

    def __exit__(self, *_: object) -> None:
        _thread_local.light_mode = False


light_mode = LightMode()


def in_light_mode() -> bool:
    """Whether this thread's checks work on plain values."""
    return _thread_local.light_mode


@contextlib.contextmanager
def get_function_check_context(f: Any) -> Iterator[None]:
    """Failures inside the block name the function ``f``."""
    previous, _thread_local.current_function = _thread_local.current_function, f
    try:
        yield
    finally:
        _thread_local.current_function = previous


def _argname(in_types: Sequence[Any], names: Sequence[str]) -> None:
    """Checks the number of inputs, and names them for later messages."""
    if len(in_types) != len(names):
        expected, actual = f"{len(names)} argument(s)", f"{len(in_types)} argument(s)"
        raise InvalidType(expected, actual, f"Invalid number of arguments: expected {len(names)}, got {len(in_types)}")
    for in_type, name in zip(in_types, names):
        if isinstance(in_type, Variable):
            in_type.name = name


def expect(*bool_exprs: Any) -> None:
    """Raises InvalidType at the first condition that is false."""
    for condition in bool_exprs:
        if isinstance(condition, Testable):
            condition.expect()
        elif not _eval_expr(condition):
            raise InvalidType(str(condition) if isinstance(condition, Expr) else "a true condition", "False")


def expect_broadcast_shapes(*shape_types: Any) -> None:
    """Raises InvalidType unless the shapes broadcast together."""
    shapes = _eval_expr(shape_types)
    try:
        numpy.broadcast_shapes(*shapes)
    except ValueError:
        lines = "".join(f"\n{name} = {shape}" for name, shape in zip(shape_types, shapes))
        raise InvalidType(None, None, f"cannot broadcast inputs of the following shapes:{lines}") from None


def same_types(*arrays: Any) -> bool:
    """Whether all are NumPy arrays, all CuPy arrays or all core arrays."""
    kinds = (numpy.ndarray, chainerx.ndarray, *(array_module(array).ndarray for array in arrays[:1]))
    return any(all(isinstance(array, kind) for array in arrays) for kind in kinds)


def eval(exp: Any) -> Any:
    """The value of an expression, in either mode."""
    return exp if _thread_local.light_mode else _eval_expr(exp)


def make_variable(value: Any, name: str) -> Any:
    """Gives a value the name by which messages call it."""
    return value if _thread_local.light_mode else Variable(value, name)


def prod(xs: Any) -> Any:
    """The product of a sequence, such as a shape."""
    return make_variable(math.prod, "prod")(xs)
