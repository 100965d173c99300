"""Turns the operations of one trace into ONNX's, at the sizes that it was made with."""

from collections.abc import Mapping, Sequence
from typing import Any

import chainerx
from chainer._support.model_trace import ModelTrace
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Operation, Value
from onnx_chainer import _external
from onnx_chainer._converters import Call, converter_for
from onnx_chainer._converters.elementwise import calculate
from onnx_chainer._converters.indexing import replace
from onnx_chainer._graph import ExportError, Tensor, as_tensor, cast, constant, expand, using

_WRITABLE_VIEWS = ("view", "stop_gradient", "to_device", "get_item")


def weight_name(path: str) -> str:
    return "param" + path.replace("/", "_")


def weight_names(traced: ModelTrace) -> dict[str, str]:
    """By path. Those such as /a/b_c and /a_b/c, which would give one name, keep their slashes after the first."""
    names: dict[str, str] = {}
    for path in traced.parameters | traced.persistents:
        names[f"param{path}" if weight_name(path) in names else weight_name(path)] = path
    return {path: name for name, path in names.items()}


class Lowering:
    """``inputs`` and ``outputs`` are the ends of the graph. ``cost`` is about the bytes that tracing it took."""

    def __init__(self, traced: ModelTrace, names: Sequence[str], external: Mapping[str, _external.Converter]) -> None:
        self._traced, self._external, self._names = traced, external, weight_names(traced)
        self._functions: dict[Operation, Operation] = {}  # The outermost function that each operation is a part of.
        self._weights: dict[str, Tensor] = {}
        self._views: dict[Value, Operation] = {}
        self._roots: dict[Value, Value] = {}  # For each view, the value that may own its memory.
        program = traced.program
        self.inputs = [Tensor(x.dtype, x.shape, name=name) for x, name in zip(program.inputs, names)]
        self._tensors = dict(zip(program.inputs, self.inputs))
        self.cost = 0
        for operation in program.expand(self._is_known):
            with using(origin=self._origin(operation)):
                self._write(operation) if "dst" in operation.arguments else self._convert(operation)
        self.outputs = [self._tensor(y) for y in leaves([program.outputs]) if isinstance(y, Value)]

    def _origin(self, operation: Operation) -> str:
        return self._functions.get(operation, operation).name

    def _is_known(self, operation: Operation) -> bool:
        if operation.is_function or operation in self._functions:
            self._functions.update(dict.fromkeys(operation.parts, self._functions.get(operation, operation)))
        return bool(_external.find(operation, self._external) or converter_for(operation))

    def _tensor(self, value: Value) -> Tensor:
        if value in self._tensors:
            return self._tensors[value]
        if value.constant is None:
            self._convert_view_again(value)
            return self._tensors[value]
        tensor = constant(chainerx.to_numpy(value.constant, copy=False))
        if path := self._traced.path_of(value):
            tensor.name = self._names[path]
            tensor = self._weights.setdefault(path, tensor)
        return self._tensors.setdefault(value, tensor)

    def _arguments(self, operation: Operation) -> dict[str, Any]:
        return map_leaves(lambda item: self._tensor(item) if isinstance(item, Value) else item, operation.arguments)

    def _convert(self, operation: Operation) -> None:
        if external := _external.find(operation, self._external):
            results = _external.convert(external, operation, self._arguments(operation))
        elif converter := converter_for(operation):
            call = Call(operation, self._functions.get(operation, operation).arguments)
            results = list(leaves([converter(call, *self._arguments(operation).values())]))
        else:
            part = "" if self._origin(operation) == operation.name else f" (its part {operation.name})"
            raise ExportError(f"export: ONNX has no operator for {self._origin(operation)}{part}")
        for value, tensor in zip(operation.results, results):
            if value is None:
                continue
            assert tensor.known_shape in (None, value.shape), f"{operation.name} gave {tensor.shape}, not {value.shape}"
            tensor.known_shape = value.shape
            self._tensors[value] = cast(tensor, value.dtype)
            self.cost += 10_000
            if "view" in operation.op.tags or operation.name == "to_device":
                source = operation.inputs[0]
                self._views[value], self._roots[value] = operation, self._roots.get(source, source)
            else:
                self.cost += tensor.size * value.dtype.itemsize

    def _write(self, operation: Operation) -> None:
        """ONNX has no writes, so the array that owns the memory gets a new value, and its views are made again."""
        target, arguments = operation.inputs[0], self._arguments(operation)
        new = arguments["src"]
        if operation.name == "update":
            new = calculate(arguments["by"], target.dtype, arguments["dst"], new)
        new = expand(as_tensor(new, target.dtype), target.shape)
        while (view := self._views.get(target)) is not None:
            if view.name not in _WRITABLE_VIEWS:
                raise ExportError(f"export: {self._origin(operation)} writes to an array through {view.name}")
            target = view.inputs[0]
            if view.name == "get_item":
                new = replace(self._tensor(target), self._arguments(view)["key"], new)
        for value, root in self._roots.items():
            if root is target:
                self._tensors.pop(value, None)
        self._tensors[target] = new

    def _convert_view_again(self, value: Value) -> None:
        view = self._views[value]
        if view.name == "reshape":
            raise ExportError("export: an array is written to after a reshape of it, which may or may not be a copy")
        self._convert(view)
