"""Variable, an array that remembers how it was computed, and Parameter, one that an optimizer updates."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy

import chainerx
from chainer import _variable_text, backend
from chainer._array_holder import array_watchers
from chainer._engine import backprop, core_observer
from chainer._graph_member import GraphMember
from chainer._private_names import respelled
from chainer._variable_node import VariableNode
from chainer.backend import ChainerxDevice, CpuDevice, Device, GpuDevice
from chainer.configuration import config, get_dtype
from chainer.utils import argument
from chainerx import _core

__all__ = ["Parameter", "Variable", "VariableNode", "array_watchers", "as_array", "as_variable"]

_Core = chainerx.ndarray
_ARRAY_TYPES = backend.get_array_types()

# States of a Parameter's gradient before anything has set or cleared it. Backward treats both as no gradient.
_INVALID = "invalid"  # Reading it is an error.
_UNSET = "unset"  # It reads as NaN.


def _check_gradient(array: Any, gradient: Any) -> None:
    """Compares a gradient with its array, or with the VariableNode that remains of it."""
    known = None if isinstance(array, VariableNode) else array
    if type(gradient) is not type(array) and not backend.is_arrays_compatible([known, gradient]):
        raise TypeError(f"Type of data and grad mismatch: the gradient is {type(gradient)}, the array {type(array)}")
    if gradient.dtype != array.dtype:
        raise TypeError(f"Dtype of data and grad mismatch: the gradient is {gradient.dtype}, the array {array.dtype}")
    if gradient.shape != array.shape:
        raise ValueError(f"Shape of data and grad mismatch: the gradient has {gradient.shape}, the array {array.shape}")


def _in_core_graph(array: Any) -> bool:
    return type(array) is _Core and array.is_backprop_required()


class Variable(GraphMember):
    """An array that records the functions applied to it, so that ``backward`` can differentiate them.

    The array may be NumPy's, CuPy's or the core's. With a core array the graph is the core's own, and the attributes
    that expose the Python graph, such as ``creator``, raise RuntimeError.
    """

    # The extension fills in these slots and the inherited ones directly. `_grad` is None, a state, an array or a
    # Variable. An array in a core graph keeps its own gradient; a Variable in `_grad` then only wraps that.
    __slots__ = ("_grad", "_loss_scale")

    # Private names that a subclass might choose for itself end in an underscore.
    _may_leave_core_graph = False

    def __init__(
        self, data: Any = None, *, name: str | None = None, grad: Any = None, requires_grad: bool = True, **kwargs: Any
    ) -> None:
        valid = True
        if kwargs:
            valid, _ = argument.parse_kwargs(
                kwargs,
                ("_grad_valid", True),
                ("layout", None),
                volatile="volatile argument is not supported anymore. Use chainer.no_backprop_mode",
            )
        self._requires_grad = bool(requires_grad)
        self._graph_node = None
        self._loss_scale: float | None = None
        self._data = [data if type(data) is numpy.ndarray else self._adopt_(data)]
        self._grad: Any = grad if valid else _INVALID
        if name is not None:
            self._name_ = name
        if grad is not None and type(data) is _Core:
            if not requires_grad:
                raise ValueError("a gradient was given for a chainerx array, but requires_grad is False")
            self.grad = grad

    def _adopt_(self, array: Any) -> Any:
        """Checks an array, and puts a core array in the graph without changing the caller's handle."""
        if array is not None and not isinstance(array, _ARRAY_TYPES):
            raise TypeError(f"a Variable holds a numpy.ndarray, cupy.ndarray or chainerx.ndarray, not {type(array)}")
        if type(array) is not _Core:
            return array
        if array.is_backprop_required():
            if not self._requires_grad:
                raise ValueError("requires_grad is False, but the array is already in a graph")
            return array.require_grad()
        array = array.view()
        return array.require_grad() if self._requires_grad and array.dtype.kind == "f" else array

    # The array

    def _replace_array_(self, array: Any) -> None:
        old = self._data[0]
        if _in_core_graph(array) or (_in_core_graph(old) and not self._may_leave_core_graph):
            raise ValueError(
                "cannot replace a Variable's array if the old or the new one is in a core graph: "
                "write to it in place, or make a new Variable"
            )
        changes_keeper = type(array) is _Core or type(old) is _Core
        grad: Any = self._movable_grad() if changes_keeper else None
        if array is None:
            self._initial_device = self.device
        self._set_array_(array)
        if changes_keeper:
            fits = array is not None and hasattr(grad, "shape") and (grad.shape, grad.dtype) == (self.shape, self.dtype)
            self._put_grad_(grad if fits or type(grad) is str else None)

    def _set_array_(self, array: Any) -> None:
        self._data[0] = self._adopt_(array)
        node = self._graph_node
        if node is None:
            return
        if type(array) is _Core:
            self._name_, self._graph_node = node.name, None
        elif node.data is None:
            node._describe(array)
        else:
            node.data = array

    def detach(self) -> "Variable":
        """A Variable over the same memory that is in no graph and needs no gradient."""
        return Variable(self.array, name=self.name, requires_grad=False)

    def copydata(self, var: "Variable") -> None:
        """Copies another Variable's values, across devices. If one of the two has no array, it is initialized."""
        if self.array is None and var.array is None:
            return
        if self.array is None:
            self.initialize(var.shape)
        elif var.array is None:
            var.initialize(self.shape)
        backend.copyto(self.array, var.array)

    # The gradient

    def _stored_grad_(self) -> Any:
        array = self._data[0]
        if type(array) is _Core and array.is_grad_required():
            grad = array.grad
            if grad is not None or type(self._grad) is not str:
                return grad
        if type(self._grad) is not str:
            return self._grad
        if self._grad == _INVALID:
            raise RuntimeError("the gradient has never been set: call cleargrads() before backward")
        if array is None:
            return None
        with self.device.create_context():
            self.grad = grad = self.xp.full_like(self.array, numpy.nan)
        return grad

    def _grad_is_unset(self) -> bool:
        array = self._data[0]
        return type(self._grad) is str and not (
            type(array) is _Core and array.is_grad_required() and array.grad is not None
        )

    def _movable_grad(self) -> Any:
        """The gradient as an array or None, or else its state."""
        return self._grad if self._grad_is_unset() else self.grad

    def _put_grad_(self, grad: Any) -> None:
        """Stores what ``_movable_grad`` gave, on this Variable's device."""
        if grad is None or type(grad) is str:
            self._grad = grad
        else:
            self.grad = self.device.send(grad) if self._requires_grad or not self._has_chainerx_array else None

    @property
    def grad(self) -> Any:
        """The gradient as an array, or None."""
        grad = self._grad
        if type(grad) is not numpy.ndarray:
            grad = self._stored_grad_()
            if isinstance(grad, Variable):
                return grad.array
            if type(grad) is _Core and grad.is_backprop_required():
                return grad.as_grad_stopped()
        return grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._set_grad_(grad, grad)

    @property
    def grad_var(self) -> "Variable | None":
        """The gradient as a Variable, which is in a graph after a double backprop; or None."""
        if self._grad_is_unset() and self._grad == _INVALID:
            return None
        grad = self._stored_grad_()
        if grad is None or isinstance(grad, Variable):
            return grad
        if not (isinstance(self._grad, Variable) and self._grad._data[0] is grad):
            wrapped = Variable(grad)
            if type(grad) is _Core:
                self.grad_var = wrapped
            self._grad = wrapped
        return self._grad

    @grad_var.setter
    def grad_var(self, grad: "Variable | None") -> None:
        self._set_grad_(grad, None if grad is None else grad._data[0])

    def _set_grad_(self, grad: Any, values: Any) -> None:
        array = self._data[0]
        if array is not None and values is not None:
            _check_gradient(array, values)
        if type(array) is _Core:
            if array.is_backprop_required():
                array.set_grad(values)
                grad = None if grad is values else grad
            elif values is not None and not self._requires_grad:
                raise RuntimeError("a Variable that holds a chainerx array and needs no gradient cannot be given one")
        self._grad = grad

    def cleargrad(self) -> None:
        """Drops the gradient."""
        self._grad = None
        array = self._data[0]
        if type(array) is _Core:
            _core.drop_grad(array)

    def zerograd(self) -> None:
        """Sets the gradient to zeros. ``cleargrad`` is cheaper."""
        warnings.warn("Variable.zerograd is deprecated: use cleargrad", DeprecationWarning, stacklevel=2)
        if self.array is None:
            return
        grad = None if self._grad_is_unset() else self.grad
        if grad is None or type(grad) is _Core:
            with self.device.create_context():
                self.grad = self.xp.zeros_like(self.array)
            return
        if isinstance(self._grad, Variable):
            self._grad.unchain()
        grad.fill(0)

    def addgrad(self, var: "Variable") -> None:
        """Adds another Variable's gradient to this one's. Both or neither must hold a core array, on any devices."""
        if var.grad is None:
            return
        if self._has_chainerx_array != var._has_chainerx_array:
            raise RuntimeError(f"addgrad cannot add a gradient on {var.device} to one on {self.device}")
        if self.array is None:
            self.initialize(var.shape)
        # A gradient that is in a graph stays connected to it.
        stored = var._stored_grad_()
        addend = as_variable(stored)
        if addend.device != self.device:
            addend = as_variable(self.device.send(addend._data[0]))
        _check_gradient(self.array, addend.array)
        total = None if self._grad_is_unset() else self._stored_grad_()
        # Multiplying makes a copy, so that the two Variables do not share a gradient.
        result = addend * 1 if total is None else as_variable(total) + addend
        if result.requires_grad:
            self.grad_var = result
        else:
            self.grad = result.array

    def backward(
        self, retain_grad: bool = False, enable_double_backprop: bool = False, loss_scale: float | None = None
    ) -> None:
        """Adds to the gradient of every leaf behind this Variable, starting from ``grad``, or from 1 for a scalar.

        ``retain_grad`` keeps the gradients of intermediate Variables too. ``enable_double_backprop`` records the pass,
        so that the gradients can be differentiated. ``loss_scale`` multiplies the starting 1, lest float16 underflow;
        optimizers divide by it again, and on core arrays backward does so itself.
        """
        array = self._data[0]
        if type(array) is _Core:
            if array.dtype.kind != "f":
                message = f"backward does nothing: a chainerx array of {array.dtype} has no gradient"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            keep_graph = config.keep_graph_on_report
            _core.backward_with(
                [array], [], bool(enable_double_backprop), keep_graph, bool(retain_grad), loss_scale, core_observer()
            )
            return
        node, grad = self._graph_node, self._grad
        if node is None or node._creator_node is None:
            if grad is None and array is not None and array.size == 1:
                self._grad, self._loss_scale = self._first_gradient_(loss_scale), loss_scale
            return
        creator = node._creator_node
        if grad is None and (array.size == 1 or creator._needs_gradient_):
            grad = self._first_gradient_(loss_scale)
        if enable_double_backprop and not isinstance(grad, Variable | None):
            grad = Variable(grad)
        starts = [(self, node, grad)]
        if creator.outputs is not None and len(creator.outputs) > 1:
            starts += _other_outputs(node)
        for variable, _, _ in starts:
            variable._grad = None
        direct = array is None or array.dtype.kind == "f"
        backprop([start[1:] for start in starts], enable_double_backprop, retain_grad, loss_scale, direct=direct)
        if retain_grad:
            for variable, _, gradient in starts:
                variable._grad = gradient

    def _first_gradient_(self, loss_scale: float | None) -> Any:
        array = self._data[0]
        value = 1 if loss_scale is None else loss_scale
        if array.ndim == 0 and type(array) is numpy.ndarray:
            return numpy.array(value, array.dtype)
        if array.size != 1:
            raise TypeError(f"backward from a Variable of shape {array.shape} needs its grad set; or sum it first")
        if array.ndim > 0:
            message = "backward without a grad from a Variable of one item is deprecated unless its shape is ()"
            warnings.warn(message, DeprecationWarning, stacklevel=3)
        with self.device.create_context():
            return self.xp.full_like(array, value)

    # Devices

    def to_device(self, device: Any) -> None:
        """Moves the array and its gradient to the device, in place."""
        device = backend.get_device(device)
        array = self._data[0]
        if array is None or (device.is_array_supported(array) if device._known_from_arrays_ else device == self.device):
            if device != self.device:
                self._data = [array]  # Shallow copies stay where they are.
                self._initial_device = device
            return
        to_core, from_core = isinstance(device, ChainerxDevice), type(array) is _Core
        if to_core and not from_core and self.creator_node is not None:
            raise RuntimeError("a Variable with a creator cannot become a chainerx array: unchain it first")
        if not to_core and _in_core_graph(array) and not self._may_leave_core_graph:
            raise RuntimeError(
                "a Variable that is in a core graph cannot leave the core: make a new one from its array"
            )

        computed = to_core and _in_core_graph(array) and array._is_chained()
        moved = device.send(array if computed else self.array)
        keeps_grad_var = isinstance(self._grad, Variable) and not (to_core or from_core)
        grad = self._movable_grad()
        self._data = [array]
        self._set_array_(moved)
        if not (device._known_from_arrays_ and self._initial_device._known_from_arrays_):
            self._initial_device = device
        if keeps_grad_var:
            self._grad.to_device(device)
        else:
            self._put_grad_(grad)

    def to_cpu(self) -> None:
        """Moves to NumPy."""
        self.to_device(CpuDevice())

    def to_gpu(self, device: Any = None) -> None:
        """Moves to CuPy, on the given GPU or else the current one."""
        backend.cuda.check_cuda_available()
        self.to_device(GpuDevice(backend.cuda.Device()) if device is None else device)

    def to_intel64(self) -> None:
        """Raises an error: iDeep is retired."""
        self.to_device("@intel64")

    def to_chx(self) -> None:
        """Becomes a core array over the same memory."""
        if not isinstance(self.device, ChainerxDevice):
            self.to_device(ChainerxDevice.from_fallback_device(self.device))

    def from_chx(self) -> None:
        """Becomes a NumPy or CuPy array over the same memory."""
        device = self.device
        if isinstance(device, ChainerxDevice):
            self.to_device(device.fallback_device)

    # Python's protocols

    def __copy__(self) -> Self:
        """Shares the array, but not the place in the graph."""
        copy = type(self).__new__(type(self))
        vars(copy).update(vars(self), _name_=self.name)
        copy._data, copy._grad, copy._graph_node = self._data, self._grad, None
        copy._requires_grad, copy._loss_scale = self._requires_grad, self._loss_scale
        if type(self._data[0]) is _Core:
            # A core array carries its own gradient and graph.
            copy._data = [copy._adopt_(self.array)]
            copy._put_grad_(self._movable_grad())
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_detached_"}
        slots = self.array, self._movable_grad(), self._requires_grad, self._loss_scale
        return state | {"_name_": self.name, "_state_": slots}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = respelled(state, ("_name", "_state"))
        array, grad, requires_grad, loss_scale = state["_state_"]
        Variable.__init__(self, array, requires_grad=requires_grad)
        vars(self).update((name, value) for name, value in state.items() if name != "_state_")
        self._loss_scale = loss_scale
        if type(array) is _Core:
            self._put_grad_(grad)
        else:
            self._grad = grad

    def __repr__(self) -> str:
        return _variable_text.show(self, ", ")

    def __str__(self) -> str:
        return _variable_text.show(self, " ")

    def summary(self) -> str:
        """The name or the address."""
        return f"<variable {self.name}>" if self.name else f"<variable at {id(self):#x}>"

    def debug_print(self) -> str:
        """Several lines on the array's device, shape and statistics, and the gradient's."""
        return _variable_text.describe(self)

    if TYPE_CHECKING:
        # chainer.functions attaches the operators, and methods such as reshape and sum.
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> "Variable": ...
        def __neg__(self) -> "Variable": ...
        def __abs__(self) -> "Variable": ...
        def _operator(self, other: Any) -> "Variable": ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __pow__ = __matmul__ = _operator
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rpow__ = __rmatmul__ = _operator


