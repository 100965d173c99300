"""Runs a function once and writes down its operations."""

import ctypes
import functools
import inspect
import random
import threading
import types
from collections.abc import Callable, Sequence
from typing import NoReturn, ParamSpec, TypeVar

import numpy

from chainerx import _core
from chainerx._arguments import require_arrays
from chainerx._core import ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Op, Operation, Program, TraceError, Value
from chainerx._scopes import is_backprop_required

_P = ParamSpec("_P")
_T = TypeVar("_T")
_TRACERS = ("chainerx._tracing", "chainerx._batching")


def trace(f: Callable[..., object], *arrays: ndarray) -> Program:
    """Runs f on copies of the arrays, and returns the operations that it performed as a Program.

    The program prints readably, and can be called on other arrays of the same shapes and dtypes. It holds the other
    arrays that f used, such as weights, by reference, and draws fresh noise in each run. Whatever f did in Python is
    fixed, so reading values that depend on the inputs, as ``float(x)`` and ``x[mask]`` do, raises TraceError.

    >>> program = chainerx.trace(lambda x: (x * x).sum(), chainerx.zeros(2))
    >>> float(program(chainerx.array([3, 4], "float32")))
    25.0
    """
    require_arrays("trace", *arrays)
    recording = _Recording()

    def run() -> Program:
        _listener.recordings.append(recording)
        try:
            return recording.run(f, arrays)
        finally:
            _listener.recordings.pop()

    return run() if _core.is_listening() else _core.listen(_listener, run)


class _Function:
    """The descriptor of an operation that is written in Python."""

    def __init__(self, name: str, function: Callable[..., object], tags: Sequence[str]) -> None:
        self.name, self.tags, self._function = name, frozenset(tags), function
        self.signature = inspect.signature(function)
        self.parameters = tuple(self.signature.parameters)
        self._is_plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in self.signature.parameters.values())

    def bind(self, args: Sequence[object], kwargs: dict[str, object]) -> list[object]:
        """The arguments of a call, one for each parameter."""
        if len(args) == len(self.parameters) and not kwargs and self._is_plain:
            return list(args)
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())

    def __call__(self, *arguments: object) -> list[ndarray | None]:
        bound = inspect.BoundArguments(self.signature, dict(zip(self.parameters, arguments)))  # type: ignore[arg-type]
        return list(_arrays_in(self._function(*bound.args, **bound.kwargs)))


