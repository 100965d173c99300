"""Two recordings that agree, made ready to stand in for calls of a function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx
from chainer import backend
from chainer.backends.gpu import copy_beside
from chainer.builtin import BuiltinNode, function
from chainer.configuration import config, global_config
from chainer.function import force_backprop_mode
from chainer.graph_optimizations import _places
from chainer.graph_optimizations._gradients import add_gradient
from chainer.graph_optimizations._guards import Guards
from chainer.graph_optimizations._numbers import as_doubles
from chainer.graph_optimizations._observation import Call
from chainer.graph_optimizations._places import Ref, Values
from chainer.graph_optimizations._recording import Recording
from chainer.graph_optimizations._rerun import Layout, Rerun
from chainer.graph_optimizations._segments import raw
from chainer.profiler import Profile
from chainer.variable import as_array
from chainerx import _core
from chainerx._host import draw_key, keys


@function("StaticGraph", "inputs")
def _attach(inputs: list[Any], runs: list[_core.Run], segment: int, outputs: Any, rerun: Rerun) -> list[Any]:
    """The node keeps its arguments, so the run and all its arrays come in a list that can be emptied."""
    # The collector cannot see what the core holds, and a rerun leads back to the model. A Python node has its own.
    return runs[0].attach(segment, inputs, outputs, rerun if rerun.program.has_core_nodes else None)


def _backward(node: Any, indexes: tuple[int, ...], gys: Sequence[Any]) -> Sequence[Any]:
    if not config.enable_backprop or node._core_call_ is not None:
        return BuiltinNode.backward(node, indexes, gys)
    gxs = node.rerun.gradients(node.segment, gys)
    return [gxs[i] for i in indexes]


_attach.node_type.backward = _attach.node_type._usual_backward_ = _backward  # type: ignore[method-assign, assignment]


class KernelError(Exception):
    """A kernel of a replay has refused its values. The argument is the replay's keys and computed arrays."""


def _is_on_host(array: Any) -> bool:
    return isinstance(array, numpy.ndarray) or (
        type(array) is chainerx.ndarray and array.device.backend.name == "native"
    )


