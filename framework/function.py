"""The old style of function, whose backward works on arrays and so cannot be differentiated again."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import chainerx
from chainer import backend
from chainer._graph.core_nodes import attributes_outside_core, own_label
from chainer.backends import cuda
from chainer.configuration import config, using_config
from chainer.function_hook import FunctionHook
from chainer.function_node import FunctionNode
from chainer.variable import Variable, as_variable
from chainerx import _core

__all__ = ["Function", "FunctionAdapter", "FunctionHook", "force_backprop_mode", "no_backprop_mode"]


@contextlib.contextmanager
def no_backprop_mode() -> Iterator[None]:
    """A block in which no graph is recorded, which saves time and memory when only predicting.

    >>> with chainer.no_backprop_mode():
    ...     y = L.Linear(3, 2)(np.ones((1, 3), np.float32))
    >>> y.creator is None
    True
    """
    with using_config("enable_backprop", False), chainerx.no_backprop_mode():
        yield


@contextlib.contextmanager
def force_backprop_mode() -> Iterator[None]:
    """A block in which graphs are recorded, even inside ``no_backprop_mode``."""
    with using_config("enable_backprop", True), chainerx.force_backprop_mode():
        yield


class _DeadEnd(FunctionNode):
    """The creator of an old-style gradient. Without it, a second derivative would silently lack a term."""

    _differentiable_ = False

    def __init__(self, culprit: str) -> None:
        self.culprit = culprit

    def backward(self, *_: Any) -> NoReturn:
        raise RuntimeError(f'cannot twice-differentiate an old style Function "{self.culprit}": use a FunctionNode')


class FunctionAdapter(FunctionNode):
    """The FunctionNode that stands for an old-style Function in the graph."""

    _is_adapter = True

    def __init__(self, function: "Function") -> None:
        self._function: Function | None = function
        self._weak_function: weakref.ref[Function] | None = None
        function._node = weakref.ref(self)

    @property
    def function(self) -> Any:
        """The Function that this node runs."""
        return self._function if self._weak_function is None else self._weak_function()

    @property
    def label(self) -> str:
        return self.function.label

    @property
    def _impl_name(self) -> str:
        return type(self.function).__name__

    def check_type_forward(self, in_types: Any) -> None:
        self.function.check_type_forward(in_types)

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        self.retain_inputs(range(len(inputs)))
        with self._function_outside_core_():
            return self.function.forward(inputs)

    def _function_outside_core_(self) -> contextlib.AbstractContextManager[None]:
        if self.chainerx_device is None:
            return contextlib.nullcontext()
        return attributes_outside_core(self.function, backend.ChainerxDevice(self.chainerx_device))

    def backward(self, target_input_indexes: tuple[int, ...], grad_outputs: Sequence[Any]) -> Sequence[Any]:
        in_data: list[Any] = [None] * len(self.inputs)
        retained = self.get_retained_inputs()
        for i, x in zip(self._input_indexes_to_retain or (), retained):
            in_data[i] = self.inputs[i].data if self.chainerx_device is None or x is None else x.array
        out_grad = [None if gy is None else gy.array for gy in grad_outputs]

        arrays = backend.from_chx(tuple(in_data)), backend.from_chx(tuple(out_grad))
        with backend.get_device_from_array(*arrays[0], *arrays[1]).create_context(), self._function_outside_core_():
            gxs = self.function.backward(*arrays)
        if len(gxs) <= max(target_input_indexes, default=-1):
            raise ValueError(f"backward of {self.label} returned {len(gxs)} gradients for {len(in_data)} inputs")
        gxs = [gxs[i] for i in target_input_indexes]
        if not backend.is_arrays_compatible([*gxs, *arrays[1]]):
            kinds = ", ".join(str(type(gx)) for gx in gxs)
            raise TypeError(f"Type of data and grad mismatch: backward of {self.label} returned {kinds}")
        return self._as_variables_(gxs, [x for x in (*retained, *grad_outputs) if x is not None])

    def _as_variables_(self, gxs: list[Any], sources: list[Variable]) -> list[Variable | None]:
        dead_end = _DeadEnd(self.label)
        if self.chainerx_device is not None:
            gxs = backend.ChainerxDevice(self.chainerx_device).send(gxs)
            gxs = _core.define(
                own_label(self.label), [x._stored_array_ for x in sources], gxs, dead_end.backward, (), ()
            )
            return [None if gx is None else as_variable(gx) for gx in gxs]
        variables = [None if gx is None else Variable(gx) for gx in gxs]
        if config.enable_backprop:
            dead_end._link_([*self.inputs, *(x.node for x in sources)], [gx for gx in variables if gx is not None])
        return variables


class Function:
    """A function whose ``forward`` and ``backward`` both work on arrays. Calling it applies it.

    All inputs are kept for backward, unless forward calls ``retain_inputs``. For second derivatives, use FunctionNode.

    >>> class Cube(chainer.Function):
    ...     def forward(self, inputs):
    ...         return (inputs[0] ** 3,)
    ...
    ...     def backward(self, inputs, grad_outputs):
    ...         return (3 * inputs[0] ** 2 * grad_outputs[0],)
    >>> x = chainer.Variable(np.array([2.0]))
    >>> F.sum(Cube()(x)).backward()
    >>> x.grad
    array([12.])
    """

    _is_old_style = True
    # In the graph the node owns the Function. Before the first call it is the other way round.
    _node: Any = None
    _owned_node: FunctionAdapter | None = None

    def __call__(self, *inputs: Any) -> Any:
        node = self.node
        node._function, node._weak_function, self._owned_node = self, None, None
        outputs = node.apply(inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def node(self) -> FunctionAdapter:
        """The FunctionNode that stands for this function in the graph."""
        node = None if self._node is None else self._node()
        if node is None:
            node = self._owned_node = FunctionAdapter(self)
            node._function, node._weak_function = None, weakref.ref(self)
        return node

    def check_type_forward(self, in_types: Any) -> None:
        """States what the inputs must satisfy, with ``type_check.expect``."""

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Computes a tuple of arrays from NumPy or CuPy arrays; by default with ``forward_cpu`` or ``forward_gpu``."""
        if any(isinstance(x, cuda.ndarray) for x in inputs):
            return self.forward_gpu(inputs)
        return self.forward_cpu(inputs)

    def forward_cpu(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """``forward`` for NumPy arrays."""
        raise NotImplementedError(f"{self.label} has no forward for NumPy arrays")

    def forward_gpu(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """``forward`` for CuPy arrays."""
        raise NotImplementedError(f"{self.label} has no forward for CuPy arrays")

    def backward(self, inputs: tuple[Any, ...], grad_outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The gradient of each input, or None for zero; by default from ``backward_cpu`` or ``backward_gpu``."""
        if any(isinstance(x, cuda.ndarray) for x in (*inputs, *grad_outputs)):
            return self.backward_gpu(inputs, grad_outputs)
        return self.backward_cpu(inputs, grad_outputs)

    def backward_cpu(self, inputs: tuple[Any, ...], grad_outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """``backward`` for NumPy arrays."""
        return (None,) * len(inputs)

    def backward_gpu(self, inputs: tuple[Any, ...], grad_outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """``backward`` for CuPy arrays."""
        return (None,) * len(inputs)

    @property
    def label(self) -> str:
        """The name that graphs and errors show."""
        return type(self).__name__

    @property
    def inputs(self) -> Any:
        """The VariableNodes of the inputs."""
        return self.node.inputs

    @property
    def outputs(self) -> Any:
        """Weak references to the VariableNodes of the outputs."""
        return self.node.outputs

    @property
    def rank(self) -> int:
        """The highest rank of an input."""
        return self.node.rank

    @property
    def stack(self) -> Any:
        """Where it was called, in debug mode."""
        return self.node.stack

    @property
    def local_function_hooks(self) -> Any:
        """The hooks of this function alone, by name."""
        return self.node.local_function_hooks

    @property
    def output_data(self) -> tuple[Any, ...]:
        """The array of each output, or None if it was not retained."""
        return backend.from_chx(self.node.output_data)

    def retain_inputs(self, indexes: Iterable[int]) -> None:
        """In ``forward``, keeps only these inputs; backward gets None for the others."""
        self.node.retain_inputs(indexes)

    def retain_outputs(self, indexes: Iterable[int], retain_after_backward: bool = False) -> None:
        """In ``forward``, keeps these outputs for ``output_data``. ``retain_after_backward`` changes nothing."""
        self.node.retain_outputs(indexes)

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        """Adds a hook to this function under ``name``, by default the hook's own."""
        self.node.add_hook(hook, name)

    def delete_hook(self, name: str) -> None:
        """Removes a hook from this function."""
        self.node.delete_hook(name)

    def unchain(self) -> None:
        """Takes this function out of the graph."""
        self.node.unchain()
