"""Expressions that remember how they were written, so that a failed type check can quote itself."""

import operator
import threading
from collections.abc import Callable
from typing import Any, NoReturn

_ATOM = 8  # the priority of whatever never needs parentheses


class _State(threading.local):
    light_mode = False
    current_function: Any = None


_thread_local = _State()


class InvalidType(ValueError):
    """The shapes or dtypes given to a function are not those it accepts."""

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
    """``func(lhs, rhs)``, shown as the symbol ``exp`` between the two."""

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
