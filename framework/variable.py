"""Variable, an array that remembers how it was computed, and Parameter, one that an optimizer updates."""

import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy

import chainerx
from chainer import _variable_text, backend
from chainer._engine import backprop
from chainer._numpy_reductions import as_objects, is_numpy_reduction
from chainer._variable_node import VariableNode
from chainer.backend import ChainerxDevice, CpuDevice, Device, GpuDevice
from chainer.configuration import config, using_config
from chainer.utils import argument
from chainerx import _core

if TYPE_CHECKING:
    from chainer.function_node import FunctionNode

__all__ = ["Parameter", "Variable", "VariableNode", "as_array", "as_variable"]

_Core = chainerx.ndarray
_ARRAY_TYPES = backend.get_array_types()

# States of a Parameter's gradient before anything has set or cleared it. Backward treats both as no gradient.
_INVALID = "invalid"  # Reading it is an error.
_UNSET = "unset"  # It reads as NaN.

# While static_graph records, it sees the NumPy and CuPy arrays that Variables give out.
array_watchers: list[Callable[[Any], Any]] = []


def _check_gradient(array: Any, gradient: Any) -> None:
    """Compares a gradient with its array, or with the VariableNode that remains of it."""
    known = None if isinstance(array, VariableNode) else array
    if type(gradient) is not type(array) and not backend.is_arrays_compatible([known, gradient]):
        raise TypeError(f"Type of data and grad mismatch: the gradient is {type(gradient)}, the array {type(array)}")
    if gradient.dtype != array.dtype:
        raise TypeError(f"Dtype of data and grad mismatch: the gradient is {gradient.dtype}, the array {array.dtype}")
    if gradient.shape != array.shape:
        raise ValueError(f"Shape of data and grad mismatch: the gradient has {gradient.shape}, the array {array.shape}")


