"""Runs a static method as written, while noting all that it does."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy

import chainerx
from chainer import backend, reporter, variable
from chainer.builtin import BuiltinNode
from chainer.configuration import config
from chainer.function_hook import FunctionHook, hook_state
from chainer.graph_optimizations._program import Call, Effects, Program, Ref, differentiate, raw
from chainer.graph_optimizations._watch import Watched, on_array_access, plain, random_state, recordings, watched
from chainer.link import Link
from chainer.variable import Variable, as_array
from chainerx import _core, is_float
from chainerx._host import fresh_key, keys
from chainerx._nesting import leaves, map_leaves

HIDDEN_SOURCE = "no function reads one of its arrays, so the arrays that it makes with NumPy may come from that one"
_MOST_COMPARED = 1 << 18  # Bytes, before each replay.
_MISSING = object()
_HOLDERS: tuple[type, ...] = (Variable, *backend.get_array_types())


class _NodeSpy(FunctionHook):
    name = "static_graph"

    def __init__(self, recording: "Recording") -> None:
        self.recording = recording
        self.nodes: set[Any] = set()

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        if recordings.current is not self.recording:
            return
        self.nodes.add(function)
        if not (isinstance(function, BuiltinNode) and type(function).backward is BuiltinNode.backward):
            self.recording.fail(f"it applies {function.label}, a function written in Python")
        if backend.cuda.available and any(map(self.recording.is_made_by_cupy, in_data)):
            self.recording.fail("it uses a CuPy array that was made outside chainer.functions")


class _ReportSpy(reporter.Reporter):
    def __init__(self, calls: list[Any]) -> None:
        super().__init__()
        self.calls = calls
        self.outer = reporter._active.reporters[-1] if reporter._active.reporters else None

    def report(self, values: Any, observer: object = None) -> None:
        if recordings.current is not None:
            self.calls.append((reporter.report, (dict(values), observer), {}))
        if self.outer is not None:
            with _unwatched():
                self.outer.report(map_leaves(plain, values), observer)


@contextlib.contextmanager
def _unwatched() -> Iterator[None]:
    recording, recordings.current = recordings.current, None
    try:
        yield
    finally:
        recordings.current = recording


def _snapshot(value: Any) -> bytes:
    return backend.CpuDevice().send(as_array(value)).tobytes()


class Recording:
    """One eager call. ``problem`` says why it cannot be replayed, if it cannot.

    A draft is only for comparing with the next recording, so it has no backward pass and skips the costly checks.
    """

    def __init__(self, call: Call, describe: Callable[[], bytes], ignored: set[str], is_draft: bool) -> None:
        self._call, self._describe, self._ignored, self._is_draft = call, describe, ignored, is_draft
        self._recorder = _core.Recorder()
        self._problem = ""
        self._calls: list[Any] = []
        self._key_devices: list[Any] = []
        self._outputs: list[Any] = []

    @property
    def problem(self) -> str:
        return self._problem or self._recorder.problem

    def fail(self, problem: str) -> None:
        self._problem = self._problem or problem
        self._recorder.fail(problem)  # Spares it further work.

    def is_made_by_cupy(self, array: Any) -> bool:
        """CuPy's work cannot be watched as NumPy's is, so any array that may be its result is suspect."""
        if not isinstance(array, backend.cuda.ndarray) or array.size == 0:
            return False
        from chainerx.cuda._memory import CoreMemory

        memory = array.data.mem
        given = (x.data.mem for x in map(raw, self._call.arrays) if isinstance(x, backend.cuda.ndarray))
        return not isinstance(memory, CoreMemory) and all(memory is not other for other in given)

    def run(self, description: bytes) -> Any:
        """``description`` is what ``describe`` gives before the call."""
        call = self._call
        buffers = list(map(raw, call.arrays))
        self._recorder.add_externals(buffers)
        self._is_all_core = set(map(type, buffers)) == {chainerx.ndarray}
        if any(link._local_link_hooks for link in call.links if link is not call.link):
            self.fail("one of its links has a hook")
        marker = None if self._is_draft else chainerx.empty((), "float32").require_grad()
        before = [dict(vars(link)) for link in call.links]
        ignored_count = len(self._ignored)

        spy = _NodeSpy(self)
        self._random_state = random_state(not self._is_draft)
        recordings.current, keys.source = self, self._draw_key
        try:
            with _ReportSpy(self._calls):
                result = self._call_method(call.args, call.kwargs) if self._is_draft else self._call_watched(spy)
        finally:
            recordings.current, keys.source = None, fresh_key
        self._check_randomness()

        written = self._written_attributes(before)
        if len(self._ignored) > ignored_count or self._described_without(written, before) != description:
            self.fail("it changes a container or a parameter's shape in place")
        if any(map(operator.is_not, map(raw, call.arrays), buffers)):
            self.fail("it gives a Variable another array")
        self.effects = Effects(
            self._pattern(result),
            [(index, name, self._pattern(vars(call.links[index])[name])) for index, name in written],
            [(callee, self._pattern(args), self._pattern(kwargs)) for callee, args, kwargs in self._calls],
        )
        self._finish(spy.nodes, marker)
        return result

    def _call_method(self, args: Any, kwargs: Any) -> Any:
        return _core.observe(self._recorder, lambda: self._call.method(self._call.link, *args, **kwargs))

    def _call_watched(self, spy: _NodeSpy) -> Any:
        """Watches the functions that the method applies, and the NumPy arrays that it can reach."""
        arguments = self._call[2:4]
        if any(type(item) is numpy.ndarray for item in leaves(arguments)):
            arguments = map_leaves(watched, arguments)
        attributes = [vars(link) for link in self._call.links]
        for own in attributes:
            own.update({name: watched(value) for name, value in own.items() if type(value) is numpy.ndarray})
        variable.array_watchers.append(on_array_access)
        hook_state.python_only.append(spy)
        try:
            # Built-in functions matter only for the Python graph and for CuPy's arrays.
            with contextlib.nullcontext() if self._is_all_core else spy:
                result = self._call_method(*arguments)
        finally:
            hook_state.python_only.pop()
            variable.array_watchers.pop()
            for own in attributes:
                own.update({name: plain(value) for name, value in own.items() if type(value) is Watched})
        return map_leaves(plain, result) if any(type(item) is Watched for item in leaves(result)) else result

    def _check_randomness(self) -> None:
        if random_state(not self._is_draft) != self._random_state:
            self.fail("it draws random numbers outside chainer.functions")

    def _draw_key(self, device: chainerx.Device) -> chainerx.ndarray:
        self._check_randomness()
        key = fresh_key(device)
        self._random_state = random_state(not self._is_draft)
        self._key_devices.append(device)
        self._recorder.add_externals([key])
        return key

    def run_static_code(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._calls.append((function, args, kwargs))
        args, kwargs = map_leaves(plain, (args, kwargs))
        arrays = [item for item in leaves((args, kwargs)) if isinstance(item, _HOLDERS)]
        before = [dict(vars(link)) for link in self._call.links]

        def run() -> Any:
            values = list(map(_snapshot, arrays))
            result = function(*args, **kwargs)
            if result is not None or list(map(_snapshot, arrays)) != values:
                self.fail(f"its static code {name} returns a value or writes to an argument")
            return result

        self._check_randomness()
        with _unwatched():
            result = _core.observe(None, run)
        self._random_state = random_state(not self._is_draft)
        # What static code keeps, such as a count, changes in every call and has no part in the program.
        for link, old in zip(self._call.links, before):
            self._ignored.update(key for key, value in vars(link).items() if old.get(key, _MISSING) is not value)
        return result

    def _written_attributes(self, before: list[dict[str, Any]]) -> list[tuple[int, str]]:
        written = []
        for index, (link, old) in enumerate(zip(self._call.links, before)):
            if len(old) == len(vars(link)) and all(map(operator.is_, old.values(), vars(link).values())):
                continue
            if old.keys() - vars(link).keys():
                self.fail("it deletes an attribute")
            for name, value in vars(link).items():
                if old.get(name, _MISSING) is value or name in self._ignored or name == "schedule_manager":
                    continue
                written.append((index, name))
                if isinstance(old.get(name), int | float) and isinstance(value, int | float) and old[name] != value:
                    self.fail(f"it changes the attribute {name!r} of {type(link).__name__}")
        return written

    def _described_without(self, written: list[tuple[int, str]], before: list[dict[str, Any]]) -> bytes:
        if not written:
            return self._describe()
        after = [dict(vars(link)) for link in self._call.links]
        for index, name in written:
            own = vars(self._call.links[index])
            own[name] = before[index].get(name, _MISSING)
            if own[name] is _MISSING:
                del own[name]
        try:
            return self._describe()
        finally:
            for link, own in zip(self._call.links, after):
                vars(link).update(own)

    def _pattern(self, value: Any) -> Any:
        return map_leaves(self._reference, value)

    def _reference(self, item: Any) -> Any:
        item = plain(item)
        if isinstance(item, (Link, *_HOLDERS)):
            for source, values in (
                ("links", self._call.links),
                ("arrays", self._call.arrays),
                ("outputs", self._outputs),
            ):
                for index, value in enumerate(values):
                    if value is item:
                        return Ref(source, index, source == "outputs" and not isinstance(item, Variable))
        if isinstance(item, _HOLDERS) and raw(item) is not None:
            if isinstance(item, Variable):
                item._data[0] = plain(item._stored_array_)
            self._outputs.append(item)
            return self._reference(item)
        if isinstance(item, Variable) or not (item is None or numpy.isscalar(item) or _is_reachable(item, self._call)):
            self.fail(f"it returns or keeps a {type(item).__name__}, which may hold its results")
        return item

    def _finish(self, nodes: set[Any], marker: chainerx.ndarray | None) -> None:
        """Records the backward pass, from a seed for every output that has a gradient."""
        outputs, arrays = self._outputs, self._call.arrays
        kinds = {type(raw(y)) is chainerx.ndarray for y in outputs}
        self.on_core = True in kinds
        if len(kinds) != 1:
            self.fail("its results are not arrays of one kind")
        elif any(raw(y).dtype not in chainerx.all_dtypes for y in outputs):
            self.fail("it returns an array of a dtype that the core lacks")
        elif marker is not None and self._reaches_outside(nodes, marker):
            self.fail("it uses a Variable that is neither an argument nor an attribute of its links")
        if not self.problem:
            self._recorder.end_forward(list(map(raw, outputs)))
        if not (self.problem or self._is_draft):
            seeds = [_seed_for(y) for y in outputs]
            for seed in seeds:
                self._recorder.add_seed(seed)
            gradients = _core.observe(self._recorder, lambda: differentiate(outputs, seeds, arrays, False))
            self._recorder.end_backward([raw(gx) for gx in gradients] + [None] * len(self._key_devices))
        self._recorder.forget_arrays()
        self._outputs = self._calls = []
        del self._call, self._describe

    def _reaches_outside(self, nodes: set[Any], marker: chainerx.ndarray) -> bool:
        arrays = self._call.arrays
        if self.on_core:
            inputs = [raw(x) for x in arrays if type(raw(x)) is chainerx.ndarray]
            return _core.reaches_older([raw(y) for y in self._outputs], inputs, marker)
        given = {x._node for x in arrays if isinstance(x, Variable)}
        for node in (node for function in nodes for node in function.inputs or ()):
            if node in given or not node.requires_grad or node.creator_node in nodes:
                continue
            # A leaf that the method made itself, such as a first state, is gone by now.
            if node.creator_node is not None or node.get_variable_or_none() is not None:
                return True
        return False

    def disagreement(self, other: "Recording") -> str:
        if self.effects != other.effects or self._key_devices != other._key_devices:
            return "what it returns, reports or keeps differs from call to call"
        return self._recorder.disagreement(other._recorder)

    def compile(self, call: Call) -> Program | str:
        """The program, or the reason why there is none."""
        program = Program(self._recorder.compile(), self.effects, self._key_devices, call, self.on_core)
        if not program.inputs:
            return "its results depend on none of its inputs or parameters"
        if not program.facts["has_constants"]:
            return program
        # A watcher does not see numpy.asarray, which may have turned an array that no kernel reads into a constant.
        arguments = {id(item) for item in leaves(call[2:4])}
        unread = {i: x for i, x in enumerate(call.arrays) if not program.facts["used"][i]}
        attributes = {i: x for i, x in unread.items() if type(x) is numpy.ndarray}
        size = sum(x.nbytes for x in attributes.values())
        if size > _MOST_COMPARED or any(id(x) in arguments for x in unread.values()):
            return HIDDEN_SOURCE
        program.assumed = [(i, x.tobytes()) for i, x in attributes.items()]
        return program


def _is_reachable(item: Any, call: Call) -> bool:
    return any(item is other for other in leaves(call[2:4]))


def _seed_for(output: Any) -> Any:
    array = raw(output)
    if type(array) is chainerx.ndarray:
        return chainerx.zeros_like(array, array.device) if array.is_backprop_required() else None
    in_graph = isinstance(output, Variable) and output.requires_grad and output.creator_node is not None
    if not (in_graph and is_float(array.dtype) and config.enable_backprop):
        return None
    with output.device.create_context():
        return output.xp.zeros(array.shape, array.dtype)
