"""Floats that change in each call. A recording notes the arithmetic on them, and a replay does it again."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from chainer.graph_optimizations._places import Ref
from chainer.graph_optimizations._watch import Watched, alarm, is_called_by_us, plain, recordings, watched
from chainerx._nesting import leaves, map_leaves

REALS = (float, numpy.floating)


class Step(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # What it gave: a float, an array of this dtype and shape, or something else that must stay as it is.
    outcome: tuple[Any, ...]


def _outcome(result: Any) -> tuple[Any, ...]:
    if type(result) is numpy.ndarray:
        return "array", result.dtype, result.shape, result.strides
    return ("float", type(result)) if isinstance(result, REALS) else ("fixed", result)


def _float_as_text(value: float) -> str:
    return float(value).hex()


class Arithmetic:
    """Values by index: first the floats of the state, then the result of each step."""

    def __init__(self, floats: Sequence[Any], on_array: Callable[[int, numpy.ndarray], None]) -> None:
        self.values = list(floats)
        self.steps: list[Step] = []
        self._on_array = on_array

    def copy(self) -> "Arithmetic":
        copy = Arithmetic(self.values, self._on_array)
        copy.steps = list(self.steps)
        return copy

    def apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any(type(item) is Watched for item in leaves((args, kwargs))):
            alarm()
        if "out" in kwargs:
            recordings.current.fail("it writes a float that changes in each call into an array")
        result = function(*map_leaves(unwrapped, args), **map_leaves(unwrapped, kwargs))

        def reference(item: Any) -> Any:
            is_ours = type(item) is Number and item.arithmetic is self
            return Ref("numbers", item.index) if is_ours else unwrapped(item)

        index, outcome = len(self.values), _outcome(result)
        self.steps.append(Step(function, map_leaves(reference, args), map_leaves(reference, kwargs), outcome))
        self.values.append(result)
        if outcome[0] == "array":
            self._on_array(index, result)
            return watched(result)
        return Number(self, index) if outcome[0] == "float" else result

    def pin(self, index: int) -> None:
        """Requires a float to keep its value."""
        self.apply(_float_as_text, Number(self, index))

    def tie(self, index: int, other: int) -> None:
        """Requires two floats to stay equal."""
        self.apply(operator.eq, Number(self, index), Number(self, other))

    def add_exponents(self, inputs: Sequence[int], is_used: Callable[[float], bool]) -> None:
        """The gradient of a power has the one number that the core derives from another."""
        for index in *inputs, *range(len(self.values) - len(self.steps), len(self.values)):
            value = self.values[index]
            if isinstance(value, REALS) and is_used(float(value)) and is_used(float(value) - 1) and value % 0.5:
                self.apply(operator.sub, self.apply(float, Number(self, index)), 1)

    def agrees_with(self, steps: Sequence[Step]) -> bool:
        def same(a: Any, b: Any) -> bool:
            return type(a) is type(b) and (numpy.array_equal(a, b) if type(a) is numpy.ndarray else bool(a == b))

        ours, theirs = list(leaves(self.steps)), list(leaves(list(steps)))
        return len(ours) == len(theirs) and all(map(same, ours, theirs))


def as_doubles(values: Sequence[Any]) -> list[float]:
    return [float(value) if isinstance(value, REALS) else 0.0 for value in values]


def evaluate(steps: Sequence[Step], floats: Sequence[Any]) -> list[Any] | None:
    """The values for another call, or None if the method would take another course with them."""
    values = list(floats)

    def fill(item: Any) -> Any:
        if type(item) is Ref:
            return values[item.index]
        return map_leaves(fill, item) if isinstance(item, list | tuple | dict) else item

    for function, args, kwargs, outcome in steps:
        try:
            values.append(function(*map(fill, args), **(fill(kwargs) if kwargs else kwargs)))
        except (ArithmeticError, ValueError):
            return None
        if _outcome(values[-1]) != outcome:
            return None
    return values


class Number(float):
    """A float whose uses are noted. The core reads it as any float, and a recording then finds it by its value."""

    __slots__ = ("arithmetic", "index")
    arithmetic: Arithmetic
    index: int

    def __new__(cls, arithmetic: Arithmetic, index: int) -> "Number":
        number = super().__new__(cls, arithmetic.values[index])
        number.arithmetic, number.index = arithmetic, index
        return number

    def as_float(self) -> float:
        return apply(float, self)

    def __float__(self) -> float:
        if not is_called_by_us() and getattr(recordings.current, "arithmetic", None) is self.arithmetic:
            self.arithmetic.pin(self.index)
        return float(unwrapped(self))

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return apply(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return apply(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        """The attributes of a float or a NumPy scalar."""
        value = unwrapped(self)
        if name.startswith("__") or not hasattr(value, name):
            raise AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")
        if not callable(getattr(value, name)):
            return apply(getattr, self, name)
        return lambda *args, **kwargs: apply(getattr(type(value), name), self, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(unwrapped(self)), (self.as_float() + 0.0,)

    def __copy__(self, memo: object = None) -> "Number":
        return self

    __deepcopy__ = __copy__


def unwrapped(value: Any) -> Any:
    """Undoes both ``Number`` and ``watched``."""
    return value.arithmetic.values[value.index] if type(value) is Number else plain(value)


def has_number(values: Any) -> bool:
    return any(type(item) is Number for item in leaves(values))


def apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function on the floats themselves, and notes that if this thread is recording."""
    arithmetic = getattr(recordings.current, "arithmetic", None)
    if arithmetic is None:
        return function(*map_leaves(unwrapped, args), **map_leaves(unwrapped, kwargs))
    return arithmetic.apply(function, *args, **kwargs)


def _method(function: Callable[..., Any], is_binary: bool = False, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if is_binary and not isinstance(others[0], int | float | complex | numpy.number):
            return NotImplemented
        return apply(function, *others, self) if is_reflected else apply(function, self, *others)

    return method


for _name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "divmod", "lt", "le", "gt", "ge", "eq", "ne"]:
    _function = divmod if _name == "divmod" else getattr(operator, _name)
    setattr(Number, f"__{_name}__", _method(_function, True))
    if hasattr(float, f"__r{_name}__"):
        setattr(Number, f"__r{_name}__", _method(_function, True, True))
for _function in abs, bool, int, round, hash, str, repr, format, operator.neg, operator.pos, math.floor, math.ceil:
    setattr(Number, f"__{_function.__name__}__", _method(_function))
Number.__trunc__ = _method(math.trunc)  # type: ignore[method-assign]
for _name in vars(float):
    if not _name.startswith("_") and _name not in vars(Number):
        setattr(Number, _name, property(operator.methodcaller("__getattr__", _name)))