class Program:
    """Replays the kernels, makes the outputs and their nodes, and then repeats the effects."""

    def __init__(self, recording: Recording, earlier: Recording, function: Any, on_rerun: Callable[[], None]) -> None:
        self.recording, self.function, self.on_rerun = recording, function, on_rerun
        self.replayer = recording.recorder.compile()
        self.replays = 0
        passes = self._passes = recording.passes
        self.settings = {**vars(global_config), **vars(config)}
        arrays, facts, wiring = recording.state.arrays, self.replayer.facts(), passes.wiring
        self.guards = Guards(recording, earlier, facts["used"][: len(arrays)], facts["has_constants"])
        self.written = [i for i in range(len(arrays)) if facts["written"][i]]
        self.has_core_nodes = passes.device is not None and passes.device.xp is chainerx
        self.has_linked_outputs = any(x.source == "outputs" for inputs, _ in wiring for x in inputs)

        # An earlier result that a call only overwrites is not held for a rerun: it would chain the graphs of all calls.
        wired = {x.index for inputs, _ in wiring for x in inputs if x.source == "arrays"}
        read = wired | recording.assumed | set(self.guards.leaves)
        self.unheld = {i: Layout.of(x) for i, x in enumerate(arrays) if not facts["used"][i] and i not in read}

        result, writes, gradients, calls = recording.effects
        self._stores = tuple(n for i, g, adds in gradients if not adds for n in (i, g.index if g else -1))
        self._adds = [(i, gradient) for i, gradient, adds in gradients if adds]
        made = {y.index for _, outputs in wiring for y in outputs if y.source == "outputs"}
        made |= set(self._stores[1::2]) - _places.outputs_in([result, writes, calls])
        self._forms = [(i, *form) for i, form in enumerate(passes.forms) if i not in made]
        hidden = [self._stand_in(shape, dtype) for shape, dtype in passes.hidden]
        self._segments = [
            (inputs, outputs, tuple(hidden[y.index] if y.source == "hidden" else y.index for y in outputs))
            for inputs, outputs in wiring
        ]

        # Most programs return one Variable and do nothing else, except perhaps store gradients.
        is_plain = result == Ref("outputs", 0) and not (writes or calls or self._adds)
        self._is_step = is_plain and not wiring and len(self._forms) == 1
        is_node = is_plain and len(wiring) == len(passes.forms) == 1 and self.settings["enable_backprop"]
        is_node = is_node and passes.forms[0][1] and not self._stores
        self._node_inputs = tuple(x.index for x in wiring[0][0]) if is_node else None
        self._is_on_core = bool(passes.forms) and passes.forms[0][0]

    def _stand_in(self, shape: tuple[int, ...], dtype: Any) -> chainerx.ndarray:
        """For a value that links two segments, of which only the gradient is needed."""
        with self._passes.device.create_context():
            return chainerx.broadcast_to(backend.to_chx(self._passes.device.xp.zeros((), dtype)), shape)

    def replay(self, state: _core.State, numbers: list[Any], stored: list[Any], profile: Profile | None = None) -> Any:
        """It may add to ``stored`` the Variables whose gradients it has set."""
        self.replays += 1
        recording, doubles = self.recording, numbers and as_doubles(numbers)
        extras = recording.extras and [numbers[x] if type(x) is int else draw_key(x) for x in recording.extras]
        try:
            if self._is_step and profile is None:
                return self.replayer.step(state, extras, doubles, self._stores, stored, *self._forms[0])
            rerun = Rerun(self, state, numbers, extras) if self._segments else None
            node_inputs = self._node_inputs if profile is None else None
            if node_inputs and self._is_on_core:
                return self.replayer.apply(state, extras, doubles, node_inputs, rerun)
            run = self.replayer.start(state, extras, doubles, profile and self._timeline(profile, state))  # type: ignore[arg-type]
        except Exception as error:
            # A GPU's error may be that of an earlier call, and would not come again.
            if not all(_is_on_host(raw(x)) for x in state.arrays):
                raise
            raise KernelError(extras) from error
        arrays = state.arrays
        if node_inputs:
            runs = [run]
            (result,) = _attach([arrays[i] for i in node_inputs], runs, 0, (0,), rerun)
            runs.clear()
            return result

        objects = state.objects
        if self._stores:
            run.store_gradients(state, self._stores)
        outputs: list[Any] = [None] * len(self._passes.forms)
        for form in self._forms:
            outputs[form[0]] = run.output(*form)
        values = Values(arrays=arrays, objects=objects, numbers=numbers, outputs=outputs)
        if rerun is not None:
            (self._attach if self.settings["enable_backprop"] else force_backprop_mode()(self._attach))(
                [run], values, rerun
            )
        result, writes, _, calls = recording.effects
        fill = values.fill
        for index, place, value in writes:
            _places.put(objects[index], place, fill(value))
        for index, gradient in self._adds:
            add_gradient(arrays[index], fill(gradient))
        for callee, args, kwargs in calls:
            callee(*fill(args), **fill(kwargs))
        return fill(result)

    def _timeline(self, profile: Profile, state: _core.State) -> _core.Timeline:
        return profile._timeline_(([state.objects[i] for i in links], *rest) for links, *rest in self.recording.labels)  # type: ignore[misc]

    def run_instead(self, call: Call, state: _core.State, extras: list[Any]) -> Any:
        """After a KernelError, runs the code with the same noise, so that it meets the error where it may catch it."""
        drawn = [extra for extra, source in zip(extras, self.recording.extras) if type(source) is not int]
        written = [(array, copy_beside(array)) for array in (as_array(state.arrays[i]) for i in self.written)]
        source = keys.source
        keys.source = lambda device: drawn.pop(0) if drawn else source(device)
        try:
            return call.function(*call.args, **call.kwargs)
        except Exception:
            for array, once in written:  # The replay came as far, and has updated them already.
                backend.copyto(array, once)
            raise
        finally:
            keys.source = source

    def _attach(self, runs: list[_core.Run], values: Values, rerun: Rerun) -> None:
        values["hidden"], forms = [None] * len(self._passes.hidden), self._passes.forms
        for index, (inputs, outputs, sources) in enumerate(self._segments):
            made = _attach([values[x.source][x.index] for x in inputs], runs, index, sources, rerun)
            for y, variable in zip(outputs, made):
                is_bare = y.source == "outputs" and forms[y.index][1] is None
                values[y.source][y.index] = raw(variable) if is_bare else variable
        runs.clear()
