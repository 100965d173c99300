"""What ``check_type_forward`` is written in.

A check runs first in *light mode*, on the arrays themselves, where conditions are plain booleans. Only if that
fails does it run again on expressions, which can say what was expected and what was found.
"""

import contextlib
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy

import chainerx
from chainer.utils.array import array_module

__all__ = [
    "Atom", "BinaryOperator", "BoolBinaryOperator", "Call", "Constant", "Expr", "GetAttr", "GetItem", "InvalidType",
    "LightMode", "LightTypeInfoTuple", "Testable", "TypeInfo", "TypeInfoTuple", "UnaryOperator", "Variable", "_repr",
    "eval", "expect", "expect_broadcast_shapes", "get_function_check_context", "get_light_types", "get_types",
    "in_light_mode", "light_mode", "make_variable", "prod", "same_types",
]  # fmt: skip

_ATOM = 8  # the priority of whatever never needs parentheses


class _State(threading.local):
    light_mode = False
    current_function: Any = None


_thread_local = _State()


class InvalidType(ValueError):
    """The shapes or dtypes given to a function are not those it accepts.

    The message is ``msg``, or else is made of the texts ``expect`` and ``actual``.
    """

    __module__ = "chainer.utils.type_check"  # as tracebacks should name it

    def __init__(self, expect: str | None, actual: str | None, msg: str | None = None) -> None:
        if msg is None:
            msg = f"Expect: {expect}\nActual: {actual}"
            if (function := _thread_local.current_function) is not None:
                msg = f"\nInvalid operation is performed in: {function.label} (Forward)\n\n{msg}"
        super().__init__(msg)
        self.expect = expect
        self.actual = actual

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.expect, self.actual, *self.args)


def _eval_expr(value: Any) -> Any:
    if isinstance(value, Expr):
        return value.eval()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_eval_expr, value))
    if isinstance(value, slice):
        return slice(*_eval_expr((value.start, value.stop, value.step)))
    return value


def _repr(value: Any) -> str:
    if isinstance(value, Expr):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_repr, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_repr, value))}{',' if len(value) == 1 else ''})"
    return repr(value)


def _operand(value: Any, least_priority: int) -> str:
    loose = isinstance(value, Expr) and value.priority < least_priority
    return f"({value})" if loose else _repr(value)


def _subscript(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_subscript, key))
    if isinstance(key, slice):
        parts = [key.start, key.stop] if key.step is None else [key.start, key.stop, key.step]
        return ":".join("" if part is None else _repr(part) for part in parts)
    return "..." if key is ... else _repr(key)


def _unary(symbol: str, func: Callable[[Any], Any]) -> Any:
    return lambda x: UnaryOperator(6, x, symbol, func)


