"""The part of a graph that one call has made, and the gradients at its edge. ``forget`` needs them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import chainerx as cx
from chainer._graph.strategies import backprop, core_observer
from chainer.function_hook import FunctionHook
from chainer.variable import Variable, as_variable
from chainerx import _core
from chainerx._dtypes import is_float

_Seeds = Sequence[tuple[Variable, Variable]]


def _walk(starts: Iterable[Any], behind: Callable[[Any], Iterable[Any] | None]) -> tuple[list[Any], set[Any]]:
    """The places at which ``behind`` gives None, and all the places on the way to them."""
    pending, ends, seen = list(starts), [], set()
    while pending:
        if (place := pending.pop()) not in seen:
            seen.add(place)
            if (inputs := behind(place)) is None:
                ends.append(place)
            else:
                pending += inputs
    return ends, seen


class _Noting(FunctionHook):
    def __init__(self, made: set[Any]) -> None:
        self.name, self.made = f"forget-{id(self)}", made

    def forward_preprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        self.made.add(function)


class PythonSubgraph:
    """Functions that are applied inside ``noted`` belong to it."""

    def __init__(self) -> None:
        self._made: set[Any] = set()
        self._edge: list[Any] = []

    @contextlib.contextmanager
    def noted(self, wanted: bool) -> Iterator[None]:
        with _Noting(self._made) if wanted else contextlib.nullcontext():
            yield

    def _ends(self, ys: Iterable[Variable], is_edge: Callable[[Any], bool]) -> tuple[list[Any], set[Any]]:
        def behind(node: Any) -> Any:
            if not node.requires_grad:
                return ()
            return None if node.creator_node is None or is_edge(node) else node.creator_node.inputs

        ends, seen = _walk((y.node for y in ys), behind)
        return [node for node in ends if node.get_variable_or_none() is not None], seen

    def cut(self, xs: Sequence[Variable], ys: Sequence[Variable]) -> list[Variable]:
        """xs, and the other Variables from outside that lead to ys; or nothing if no gradient flows."""
        made, self._made = self._made, set()
        ends, _ = self._ends(ys, lambda node: node.creator_node not in made and node.get_variable_or_none() is not None)
        self._edge = list(dict.fromkeys([*(x.node for x in xs), *ends]))
        return [node.get_variable() for node in self._edge] if ends else []

    def on_edge(self, x: Variable) -> bool:
        return x._node in self._edge

    def leaks(self, ys: Sequence[Variable]) -> bool:
        """Whether the results of another run depend on a Variable that is not on the edge."""
        edge = set(self._edge)
        return not edge.issuperset(self._ends(ys, edge.__contains__)[0])

    def gradients(self, seeds: _Seeds, indexes: Sequence[int]) -> list[Variable | None]:
        edge = set(self._edge)
        wanted = self._ends((y for y, _ in seeds), edge.__contains__)[1] - edge | {self._edge[i] for i in indexes}
        starts = [(y.node, gy) for y, gy in seeds if is_float(y.dtype)]
        found = backprop(starts, False, False, None, edge, wanted, stop_at_targets=True)
        return [as_variable(found[self._edge[i]]) if self._edge[i] in found else None for i in indexes]


class CoreSubgraph:
    """Operations that are recorded after it is made belong to it."""

    def __init__(self) -> None:
        self._first = self._vertices([Variable(cx.zeros((), "float32", "native:0"))])[0].serial
        self._edge: list[Any] = []

    @staticmethod
    def _vertices(variables: Iterable[Variable]) -> list[Any]:
        return [vertex for x in variables if (vertex := _core.vertex_of(x._stored_array_)) is not None]

    def _ends(self, ys: Iterable[Variable], is_edge: Callable[[Any], bool]) -> list[Any]:
        ends, _ = _walk(self._vertices(ys), lambda v: None if v.creator is None or is_edge(v) else v.creator.inputs)
        return [vertex for vertex in ends if vertex.has_array or is_edge(vertex)]

    def cut(self, xs: Sequence[Variable], ys: Sequence[Variable]) -> list[Variable]:
        """xs, and stand-ins for the other arrays from outside that lead to ys; or nothing if it cannot be cut out."""
        ends, given = self._ends(ys, lambda vertex: vertex.serial < self._first), self._vertices(xs)
        self._edge = [*(x._stored_array_ for x in xs), *(vertex.stand_in() for vertex in ends if vertex not in given)]
        in_graphs = [array for array in self._edge if array.is_backprop_required(cx.anygraph)]
        if not ends or not all(len(a._backprop_names()) == 1 and a.is_backprop_required() for a in in_graphs):
            return []
        return [as_variable(array) for array in self._edge]

    def on_edge(self, x: Variable) -> bool:
        return type(x._stored_array_) is cx.ndarray and _core.vertex_of(x._stored_array_) in map(
            _core.vertex_of, self._edge
        )

    def leaks(self, ys: Sequence[Variable]) -> bool:
        """Whether the results of another run depend on an array that is not on the edge."""
        edge = set(map(_core.vertex_of, self._edge))
        return not edge.issuperset(self._ends(ys, edge.__contains__))

    def gradients(self, seeds: _Seeds, indexes: Sequence[int]) -> list[Variable | None]:
        ys, gys = [y._stored_array_ for y, _ in seeds], [gy._stored_array_ for _, gy in seeds]
        gxs = _core.grad_with(ys, self._edge, gys, False, False, None, core_observer(), True)
        vertices = list(map(_core.vertex_of, self._edge))
        # An argument that was given twice gets its gradient once.
        chosen = (gxs[i] if vertices.index(vertices[i]) == i else None for i in indexes)
        return [None if gx is None else as_variable(gx) for gx in chosen]
