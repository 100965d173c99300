"""Runs a static function as written, while noting its kernels too, and judges whether that can be replayed."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy

from chainer import backend, reporter
from chainer.graph_optimizations import _places
from chainer.graph_optimizations._disguise import Disguise
from chainer.graph_optimizations._gradients import GradientLog, heard_by
from chainer.graph_optimizations._labels import Labels
from chainer.graph_optimizations._noise import Noise, is_generator
from chainer.graph_optimizations._numbers import Arithmetic, Number, as_doubles, unwrapped
from chainer.graph_optimizations._observation import HOLDERS, Call, Observation
from chainer.graph_optimizations._passes import FOREIGN_VARIABLE, Passes
from chainer.graph_optimizations._scope import Scope
from chainer.graph_optimizations._segments import raw
from chainer.graph_optimizations._spies import spy_on_code, spy_on_nodes
from chainer.graph_optimizations._watch import is_large, plain, recordings, sample
from chainer.link import Link
from chainer.variable import Variable, as_array
from chainerx import _core
from chainerx._nesting import leaves, map_leaves


class _Touches:
    """Notes only whether gradients were used."""

    happened = False

    def read_gradient(self, *args: object) -> None:
        self.happened = True

    set_gradient = use_node = run_pass = refuse = read_gradient


def on_host(value: Any) -> numpy.ndarray:
    return plain(backend.CpuDevice().send(plain(as_array(value))))


class Recording(Observation):
    """``problem`` says why the call cannot be replayed, if it cannot. ``doubt`` does too, but is a last resort."""

    def __init__(self, scope: Scope, state: _core.State, keeps_values: bool = False) -> None:
        self.recorder = _core.Recorder()
        super().__init__(scope, state)
        self.inputs = scope.inputs.get(state.outline, ())
        self.arithmetic = Arithmetic(state.floats, self._add_extra)
        self.extras: list[Any] = []  # Further externals: the device of a key, or the index of a computed array.
        self.contents: dict[int, bytes] = {}  # Of the NumPy arrays that are small or arguments, before the call.
        self.assumed: set[int] = set()
        self.exposed = {i for i, x in enumerate(state.arrays) if isinstance(x, numpy.ndarray)}
        self.written_outside: set[int] = set()  # By static code.
        self.passes = Passes()
        self.is_stale = False  # Whether the state must be described anew.
        self.values: dict[str, list[Any]] | None = {"extras": [], "passes": []} if keeps_values else None
        self._touches = _Touches()
        self._indices = {id(raw(x)): i for i, x in enumerate(state.arrays)}
        undescribed = (x for x in state.opaque if not is_generator(x))
        self.doubt = next((f"it can reach a {type(x).__name__}, whose state cannot be seen" for x in undescribed), "")

    @property
    def problem(self) -> str:
        return self._problem or self.recorder.problem or self.gradients.doubt

    def fail(self, problem: str) -> None:
        super().fail(problem)
        self.recorder.fail(problem)  # Spares it further work.

    def run(self, call: Call, owner: object) -> Any:
        """``owner`` is the link whose method this is, whose own hooks have run already."""
        state = self.state
        variables = [x for x in (*state.arrays, *state.objects) if isinstance(x, Variable)]
        settings = [(raw(x), x.requires_grad) for x in variables]
        self.recorder.add_externals([raw(x) for x in state.arrays])
        if any(isinstance(x, Link) and x._local_link_hooks and x is not owner for x in state.objects):
            self.fail("one of its links has a hook")
        self._arguments = {id(item) for item in leaves(call[1:])}
        for index, array in enumerate(map(raw, state.arrays)):
            if isinstance(array, numpy.ndarray) and (not is_large(array) or id(array) in self._arguments):
                self.contents[index] = sample(array)
        self._noise = Noise(state.opaque, self.fail, self._add_extra)

        numbers = {id(state.floats[i]): Number(self.arithmetic, i) for i in reversed(self.inputs)}
        labels = Labels(state.objects)
        self.recorder.label_with(labels)
        disguise = Disguise(self.scope, state, numbers)
        try:
            with disguise.worn():
                args = disguise.on(call.args)
                self._follow_floats(numbers, disguise)
                before = self._contents()
                self.start = self.pattern(args), [self._start_of(contents) for contents in before[: len(state.objects)]]
                with (
                    spy_on_nodes(self),
                    self._listening(self._noise.draw_key),
                    self.gradients.level_ranks(),
                    spy_on_code(self) as ran,
                ):
                    result = _core.observe(self.recorder, lambda: call.function(*args, **call.kwargs))
                self.effects = self._collect(result, before)
                self.counter = self._counter(before)
        finally:
            self.gradients.close()
        result = disguise.off(result)
        self.outputs = [disguise.off(y) for y in self.outputs]

        self.is_stale |= self.scope.learn_calls(ran.values())
        self._noise.finish()
        if any(raw(x) is not array or x.requires_grad != flag for x, (array, flag) in zip(variables, settings)):
            self.fail("it gives a Variable another array")
        if self._touches.happened and self.gradients.has_changes:
            self.fail("both it and its static code use gradients")
        if not self.problem:
            self.passes.record(self, self.recorder, self.values["passes"] if self.values else None)
        self.labels = list(labels.numbers)
        if self.inputs:
            self.arithmetic.add_exponents(self.inputs, self.recorder.has_attribute)
        return result

    def forget(self) -> None:
        """Lets go of the call's arrays and graph."""
        self.recorder.forget_arrays()
        self._problem = self.problem
        self.values, self.gradients = None, GradientLog((), self.fail)
        self.outputs, self.segments, self.calls, self._refs, self._built = [], [], [], {}, {}
        del self.state, self._noise

    def _start_of(self, contents: _places.Contents) -> _places.Contents:
        problem = self._problem
        patterns = {place: self.pattern(value) for place, value in contents.items()}
        assert problem == self._problem, self._problem
        return patterns

    def _counter(self, before: list[_places.Contents]) -> str:
        """How the call has changed the state's description, if it has in a way that tends to go on."""
        for index, place, value in self.effects.writes:
            old = before[index].get(place)
            if place == _places.ITEMS and len(old) < len(value.items):  # type: ignore[arg-type]
                return "it makes a container longer in every call"
            if place == _places.ITEMS and any(type(a) is int and a != b for a, b in zip(old, value.items)):  # type: ignore[arg-type]
                return "it changes a number in a container in every call"
            if isinstance(old, int | str) and type(value) is type(old) and value != old:
                return (
                    f"it changes the {'global' if place.kind == 'global' else 'attribute'} {place.name!r} in every call"
                )
        return ""

    def _follow_floats(self, numbers: dict[int, Number], disguise: Disguise) -> None:
        for index, value in enumerate(self.state.floats):
            if id(value) not in numbers:
                continue
            if id(value) not in disguise.replaced:
                self.arithmetic.pin(index)
            elif numbers[id(value)].index != index:
                self.arithmetic.tie(index, numbers[id(value)].index)

    def assume(self, array: object) -> bool:
        index = self._indices.get(id(array), -1)
        if index not in self.contents or self.state.arrays[index] is not array or id(array) in self._arguments:
            return False
        self.assumed.add(index)
        return True

    def note_access(self, array: object) -> None:
        # A result may have come from any of them.
        self.exposed.update([self._indices[id(array)]] if id(array) in self._indices else range(len(self.state.arrays)))

    def _add_extra(self, source: object, array: Any) -> None:
        self.extras.append(source)
        self.recorder.add_externals([array])
        if self.values is not None:
            self.values["extras"].append(array)

    def _outside(self, function: Callable[[], Any]) -> Any:
        recordings.current = None
        try:
            with heard_by(self._touches):
                return _core.observe(None, function)
        finally:
            recordings.current = self

    def report(self, values: dict[str, Any], observer: object, outer: reporter.Reporter | None) -> None:
        if recordings.current is self:
            super().report(values, observer, outer)
        if outer is not None and recordings.current is self:
            touched = self._touches.happened
            self._outside(lambda: outer.report(map_leaves(unwrapped, values), observer))
            self._touches.happened = touched
        elif outer is not None:
            outer.report(values, observer)

    def run_static_code(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        super().run_static_code(name, function, args, kwargs)
        given = [item for item in _places.leaves((args, kwargs)) if isinstance(item, HOLDERS) and raw(item) is not None]
        args, kwargs = (
            map_leaves(unwrapped, x) if any(unwrapped(v) is not v for v in leaves(x)) else x for x in (args, kwargs)
        )
        before = self._contents()

        def sums() -> list[int]:
            return [zlib.crc32(on_host(x).tobytes()) for x in (*self.state.arrays, *given)]

        def run() -> Any:
            old, result = sums(), function(*args, **kwargs)
            changed = {i for i, (a, b) in enumerate(zip(old, sums())) if a != b}
            self.written_outside |= changed
            if result is not None or max(changed, default=-1) >= len(self.state.arrays):
                self.fail(f"its static code {name} returns a value or writes to an argument")
            return result

        with self._noise.allowed():
            result = self._outside(run)
        self._ignore_changes(name, before)
        return result

    def _ignore_changes(self, name: str, before: list[_places.Contents]) -> None:
        """What static code keeps, such as a count, changes in every call and has no part in the program."""
        for owner, old, new in zip(self.state.objects, before, self._contents()):
            for place, _ in _places.changes(old, new):
                holders = [p.name for contents in before for p, value in contents.items() if value is owner]
                names = set(holders if place == _places.ITEMS else [place.name])
                if not names or names & self.scope.mentioned or "cell_contents" in names:
                    self.fail(f"its static code {name} changes something that it uses")
                else:
                    self.scope.ignored.update(names)
                    self.is_stale = True

    @property
    def doubles(self) -> list[float]:
        return as_doubles(self.arithmetic.values) if self.inputs else []

    def disagreement(self, other: "Recording") -> str:
        """Why two recordings of a kind cannot be of one program. If they can, this one learns where its floats go."""
        if not self.arithmetic.agrees_with(other.arithmetic.steps):
            return "it branches on a float that changes, or reads it outside chainer.functions"
        if problem := self.recorder.reconcile(other.recorder, self.doubles, other.doubles):
            return problem
        ours, theirs = ((x.effects, x.extras, x.passes.forms, x.passes.wiring) for x in (self, other))
        if ours != theirs:
            return "what it returns, reports or keeps differs from call to call"
        if not self.passes.nodes.isdisjoint(other.passes.nodes):
            return FOREIGN_VARIABLE
        return ""
