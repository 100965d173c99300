"""Decides for each call of a static method whether to record it, replay it or just run it."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

from chainer.configuration import config, global_config
from chainer.function_hook import hook_state
from chainer.graph_optimizations._program import Call, Program
from chainer.graph_optimizations._recording import HIDDEN_SOURCE, Recording
from chainer.link import Link
from chainer.link_hook import thread_hooks
from chainerx import _core
from chainerx._nesting import leaves

# After this many unfamiliar calls in a row, a kind of call is recorded only once it has been seen before.
_NOVELTY_LIMIT = 8


@dataclasses.dataclass
class _Kind:
    """Calls that agree in every shape, setting and attribute."""

    held: list[Any]  # The key knows these by address, which nothing else may then take.
    title: str = "a call seen once"
    calls: int = 0
    recording: Recording | None = None  # The first of two that must agree.
    program: Program | None = None
    problem: str = ""
    is_eager: bool = False

    def __str__(self) -> str:
        if self.program is None:
            return f"{self.title}: " + (f"runs eagerly, because {self.problem}" if self.is_eager else "being recorded")
        kernels, passes, saved = self.program.replayer.sizes()
        return (
            f"{self.title}: {kernels} kernels in {passes} passes, "
            f"{saved:,} bytes kept for backward, {self.program.replays} replays"
        )


class ScheduleManager:
    """The programs of a link's static methods. Printing it shows them, and the reason for any fallback."""

    def __init__(self) -> None:
        self.replays = 0
        """How many calls have been replayed."""
        self.fallbacks: list[str] = []
        """The reasons for which calls have run eagerly."""
        self._kinds: dict[bytes, _Kind] = {}
        self._ignored: set[str] = set()
        self._problems: set[str] = set()
        self._novelties = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ScheduleManager, ()

    def __str__(self) -> str:
        programs = sum(kind.program is not None for kind in self._kinds.values())
        shown = {kind.problem for kind in self._kinds.values() if kind.is_eager}
        lines = [str(kind) for kind in self._kinds.values()]
        lines += [f"ran eagerly, because {reason}" for reason in self.fallbacks if reason not in shown]
        return "\n  ".join([f"static_graph: {programs} programs, {self.replays} replays", *lines])

    def call(
        self, method: Callable[..., Any], link: Link, args: Any, kwargs: Any, capacity: int, verbosity: int
    ) -> Any:
        """Calls the method, or replays the program recorded for such a call."""
        settings, defaults = vars(config), vars(global_config)
        if not settings.get("use_static_graph", defaults["use_static_graph"]):
            return method(link, *args, **kwargs)
        if hook_state.hooks or thread_hooks.by_name or settings.get("debug", defaults["debug"]):
            self._fall_back(method, "a hook or debug mode is active")
            return method(link, *args, **kwargs)

        roots = method, args, kwargs, link, settings, defaults
        key, arrays, links, held = _core.survey(roots, Link, self._ignored)
        call = Call(method, link, args, kwargs, arrays, links)
        kind = self._kinds.pop(key, None)
        if kind is None:
            kind = _Kind(held)
            self._note_novelty(method)
            if len(self._kinds) >= capacity:
                self._kinds.pop(next(iter(self._kinds)), None)
        self._kinds[key] = kind  # The most recently used comes last.
        if (program := kind.program) is not None:
            if not program.assumed or all(arrays[i].tobytes() == contents for i, contents in program.assumed):
                self.replays += 1
                self._novelties = 0
                return program.replay(call)
            kind.program, kind.problem, kind.is_eager = None, HIDDEN_SOURCE, True
            self._fall_back(method, HIDDEN_SOURCE)

        kind.calls += 1
        if kind.calls == 2:
            kind.title = _title(call)
        if kind.is_eager or (kind.calls == 1 and self._novelties > _NOVELTY_LIMIT):
            return method(link, *args, **kwargs)
        recording = Recording(call, lambda: _core.survey(roots, Link, self._ignored)[0], self._ignored, kind.calls == 1)
        result = recording.run(key)
        self._consider(kind, recording, call)
        if verbosity > 0 and kind.program is not None:
            print(f"static_graph: recorded {kind}")
        return result

    def _consider(self, kind: _Kind, recording: Recording, call: Call) -> None:
        first, kind.recording = kind.recording, None
        problem = recording.problem or (recording.disagreement(first) if first is not None else "")
        if not problem and first is None:
            kind.recording = recording
            return
        outcome = problem or recording.compile(call)
        if isinstance(outcome, Program):
            kind.program = outcome
            return
        # A problem that arises only once, as when lazy parameters are made, is no reason to give up.
        kind.problem = outcome
        if kind.calls > 1 or outcome in self._problems:
            kind.is_eager = kind.calls > 1
            self._fall_back(call.method, outcome)
        self._problems.add(outcome)

    def _note_novelty(self, method: Callable[..., Any]) -> None:
        self._novelties += 1
        if self._novelties == 8 * _NOVELTY_LIMIT and not self.fallbacks:
            self._fall_back(method, "the shapes, arguments or attributes differ in every call")

    def _fall_back(self, method: Callable[..., Any], reason: str) -> None:
        if reason not in self.fallbacks:
            self.fallbacks.append(reason)
            message = f"static_graph: {method.__qualname__} runs eagerly, because {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _title(call: Call) -> str:
    arguments = {id(item) for item in leaves(call[2:4])}
    shapes = ", ".join(f"{x.dtype.type.__name__}{list(x.shape)}" for x in call.arrays if id(x) in arguments)
    mode = ("train" if config.train else "test") + ("" if config.enable_backprop else ", no backprop")
    return f"{call.method.__name__}({shapes}), {mode}"
