"""Follows what a call does to the gradients and the graphs of the state's Variables."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

import chainerx
from chainer._graph import effects
from chainer.backends.gpu import copy_beside
from chainer.graph_optimizations._segments import Subgraph, Vertex, creator_of, is_core, raw, vertex_of
from chainer.graph_optimizations._watch import is_called_by_us, plain
from chainer.variable import Variable, as_variable
from chainerx import _core

BEHIND_INPUTS = "a backward pass in it goes on behind its inputs"
EARLIER_GRADIENT = "it reads a gradient that an earlier call has left"


@contextlib.contextmanager
def heard_by(listener: effects.Listener) -> Iterator[None]:
    outer, effects.thread.listener = effects.thread.listener, listener
    effects.listening.append(None)
    try:
        yield
    finally:
        effects.listening.pop()
        effects.thread.listener = outer


def stored(variable: Variable) -> Any:
    """None, an array, a Variable, or the string that marks a gradient which was never set."""
    with heard_by(effects.DEAF):
        return variable._graph_.stored_grad(variable)


def store(variable: Variable, gradient: Any) -> None:
    """Puts back what ``stored`` gave."""
    with heard_by(effects.DEAF):
        if gradient is None or type(gradient) is str:
            variable.cleargrad()
            variable._grad = gradient
        else:
            variable._set_grad_(gradient, raw(gradient))


def is_connected(gradient: Any) -> bool:
    return (vertex := vertex_of(gradient)) is not None and creator_of(vertex) is not None


def add_gradient(variable: Variable, gradient: Any) -> None:
    """Adds a gradient that nothing else holds to the Variable's own."""
    old = variable._graph_.stored_grad(variable)
    if old is not None and type(old) is not str:
        if isinstance(gradient, Variable):
            gradient = gradient + as_variable(old)
        else:
            with variable.device.create_context():
                gradient += variable.grad
    variable._loss_scale = None
    variable._set_grad_(gradient, raw(gradient))


class GradientLog:
    """A backward pass runs with the leaves' gradients taken away, so that what it adds to each can be seen alone."""

    def __init__(self, arrays: Sequence[Any], fail: Callable[[str], None]) -> None:
        self.refuse = fail
        self.edge = {vertex: i for i, x in enumerate(arrays) if (vertex := vertex_of(x)) is not None}
        self.graphs: list[Subgraph] = []  # Of the passes.
        self.freed: set[Vertex] = set()
        self.leaves: dict[int, None] = {}  # The arrays at which a pass had to end.
        self.cleared: dict[int, None] = {}  # Those that had no gradient when it was read.
        self.doubt = ""
        self._arrays = arrays
        self._indices = {id(x): i for i, x in enumerate(arrays) if isinstance(x, Variable)}
        self._before = {i: stored(arrays[i]) for i in self._indices.values()}
        self._adds: dict[int, bool] = {}  # For each that was changed: whether it was only added to.

    @property
    def has_changes(self) -> bool:
        return bool(self._adds)

    @contextlib.contextmanager
    def level_ranks(self) -> Iterator[None]:
        """A pass takes nodes by rank, and must do so in one order however deep the graphs behind the inputs are."""
        ranks = {node: node.rank for node in self.edge if not is_core(node)}
        highest = max(ranks.values(), default=0)
        for node in ranks:
            node._rank = highest
        try:
            yield
        finally:
            for node, rank in ranks.items():
                node._rank = rank if node._rank == highest else node._rank

    def read_gradient(self, variable: Variable) -> None:
        index = self._indices.get(id(variable))
        if index is None or not self._adds.get(index, True):
            return
        self.cleared[index] = None
        if self._before[index] is not None:
            self.refuse(EARLIER_GRADIENT)
            self._put_back(index)

    def set_gradient(self, variable: Variable) -> None:
        if id(variable) in self._indices:
            self._adds[self._indices[id(variable)]] = False

    def use_node(self, variable: Variable) -> None:
        if id(variable) in self._indices and not is_called_by_us():
            self.doubt = "it looks at or changes the graph behind one of its inputs"

    def run_pass(
        self, outputs: Sequence[Variable], targets: Sequence[Variable] | None, frees: bool, scale: float | None
    ) -> None:
        graph = Subgraph([vertex for y in outputs if (vertex := vertex_of(y)) is not None], self.edge)
        reached = [self.edge[vertex] for vertex in graph.ends if vertex in self.edge]
        if targets is not None:
            # Such a pass goes on behind an input only in search of another.
            wanted = {self.edge[vertex] for x in targets if (vertex := vertex_of(x)) in self.edge}
            self._require_leaves([i for i in reached if wanted - {i}])
            return
        if scale is not None or any(id(y) in self._indices for y in outputs):
            self.refuse("it calls backward with a loss scale, or on one of its inputs")
        self.graphs.append(graph)
        self._require_leaves(reached)
        if frees:
            self.freed.update(vertex for vertex, node in graph.creators.items() if node is not None and is_core(vertex))
        for index in reached:
            if index not in self._before:
                self.refuse("its backward pass reaches an array that is not in a Variable")
            elif index not in self._adds:
                self._adds[index] = True
                store(self._arrays[index], None)
        for y in outputs:
            # The 1 that NumPy would make looks like something that it might have computed from an input.
            if (
                isinstance(array := raw(y), numpy.ndarray)
                and array.ndim == 0
                and y._grad is None
                and is_connected(y)
                and scale is None
            ):
                y._grad = _core.export_array(chainerx.ones((), y.dtype, "native:0"))

    def _require_leaves(self, indices: list[int]) -> None:
        self.leaves.update(dict.fromkeys(indices))
        if any(is_connected(self._arrays[i]) for i in indices):
            self.refuse(BEHIND_INPUTS)

    def _put_back(self, index: int) -> None:
        if not self._adds.pop(index, False):
            return
        variable = self._arrays[index]
        added, scale = stored(variable), variable._loss_scale
        store(variable, self._before[index])
        if added is not None:
            with heard_by(effects.DEAF):
                add_gradient(variable, self._portable(added, True))
            variable._loss_scale = scale

    @staticmethod
    def _portable(gradient: Any, copy: bool = False) -> Any:
        """A Variable if it is in a graph, and otherwise a bare array."""
        if gradient is None or is_connected(gradient):
            return None if gradient is None else as_variable(gradient)
        array = plain(raw(gradient))
        array = array.as_grad_stopped() if type(array) is chainerx.ndarray else array
        return copy_beside(array) if copy else array

    def changes(self) -> list[tuple[int, Any, bool]]:
        """For each Variable whose gradient has changed: its index, the gradient, and whether that is to be added."""
        if any(stored(self._arrays[i]) is not old for i, old in self._before.items() if i not in self._adds):
            self.refuse("it changes a gradient in a way that cannot be followed")
        found = [(i, stored(self._arrays[i]), adds) for i, adds in self._adds.items()]
        return [(i, self._portable(new), adds) for i, new, adds in found if not (adds and new is None)]

    def own_gradient(self, output: Any) -> Any:
        gradient = stored(output) if isinstance(output, Variable) else None
        return None if type(gradient) is str else self._portable(gradient)

    def close(self) -> None:
        """Adds the gradients that were taken away."""
        for index in list(self._adds):
            self._put_back(index)