class Variable:
    """An array that records the functions applied to it, so that ``backward`` can differentiate them.

    The array may be NumPy's, CuPy's or the core's. With a core array the graph is the core's own, and the attributes
    that expose the Python graph, such as ``creator``, raise RuntimeError.
    """

    # The extension fills these in directly. `_data` is a list of one array, which shallow copies share. `_node` is made
    # when first needed. `_grad` is None, an array or a Variable; the gradient of an array in a core graph is not here.
    __slots__ = ("__dict__", "__weakref__", "_data", "_grad", "_loss_scale", "_node", "_requires_grad")

    __array_priority__ = 200
    __hash__ = None  # type: ignore[assignment]

    _name: str | None = None
    _idle_device: Device = CpuDevice()  # The device while there is no array.
    _detached: Any = (None, None)  # A core array, and the view of it that `array` gives.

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
        self._node: VariableNode | None = None
        self._loss_scale: float | None = None
        self._data = [data if type(data) is numpy.ndarray else self._adopt(data)]
        self._grad: Any = grad if valid else _INVALID
        if name is not None:
            self._name = name
        if grad is not None and type(data) is _Core:
            self.grad = grad

    def _adopt(self, array: Any) -> Any:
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

    @property
    def array(self) -> Any:
        """The values, outside any graph. Writing to them changes the Variable."""
        array = self._data[0]
        if type(array) is not _Core:
            return array_watchers[-1](array) if array_watchers else array
        if self._detached[0] is not array:
            self._detached = (array, array.as_grad_stopped())
        return self._detached[1]

    @array.setter
    def array(self, array: Any) -> None:
        old = self._data[0]
        if type(old) is _Core:
            if array is self._detached[1] and old is self._detached[0]:
                return  # After `v.array += 1`.
            self._grad = self.grad_var
        if array is None and old is not None:
            self._idle_device = self.device
        self._data[0] = self._adopt(array)
        if self._node is not None:
            self._node._describe(array)
        if type(array) is _Core or type(old) is _Core:
            grad, self._grad = self._grad, None
            grad = as_variable(grad) if isinstance(grad, (Variable, *_ARRAY_TYPES)) else None
            if grad is not None and array is not None and (grad.shape, grad.dtype) == (array.shape, array.dtype):
                self.grad_var = grad if grad.device == self.device else as_variable(self.device.send(grad.array))

    data = array

    @property
    def raw_array(self) -> Any:
        """The array as it is stored: a core array is connected to its graph."""
        return self._data[0]

    @property
    def chx_array(self) -> chainerx.ndarray:
        """A view of the core array that is connected to its graph."""
        if not self._has_chainerx_array:
            raise ValueError("chx_array needs a Variable that holds a chainerx array")
        return self._data[0].view()

    @property
    def _has_chainerx_array(self) -> bool:
        return type(self._data[0]) is _Core

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        return self._data[0].shape

    @property
    def ndim(self) -> int:
        """The array's number of axes."""
        return self._data[0].ndim

    @property
    def size(self) -> int:
        """The array's number of items."""
        return self._data[0].size

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The array's dtype."""
        return self._data[0].dtype

    @property
    def device(self) -> Device:
        """Where the array is, or will be made."""
        array = self._data[0]
        return self._idle_device if array is None else backend.get_device_from_array(array)

    @property
    def xp(self) -> Any:
        """The array's module: numpy, cupy or chainerx."""
        return self.device.xp

    @property
    def layout(self) -> None:
        """Always None: arrays have the standard layout."""

    def as_layout(self, layout: object) -> Self:
        """The Variable itself, since layouts change nothing."""
        return self

    @property
    def name(self) -> str | None:
        """A name for printing and for graphs."""
        return self._name if self._node is None else self._node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    def item(self) -> Any:
        """The one item, as a Python number."""
        return self.array.item()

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

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this Variable."""
        return self._requires_grad

    def _stored_grad(self) -> Any:
        array = self._data[0]
        if type(array) is _Core and array.is_grad_required():
            return array.grad
        if type(self._grad) is str:
            if self._grad == _INVALID:
                raise RuntimeError("the gradient has never been set: call cleargrads() before backward")
            self._grad = None if array is None else self.xp.full_like(array, numpy.nan)
        return self._grad

    @property
    def grad(self) -> Any:
        """The gradient as an array, or None."""
        grad = self._grad
        if type(grad) is not numpy.ndarray:
            grad = self._stored_grad()
            if isinstance(grad, Variable):
                return grad.array
            if type(grad) is _Core and grad.is_backprop_required():
                return grad.as_grad_stopped()
        return grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._set_grad(grad, grad)

    @property
    def grad_var(self) -> "Variable | None":
        """The gradient as a Variable, which is in a graph after a double backprop; or None."""
        grad = self._stored_grad()
        if grad is None or isinstance(grad, Variable):
            return grad
        if type(grad) is _Core:
            return as_variable(grad)
        self._grad = Variable(grad)
        return self._grad

    @grad_var.setter
    def grad_var(self, grad: "Variable | None") -> None:
        self._set_grad(grad, None if grad is None else grad._data[0])

    def _set_grad(self, grad: Any, values: Any) -> None:
        array = self._data[0]
        if array is not None and values is not None:
            _check_gradient(array, values)
        if type(array) is _Core and array.is_backprop_required():
            array.set_grad(values)
            grad = None
        self._grad = grad

    def cleargrad(self) -> None:
        """Drops the gradient."""
        self._grad = None
        array = self._data[0]
        if type(array) is _Core and array.is_grad_required():
            array.cleargrad()

    def zerograd(self) -> None:
        """Sets the gradient to zeros. ``cleargrad`` is cheaper."""
        warnings.warn("Variable.zerograd is deprecated: use cleargrad", DeprecationWarning, stacklevel=2)
        if self.array is None:
            return
        grad = None if type(self._grad) is str else self.grad
        if grad is None:
            with self.device.create_context():
                grad = self.xp.empty_like(self.array)
        grad.fill(0)
        self.grad = grad

    def addgrad(self, var: "Variable") -> None:
        """Adds another Variable's gradient, from any device, to this one's."""
        addend = var.grad_var
        if addend is None:
            return
        if self.array is None:
            self.initialize(var.shape)
        if addend.device != self.device or addend.array is None or type(addend.array) is _Core:
            addend = as_variable(self.device.send(addend.array))
        _check_gradient(self.array, addend.array)
        # Multiplying makes a copy, so that the two Variables do not share a gradient.
        self.grad_var = addend * 1 if type(self._grad) is str or self.grad is None else self.grad_var + addend

    # The graph

    @property
    def node(self) -> VariableNode:
        """This Variable's place in the Python graph."""
        if self._has_chainerx_array:
            raise RuntimeError("a Variable that holds a chainerx array has no Python graph: its graph is the core's")
        if self._node is None:
            self._node = VariableNode(self, self._name)
        return self._node

    @property
    def creator(self) -> Any:
        """The FunctionNode or old-style Function that made this Variable, or None for a leaf."""
        return self.node.creator

    @creator.setter
    def creator(self, function: Any) -> None:
        self.node.creator = function

    @property
    def creator_node(self) -> "FunctionNode | None":
        """The FunctionNode that made this Variable, or None for a leaf."""
        return self.node.creator_node

    @creator_node.setter
    def creator_node(self, node: "FunctionNode | None") -> None:
        self.node.creator_node = node

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from a leaf."""
        return self.node.rank

    @property
    def label(self) -> str:
        """The shape and dtype, as graphs show them."""
        return self.node.label

    def set_creator(self, gen_func: Any) -> None:
        """Sets ``creator``."""
        self.creator = gen_func

    def set_creator_node(self, fnode: "FunctionNode | None") -> None:
        """Sets ``creator_node``."""
        self.creator_node = fnode

    def retain_data(self) -> None:
        """Has the graph keep the array after this Variable is freed."""
        self.node.data = self._data[0]

    def unchain(self) -> None:
        """Forgets the creator, making this Variable a leaf."""
        self.node.unchain()

    def unchain_backward(self) -> None:
        """Takes apart the whole graph behind this Variable, as truncated backprop through time needs."""
        pending = [self.node.creator_node]
        while pending:
            function = pending.pop()
            if function is not None and function.inputs is not None:
                pending.extend(node.creator_node for node in function.inputs)
                function.unchain()

    def backward(
        self, retain_grad: bool = False, enable_double_backprop: bool = False, loss_scale: float | None = None
    ) -> None:
        """Adds to the gradient of every leaf behind this Variable, starting from ``grad``, or from 1 for a scalar.

        ``retain_grad`` keeps the gradients of intermediate Variables too. ``enable_double_backprop`` records the pass,
        so that the gradients can be differentiated. ``loss_scale`` multiplies the starting 1, lest float16 underflow;
        optimizers divide by it again, and on core arrays backward does so itself.
        """
        if loss_scale is not None and vars(config).get("_loss_scale") != loss_scale:
            # A pass nested in this one, as in F.forget, must know the scale.
            with using_config("_loss_scale", loss_scale):
                return self.backward(retain_grad, enable_double_backprop, loss_scale)
        array = self._data[0]
        if type(array) is _Core:
            keep_graph = config.keep_graph_on_report
            _core.backward_with([array], [], bool(enable_double_backprop), keep_graph, bool(retain_grad), loss_scale)
            return
        node, grad = self._node, self._grad
        if node is None or node._creator_node is None:
            if grad is None and array is not None and array.size == 1:
                self._grad = self._first_gradient(loss_scale)
            return
        self._grad = None
        seed = self._first_gradient(loss_scale) if grad is None else grad
        backprop([(node, seed)], enable_double_backprop, retain_grad, loss_scale)

    def _first_gradient(self, loss_scale: float | None) -> Any:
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
        if device != self.device:
            self._data = [array]  # Shallow copies stay where they are.
        self._idle_device = device
        if array is None or device.is_array_supported(array):
            return
        to_core, from_core = isinstance(device, ChainerxDevice), type(array) is _Core
        if to_core and not from_core and self.creator_node is not None:
            raise RuntimeError("a Variable with a creator cannot become a chainerx array: unchain it first")
        if from_core and not to_core and array.is_backprop_required() and array._is_chained():
            raise RuntimeError("a Variable that was computed in a core graph cannot leave it: use its array")

        grad = self._grad if type(self._grad) is str else self.grad_var
        node = self._node
        if to_core and from_core and array.is_backprop_required() and array._is_chained():
            self._data[0] = array.to_device(device.device)
        else:
            self._data[0] = self._adopt(device.send(self.array))
        if node is not None and to_core:
            self._name, self._node = node.name, None
        elif node is not None and node.data is not None:
            node.data = self._data[0]

        if isinstance(grad, Variable) and not (to_core or from_core):
            grad.to_device(device)
        elif isinstance(grad, Variable):
            self.grad = device.send(grad.array)
        elif to_core:
            self._grad = None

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
        vars(copy).update(vars(self), _name=self.name)
        copy._data, copy._grad, copy._node = self._data, self._grad, None
        copy._requires_grad, copy._loss_scale = self._requires_grad, self._loss_scale
        if self._has_chainerx_array:
            # A core array carries its own gradient and graph.
            copy._data = [copy._adopt(self.array)]
            copy.grad = self.grad
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_detached"}
        grad = self._grad if type(self._grad) is str else self.grad
        return state | {"_name": self.name, "_state": (self.array, grad, self._requires_grad, self._loss_scale)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        array, grad, requires_grad, loss_scale = state.pop("_state")
        Variable.__init__(self, array, grad=grad, requires_grad=requires_grad)
        self._loss_scale = loss_scale
        vars(self).update(state)

    def __len__(self) -> int:
        return len(self._data[0])

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        if dtype is None and is_numpy_reduction(sys._getframe(1)):
            return as_objects(self)
        array = CpuDevice().send(self.array)
        if array_watchers:
            array.any()  # A watcher does not see numpy.asarray.
        return numpy.array(array, dtype) if copy else numpy.asarray(array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __bool__(self) -> NoReturn:
        raise TypeError("a Variable has no truth value: test its array, or compare it with `is None`")

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise TypeError("Variables cannot be compared: compare their arrays")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison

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


class Parameter(Variable):
    """A Variable that an optimizer updates.

    ``initializer`` is an initializer, a number or an array. Without a shape or an array, the Parameter stays empty
    until ``initialize`` is called, as links do on their first input.
    """

    initializer: Any = None
    update_rule: Any = None
    _starts_at_zero = False  # Whether zerograd was called while there was no array.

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
                self._idle_device = backend.get_device_from_array(initializer)
                self.initializer = initializers.Constant(initializer)
            self.initialize(shape)

    @property
    def is_initialized(self) -> bool:
        """Whether there is an array."""
        return self._data[0] is not None

    def initialize(self, shape: Any) -> None:
        """Makes the array, on the Parameter's device, and fills it with the initializer."""
        from chainer import initializers

        device = self.device
        zeroed = self._starts_at_zero and type(self._grad) is str
        self.array = initializers.generate_array(self.initializer, shape, device.xp, device=device)
        if zeroed:
            self.grad = device.xp.zeros_like(self.array)
        elif type(self._grad) is str:
            self._grad = _UNSET
        else:
            self.cleargrad()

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
    return Variable(obj, requires_grad=type(obj) is _Core and obj.is_backprop_required())


def as_array(obj: Any) -> Any:
    """A Variable's array; anything else as it is."""
    return obj.array if isinstance(obj, Variable) else obj
