"""Makes the nodes that an external converter returns."""

import itertools
from collections.abc import Sequence
from typing import Any

import onnx

__all__ = ["GraphBuilder", "make_node"]

_numbers = itertools.count()


def make_node(op_name: str, input_names: Sequence[str], outputs: int | Sequence[str], **kwargs: Any) -> onnx.NodeProto:
    """A node. ``outputs`` are names, or how many to invent, and ``kwargs`` are its attributes and its ``domain``."""
    names = [f"temporary_{next(_numbers)}" for _ in range(outputs)] if isinstance(outputs, int) else outputs
    return onnx.helper.make_node(op_name, input_names, names, **kwargs)


class GraphBuilder:
    """Collects nodes, and names the values between them."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []

    def op(self, op_name: str, input_names: Sequence[str], num_outputs: int = 1, **kwargs: Any) -> Any:
        """Adds a node with the attributes ``kwargs``. Returns the name of its output, or a tuple if it has several."""
        return self._add(make_node(op_name, input_names, num_outputs, **kwargs))

    def op_output_named(
        self, op_name: str, input_names: Sequence[str], output_names: Sequence[str], **kwargs: Any
    ) -> Any:
        """``op`` with given names for the outputs."""
        return self._add(make_node(op_name, input_names, output_names, **kwargs))

    def _add(self, node: onnx.NodeProto) -> str | tuple[str, ...]:
        self._nodes.append(node)
        return node.output[0] if len(node.output) == 1 else tuple(node.output)

    def nodes(self, output_names: Sequence[str] | None = None) -> tuple[onnx.NodeProto, ...]:
        """The nodes so far. The last one's outputs take ``output_names`` if those are given."""
        if output_names is not None:
            self._nodes[-1].output[:] = output_names
        return tuple(self._nodes)
