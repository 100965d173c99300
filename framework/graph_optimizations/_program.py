"""Two recordings that agree, made ready to stand in for calls of a function."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx
from chainer import backend
from chainer.builtin import BuiltinNode, function
from chainer.configuration import config, global_config
from chainer.function import force_backprop_mode
from chainer.graph_optimizations import _numbers, _places
from chainer.graph_optimizations._gradients import add_gradient
from chainer.graph_optimizations._places import Ref, Values
from chainer.graph_optimizations._recording import Recording
from chainer.graph_optimizations._rerun import Rerun
from chainer.graph_optimizations._segments import raw
from chainer.variable import Variable
from chainerx import _core
from chainerx._host import draw_key

HIDDEN_SOURCE = "no function reads one of its arrays, so the arrays that it makes with NumPy may come from that one"


@function("StaticGraph", "inputs")
def _attach(inputs: list[Any], runs: list[_core.Run], index: int, outputs: Any, rerun: Rerun) -> list[Any]:
    """The node keeps its arguments, so the run and all its arrays come in a list that can be emptied."""
    _core.note(rerun=rerun, segment=index)
    return runs[0].attach(index, inputs, outputs, lambda gys: [raw(gx) for gx in rerun.gradients(index, gys)])


def _backward(node: Any, indexes: tuple[int, ...], gys: Sequence[Any]) -> Sequence[Any]:
    if not config.enable_backprop or node._core_call_ is not None:
        return BuiltinNode.backward(node, indexes, gys)
    gxs = node.rerun.gradients(node.segment, gys)
    return [gxs[i] for i in indexes]


_attach.node_type.backward = _attach.node_type._usual_backward_ = _backward  # type: ignore[method-assign, assignment]


class Program:
    """Replays the kernels, makes the outputs and their nodes, and then repeats the effects."""

    def __init__(self, recording: Recording, earlier: Recording, function: Any, on_rerun: Callable[[], None]) -> None:
        self.recording, self.function, self.on_rerun = recording, function, on_rerun
        self.replayer = recording.recorder.compile()
        self.replays = 0
        self.problem = recording.doubt
        self.settings = {**vars(global_config), **vars(config)}
        arrays, facts, effects = recording.state.arrays, self.replayer.facts(), recording.effects
        self.written = [i for i in range(len(arrays)) if facts["written"][i]]
        if any(facts["used"][i] for i in recording.written_outside if i < len(arrays)):
            self.problem = "its static code writes to an array that it uses"
        self._guard_floats(earlier)
        self._guard_contents(earlier, facts)
        self._leaves, self._cleared = tuple(recording.gradients.leaves), tuple(recording.gradients.cleared)

        self._stores = tuple(n for i, g, adds in effects.gradients if not adds for n in (i, g.index if g else -1))
        self._adds = [(i, gradient) for i, gradient, adds in effects.gradients if adds]
        made = {ref.index for _, outputs in recording.wiring for ref in outputs if ref.source == "outputs"}
        stored = set(self._stores[1::2]) - _places.outputs_in([effects.result, effects.writes, effects.calls])
        self._forms = [(i, *form) for i, form in enumerate(recording.forms) if i not in made and i not in stored]
        self._is_simple = not (recording.wiring or effects.writes or effects.calls or self._adds)
        self._is_simple &= type(effects.result) is Ref and [Ref("outputs", i) for i, *_ in self._forms] == [
            effects.result
        ]

        device = recording.device
        core = device and (
            device
            if isinstance(device, backend.ChainerxDevice)
            else backend.ChainerxDevice.from_fallback_device(device)
        )
        hidden = [
            chainerx.broadcast_to(chainerx.zeros((), dtype, core.device), shape) for shape, dtype in recording.hidden
        ]
        self._segments = [
            (inputs, outputs, tuple(hidden[y.index] if y.source == "hidden" else y.index for y in outputs))
            for inputs, outputs in recording.wiring
        ]
        self.has_linked_outputs = any(x.source == "outputs" for inputs, _ in recording.wiring for x in inputs)
        # An earlier result that a call only overwrites is not held for a rerun: it would chain the graphs of all calls.
        wired = {x.index for inputs, _ in recording.wiring for x in inputs if x.source == "arrays"}
        read = wired | recording.assumed | set(self._leaves)
        self.held = [i for i in range(len(arrays)) if facts["used"][i] or i in read]
        self.layouts = [
            (
                isinstance(x, Variable) and x.requires_grad,
                isinstance(x, Variable),
                raw(x).shape,
                raw(x).dtype,
                backend.get_device_from_array(raw(x)),
            )
            for x in arrays
        ]

    def _guard_floats(self, earlier: Recording) -> None:
        """A float that a kernel takes is found by its value, so one that could be mistaken must keep its place."""
        recording, arithmetic = self.recording, self.recording.arithmetic
        self.steps = None
        if not recording.inputs:
            return
        noted, first = len(arithmetic.steps), {}
        for index, pair in enumerate(zip(recording.doubles, earlier.doubles)):
            is_float = isinstance(arithmetic.values[index], float | numpy.floating)
            is_input = index in recording.inputs or index >= len(recording.state.floats)
            if is_float and is_input and recording.recorder.has_attribute(pair[0]):
                if pair[0] == pair[1]:
                    arithmetic.pin(index)
                elif first.setdefault(pair, index) != index:
                    arithmetic.tie(index, first[pair])
        self.steps = list(arithmetic.steps)
        del arithmetic.steps[noted:], arithmetic.values[len(recording.state.floats) + noted :]

    def _guard_contents(self, earlier: Recording, facts: dict[str, Any]) -> None:
        """NumPy can read an array unseen, as in ``table[labels]``, so none is trusted until it has varied."""
        recording = self.recording
        suspects = {i for i in recording.exposed if facts["has_constants"] or not facts["used"][i]}
        same = {i for i, contents in recording.contents.items() if earlier.contents[i] == contents}
        large = (
            i for i in suspects - recording.contents.keys() if isinstance(raw(recording.state.arrays[i]), numpy.ndarray)
        )
        if not recording.assumed <= same or (facts["has_constants"] and not all(facts["used"][i] for i in large)):
            self.problem = HIDDEN_SOURCE
        self.unvaried = [(i, recording.contents[i]) for i in sorted(suspects & same | recording.assumed & same)]

    def varied(self, state: _core.State) -> set[int]:
        """Which of the arrays that have never varied do so now."""
        arrays = state.arrays
        return {i for i, contents in self.unvaried if raw(arrays[i]).tobytes() != contents}

    def obstacle(self, state: _core.State) -> str:
        """Why this call's gradients cannot be replayed, if they cannot."""
        if self._leaves and not _core.are_leaves(state, self._leaves):
            return "a backward pass in it goes on behind its inputs"
        for index in self._cleared:
            if (variable := state.arrays[index])._graph_.stored_grad(variable) is not None:
                return "it reads a gradient that an earlier call has left"
        return ""

    def start(self, state: _core.State, numbers: list[Any], extras: list[Any]) -> _core.Run:
        return self.replayer.start(state, extras, _numbers.as_doubles(numbers) if numbers else numbers)

    def replay(self, state: _core.State, numbers: list[Any]) -> Any:
        self.replays += 1
        recording = self.recording
        extras = recording.extras and [numbers[x] if type(x) is int else draw_key(x) for x in recording.extras]
        if self._is_simple:
            doubles = numbers and _numbers.as_doubles(numbers)
            return self.replayer.step(state, extras, doubles, self._stores, *self._forms[0])
        run = self.start(state, numbers, extras)
        if self._stores:
            run.store_gradients(state, self._stores)

        outputs: list[Any] = [None] * len(recording.forms)
        for form in self._forms:
            outputs[form[0]] = run.output(*form)
        values = Values(arrays=state.arrays, objects=state.objects, numbers=numbers, outputs=outputs)
        if self._segments:
            self._attach(run, values, extras)
        result, writes, _, calls = recording.effects
        fill = values.fill
        for index, place, value in writes:
            _places.put(values["objects"][index], place, fill(value))
        for index, gradient in self._adds:
            add_gradient(values["arrays"][index], fill(gradient))
        for callee, args, kwargs in calls:
            callee(*fill(args), **fill(kwargs))
        return fill(result)

    def _attach(self, run: _core.Run, values: Values, extras: list[Any]) -> None:
        values["hidden"] = [None] * len(self.recording.hidden)
        runs, rerun, forms = [run], Rerun(self, values, extras), self.recording.forms
        with contextlib.nullcontext() if self.settings["enable_backprop"] else force_backprop_mode():
            for index, (inputs, outputs, sources) in enumerate(self._segments):
                made = _attach([values[x.source][x.index] for x in inputs], runs, index, sources, rerun)
                for y, variable in zip(outputs, made):
                    is_bare = y.source == "outputs" and forms[y.index][1] is None
                    values[y.source][y.index] = raw(variable) if is_bare else variable
        runs.clear()
