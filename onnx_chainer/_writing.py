"""Writes a graph as a ModelProto, and that to files."""

import collections
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import numpy
import onnx
from onnx import helper, numpy_helper

from chainer._support import atomic
from onnx_chainer._graph import Node, Tensor, code_of

# A protocol buffer ends at 2 GB, and the nodes need room too.
EXTERNAL_DATA_THRESHOLD = 2**31 - 2**26
_SMALL = 1024  # Bytes. Smaller tensors stay in the model, where shape inference can read them.
_PAGE = 4096


def describe(name: str, dtype: numpy.dtype, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, code_of(dtype), shape)


def _in_order(outputs: Sequence[Tensor]) -> Iterator[Node]:
    done: set[Node] = set()
    pending = [y.node for y in reversed(outputs) if y.node is not None]
    while pending:
        node = pending[-1]
        waiting = [x.node for x in reversed(node.inputs) if x and x.node is not None and x.node not in done]
        pending += waiting
        if not waiting and pending.pop() not in done:
            done.add(node)
            yield node


class Writer:
    """Names what has no name. ``nodes`` compute the outputs from the inputs and ``arrays``."""

    def __init__(self, outputs: Mapping[str, Tensor], reserved: Sequence[str]) -> None:
        self.arrays: dict[str, numpy.ndarray] = {}
        self.nodes: list[onnx.NodeProto] = []
        self._taken = {*reserved, *outputs}
        self._counts: collections.Counter[str] = collections.Counter()
        self._names: dict[object, str] = {}
        for name, y in outputs.items():
            if y.node is not None:
                self._names.setdefault((y.node, y.index), name)
        for node in _in_order(list(outputs.values())):
            self._add(node)
        for name, y in outputs.items():
            if self._name_of(y) != name:
                self.nodes.append(helper.make_node("Identity", [self._name_of(y)], [name], self._new_name("output")))

    def _new_name(self, stem: str) -> str:
        while (name := f"{stem}_{self._counts[stem]}") in self._taken:
            self._counts[stem] += 1
        self._taken.add(name)
        return name

    def _name_of(self, x: Tensor) -> str:
        if x.node is not None:
            return self._names[x.node, x.index]
        if x.array is None:
            return str(x.name)
        key = (x.dtype, x.array.shape, x.array.tobytes()) if x.array.nbytes < _SMALL else id(x.array)
        name = x.name or self._names.get(key) or self._names.setdefault(key, self._new_name("const"))
        self.arrays[name] = x.array
        return name

    def _add(self, node: Node) -> None:
        name = self._new_name(f"{node.origin}_{node.op_type}")
        outputs = [self._names.setdefault((node, i), self._new_name(name)) for i in range(node.count)]
        inputs = ["" if x is None else self._name_of(x) for x in node.inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        proto = helper.make_node(node.op_type, inputs, outputs, name, domain=node.domain or None)
        for key, value in node.attributes.items():
            proto.attribute.append(
                value if isinstance(value, onnx.AttributeProto) else helper.make_attribute(key, value)
            )
        self.nodes.append(proto)


def finish(
    model: onnx.ModelProto,
    arrays: Mapping[str, numpy.ndarray],
    file: atomic.FilePath | IO[bytes] | None,
    save_text: bool,
) -> None:
    """Gives the model its initializers, checks it, and saves it if there is a file."""
    path = os.fsdecode(file) if isinstance(file, atomic.PATH_TYPES) else None
    total = sum(array.nbytes for array in arrays.values())
    outside = {name: a for name, a in arrays.items() if total > EXTERNAL_DATA_THRESHOLD and a.nbytes >= _SMALL}
    if outside and path is None:
        raise ValueError(f"the weights take {total:,} bytes, more than one ONNX file holds: give export a filename")
    model.graph.initializer.extend(
        numpy_helper.from_array(a, name) for name, a in arrays.items() if name not in outside
    )
    # The checker would look for external data in the working directory, so it is shown inputs in their place.
    count = len(model.graph.input)
    model.graph.input.extend(describe(name, a.dtype, a.shape) for name, a in outside.items())
    onnx.checker.check_model(model)
    del model.graph.input[count:]

    if path is None:
        if file is not None:
            file.write(model.SerializeToString())  # type: ignore[union-attr]
        return
    with atomic.replacing(path) as scratch:
        if outside:
            _write_outside(model, outside, f"{path}.data")
        with open(scratch, "wb") as stream:
            stream.write(model.SerializeToString())
    if save_text:
        atomic.write_text(f"{path}.txt", str(model))


def _write_outside(model: onnx.ModelProto, arrays: Mapping[str, numpy.ndarray], path: str) -> None:
    with atomic.replacing(path) as scratch, open(scratch, "wb") as stream:
        for name, array in arrays.items():
            stream.write(bytes(-stream.tell() % _PAGE))  # So that a runtime can map it.
            tensor = model.graph.initializer.add(name=name, data_type=code_of(array.dtype), dims=array.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {
                "location": os.path.basename(path),
                "offset": stream.tell(),
                "length": array.nbytes,
            }.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(numpy.ascontiguousarray(array).reshape(-1).view("uint8").data)