def _other_outputs(node: VariableNode) -> list[tuple[Variable, VariableNode, Any]]:
    """The other outputs of a node's creator that have a gradient, from which backward starts too."""
    creator: Any = node.creator_node
    others = (reference() for reference in creator.outputs)
    variables = (y.get_variable_or_none() for y in others if y not in (None, node) and y.creator_node is creator)
    return [(y, y.node, y._grad) for y in variables if y is not None and y._grad is not None]


class Parameter(Variable):
    """A Variable that an optimizer updates.

    ``initializer`` is an initializer, a number or an array. Without a shape or an array, the Parameter stays empty
    until ``initialize`` is called, as links do on their first input.
    """

    initializer: Any = None
    update_rule: Any = None
    _starts_at_zero = False  # Whether zerograd was called while there was no array.
    _may_leave_core_graph = True

    def __init__(
        self, initializer: Any = None, shape: Any = None, name: str | None = None, *, layout: Any = None
    ) -> None:
        from chainer import initializers

        if initializer is None:
            initializer = initializers.NaN()
        elif numpy.isscalar(initializer):
            initializer = initializers.Constant(initializer)
        self.initializer = initializer
        if isinstance(initializer, _ARRAY_TYPES) and shape is None:
            super().__init__(initializer, name=name)
            return
        super().__init__(name=name)
        self._grad = _INVALID
        if shape is not None:
            if isinstance(initializer, _ARRAY_TYPES):
                self._initial_device = backend.get_device_from_array(initializer)
                self.initializer = initializers.Constant(initializer)
            self.initialize(shape)

    @property
    def is_initialized(self) -> bool:
        """Whether there is an array."""
        return self._data[0] is not None

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The array's dtype, or before there is one, the initializer's."""
        array = self._data[0]
        if array is not None:
            return array.dtype
        if not hasattr(self.initializer, "dtype"):
            raise RuntimeError("the Parameter has no dtype yet: it is not initialized, and its initializer names none")
        return get_dtype(self.initializer.dtype)

    def initialize(self, shape: Any) -> None:
        """Makes the array, on the Parameter's device, and fills it with the initializer."""
        from chainer import initializers

        device = self.device
        unset = self._grad_is_unset()
        self.array = initializers.generate_array(self.initializer, shape, device.xp, device=device)
        self.cleargrad()
        if unset and self._starts_at_zero:
            with device.create_context():
                self.grad = device.xp.zeros_like(self.array)
        elif unset:
            self._grad = _UNSET

    def zerograd(self) -> None:
        """Sets the gradient to zeros, now or on initialization. ``cleargrad`` is cheaper."""
        super().zerograd()
        if not self.is_initialized:
            self._starts_at_zero, self._grad = True, _UNSET

    def update(self) -> None:
        """Applies ``update_rule``, if there is one."""
        if self.update_rule is not None:
            self.update_rule.update(self)


def as_variable(obj: Any) -> Variable:
    """A Variable as it is; an array in a new Variable that needs no gradient, unless it is in a core graph."""
    if isinstance(obj, Variable):
        return obj
    if not _in_core_graph(obj):
        return Variable(obj, requires_grad=False)
    variable = Variable()
    variable._data[0] = obj  # The constructor would have backward keep its gradient.
    return variable


def as_array(obj: Any) -> Any:
    """A Variable's array; anything else as it is."""
    return obj.array if isinstance(obj, Variable) else obj


# Chainer 7 pickles Variables and Parameters as calls of these two.


def _create_variable(array: Any, name: str | None, grad: Any, requires_grad: bool, device: Device) -> Variable:
    variable = Variable(array, name=name, grad=grad, requires_grad=requires_grad)
    variable.to_device(device)
    return variable


def _recover_parameter(
    array: Any, name: str | None, grad: Any, grad_valid: bool, initializer: Any, update_rule: Any, device: Device
) -> Parameter:
    parameter = Parameter(name=name)
    parameter.to_device(device)
    parameter.array, parameter.initializer, parameter.update_rule = array, initializer, update_rule
    if grad_valid:
        parameter.grad = grad
    return parameter
