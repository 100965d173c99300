"""Runs a static function as written, and lists all that it leaves behind apart from the work of kernels."""

import contextlib
import numbers
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy

from chainer import backend, reporter
from chainer.configuration import config, global_config, using_config
from chainer.graph_optimizations import _places, _scope, _segments
from chainer.graph_optimizations._gradients import GradientLog, add_gradient, heard_by
from chainer.graph_optimizations._numbers import Number
from chainer.graph_optimizations._places import MISSING, Build, Place, Ref
from chainer.graph_optimizations._scope import Scope
from chainer.graph_optimizations._segments import Segment, Subgraph, raw, vertex_of
from chainer.graph_optimizations._watch import plain, recordings
from chainer.variable import Variable
from chainerx import _core
from chainerx._host import keys

HOLDERS: tuple[type, ...] = (Variable, *backend.get_array_types())
_CONSTANTS = (
    types.NoneType,
    numbers.Number,
    str,
    bytes,
    numpy.generic,
    type,
    numpy.dtype,
    types.ModuleType,
    backend.Device,
)


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Effects(NamedTuple):
    """Patterns, which are the same for all calls of a kind."""

    result: Any
    writes: list[tuple[int, Place, Any]]  # An object of the state, a place in it, and the new value.
    gradients: list[tuple[int, Any, bool]]  # One of the state's Variables, a bare array or None, and whether to add.
    calls: list[tuple[Any, Any, Any]]  # Reports, static code and other gradients: a function, args and kwargs.


class _Reports(reporter.Reporter):
    """Stands in for the current reporter. Only ``report`` can be repeated: any other use is passed on, and refused."""

    def __init__(self, call: "Observation") -> None:
        outer = reporter._active.reporters[-1] if reporter._active.reporters else None
        vars(self).update(_call_=call, _outer_=outer)

    def report(self, values: Any, observer: object = None) -> None:
        self._call_.report(dict(values), observer, self._outer_)

    def _used_(self) -> reporter.Reporter:
        if recordings.current is self._call_:
            self._call_.fail("it uses the current reporter for more than reporting")
        if self._outer_ is None:
            raise IndexError("no reporter is active in this thread")
        return self._outer_

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._used_(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._used_(), name, value)


class _Configured(NamedTuple):
    function: Callable[..., Any]

    def __call__(self, settings: dict[str, Any], args: Any, kwargs: Any) -> None:
        with contextlib.ExitStack() as stack:
            for name, value in settings.items():
                stack.enter_context(using_config(name, value))
            self.function(*args, **kwargs)


def set_gradient(variable: Variable, gradient: Any) -> None:
    variable._set_grad_(gradient, raw(gradient))


