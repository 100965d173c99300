"""Divides the graph that a call has made into the fewest nodes that keep its outputs separate results.

Operations that lead to the same set of outputs form a segment. So a backward pass from one output neither touches nor
frees what only another needs, an output that leads to another is that one's input, and a shared trunk runs once.
"""

import collections
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import chainerx
from chainer import backend
from chainer._graph.strategies import backprop
from chainer.variable import Variable, as_variable
from chainerx import _core
from chainerx._dtypes import is_float

Vertex = Any  # A VariableNode, or a vertex of the core.
Node = Any  # A FunctionNode, or a node of the core.


def raw(value: Any) -> Any:
    """The array as it is stored, connected to any core graph."""
    return value._stored_array_ if isinstance(value, Variable) else value


def vertex_of(value: Any) -> Vertex | None:
    """The place in a graph of a Variable or a bare array, if a gradient can flow there."""
    array = raw(value)
    if type(array) is chainerx.ndarray:
        return _core.vertex_of(array) if array.is_backprop_required() else None
    if isinstance(value, Variable) and value.requires_grad and array is not None and is_float(array.dtype):
        return value._graph_.node(value)
    return None


def is_core(vertex: Vertex) -> bool:
    return type(vertex) is _core.GraphVertex


def creator_of(vertex: Vertex) -> Node | None:
    node = vertex.creator if is_core(vertex) else vertex.creator_node
    return None if node is None or node.inputs is None else node


def _inputs_of(node: Node) -> list[Vertex]:
    return [v for v in node.inputs if is_core(v) or (v.requires_grad and v.dtype is not None and is_float(v.dtype))]


class Subgraph:
    """All that lies behind some vertices, as far as an edge."""

    def __init__(self, starts: Iterable[Vertex], edge: Collection[Vertex]) -> None:
        self.creators: dict[Vertex, Node | None] = {}  # None on the edge, and for leaves.
        self.inputs: dict[Node, list[Vertex]] = {}
        pending = list(starts)
        while pending:
            if (vertex := pending.pop()) in self.creators:
                continue
            node = self.creators[vertex] = None if vertex in edge else creator_of(vertex)
            if node is not None and node not in self.inputs:
                self.inputs[node] = _inputs_of(node)
                pending += self.inputs[node]

    @property
    def ends(self) -> list[Vertex]:
        return [vertex for vertex, node in self.creators.items() if node is None]


class Segment(NamedTuple):
    inputs: list[Vertex]
    outputs: list[Vertex]
    inner: list[Vertex]  # All that it makes.

    def seeds(self, device: backend.Device) -> list[Any]:
        with device.create_context():
            return [device.xp.ones(vertex.shape, vertex.dtype) for vertex in self.outputs]

    def gradients(self, seeds: Sequence[Any], differentiable: bool) -> list[Any]:
        """For each input, as if it were a leaf: None, an array or a Variable."""
        started = [(y, gy) for y, gy in zip(self.outputs, seeds) if gy is not None]
        if not started:
            return [None] * len(self.inputs)
        if is_core(self.outputs[0]):
            ys, xs = [y.stand_in() for y, _ in started], [x.stand_in() for x in self.inputs]
            return _core.grad_with(ys, xs, [raw(gy) for _, gy in started], differentiable, False, None, None, True)
        targets = set(self.inputs)
        starts = [(y, as_variable(gy)) for y, gy in started]
        found = backprop(starts, differentiable, False, None, targets, {*targets, *self.inner}, stop_at_targets=True)
        return [found.get(x) for x in self.inputs]


def divide(graph: Subgraph, outputs: Sequence[Vertex], sources: Collection[Vertex]) -> list[Segment]:
    """The segments through which a gradient can reach one of ``sources``, each after those that feed it."""
    leads_to: dict[Node | None, int] = collections.defaultdict(int)  # A bit for each output.
    for bit, vertex in enumerate(outputs):
        leads_to[graph.creators[vertex]] |= 1 << bit
    for node in sorted(graph.inputs, key=lambda node: -node.rank):
        for vertex in graph.inputs[node]:
            leads_to[graph.creators[vertex]] |= leads_to[node]
    labels = {vertex: 0 if node is None else leads_to[node] for vertex, node in graph.creators.items()}

    taken: dict[int, dict[Vertex, None]] = {leads_to[node]: {} for node in graph.inputs}
    for node, inputs in graph.inputs.items():
        taken[leads_to[node]].update({vertex: None for vertex in inputs if labels[vertex] != leads_to[node]})
    shown = {*outputs, *(vertex for inputs in taken.values() for vertex in inputs)}
    made = collections.defaultdict(list)
    for vertex, label in labels.items():
        made[label].append(vertex)

    segments, connected = [], set(sources)
    for label in sorted(taken, key=lambda label: -label.bit_count()):
        if inputs := [vertex for vertex in taken[label] if vertex in connected]:
            segments.append(Segment(inputs, [vertex for vertex in made[label] if vertex in shown], made[label]))
            connected.update(segments[-1].outputs)
    return segments
