"""A confirmed recording, ready to stand in for calls of a method."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import chainerx
from chainer import backend, reporter
from chainer._graph.backward import grad
from chainer.builtin import BuiltinNode, function
from chainer.configuration import config, using_config
from chainer.graph_optimizations._watch import recordings
from chainer.link import Link
from chainer.variable import Variable, as_array, as_variable
from chainerx import _core
from chainerx._host import draw_key, keys
from chainerx._nesting import leaves, map_leaves


@dataclasses.dataclass(frozen=True)
class Ref:
    """Stands in a result for something that each call has its own of."""

    source: str  # "outputs", "arrays" or "links"
    index: int
    bare: bool = False  # The array, and not a Variable.


class Effects(NamedTuple):
    """All that a call leaves behind, apart from writes to arrays, as structures of Refs and constants."""

    result: Any
    attributes: list[tuple[int, str, Any]]  # A link's index, and the name and value of an attribute.
    calls: list[tuple[Any, Any, Any]]  # Reports and static code: a function, args and kwargs.


class Call(NamedTuple):
    """One call of a static method, and the arrays and links that can be reached from it."""

    method: Callable[..., Any]
    link: Link
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    arrays: list[Any]
    links: list[Link]


def raw(value: Any) -> Any:
    """The array as it is stored, connected to any core graph."""
    return value._stored_array_ if isinstance(value, Variable) else value


def differentiate(outputs: Sequence[Any], gys: Sequence[Any], inputs: Sequence[Any], again: bool) -> list[Any]:
    """The gradients of the inputs, as if they were leaves; None for an input that takes none."""
    started = [(y, gy) for y, gy in zip(outputs, gys) if gy is not None]
    if not started:
        return [None] * len(inputs)
    ys, seeds = zip(*started)
    if type(raw(ys[0])) is chainerx.ndarray:
        inputs = list(map(raw, inputs))
        wanted: list[Any] = [x for x in inputs if type(x) is chainerx.ndarray and x.is_backprop_required()]
        arguments = list(map(raw, ys)), wanted, None, again, False, False, list(map(raw, seeds))
        found = _core.with_leaves(wanted, lambda: _core.grad(*arguments))
    else:
        wanted = [x for x in inputs if isinstance(x, Variable) and x.requires_grad and not x._has_chainerx_array]
        creators = [(x.node, x.node._creator_node) for x in wanted]
        try:
            for node, _ in creators:
                node.unchain()
            found = grad(list(map(as_variable, ys)), wanted, seeds, enable_double_backprop=again)
        finally:
            for node, creator in creators:
                node._creator_node = creator
    by_identity = dict(zip(map(id, wanted), found))
    return [by_identity.get(id(x)) for x in inputs]


@function("StaticGraph", "inputs")
def _replay(inputs: list[Any], others: list[Any], program: "Program", rerun: "Rerun | None") -> list[Any]:
    _core.note(rerun=rerun)
    return program.replayer.run(program.indices, inputs + others, rerun if program.on_core else None)


def _backward(node: Any, indexes: tuple[int, ...], gys: Sequence[Any]) -> Sequence[Any]:
    if not config.enable_backprop or node._core_call_ is not None:
        return BuiltinNode.backward(node, indexes, gys)
    gxs = node.rerun.gradients(gys)
    return [gxs[node.rerun.program.indices[i]] for i in indexes]


_replay.node_type.backward = _replay.node_type._usual_backward_ = _backward  # type: ignore[method-assign, assignment]


class Program:
    """Replays the kernels, then repeats the effects."""

    def __init__(self, replayer: Any, effects: Effects, key_devices: list[Any], call: Call, on_core: bool) -> None:
        self.replayer, self.effects, self.key_devices, self.on_core = replayer, effects, key_devices, on_core
        self.facts = replayer.facts()
        self.replays = 0
        self.assumed: list[tuple[int, bytes]] = []  # Arrays of the call, by index, that must keep these contents.
        used = [i for i, is_used in enumerate(self.facts["used"][: len(call.arrays)]) if is_used]
        # The node's inputs are of the outputs' kind; others, such as NumPy class weights, go past the graph.
        self.inputs = [i for i in used if (type(raw(call.arrays[i])) is chainerx.ndarray) == on_core]
        self.others = [i for i in used if i not in self.inputs]
        self.indices = (*self.inputs, *self.others, *range(len(call.arrays), len(self.facts["used"])))
        self.is_differentiable = any(self.facts["differentiable"])

    def replay(self, call: Call) -> Any:
        self.replays += 1
        arrays = call.arrays
        inputs = [arrays[i] for i in self.inputs]
        drawn = [draw_key(device) for device in self.key_devices]
        others = [raw(arrays[i]) for i in self.others] + drawn if self.others else drawn
        outputs = _replay(inputs, others, self, Rerun(self, call, inputs, drawn) if self.is_differentiable else None)

        result, attributes, calls = self.effects
        if type(result) is Ref and result.source == "outputs" and not (result.bare or attributes or calls):
            return outputs[result.index]

        def fill(item: Any) -> Any:
            if type(item) is not Ref:
                return item
            value = (outputs if item.source == "outputs" else getattr(call, item.source))[item.index]
            return raw(value) if item.bare else value

        for index, name, value in attributes:
            vars(call.links[index])[name] = map_leaves(fill, value)
        for callee, args, kwargs in calls:
            callee(*map_leaves(fill, args), **map_leaves(fill, kwargs))
        return map_leaves(fill, result)


class Rerun:
    """What it takes to run a replayed call again in Python, for a backward pass that must itself be differentiable."""

    __slots__ = ("attributes", "call", "drawn", "inputs", "program", "settings")

    def __init__(self, program: Program, call: Call, inputs: list[Any], drawn: list[Any]) -> None:
        self.program, self.inputs, self.drawn = program, inputs, drawn
        self.call = call[:4], call.links
        self.settings = {"train": config.train, **vars(config)}
        # An earlier result that this call only overwrites is not held: it would chain the graphs of all the calls.
        self.attributes = []
        for index, name, _ in program.effects.attributes:
            self.attributes.append((index, name, map_leaves(self._if_read, vars(call.links[index]).get(name))))

    def _if_read(self, value: Any) -> Any:
        return as_array(value) if isinstance(value, Variable) and all(value is not x for x in self.inputs) else value

    def __call__(self, gys: list[Any]) -> list[Any]:
        return [raw(gx) for gx in self.gradients(gys)]

    def gradients(self, gys: Sequence[Any]) -> list[Any]:
        """The gradient for each of the program's externals."""
        outputs = self._outputs()
        inputs: list[Any] = [None] * len(self.program.facts["used"])
        for index, value in zip(self.program.inputs, self.inputs):
            inputs[index] = value
        return differentiate(outputs, gys, inputs, True)

    def _outputs(self) -> list[Any]:
        (method, link, args, kwargs), links = self.call
        effects, log = self.program.effects, _Log()
        with self._as_it_was(log):
            result = method(link, *args, **kwargs)
            values = [result, [vars(links[index])[name] for index, name, _ in effects.attributes], log.calls]
        patterns = [effects.result, [value for *_, value in effects.attributes], [c[1:] for c in effects.calls]]
        outputs = [None] * len(self.program.facts["differentiable"])
        for pattern, value in zip(leaves(patterns), leaves(values), strict=True):
            if type(pattern) is Ref and pattern.source == "outputs":
                outputs[pattern.index] = value
        return outputs

    @contextlib.contextmanager
    def _as_it_was(self, log: "_Log") -> Iterator[None]:
        """Restores the settings, the attributes and the noise of the call, then undoes what the method did."""
        links = self.call[1]
        with contextlib.ExitStack() as stack:
            for name, value in (self.settings | {"enable_backprop": True, "in_recomputing": True}).items():
                stack.enter_context(using_config(name, value))
            stack.enter_context(chainerx.force_backprop_mode())
            stack.enter_context(log)
            for index, name, value in self.attributes:
                stack.callback(vars(links[index]).__setitem__, name, vars(links[index]).get(name))
                vars(links[index])[name] = value
            for index, value in zip(self.program.inputs, self.inputs):
                if self.program.facts["written"][index]:
                    stack.callback(backend.copyto, as_array(value), as_array(value).copy())
            drawn = iter(self.drawn)
            stack.callback(setattr, keys, "source", keys.source)
            keys.source = lambda device: next(drawn)
            stack.callback(setattr, recordings, "current", recordings.current)
            recordings.current = log
            yield


class _Log(reporter.Reporter):
    """Takes the place of a recording during a rerun: it lists reports and static code, and carries out neither."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any]] = []

    def report(self, values: Any, observer: object = None) -> None:
        self.calls.append(((values, observer), {}))

    def run_static_code(self, name: str, function: Any, args: Any, kwargs: Any) -> None:
        self.calls.append((args, kwargs))

    def fail(self, problem: str) -> None:
        pass