class Observation:
    """One call. Reports and static code are listed, and carried out only by a subclass."""

    def __init__(self, scope: Scope, state: _core.State) -> None:
        self.scope, self.state = scope, state
        self.outputs: list[Any] = []
        self.segments: list[Segment] = []
        self.gradients = GradientLog(state.arrays, self.fail)
        self._problem = ""
        self._given: list[tuple[str, Any, list[Any]]] = []  # To static code: its name, the arguments and their leaves.
        self._settings = {**vars(global_config), **vars(config)}
        self.calls: list[tuple[Any, Any, Any]] = []
        self._refs = {id(x): Ref(name, i) for name in ("arrays", "objects") for i, x in enumerate(getattr(state, name))}
        self._fixed = {id(MISSING), *map(id, state.held)}
        self._built: dict[int, tuple[Any, Build | None]] = {}

    def fail(self, problem: str) -> None:
        self._problem = self._problem or problem

    def assume(self, array: object) -> bool:
        """Whether replays will check that the array keeps its contents, so that NumPy may read it."""
        return False

    def note_access(self, array: object) -> None:
        """The user's code has been given a Variable's array."""

    def report(self, values: dict[str, Any], observer: object, outer: reporter.Reporter | None) -> None:
        self._list_call(reporter.report, (values, observer), {}, ["keep_graph_on_report"])

    def run_static_code(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._list_call(function, args, kwargs, vars(config))
        self._given.append((name, (args, kwargs), list(_places.leaves((args, kwargs)))))

    def _list_call(self, function: Callable[..., Any], args: Any, kwargs: Any, reads: Iterable[str]) -> None:
        """A replay makes the call afterwards, so it must bring back those settings that it ``reads``."""
        now = {name: getattr(config, name) for name in reads}
        changed = {name: value for name, value in now.items() if value is not self._settings.get(name, MISSING)}
        self.calls.append((_Configured(function), (changed, args, kwargs), {}) if changed else (function, args, kwargs))

    @contextlib.contextmanager
    def _listening(self, draw_key: Callable[[Any], Any]) -> Iterator[None]:
        outer = recordings.current, keys.source
        recordings.current, keys.source = self, draw_key
        try:
            with _Reports(self), heard_by(self.gradients):
                yield
        finally:
            recordings.current, keys.source = outer

    def _contents(self) -> list[_places.Contents]:
        return [_places.contents(owner, self.scope) for owner in (*self.state.objects, *self._variables())]

    def _variables(self) -> list[Variable]:
        return [x for x in self.state.arrays if isinstance(x, Variable)]

    def _collect(self, result: Any, before: list[_places.Contents]) -> Effects:
        """Also finds the outputs."""
        effects = Effects(self.pattern(result), [], [], [])
        for index, (old, new) in enumerate(zip(before, self._contents())):
            for place, value in _places.changes(old, new):
                if index >= len(self.state.objects):
                    self.fail(f"it sets the attribute {place.name!r} of a Variable")
                elif place.name not in self.scope.ignored:
                    effects.writes.append((index, place, self.pattern(value)))
        for index, gradient, adds in self.gradients.changes():
            if isinstance(gradient, Variable) or id(gradient) in self._refs:
                arguments = self.pattern((self.state.arrays[index], gradient))
                effects.calls.append((add_gradient if adds else set_gradient, arguments, {}))
            else:
                effects.gradients.append((index, self.pattern(gradient), adds))
        while self._given:
            name, arguments, then = self._given.pop()
            if list(map(id, _places.leaves(arguments))) != list(map(id, then)):
                self.fail(f"it changes a container that it has given to its static code {name}")
        calls = [(callee, self.pattern(args), self.pattern(kwargs)) for callee, args, kwargs in self.calls]
        for output in self.outputs:
            if isinstance(output, Variable):
                effects.calls.extend((setattr, self.pattern((output, *pair)), {}) for pair in self._attributes(output))
            if (gradient := self.gradients.own_gradient(output)) is not None:
                effects.calls.append((set_gradient, self.pattern((output, gradient)), {}))
        effects.calls.extend(calls)
        return effects

    def _attributes(self, output: Variable) -> list[tuple[str, Any]]:
        if type(output) is not Variable:
            self.fail(f"it returns or keeps a new {type(output).__name__}")
        own = [(name, value) for name, value in vars(output).items() if name not in ("_detached_", "_name_")]
        return own if output.name is None else [*own, ("name", output.name)]

    def pattern(self, value: Any) -> Any:
        """The value, with a Ref or a Build for each part that another call would have its own of."""
        if type(value) is Number:
            return Ref("numbers", value.index)
        value = plain(value)
        if id(value) in self._refs:
            return self._refs[id(value)]
        if isinstance(value, HOLDERS) and raw(value) is not None:
            self._refs[id(value)] = Ref("outputs", len(self.outputs))
            self.outputs.append(value)
            return self._refs[id(value)]
        if _places.can_build(value) and id(value) not in self._fixed:
            return self._build(value)
        is_fixed = id(value) in self._fixed or isinstance(value, (*_CONSTANTS, types.ModuleType))
        if not (is_fixed or self._is_plain(value)):
            self.fail(f"it returns or keeps a {type(value).__name__}, which may hold its results")
        return value

    def _is_plain(self, value: object) -> bool:
        if isinstance(value, types.FunctionType):
            return "<" not in value.__qualname__ or hasattr(value, "spec")
        return self.scope[type(value)].treatment in (_scope.IGNORED, _scope.BY_HASH)

    def _build(self, container: Any) -> Build | None:
        is_mutable = not isinstance(container, tuple | frozenset)
        if is_mutable and id(container) in self._built:
            if self._built[id(container)][1] is None:
                self.fail("it makes a container that holds itself")
            return self._built[id(container)][1]
        index = len(self._built) if is_mutable else -1
        if is_mutable:
            self._built[id(container)] = container, None
        build = Build.of(container, index, tuple(map(self.pattern, _places.items_of(container))))
        if is_mutable:
            self._built[id(container)] = container, build
        return build

    def divide(self) -> Subgraph:
        vertices = [vertex for y in self.outputs if (vertex := vertex_of(y)) is not None]
        edge = self.gradients.edge
        if len(set(vertices)) < len(vertices) or not edge.keys().isdisjoint(vertices):
            self.fail("two of its arrays have one place in the graph")
        graph = Subgraph(vertices, edge)
        leaves = [
            vertex for vertex in vertices if graph.creators[vertex] is None and vertex not in self.gradients.freed
        ]
        self.segments = _segments.divide(graph, vertices, {*edge, *leaves})
        return graph
