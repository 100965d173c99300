"""What a trace is: a list of operations over values, which can be printed, taken apart and run again."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy

from chainerx._arguments import require_arrays
from chainerx._core import ChainerxError, Device, DimensionError, DtypeError, ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._scopes import no_backprop_mode


class TraceError(ChainerxError):
    """The function does something that a trace cannot hold, such as reading an array's values on the host."""


class Op(Protocol):
    """An operation's descriptor. Calling it with all its arguments, in order, gives the list of its results."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> tuple[str, ...]: ...
    @property
    def tags(self) -> frozenset[str]: ...
    def __call__(self, *arguments: object) -> Sequence[ndarray | None]: ...


class Value:
    """An array in a program: an input, the result of an operation, or a constant, which holds its array."""

    __slots__ = ("constant", "device", "dtype", "shape")

    def __init__(self, array: ndarray, is_constant: bool = False) -> None:
        self.shape: tuple[int, ...] = array.shape
        self.dtype: numpy.dtype = array.dtype
        self.device: Device = array.device
        self.constant = array if is_constant else None

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(eq=False, slots=True)
class Operation:
    """One call. ``arguments`` has a Value in place of each array, and ``parts`` are the operations that it called."""

    op: Op
    arguments: dict[str, object]
    inputs: list[Value]
    backprop: bool  # False if it ran under a no_backprop_mode inside the function.
    results: list[Value | None] = field(default_factory=list)
    parts: list["Operation"] = field(default_factory=list)
    is_composite: bool = True  # Whether its parts are all that it does.
    is_function: bool = False  # Whether it is a function in Python, such as those of chainer.functions.
    has_effects: bool = False
    inner: set[Value] = field(default_factory=set)  # What its parts make, other than its results.

    @property
    def name(self) -> str:
        return self.op.name

    def run(self, arrays: dict[Value, ndarray]) -> Sequence[ndarray | None]:
        """Its results, given the array of each of its values."""
        arguments = substitute(list(self.arguments.values()), arrays)
        with contextlib.nullcontext() if self.backprop else no_backprop_mode():
            return self.op(*arguments)


def substitute(tree: object, arrays: dict[Value, ndarray]) -> list[object]:
    def array_of(item: object) -> object:
        if not isinstance(item, Value):
            return item
        return arrays[item] if item.constant is None else item.constant

    return map_leaves(array_of, tree)


def _needed(
    operations: list[Operation], live: set[Value], known: Callable[[Operation], bool], effects: bool = True
) -> Iterator[Operation]:
    """From last to first, the operations that lead to a live value or have an effect. It updates ``live``."""
    for operation in reversed(operations):
        # A backward pass reads values from inside the operations of its forward pass.
        is_opened = not live.isdisjoint(operation.inner)
        if operation.is_composite and (is_opened or not known(operation)):
            yield from _needed(operation.parts, live, known, effects)
            continue
        if (effects and operation.has_effects) or not live.isdisjoint(operation.results):
            live.difference_update(operation.results)
            live.update(operation.inputs)
            yield operation
        if is_opened:
            yield from _needed(operation.parts, live, known, False)


class Program:
    """The operations that a function performed. Call it on other arrays of the same shapes and dtypes.

    ``inputs`` are Values, ``outputs`` is the function's result with Values in place of arrays, and ``operations`` lists
    the outermost operations of the core that lead to them.
    """

    def __init__(self, inputs: list[Value], outputs: object, calls: list[Operation]) -> None:
        self.inputs, self.outputs, self._calls = inputs, outputs, calls
        self.operations = self.expand(lambda operation: not operation.is_function)
        last_use = {value: operation for operation in self.operations for value in operation.inputs}
        kept = set(self._returned())
        self._released: dict[Operation, list[Value]] = {operation: [] for operation in self.operations}
        for value, operation in last_use.items():
            if value.constant is None and value not in kept:
                self._released[operation].append(value)

    def _returned(self) -> list[Value]:
        return [value for value in leaves(self.outputs) if isinstance(value, Value)]

    def expand(self, known: Callable[[Operation], bool]) -> list[Operation]:
        """The outermost operations that ``known`` accepts. Any other gives way to its parts, if it is a composite."""
        live = set(self._returned())
        operations = list(_needed(self._calls, live, known))[::-1]
        for value in live.difference(self.inputs):
            if value.constant is None:
                user = next((operation.name for operation in operations if value in operation.inputs), "the result")
                raise TraceError(f"trace: {user} uses an array that was made from the inputs by no operation")
        return operations

    @property
    def constants(self) -> list[Value]:
        """The arrays that the operations use but do not make, such as weights, in the order of their first use."""
        used = [value for operation in self.operations for value in operation.inputs] + self._returned()
        return [value for value in dict.fromkeys(used) if value.constant is not None]

    def __call__(self, *arrays: ndarray) -> object:
        if len(arrays) != len(self.inputs):
            raise TypeError(f"the program takes {len(self.inputs)} arrays, but was given {len(arrays)}")
        require_arrays("the program", *arrays)
        for index, (value, array) in enumerate(zip(self.inputs, arrays)):
            if array.shape != value.shape or array.dtype != value.dtype:
                error = DimensionError if array.shape != value.shape else DtypeError
                raise error(f"input {index} is {Value(array)}, but the program was traced with {value}")
        known = dict(zip(self.inputs, arrays))
        for operation in self.operations:
            results = zip(operation.results, operation.run(known))
            known.update((value, array) for value, array in results if value is not None and array is not None)
            for value in self._released[operation]:
                del known[value]
        return substitute([self.outputs], known)[0]

    def __repr__(self) -> str:
        made = [value for operation in self.operations for value in operation.results if value is not None]
        groups = {"x": self.inputs, "c": self.constants, "v": made}
        names = {value: f"{prefix}{i}" for prefix, values in groups.items() for i, value in enumerate(values)}

        def declare(values: Sequence[Value | None]) -> str:
            return ", ".join("_" if value is None else f"{names[value]}: {value}" for value in values)

        def show(item: object) -> str:
            return repr(map_leaves(lambda leaf: _Text(names[leaf] if isinstance(leaf, Value) else _show(leaf)), item))

        lines = [f"{declare([value])} = constant" for value in self.constants]
        for operation in self.operations:
            arguments = ", ".join(
                show(item) if any(isinstance(leaf, Value) for leaf in leaves([item])) else f"{name}={show(item)}"
                for name, item in operation.arguments.items()
                if item is not None
            )
            call = f"{operation.name}({arguments})" + ("" if operation.backprop else "  # no backprop")
            lines.append(f"{declare(operation.results)} = {call}" if operation.results else call)
        return "\n  ".join([f"program({declare(self.inputs)}):", *lines, f"return {show(self.outputs)}"])


class _Text(str):
    __repr__ = str.__str__


def _show(item: object) -> str:
    if isinstance(item, slice):
        bounds = [item.start, item.stop] + ([] if item.step is None else [item.step])
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    return "..." if item is ... else str(item) if isinstance(item, numpy.dtype | Device) else repr(item)
