"""Decides for each call of a static function whether to record it, replay it or just run it."""

import contextlib
import dataclasses
import functools
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from chainer._support import profiling
from chainer.backends.gpu import copy_beside
from chainer.configuration import config, global_config
from chainer.function_hook import hook_state
from chainer.graph_optimizations import _check
from chainer.graph_optimizations._guards import HIDDEN_SOURCE
from chainer.graph_optimizations._noise import RANDOM
from chainer.graph_optimizations._observation import Call
from chainer.graph_optimizations._program import KernelError, Program
from chainer.graph_optimizations._recording import Recording
from chainer.graph_optimizations._scope import Scope, Unseen
from chainer.graph_optimizations._segments import raw
from chainer.graph_optimizations._watch import recordings
from chainer.link_hook import thread_hooks
from chainer.variable import as_array
from chainerx import _core
from chainerx._nesting import leaves

__all__ = ["ScheduleManager"]

_NOVELTY_LIMIT = 8  # After this many unfamiliar calls in a row, a kind is recorded only once it has been seen before.
_COUNTER_LIMIT = 6  # After this many that each changed their own state, the user is told.
_RESTART_LIMIT = 8  # How often a kind's floats may take it another way.
_FIRST_AUDIT = 64
_USE, _CHECK = "use_static_graph", "check_static_graph"
_NO_NUMBERS: list[Any] | None = []

# A recording disguises the state, which other functions may share, so only one thread at a time makes one.
_recording_lock = threading.Lock()
os.register_at_fork(after_in_child=_recording_lock._at_fork_reinit)  # type: ignore[attr-defined]


class Options(NamedTuple):
    capacity: int = 16
    verbosity: int = 0
    is_method: bool = False  # Then the first argument's own hooks have run already.


@dataclasses.dataclass(slots=True)
class _Kind:
    """Calls that agree in everything but the contents of arrays, and the floats that are inputs."""

    held: list[Any]  # The key knows these by address, which nothing else may then take.
    title: str = "a call seen once"
    calls: int = 0
    last_used: int = 0
    failures: int = 0
    restarts: int = 0
    next_audit: int = _FIRST_AUDIT
    recording: Recording | None = None  # The first of two that must agree.
    program: Program | None = None
    problem: str = ""  # Why it runs eagerly, if it does.

    def __str__(self) -> str:
        if self.program is None:
            return f"{self.title}: " + (f"runs eagerly, because {self.problem}" if self.problem else "being recorded")
        kernels, passes, saved = self.program.replayer.sizes()
        return (
            f"{self.title}: {kernels} kernels in {passes} passes, "
            f"{saved:,} bytes kept for backward, {self.program.replays} replays"
        )


