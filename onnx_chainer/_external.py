"""Runs the converters that users give for their own FunctionNodes, or in place of ours."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy
import onnx
from numpy.typing import ArrayLike

from chainer.builtin import BuiltinNode
from chainer.function_node import FunctionNode
from chainerx._nesting import leaves
from chainerx._program import Operation
from onnx_chainer._graph import ExportError, Node, Tensor, constant, settings


class Context:
    """Holds the constants that a converter adds to the graph."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    def add_const(self, array: ArrayLike, name: str) -> str:
        """Adds an array, and returns the name, which begins with ``name``, under which nodes can use it."""
        name = f"{name}_{len(self._tensors)}"
        self._tensors[name] = constant(numpy.array(getattr(array, "array", array)))
        return name

    add_param = add_const


@dataclass
class FunctionConverterParams:
    """What an external converter is given. It returns nodes that make ``output_names`` from ``input_names``.

    ``func`` is the FunctionNode, whose ``inputs`` have a ``shape`` and a ``dtype``, and ``context`` takes constants.
    """

    func: Any
    opset_version: int
    input_names: list[str]
    output_names: list[str]
    context: Context


_Convert: TypeAlias = Callable[[FunctionConverterParams], Iterable[onnx.NodeProto]]


@dataclass
class Converter:
    convert: _Convert
    node_type: type[BuiltinNode] | None = None


def by_operation(converters: Mapping[str, _Convert]) -> dict[str, Converter]:
    """The converters, which are given by the name of a node's class. A built-in one's is also kept by its function."""
    for name, convert in converters.items():
        if not isinstance(name, str) or not callable(convert):
            raise TypeError(f"external_converters must map names of classes to functions, not {name!r} to {convert!r}")
    found = {name: Converter(convert) for name, convert in converters.items()}
    for kind in BuiltinNode.__subclasses__():
        if kind.__name__ in converters and "_spec_" in vars(kind):
            found[f"F.{kind._spec_.name}"] = Converter(converters[kind.__name__], kind)
    return found


def find(operation: Operation, converters: Mapping[str, Converter]) -> Converter | None:
    if "function" in operation.op.tags:
        return converters.get(f"F.{operation.name}")
    return converters.get(operation.name) if "node" in operation.op.tags else None


def _node_and_inputs(converter: Converter, arguments: dict[str, Any]) -> tuple[FunctionNode, list[Tensor]]:
    if converter.node_type is None:
        return arguments["node"], arguments["inputs"]
    node = BuiltinNode.__new__(converter.node_type)
    names = [name.strip("*[]") for name in node._spec_.inputs]
    node.inputs = inputs = [x for x in leaves([arguments[name] for name in names]) if isinstance(x, Tensor)]
    node._options_, node._keywords_ = (), arguments
    return node, inputs


def convert(converter: Converter, operation: Operation, arguments: dict[str, Any]) -> Sequence[Tensor]:
    node, inputs = _node_and_inputs(converter, arguments)
    tensors = {f"input_{i}": x for i, x in enumerate(inputs)}
    results = {f"output_{i}": y for i, y in enumerate(operation.results) if y is not None}
    func = getattr(node, "function", node) if getattr(node, "_is_adapter", False) else node
    made = converter.convert(FunctionConverterParams(func, settings.opset, [*tensors], [*results], Context(tensors)))

    def lookup(name: str) -> Tensor:
        if name not in tensors:
            raise ExportError(f"export: the converter of {node._impl_name} has no node that makes {name!r}")
        return tensors[name]

    for proto in [made] if isinstance(made, onnx.NodeProto) else made or ():
        attributes = {attribute.name: attribute for attribute in proto.attribute}
        operands = [lookup(name) if name else None for name in proto.input]
        new = Node(proto.op_type, operands, attributes, len(proto.output), proto.domain)
        for index, name in enumerate(proto.output):
            tensors[name] = Tensor(results[name].dtype if name in results else numpy.dtype("void"), None, new, index)
    return [lookup(name) for name in results]
