"""Which tensor came from which. The gradients themselves come from the core's graph, which this one mirrors."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx as cx
from chainerx import _core
from chainerx.tensor.errors import InvalidBackprop

HOST = cx.get_device("native:0")
FLOATS = frozenset(map(numpy.dtype, [*"efd", cx.bfloat16]))
_FLOAT64 = numpy.dtype(float)
clock = itertools.count(1)

Trace = Callable[..., cx.ndarray]


def core_dtype(dtype: numpy.dtype[Any]) -> numpy.dtype[Any]:
    return dtype if dtype in FLOATS else _FLOAT64


def to_core(array: Any, dtype: Any = None) -> cx.ndarray:
    return _core.from_numpy(numpy.asarray(array, dtype), HOST)


class Vertex:
    """One version of a tensor. An in-place update gives the tensor a new one; earlier operations keep the old.

    Attributes:
        stored: A NumPy array; or a core array, until ``data`` is first read; or a Python scalar, which has no dtype.
        value: The same numbers in the core's graph, once a gradient may be wanted.
        time: When ``value`` was made.
        used: Whether an operation has taken this as input since its graph was last cleared.
        grad: A core array until it is first read.
        views: Weak references to the tensors that are direct views of this, by id.
        tensor: A weak reference to the tensor of which this is the current version.
        inputs: Those of the operation that made this, or None for a leaf. Only then are the rest set.
        operation: Its name, or the object that ``Tensor.creator`` gave out.
        trace: The operation on core arrays, or None if no gradient passes through it.
        locks: The guard's locks on its arrays, or None if the guard was off.
    """

    __slots__ = (
        "constant", "dtype", "grad", "inputs", "locks", "operation", "stored", "tensor", "time", "trace", "used",
        "value", "views",
    )  # fmt: skip

    time: int
    operation: Any
    trace: Trace | None

    def __init__(self, stored: Any, dtype: Any, constant: bool, value: Any = None) -> None:
        self.stored = stored
        self.dtype = dtype
        self.constant = constant
        self.value = value
        self.used = False
        self.grad: Any = None
        self.views: dict[int, Any] | None = None
        self.tensor: Any = None
        self.inputs: list[Vertex] | None = None
        self.locks: list[object] | None = None

    @property
    def data(self) -> Any:
        # Most intermediate results are never read, and so need neither a NumPy array nor a lock.
        if type(self.stored) is cx.ndarray:
            # By way of a buffer, or NumPy would refuse a user who makes the array writeable again.
            host = _core.to_numpy(self.stored, False)
            if host.dtype.kind == "f":
                self.stored = numpy.asarray(host.data)
            else:  # Buffers have no code for bfloat16.
                self.stored = numpy.asarray(host.view(f"u{host.itemsize}").data).view(host.dtype)
            if self.locks is not None:
                self.locks.append(_core.lock_array(self.stored))
        return self.stored

    def operand(self, dtype: numpy.dtype[Any]) -> Any:
        """What a core operation that computes in ``dtype`` takes for this."""
        if self.constant:
            return float(self.stored) if self.dtype is None else to_core(self.data, dtype)
        value = self.value
        if value is None:
            value = self.value = to_core(self.data, core_dtype(self.dtype)).require_grad()
            self.time = next(clock)
        return value if self.dtype is dtype else value.astype(dtype, False)

    def gradient(self) -> numpy.ndarray | None:
        if type(self.grad) is cx.ndarray:
            # It must own its memory and be laid out as the data is, so that each view of the data is one of it too.
            grad = numpy.empty_like(self.data)
            grad[...] = _core.to_numpy(self.grad, False)
            self.grad = grad
        return self.grad


def run(trace: Trace, inputs: Sequence[Vertex], dtype: numpy.dtype[Any]) -> cx.ndarray:
    """Applies an operation in the core. The result has a place of its own in the graph, even if nothing changed."""
    first = inputs[0].operand(dtype)
    if len(inputs) == 1:  # the common cases, without the cost of a list
        result = trace(first)
    elif len(inputs) == 2:
        result = trace(first, inputs[1].operand(dtype))
    else:
        result = trace(first, *[vertex.operand(dtype) for vertex in inputs[1:]])
    return result.view() if result is first else result


def _upstream(root: Vertex) -> tuple[list[Vertex], bool]:
    """The vertices that get a gradient, the root first, and whether the core's graph still matches theirs."""
    vertices, seen, current = [root], {root}, True
    for vertex in vertices:
        if vertex.inputs is None or vertex.trace is None:
            current = current and vertex.dtype in FLOATS  # otherwise the core has a copy, which may be out of date
            continue
        current = current and vertex.value.is_backprop_required()
        for source in vertex.inputs:
            if source.constant:
                continue
            if not source.used:
                raise InvalidBackprop(
                    "an earlier backward or clear_graph has cleared part of this graph; compute the result again"
                )
            if source.value is None or source.time > vertex.time:
                current = False
            if source not in seen:
                seen.add(source)
                vertices.append(source)
    return vertices, current


def _retrace(vertices: list[Vertex]) -> None:
    """Builds the core's graph again. That is rare: a part was cleared, and then taken up by a new operation."""
    steps = [(v, v.trace, v.inputs) for v in vertices if v.inputs is not None and v.trace is not None]
    for vertex in vertices:
        vertex.stored, vertex.value = vertex.data, None
    with cx.force_backprop_mode(HOST.context):
        for vertex, trace, inputs in sorted(steps, key=lambda step: step[0].time):
            vertex.value = run(trace, inputs, core_dtype(vertex.dtype))


def backward(root: Vertex, seed: numpy.ndarray | None) -> None:
    """Replaces the gradient of every vertex that the root depends on. The root's own is the seed, or ones."""
    vertices, current = _upstream(root)
    if not current:
        _retrace(vertices)
    dtype, sources = core_dtype(root.dtype), vertices[1:]
    gy = _core.full(root.stored.shape, 1.0, dtype, HOST) if seed is None else to_core(seed, dtype)
    if sources:
        # By position: a keyword makes pybind11 look up every argument by name.
        grads = _core.grad([root.value], [v.value for v in sources], None, False, False, False, [gy])
        for vertex, grad in zip(sources, grads):
            vertex.grad = numpy.zeros_like(vertex.data) if grad is None else grad
    root.grad = gy


def clear(root: Vertex) -> None:
    """Makes a leaf of the root and of everything that it depends on."""
    pending = [root]
    for vertex in pending:
        if vertex.inputs is not None:
            if (tensor := vertex.tensor and vertex.tensor()) is not None:
                if tensor._base is not None:
                    tensor._derive_grad()  # a view keeps the gradient that it has when it is cut off
                if vertex.stored is vertex.value:
                    vertex.stored = vertex.value.as_grad_stopped()
            pending += vertex.inputs
            vertex.inputs = vertex.locks = vertex.operation = vertex.trace = None
        vertex.used = False
        vertex.value = vertex.views = None