def _binary(symbol: str, priority: int, func: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """An operator method and its reflection."""

    def method(x: Any, y: Any) -> "BinaryOperator":
        return BinaryOperator(priority, x, y, symbol, func, right_associative=symbol == "**")

    return method, lambda x, y: method(y, x)


def _comparison(symbol: str, opposite: str, func: Callable[[Any, Any], Any]) -> Any:
    return lambda x, y: BoolBinaryOperator(x, y, symbol, opposite, func)


class Expr:
    """A value not yet computed. Operators, attributes, subscripts and calls give larger expressions."""

    def __init__(self, priority: int) -> None:
        self.priority = priority

    def eval(self) -> Any:
        """Computes the value."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> "GetAttr":
        if name.startswith("__"):  # NumPy, copy and pickle probe for their protocols
            raise AttributeError(name)
        return GetAttr(self, name)

    def __getitem__(self, key: Any) -> "GetItem":
        return GetItem(self, key)

    def __call__(self, *args: Any) -> "Call":
        return Call(self, args)

    def __bool__(self) -> NoReturn:
        raise RuntimeError(f"{self} is an expression and has no truth value yet: pass it to type_check.eval first")

    def __iter__(self) -> NoReturn:
        # Python would otherwise iterate through __getitem__, which never runs out.
        raise TypeError(f"{self} is an expression and cannot be iterated: pass it to type_check.eval first")

    __array_ufunc__ = None  # a NumPy scalar on the left defers to our reflected operators
    __hash__ = None  # type: ignore[assignment]
    __eq__ = _comparison("==", "!=", operator.eq)
    __ne__ = _comparison("!=", "==", operator.ne)
    __lt__ = _comparison("<", ">=", operator.lt)
    __le__ = _comparison("<=", ">", operator.le)
    __gt__ = _comparison(">", "<=", operator.gt)
    __ge__ = _comparison(">=", "<", operator.ge)
    __or__, __ror__ = _binary("|", 0, operator.or_)
    __xor__, __rxor__ = _binary("^", 1, operator.xor)
    __and__, __rand__ = _binary("&", 2, operator.and_)
    __lshift__, __rlshift__ = _binary("<<", 3, operator.lshift)
    __rshift__, __rrshift__ = _binary(">>", 3, operator.rshift)
    __add__, __radd__ = _binary("+", 4, operator.add)
    __sub__, __rsub__ = _binary("-", 4, operator.sub)
    __mul__, __rmul__ = _binary("*", 5, operator.mul)
    __truediv__, __rtruediv__ = _binary("/", 5, operator.truediv)
    __floordiv__, __rfloordiv__ = _binary("//", 5, operator.floordiv)
    __mod__, __rmod__ = _binary("%", 5, operator.mod)
    __pow__, __rpow__ = _binary("**", 7, operator.pow)
    __neg__ = _unary("-", operator.neg)
    __pos__ = _unary("+", operator.pos)
    __invert__ = _unary("~", operator.invert)


class Atom(Expr):
    """An expression that binds tighter than any operator."""

    def __init__(self) -> None:
        super().__init__(_ATOM)


class Constant(Atom):
    """A value that is shown as itself."""

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value

    def __str__(self) -> str:
        return _repr(self.value)

    def eval(self) -> Any:
        return self.value


class Variable(Constant):
    """A value that is shown by name."""

    def __init__(self, value: Any, name: str) -> None:
        super().__init__(value)
        self.name = name

    def __str__(self) -> str:
        return self.name


class GetAttr(Atom):
    """``obj.name``."""

    def __init__(self, obj: Any, name: Any) -> None:
        super().__init__()
        self.obj, self.name = obj, name

    def __str__(self) -> str:
        name = self.name.value if type(self.name) is Constant else self.name
        if isinstance(name, str):
            return f"{_operand(self.obj, _ATOM)}.{name}"
        return f"getattr({_repr(self.obj)}, {_repr(self.name)})"

    def eval(self) -> Any:
        return getattr(_eval_expr(self.obj), _eval_expr(self.name))


class GetItem(Atom):
    """``obj[key]``."""

    def __init__(self, obj: Any, key: Any) -> None:
        super().__init__()
        self.obj, self.key = obj, key

    def __str__(self) -> str:
        return f"{_operand(self.obj, _ATOM)}[{_subscript(self.key)}]"

    def eval(self) -> Any:
        return _eval_expr(self.obj)[_eval_expr(self.key)]


class Call(Atom):
    """``obj(*args)``."""

    def __init__(self, obj: Any, args: tuple[Any, ...]) -> None:
        super().__init__()
        self.obj, self.args = obj, args

    def __str__(self) -> str:
        return f"{_operand(self.obj, _ATOM)}({', '.join(map(_repr, self.args))})"

    def eval(self) -> Any:
        return _eval_expr(self.obj)(*_eval_expr(self.args))


class UnaryOperator(Expr):
    """``func(term)``, shown as the symbol ``exp`` before the term."""

    def __init__(self, priority: int, term: Any, exp: str, func: Callable[[Any], Any]) -> None:
        super().__init__(priority)
        self.term, self.exp, self.func = term, exp, func

    def __str__(self) -> str:
        return self.exp + _operand(self.term, self.priority)

    def eval(self) -> Any:
        return self.func(_eval_expr(self.term))


class BinaryOperator(Expr):
    """``func(lhs, rhs)``, shown as the symbol ``exp`` between the two.

    ``right_associative`` decides which side needs parentheses at equal priority.
    """

    def __init__(
        self,
        priority: int,
        lhs: Any,
        rhs: Any,
        exp: str,
        func: Callable[[Any, Any], Any],
        right_associative: bool = False,
    ) -> None:
        super().__init__(priority)
        self.lhs, self.rhs, self.exp, self.func = lhs, rhs, exp, func
        self.right_associative = right_associative

    def __str__(self) -> str:
        left = _operand(self.lhs, self.priority + self.right_associative)
        right = _operand(self.rhs, self.priority + (not self.right_associative))
        return f"{left} {self.exp} {right}"

    def eval(self) -> Any:
        return self.func(_eval_expr(self.lhs), _eval_expr(self.rhs))


class Testable:
    """A condition that ``expect`` can test."""

    def expect(self) -> None:
        """Raises InvalidType if the condition is false."""
        raise NotImplementedError


class BoolBinaryOperator(BinaryOperator, Testable):
    """A comparison. ``inv`` is the symbol of its opposite."""

    def __init__(self, lhs: Any, rhs: Any, exp: str, inv: str, func: Callable[[Any, Any], Any]) -> None:
        super().__init__(-1, lhs, rhs, exp, func)
        self.inv = inv

    def expect(self) -> None:
        left, right = _eval_expr(self.lhs), _eval_expr(self.rhs)
        if not self.func(left, right):
            raise InvalidType(f"{self.lhs} {self.exp} {self.rhs}", f"{left} {self.inv} {right}")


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
    """``get_types`` for light mode, where an array stands for its own type. ``shapes`` override theirs."""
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
    """Raises InvalidType at the first condition that is false.

    >>> from chainer.utils import type_check
    >>> class Trace(chainer.FunctionNode):
    ...     def check_type_forward(self, in_types):
    ...         type_check.expect(in_types.size() == 1, in_types[0].ndim == 2)
    >>> try:
    ...     Trace().apply((np.ones(3),))
    ... except type_check.InvalidType as error:
    ...     print(error.expect, "but", error.actual)
    in_types[0].ndim == 2 but 1 != 2
    """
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