def operation(name: str, *tags: str, primitive: bool = False) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Makes a function of arrays an operation of traces, which a consumer may take whole or as its parts.

    A primitive may work on the host or have a gradient of its own, since a program runs it by calling it again. The
    shapes of its results must follow from those of its arguments.
    """

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            if not _core.is_tracing():
                return function(*args, **kwargs)
            run = functools.partial(function, *args, **kwargs)
            if _core.is_listening():
                run = functools.partial(_listener.call, descriptor(), primitive, run, descriptor().bind(args, kwargs))
            if primitive and (batchers := _core.batchers()):
                return batchers[0].primitive(descriptor(), descriptor().bind(args, kwargs), run)
            return run()

        descriptor = functools.cache(lambda: _Function(name, call, tags))
        return call

    return decorate


def _arrays_in(tree: object) -> list[ndarray]:
    return [item for item in leaves([tree]) if isinstance(item, ndarray)]


def _layout(a: ndarray) -> object:
    return a.data_ptr + a.offset, a.shape, a.strides, a.dtype


def random_state() -> list[bytes]:
    """Something that changes when the global generator of ``numpy.random`` or of ``random`` is drawn from.

    The second counts only while there is one thread, since nothing can keep another from drawing from it meanwhile.
    """
    # The generators' own memory. Their methods take longer to copy the state out than a small vmap takes in all.
    generators = [numpy.random.mtrand._rand, numpy.random.get_bit_generator()]  # type: ignore[attr-defined]
    generators += [random._inst] if threading.active_count() == 1 else []  # type: ignore[attr-defined]
    header = object.__basicsize__
    return [ctypes.string_at(id(each) + header, type(each).__basicsize__ - header) for each in generators]


def has_drawn(state: list[bytes]) -> bool:
    """Whether a generator has moved since ``random_state`` gave this."""
    return any(then != now for then, now in zip(state, random_state()))


class _Draws(threading.local):
    are_ignored = False  # For a function that is known not to draw, while other threads may.


draws = _Draws()


def culprit(tracer: types.CodeType) -> str:
    """The outermost function of the library that the code which ``tracer`` has called is in."""
    name, frame = "the function", inspect.currentframe()
    while frame is not None and frame.f_code is not tracer:
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        is_library = module.startswith(("chainerx.", "chainer.functions.")) and module not in _TRACERS
        if is_library and function.isidentifier() and function != "_as_numpy":
            name = function.strip("_")
        frame = frame.f_back
    return name


class _Recording:
    """One trace in progress. It holds every array that it sees, so that no address is used twice."""

    def __init__(self) -> None:
        self._calls: list[Operation] = []
        self._open: list[tuple[Operation, list[ndarray]]] = []
        self._by_label: dict[int, Value] = {}
        self._by_layout: dict[object, Value] = {}
        self._constants: dict[int, Value] = {}
        # By the address of the storage: the memory that operations allocated, and that which depends on the inputs.
        self._allocated: dict[int, ndarray] = {}
        self._dependent: dict[int, ndarray] = {}
        self._backprop = is_backprop_required()
        self._random_state = random_state()
        self._error: TraceError | None = None

    def run(self, f: Callable[..., object], arrays: Sequence[ndarray]) -> Program:
        copies = [array.copy() for array in arrays]
        self._calls.clear()
        self._dependent = {copy.data_ptr: copy for copy in copies}
        inputs = [self._value_of(copy) for copy in copies]
        outputs = map_leaves(self._output, f(*copies))
        self._check_random_state()
        if self._error is not None:  # The function caught it.
            raise self._error
        return Program(inputs, outputs, self._calls)

    def _refuse(self, problem: str) -> NoReturn:
        functions = [operation.name for operation, _ in self._open if operation.is_function]
        name = functions[0] if functions else culprit(_Recording.run.__code__)
        self._error = TraceError(f"trace: {name} {problem}")
        raise self._error

    def _check_random_state(self) -> None:
        if not draws.are_ignored and has_drawn(self._random_state):
            self._refuse("draws from numpy.random on the host, and a program would repeat that draw for ever")

    def _output(self, item: object) -> object:
        item = getattr(item, "_stored_array_", item)  # That of a Variable.
        if isinstance(item, ndarray):
            # A caller who writes to a result must not change the program's constants.
            return self._value_of(item if item.data_ptr in self._allocated else item.copy())
        if item is None or isinstance(item, int | float | str):
            return item
        raise TraceError(f"trace: the function must return chainerx arrays, not {type(item).__name__}")

    def _depends(self, array: ndarray | None) -> bool:
        return array is not None and array.size > 0 and array.data_ptr in self._dependent

    def _value_of(self, array: ndarray) -> Value:
        value = self._by_label.get(_core.label_of(array)) or self._constants.get(id(array))
        if value is None and (self._depends(array) or array.data_ptr in self._allocated):
            # A node keeps a view of its result from before that has a label. Any other is an error, if it is needed.
            return self._by_layout.get(_layout(array)) or Value(array)
        return value or self._constants.setdefault(id(array), Value(array, True))

    def _result(self, array: ndarray) -> Value:
        value = self._by_label.setdefault(_core.label_of(array), Value(array))
        self._by_layout.setdefault(_layout(array), value)
        return value

    def _is_inside_primitive(self) -> bool:
        return not all(operation.is_function for operation, _ in self._open)

    def enter(self, op: Op, arguments: Sequence[object], is_function: bool = False, is_composite: bool = True) -> None:
        arrays: list[ndarray] = []
        inputs: list[Value] = []

        def take(item: object) -> object:
            if not isinstance(item, ndarray):
                return item
            arrays.append(item)
            inputs.append(self._value_of(item))
            return inputs[-1]

        named = {name: map_leaves(take, item) for name, item in zip(op.parameters, arguments)}
        if "random" in op.tags:
            self._check_random_state()
        is_own = "dst" not in named or arrays[0].data_ptr in self._allocated or arrays[0].size == 0
        if not is_own and not self._is_inside_primitive():
            self._refuse("writes to an array that is neither an input nor the result of an operation; copy it first")
        operation = Operation(op, named, inputs, is_backprop_required() or not self._backprop)
        operation.is_function, operation.is_composite = is_function, is_composite
        operation.has_effects = not op.tags.isdisjoint(("writes", "random"))
        self._open.append((operation, arrays))

    def exit(self, results: Sequence[ndarray | None] | None) -> None:
        operation, arrays = self._open.pop()
        siblings = self._open[-1][0].parts if self._open else self._calls
        made: set[Value] = set()
        for part in operation.parts:
            made.update(part.inner, filter(None, part.results))
            operation.has_effects |= part.has_effects
        given = made.union(operation.inputs)
        is_closed = all(value in given or value.constant is not None for p in operation.parts for value in p.inputs)
        is_function = operation.is_function and operation.is_composite
        if results is None or (is_function and not all(self._value_of(y) in made for y in results if y is not None)):
            siblings += operation.parts if is_function else []
            return

        is_random = "random" in operation.op.tags
        depends, sources = is_random or any(map(self._depends, arrays)), {array.data_ptr for array in arrays}
        for result in results:
            if result is not None and not is_function:
                if result.data_ptr not in sources:
                    self._allocated[result.data_ptr] = result
                if depends:
                    self._dependent[result.data_ptr] = result
            operation.results.append(None if result is None else self._result(result))
        if is_random:
            self._random_state = random_state()
        operation.inner = made.difference(operation.results)
        if not is_function:
            is_made = bool(operation.parts) and made.issuperset(filter(None, operation.results))
            operation.is_composite &= is_closed and is_made
        siblings.append(operation)

    def launch(self, kernel: str, inputs: Sequence[ndarray | None], outputs: Sequence[ndarray | None]) -> None:
        if (
            kernel in ("fill", "copy")
            and not any(map(self._depends, [*inputs, *outputs]))
            and not self._is_inside_primitive()
        ):
            return  # A constant, such as the gradient that a backward pass starts from.
        if not self._is_inside_primitive():
            self._refuse(f"runs the kernel {kernel}, which belongs to no operation")
        self._open[-1][0].is_composite = False
        if any(map(self._depends, inputs)):
            self._dependent.update((output.data_ptr, output) for output in outputs if output is not None)

    def read(self, array: ndarray) -> None:
        if self._depends(array) and not self._is_inside_primitive():
            self._refuse("reads values on the host that depend on the inputs")

    def custom_gradient(self, name: str) -> None:
        if not self._is_inside_primitive():
            self._refuse(f"gives {name} a gradient of its own, which a trace cannot hold")


class _Listener(threading.local):
    """Hears the core, and tells every trace that is in progress: one may be made inside another."""

    def __init__(self) -> None:
        self.recordings: list[_Recording] = []

    def enter(self, op: Op, arguments: Sequence[object]) -> None:
        for recording in self.recordings:
            recording.enter(op, arguments)

    def exit(self, results: Sequence[ndarray | None] | None) -> None:
        for recording in self.recordings:
            recording.exit(results)

    def launch(self, kernel: str, inputs: Sequence[ndarray | None], outputs: Sequence[ndarray | None]) -> None:
        for recording in self.recordings:
            recording.launch(kernel, inputs, outputs)

    def read(self, array: ndarray) -> None:
        for recording in self.recordings:
            recording.read(array)

    def custom_gradient(self, name: str) -> None:
        for recording in self.recordings:
            recording.custom_gradient(name)

    def call(self, op: _Function, primitive: bool, run: Callable[[], _T], arguments: list[object]) -> _T:
        results = None
        for recording in self.recordings:
            recording.enter(op, arguments, not primitive, not primitive)
        try:
            result = run()
            results = _arrays_in(result)
            for array in results if primitive else ():
                _core.relabel(array)
            return result
        finally:
            self.exit(results)


_listener = _Listener()
