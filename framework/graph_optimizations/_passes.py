"""Records the backward pass of each segment of a call's graph, by running it once."""

import functools
import gc
import weakref
from typing import Any

import chainerx
from chainer import backend
from chainer.graph_optimizations._observation import Observation
from chainer.graph_optimizations._places import Ref, leaves
from chainer.graph_optimizations._segments import Subgraph, Vertex, is_core, raw, vertex_of
from chainer.variable import Variable
from chainerx import _core

FOREIGN_VARIABLE = "it uses a Variable that is neither an argument nor an attribute of its links"


class Passes:
    """How a call's outputs and segments are joined. It is made before the call, to tell older vertices from its own."""

    def __init__(self) -> None:
        self.forms: list[tuple[bool, bool | None]] = []  # Whether each output is on the core, and its requires_grad.
        self.wiring: list[tuple[list[Ref], list[Ref]]] = []  # Each segment's inputs and outputs.
        self.hidden: list[tuple[Any, Any]] = []  # The shapes and dtypes of values that only link two segments.
        self.device: Any = None
        self.nodes: weakref.WeakSet[Any] = weakref.WeakSet()
        self._first_serial = vertex_of(chainerx.empty((), "float32", "native:0").require_grad()).serial  # type: ignore[union-attr]

    def record(self, call: Observation, recorder: _core.Recorder, values: list[Any] | None) -> None:
        """Ends the forward pass. ``values`` gets each segment's seeds and gradients."""
        outputs = call.outputs
        if any(raw(y).dtype not in (*chainerx.all_dtypes, chainerx.bfloat16) for y in outputs):
            call.fail("it returns an array of a dtype that the core lacks")
            return
        graph = call.divide()
        places = {vertex: Ref("outputs", i) for i, y in enumerate(outputs) if (vertex := vertex_of(y)) is not None}
        places |= {vertex: Ref("arrays", i) for vertex, i in call.gradients.edge.items()}
        self._check_graphs(call, graph, places)
        shown = [outputs[places[y].index] for segment in call.segments for y in segment.outputs if y in places]
        devices = {backend.get_device_from_array(raw(y)) for y in shown}
        if len(devices) > 1:
            call.fail("its results are not arrays of one kind")
        recorder.end_forward([raw(y) for y in outputs])
        if recorder.problem or call.gradients.doubt:
            return

        self.forms = [
            (type(raw(y)) is chainerx.ndarray, y.requires_grad if isinstance(y, Variable) else None) for y in outputs
        ]
        self.device = devices.pop() if devices else None
        for segment in call.segments:
            for vertex in segment.outputs:
                if vertex not in places:
                    places[vertex] = Ref("hidden", len(self.hidden))
                    self.hidden.append((vertex.shape, vertex.dtype))
            self.wiring.append(([places[x] for x in segment.inputs], [places[y] for y in segment.outputs]))
            seeds = segment.seeds(self.device)
            for seed in seeds:
                recorder.add_seed(seed)
            gradients = _core.observe(recorder, functools.partial(segment.gradients, seeds, False))
            recorder.end_backward([raw(gx) for gx in gradients])
            if values is not None:
                values.append((seeds, gradients))

    def _check_graphs(self, call: Observation, graph: Subgraph, places: dict[Vertex, Ref]) -> None:
        graphs = graph, *call.gradients.graphs
        if any(self._reaches_outside(call, each, places) for each in graphs):
            call.fail(FOREIGN_VARIABLE)
        nodes = (node for each in graphs for node in each.inputs)
        if not all(getattr(node, "_direct_", type(node) is _core.GraphNode) for node in nodes):
            call.fail("it changes a function's node")
        if call.segments and any(v in call.gradients.freed for inputs in graph.inputs.values() for v in inputs):
            call.fail("it goes on from results whose graph it has freed")

    def _reaches_outside(self, call: Observation, graph: Subgraph, places: dict[Vertex, Ref]) -> bool:
        inner = [vertex for vertex in graph.creators if vertex not in places]
        if any(is_core(vertex) and vertex.serial < self._first_serial for vertex in inner):
            return True
        # The Python graph has no ages. A node from outside is in the next recording too, and a leaf outlives the call.
        self.nodes.update(node for node in graph.inputs if not isinstance(node, _core.GraphNode))
        ends = [vertex for vertex in graph.ends if vertex not in places and not is_core(vertex)]
        kept = [item for _, *arguments in call.calls for item in leaves(arguments)]

        def any_alive() -> bool:
            alive = (vertex.get_variable_or_none() for vertex in ends)
            return any(x is not None and all(x is not item for item in kept) for x in alive)

        return any_alive() and (gc.collect(), any_alive())[1]
