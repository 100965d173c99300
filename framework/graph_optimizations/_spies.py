"""Notices what a call runs that neither its kernels nor the description of its state would show."""

import contextlib
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

from chainer import backend
from chainer.builtin import BuiltinNode
from chainer.function_hook import FunctionHook, hook_state
from chainer.graph_optimizations._observation import Observation
from chainer.graph_optimizations._segments import raw
from chainer.graph_optimizations._watch import recordings


class _NodeSpy(FunctionHook):
    name = "static_graph"

    def __init__(self, call: Observation) -> None:
        self._call = call
        self.cupy_arrays = [x for x in map(raw, call.state.arrays) if isinstance(x, backend.cuda.ndarray)]

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        if recordings.current is not self._call:
            return
        is_usual = isinstance(function, BuiltinNode) and type(function).backward is BuiltinNode.backward
        if not is_usual or function._local_function_hooks or "backward" in vars(function):
            self._call.fail(f"it applies {function.label}, a function written in Python")
        if backend.cuda.available and any(map(self._is_made_by_cupy, in_data)):
            self._call.fail("it uses a CuPy array that was made outside chainer.functions")

    def _is_made_by_cupy(self, array: Any) -> bool:
        """CuPy's work cannot be watched as NumPy's is, so any array that may be its result is suspect."""
        if not isinstance(array, backend.cuda.ndarray) or array.size == 0:
            return False
        from chainerx.cuda._memory import CoreMemory

        memory = array.data.mem
        return not isinstance(memory, CoreMemory) and all(memory is not x.data.mem for x in self.cupy_arrays)


@contextlib.contextmanager
def spy_on_nodes(call: Observation) -> Iterator[None]:
    spy = _NodeSpy(call)
    hook_state.python_only.append(spy)
    try:
        with spy if spy.cupy_arrays else contextlib.nullcontext():
            yield
    finally:
        hook_state.python_only.pop()


@contextlib.contextmanager
def spy_on_code(call: Observation) -> Iterator[dict[int, tuple[types.CodeType, dict[str, Any]]]]:
    """Gives all the Python code that runs, with its globals. Under another profiler it gives none."""
    ran: dict[int, tuple[types.CodeType, dict[str, Any]]] = {}

    def on_event(frame: types.FrameType, event: str, _: object) -> None:
        if event == "call" and id(frame.f_code) not in ran and recordings.current is call:
            ran[id(frame.f_code)] = frame.f_code, frame.f_globals

    if sys.getprofile() is None:
        sys.setprofile(on_event)
    try:
        yield ran
    finally:
        if sys.getprofile() is on_event:
            sys.setprofile(None)
    # Threads and pools that were there before are among the objects whose state cannot be seen.
    if id(threading.Thread.start.__code__) in ran:
        call.fail("it starts a thread, whose work cannot be recorded")