class ScheduleManager(Unseen):
    """The programs of a link's static methods, or of a function. Printing it shows them, and why any call fell back."""

    def __init__(self) -> None:
        self.replays = 0
        """How many calls have been replayed."""
        self.fallbacks: list[str] = []
        """The reasons for which calls have run eagerly."""
        self._scope = Scope()
        self._kinds: dict[bytes, _Kind] = {}
        self._last_floats: dict[bytes, tuple[_Kind, list[Any]]] = {}  # Of the latest new kind with each outline.
        self._fixed_outlines: set[bytes] = set()  # Those whose floats cannot be inputs.
        self._too_large: set[object] = set()
        self._problems: set[str] = set()
        self._clock = self._novelties = self._counted = self._visits = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ScheduleManager, ()

    def __str__(self) -> str:
        kinds = list(self._kinds.values())
        shown = {kind.problem for kind in kinds}
        lines = [*map(str, kinds), *(f"ran eagerly, because {why}" for why in self.fallbacks if why not in shown)]
        programs = sum(kind.program is not None for kind in kinds)
        return "\n  ".join([f"static_graph: {programs} programs, {self.replays} replays", *lines])

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any, options: Options, stored: list[Any]) -> Any:
        """Calls the function, or replays the program recorded for such a call. For ``stored``, see ``Program``."""
        settings, defaults = config.__dict__, global_config.__dict__
        # Inside another recording, the function's work is simply part of that one.
        if not settings.get(_USE, defaults[_USE]) or recordings.current is not None or _core.is_tracing():
            return function(*args, **kwargs)
        self._visits += 1
        profile = None
        if hook_state.hooks or thread_hooks.by_name or settings.get("debug", defaults["debug"]):
            profile = profiling.thread.profile
            if profile is None or config.debug or len(hook_state.hooks) + len(thread_hooks.by_name) > 2:
                return self._run_eagerly(Call(function, args, kwargs), "a hook or debug mode is active")
        if self._too_large and function in self._too_large:
            return function(*args, **kwargs)
        if checks := _CHECK in settings or defaults[_CHECK]:  # It applies to the programs that are already made.
            checks = config.check_static_graph
            settings, defaults = {k: v for k, v in settings.items() if k != _CHECK}, defaults | {_CHECK: False}

        roots = kwargs, settings, defaults, args, function
        if not self._kinds:
            self._scope.claim(function)
        state = self._scope.describe(roots)
        kind = self._kinds.get(state.key)
        if kind is not None and (program := kind.program) is not None:
            kind.last_used = self._visits
            guards, numbers = program.guards, _NO_NUMBERS
            if not (guards.are_light and _core.are_leaves(state, guards.leaves)):
                if problem := guards.obstacle(state):
                    return self._run_eagerly(Call(function, args, kwargs), problem)
                numbers = None if guards.varied(state) else guards.numbers(state)
            if numbers is not None and not checks and program.replays < kind.next_audit:
                self.replays += 1
                self._novelties = 0
                try:
                    return program.replay(state, numbers, stored, profile)
                except KernelError as error:
                    (extras,) = error.args
                result = program.run_instead(call := Call(function, args, kwargs), state, extras)
                twice = "; this once, it may have updated running statistics twice" if program.written else ""
                self._give_up(kind, call, f"it goes on after an error in a function{twice}")
                return result

        if (kind is not None and kind.problem) or not _recording_lock.acquire(blocking=False):
            return function(*args, **kwargs)
        try:
            if (record := self._prepare(Call(function, args, kwargs), roots, options)) is not None:
                with profile._whole_("static_graph recording", "forward") if profile else contextlib.nullcontext():
                    return record()
        finally:
            _recording_lock.release()
        return function(*args, **kwargs)

    def _prepare(self, call: Call, roots: tuple[Any, ...], options: Options) -> Callable[[], Any] | None:
        """How to record the call, if it is to be recorded."""
        self._scope.claim(call.function)
        state = self._scope.describe_fully(roots)
        if state.key is None:
            self._too_large.add(call.function)
            self._fall_back(call.function, "it can reach too many objects to compare them before each call")
            return None
        if state.key not in self._kinds and self._find_inputs(state):
            state = self._scope.describe(roots)
        kind = self._kinds.get(state.key) or self._add_kind(call, state, options.capacity)
        kind.last_used = self._visits
        kind.calls += 1
        if kind.calls == 2:
            kind.title = _title(call, state)
        if kind.problem or (kind.calls == 1 and self._novelties > _NOVELTY_LIMIT):
            return None
        owner = call.args[0] if options.is_method and call.args else None
        if (program := kind.program) is not None:
            numbers = program.guards.numbers(state)
            if program.guards.obstacle(state):
                return None
            if program.guards.varied(state) & program.recording.assumed:
                self._give_up(kind, call, HIDDEN_SOURCE)
                return None
            if numbers is not None:
                return lambda: self._audit(kind, program, call, owner, state, numbers)
            kind.program = None
            kind.restarts += 1
            if kind.restarts > _RESTART_LIMIT:
                self._give_up(kind, call, "it branches on a float that keeps changing")
                return None
        return lambda: self._record(kind, call, owner, state, options.verbosity)

    def _find_inputs(self, state: _core.State) -> bool:
        """If only floats tell the call from one that never came again, they become inputs of the program."""
        kind, floats = self._last_floats.get(state.outline, (None, []))
        if kind is None or kind.calls > 1 or state.outline in self._fixed_outlines:
            return False
        known = self._scope.inputs.get(state.outline, ())
        changed = {i for i, (old, new) in enumerate(zip(floats, state.floats)) if old != new}
        if changed <= set(known):
            return False
        self._scope.inputs[state.outline] = tuple(sorted(changed.union(known)))
        self._kinds = {key: other for key, other in self._kinds.items() if other is not kind}
        return True

    def _add_kind(self, call: Call, state: _core.State, capacity: int) -> _Kind:
        self._novelties += 1
        if self._novelties == 8 * _NOVELTY_LIMIT and not self.fallbacks:
            self._fall_back(call.function, "the shapes, arguments or attributes differ in every call")
        if len(self._kinds) >= capacity:
            del self._kinds[min(self._kinds, key=lambda key: self._kinds[key].last_used)]
        if len(self._last_floats) >= capacity:
            self._last_floats.clear()
        kind = self._kinds[state.key] = _Kind(state.held)
        self._last_floats[state.outline] = kind, state.floats
        return kind

    def _record(self, kind: _Kind, call: Call, owner: object, state: _core.State, verbosity: int) -> Any:
        recording, visits = Recording(self._scope, state), self._visits
        result = recording.run(call, owner)
        # Calls in other threads may have written to the state meanwhile, which would pass for this one's doing.
        is_disturbed = self._visits != visits and bool(recording.problem or recording.effects.writes)
        if not (is_disturbed or recording.is_stale):
            self._consider(kind, recording, call, state)
        recording.forget()
        if verbosity > 0 and kind.program is not None:
            print(f"static_graph: recorded {kind}")
        return result

    def _consider(self, kind: _Kind, recording: Recording, call: Call, state: _core.State) -> None:
        self._counted = self._counted + 1 if recording.counter and kind.calls == 1 else 0
        if self._counted == _COUNTER_LIMIT and not self.replays:
            self._fall_back(call.function, recording.counter)
        first, kind.recording = kind.recording, None
        problem = recording.problem or (recording.disagreement(first) if first is not None else "")
        if not problem and first is None:
            kind.recording = recording
            return
        if not problem and first is not None:
            program = Program(recording, first, call.function, functools.partial(self._note_rerun, kind))
            if not (problem := program.guards.problem):
                kind.program = program
                return

        # A problem that arises only once, as when lazy parameters are made, is no reason to give up. Another thread's
        # random numbers look like this one's, and a branch on a float may have gone the other way only once.
        kind.failures += 1
        is_unsure = (problem == RANDOM and threading.active_count() > 1) or (recording.inputs and first is not None)
        if is_unsure and kind.failures < 3:
            kind.recording = None if recording.problem else recording
        elif recording.inputs and kind.calls > 1:
            self._fixed_outlines.add(state.outline)
            del self._scope.inputs[state.outline]
            self._give_up(kind, call, problem)
        elif kind.calls > 1:
            self._give_up(kind, call, problem)
        elif problem in self._problems:
            self._fall_back(call.function, problem)
        self._problems.add(problem)

    def _audit(
        self, kind: _Kind, program: Program, call: Call, owner: object, state: _core.State, numbers: list[Any]
    ) -> Any:
        """Python can hide anything, such as the clock, so the call is recorded again and must give the same program."""
        checks, varied, visits = config.check_static_graph, program.guards.varied(state), self._visits
        before = [copy_beside(as_array(state.arrays[i])) for i in program.written] if checks else []
        recording = Recording(self._scope, state, checks)
        result = recording.run(call, owner)
        problem = recording.problem or recording.disagreement(program.recording)
        if checks and not problem:
            problem = _check.difference(program, recording, numbers, before)
            self.replays += 1
        recording.forget()
        if problem and (self._visits != visits or (problem == RANDOM and threading.active_count() > 1)):
            kind.next_audit = program.replays + 8
        elif problem:
            reason = f"it no longer does what was recorded, and some of the replays may have been wrong: {problem}"
            if checks:
                kind.program, kind.problem = None, problem
                raise RuntimeError(f"check_static_graph: {_name(call.function)} differs from its replay: {problem}")
            self._give_up(kind, call, HIDDEN_SOURCE if varied else reason)
        else:
            kind.next_audit = max(kind.next_audit, 2 * program.replays)
            program.guards.trust(varied)
        return result

    def _note_rerun(self, kind: _Kind) -> None:
        # A rerun's graph leads to the call's inputs, but not through the outputs that the caller holds.
        if (program := kind.program) is not None and program.has_linked_outputs:
            kind.program = None
            kind.problem = "double backprop passes from one of its outputs to another"
            self._fall_back(program.function, kind.problem)

    def _give_up(self, kind: _Kind, call: Call, reason: str) -> None:
        kind.program, kind.problem = None, reason
        self._fall_back(call.function, reason)

    def _run_eagerly(self, call: Call, reason: str) -> Any:
        self._fall_back(call.function, reason)
        return call.function(*call.args, **call.kwargs)

    def _fall_back(self, function: Callable[..., Any], reason: str) -> None:
        if reason not in self.fallbacks:
            self.fallbacks.append(reason)
            message = f"static_graph: {_name(function)} runs eagerly, because {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def _title(call: Call, state: _core.State) -> str:
    arguments = {id(item) for item in leaves(call[1:])}
    arrays = [raw(x) for x in state.arrays if id(x) in arguments]
    shapes = ", ".join(f"{x.dtype.type.__name__}{list(x.shape)}" for x in arrays)
    mode = ("train" if config.train else "test") + ("" if config.enable_backprop else ", no backprop")
    return f"{_name(call.function).rpartition('.')[2]}({shapes}), {mode}"
