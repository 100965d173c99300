"""Variable, an array that remembers how it was computed, and Parameter, one that an optimizer updates."""

import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Never, NoReturn, Self, cast

import numpy

import chainerx
from chainer import backend, initializers
from chainer._compat import numpy_protocols
from chainer._compat.private_names import respelled
from chainer._graph import effects
from chainer._graph.strategies import CORE_GRAPH, PYTHON_GRAPH, PythonGraph
from chainer._support import variable_text
from chainer.backend import ChainerxDevice, CpuDevice, Device, GpuDevice
from chainer.configuration import get_dtype
from chainer.initializers.generation import undrawn_array
from chainer.types import DTypeSpec, ShapeSpec, VariableLike
from chainer.utils import argument
from chainerx import _core
from chainerx._dlpack import to_capsule

if TYPE_CHECKING:
    from chainer.function_node import FunctionNode

__all__ = ["Parameter", "Variable", "VariableNode", "array_watchers", "as_array", "as_variable"]

_Core = chainerx.ndarray
_Axes = int | tuple[int, ...] | None
_Operand = VariableLike | float | numpy.number | numpy.bool_
_ARRAY_TYPES = backend.get_array_types()

# States of a Parameter's gradient before anything has set or cleared it. Backward treats both as no gradient.
_INVALID = "invalid"  # Reading it is an error.
_UNSET = "unset"  # It reads as NaN.

# While static_graph records, it sees the NumPy and CuPy arrays that Variables give out.
array_watchers: list[Callable[[Any], Any]] = []


class VariableNode:
    """Links a Variable to the function that made it. It holds the array only if backward will need it."""

    # The extension fills these in directly.
    __slots__ = (
        "__dict__", "__weakref__", "_creator_node", "_data", "_rank", "_requires_grad", "_variable", "dtype", "name",
        "shape",
    )  # fmt: skip

    def __init__(self, variable: "Variable", name: str | None, **kwargs: Any) -> None:
        argument.parse_kwargs(kwargs, grad='a VariableNode has no gradient of its own: pass "grad" to Variable')
        self._variable: weakref.ref[Any] | None = weakref.ref(variable)
        self._creator_node: FunctionNode | None = None
        self._data: Any = None
        self._rank = 0
        self._requires_grad: bool = variable._requires_grad
        self.name = name
        self._describe(variable._data[0])

    def _describe(self, array: Any) -> None:
        self.shape: Any = None if array is None else array.shape
        self.dtype: Any = None if array is None else array.dtype

    @property
    def creator_node(self) -> "FunctionNode | None":
        """The node of the function that made the Variable, or None for a leaf."""
        return self._creator_node

    @creator_node.setter
    def creator_node(self, node: Any) -> None:
        if getattr(type(node), "_is_old_style", False):
            node = node.node
        if node is not None:
            self._rank = node.rank + 1
        self._creator_node = node

    @property
    def creator(self) -> Any:
        """Like ``creator_node``, but an old-style Function is given as itself and not as its adapter."""
        node: Any = self._creator_node
        return node.function if getattr(type(node), "_is_adapter", False) else node

    @creator.setter
    def creator(self, function: Any) -> None:
        self.creator_node = function

    @property
    def data(self) -> Any:
        """The array if it was retained, otherwise None."""
        return self._data

    @data.setter
    def data(self, array: Any) -> None:
        self._data = array
        self._describe(array)

    @property
    def grad(self) -> Any:
        """The Variable's gradient as an array, if both exist."""
        variable = self.get_variable_or_none()
        return None if variable is None else variable.grad

    @property
    def grad_var(self) -> "Variable | None":
        """The Variable's gradient as a Variable, if both exist."""
        variable = self.get_variable_or_none()
        return None if variable is None else variable.grad_var

    @property
    def label(self) -> str:
        """The shape and dtype, as graphs show them."""
        return f"({', '.join(map(str, self.shape))}), {self.dtype}" if self.shape else str(self.dtype)

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from a leaf."""
        return self._rank

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this node."""
        return self._requires_grad

    def get_variable_or_none(self) -> "Variable | None":
        """The Variable, or None if it has been freed."""
        return None if self._variable is None else self._variable()

    def get_variable(self) -> "Variable":
        """The Variable, or if it has been freed, a new one with this node and the retained array."""
        variable = self.get_variable_or_none()
        if variable is None:
            variable = Variable(self._data, requires_grad=self._requires_grad)
            variable._graph_node = self
        return variable

    def set_creator(self, creator: Any) -> None:
        """Sets ``creator``."""
        self.creator = creator

    def set_creator_node(self, creator_node: "FunctionNode | None") -> None:
        """Sets ``creator_node``."""
        self.creator_node = creator_node

    def unchain(self) -> None:
        """Forgets the creator, making this a leaf."""
        self._creator_node = None

    def retain_data(self) -> None:
        """Keeps the Variable's array for as long as this node lives."""
        variable = self.get_variable_or_none()
        if variable is None:
            raise RuntimeError("cannot retain the array: its Variable has been freed")
        self.data = variable._data[0]


def _check_gradient(array: Any, gradient: Any) -> None:
    """Compares a gradient with its array, or with the VariableNode that remains of it."""
    known = None if isinstance(array, VariableNode) else array
    if type(gradient) is not type(array) and not backend.is_arrays_compatible([known, gradient]):
        raise TypeError(f"Type of data and grad mismatch: the gradient is {type(gradient)}, the array {type(array)}")
    if gradient.dtype != array.dtype:
        raise TypeError(f"Dtype of data and grad mismatch: the gradient is {gradient.dtype}, the array {array.dtype}")
    if gradient.shape != array.shape:
        raise ValueError(f"Shape of data and grad mismatch: the gradient has {gradient.shape}, the array {array.shape}")


def _graph_for(array: Any) -> PythonGraph:
    return CORE_GRAPH if type(array) is _Core else PYTHON_GRAPH


def _is_connected(array: Any) -> bool:
    return _graph_for(array).is_connected(array)


class Variable:
    """An array that records the functions applied to it, so that ``backward`` can differentiate them.

    The array may be NumPy's, CuPy's or the core's. With a core array the graph is the core's own, and the attributes
    that expose the Python graph, such as ``creator``, raise RuntimeError.

    Args:
        data: The array, which is not copied. With None the Variable is empty until ``array`` is set.
        name: For printing and for graphs.
        grad: The first gradient, an array like ``data``.
        requires_grad: Whether ``backward`` computes a gradient for it.
        layout: Changes nothing: arrays have the standard layout.

    >>> x = chainer.Variable(np.array([1.0, 3.0]))
    >>> y = F.sum(x * x)
    >>> y.backward()
    >>> y.item(), x.grad
    (10.0, array([2., 6.]))
    """

    # The extension fills in these slots directly. `_data` is a list of one array, which shallow copies share. `_grad`
    # is None, a state, an array or a Variable. `_graph_node` is made when first needed.
    __slots__ = ("__dict__", "__weakref__", "_data", "_grad", "_graph_node", "_loss_scale", "_requires_grad")
    __array_priority__ = 200
    __hash__ = None  # type: ignore[assignment]

    # Private names that a subclass might choose for itself end in an underscore.
    _name_: str | None = None
    _detached_: Any = (None, None)  # A core array, and the view of it that `array` gives.
    _initial_device: Device = CpuDevice()  # The device while there is no array.
    _may_leave_core_graph = False

    def __init__(
        self,
        data: Any = None,
        *,
        name: str | None = None,
        grad: Any = None,
        requires_grad: bool = True,
        layout: Any = None,
        **kwargs: Never,
    ) -> None:
        valid = True
        if kwargs:
            valid, _ = argument.parse_kwargs(
                kwargs,
                ("_grad_valid", True),
                volatile="volatile argument is not supported anymore. Use chainer.no_backprop_mode",
            )
        self._requires_grad = bool(requires_grad)
        self._graph_node: VariableNode | None = None
        self._loss_scale: float | None = None
        self._data: list[Any] = [data if type(data) is numpy.ndarray else self._adopt_(data)]
        self._grad: Any = grad if valid else _INVALID
        if name is not None:
            self._name_ = name
        if grad is not None and type(data) is _Core:
            if not requires_grad:
                raise ValueError("a gradient was given for a chainerx array, but requires_grad is False")
            self.grad = grad

    def _adopt_(self, array: Any) -> Any:
        if array is not None and not isinstance(array, _ARRAY_TYPES):
            raise TypeError(f"a Variable holds a numpy.ndarray, cupy.ndarray or chainerx.ndarray, not {type(array)}")
        return _graph_for(array).adopt(array, self._requires_grad)

    # The array

    @property
    def array(self) -> Any:
        """The values, outside any graph. Writing to them changes the Variable."""
        array = self._data[0]
        if type(array) is not _Core:
            return array_watchers[-1](array) if array_watchers else array
        if self._detached_[0] is not array:
            self._detached_ = (array, array.as_grad_stopped())
        return self._detached_[1]

    @array.setter
    def array(self, array: Any) -> None:
        if type(array) is _Core and array is self._detached_[1] and self._data[0] is self._detached_[0]:
            return  # After `v.array += 1`.
        # Arithmetic on a NumPy array of no axes gives a scalar.
        self._replace_array_(numpy.asarray(array) if isinstance(array, numpy.generic) else array)

    data = array

    @property
    def raw_array(self) -> Any:
        """The same as ``array``, since all arrays have the standard layout."""
        return self.array

    @property
    def chx_array(self) -> chainerx.ndarray | Any:
        """A view of the core array that is connected to its graph."""
        if not self._has_chainerx_array:
            raise ValueError("chx_array needs a Variable that holds a chainerx array")
        return None if self._data[0] is None else self._data[0].view()

    @property
    def _stored_array_(self) -> Any:
        """The array itself, which for the core is connected to its graph."""
        return self._data[0]

    @property
    def _graph_(self) -> PythonGraph:
        # Derived and not stored, since a shallow copy may set the array that this Variable shares.
        array = self._data[0]
        on_core = type(array) is _Core or (array is None and isinstance(self._initial_device, ChainerxDevice))
        return CORE_GRAPH if on_core else PYTHON_GRAPH

    @property
    def _has_chainerx_array(self) -> bool:
        return self._graph_ is CORE_GRAPH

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
        array, given = self._data[0], self._initial_device
        if array is None or (not given._known_from_arrays_ and given.is_array_supported(array)):
            return given
        return backend.get_device_from_array(array)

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

    def item(self) -> Any:
        """The one item, as a Python number."""
        return self.array.item()

    def _replace_array_(self, array: Any) -> None:
        old = self._data[0]
        if _is_connected(array) or (_is_connected(old) and not self._may_leave_core_graph):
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
            cast(Parameter, self).initialize(var.shape)
        elif var.array is None:
            cast(Parameter, var).initialize(self.shape)
        backend.copyto(self.array, var.array)

    # The graph

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this Variable."""
        return self._requires_grad

    @property
    def name(self) -> str | None:
        """A name for printing and for graphs."""
        return self._name_ if self._graph_node is None else self._graph_node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name_ = name
        if self._graph_node is not None:
            self._graph_node.name = name

    @property
    def node(self) -> VariableNode:
        """This Variable's place in the Python graph."""
        if effects.listening:
            effects.thread.listener.use_node(self)
        return self._graph_.node(self)

    @property
    def _node(self) -> VariableNode | None:
        return None if self._has_chainerx_array else self.node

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
        effects.thread.listener.refuse("it calls unchain_backward")
        pending = [self.node.creator_node]
        while pending:
            function = pending.pop()
            if function is not None and function.inputs is not None:
                pending.extend(node.creator_node for node in function.inputs)
                function.unchain()

    # The gradient

    def _stored_grad_(self) -> Any:
        grad = self._graph_.stored_grad(self)
        if type(grad) is not str:
            return grad
        if self._grad == _INVALID:
            raise RuntimeError("the gradient has never been set: call cleargrads() before backward")
        if self._data[0] is None:
            return None
        with self.device.create_context():
            self.grad = grad = self.xp.full_like(self.array, numpy.nan)
        return grad

    def _grad_is_unset(self) -> bool:
        return type(self._graph_.stored_grad(self)) is str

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
        if type(grad) is numpy.ndarray and not effects.listening:
            return grad
        grad = self._stored_grad_()
        if isinstance(grad, Variable):
            return grad.array
        if _is_connected(grad):
            return grad.as_grad_stopped()
        return array_watchers[-1](grad) if array_watchers else grad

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
                self._graph_.store_grad(self, wrapped, wrapped._data[0])
            self._grad = wrapped
        return self._grad

    @grad_var.setter
    def grad_var(self, grad: "Variable | None") -> None:
        self._set_grad_(grad, None if grad is None else grad._data[0])

    def _set_grad_(self, grad: Any, values: Any) -> None:
        array = self._data[0]
        if array is not None and values is not None:
            _check_gradient(array, values)
        if effects.listening:
            effects.thread.listener.set_gradient(self)
        self._graph_.store_grad(self, grad, values)

    def cleargrad(self) -> None:
        """Drops the gradient."""
        if effects.listening:
            effects.thread.listener.set_gradient(self)
        self._grad = None
        _core.drop_grad(self._data[0])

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
            cast(Parameter, self).initialize(var.shape)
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
        self._graph_.backward(self, bool(retain_grad), bool(enable_double_backprop), loss_scale)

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
        if not to_core and _is_connected(array) and not self._may_leave_core_graph:
            raise RuntimeError(
                "a Variable that is in a core graph cannot leave the core: make a new one from its array"
            )

        computed = to_core and _is_connected(array) and array._is_chained()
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
        """Moves to CuPy, on the GPU ``device`` or else the current one."""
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

    def __len__(self) -> int:
        return len(self._data[0])

    def __float__(self) -> float:
        numpy_protocols.check_scalar(self, sys._getframe(1))
        return float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        caller = sys._getframe(1)
        if dtype is None and numpy_protocols.is_numpy_reduction(caller):
            return numpy_protocols.as_objects(self)
        array = CpuDevice().send(self.array)
        if array_watchers:
            array.any()  # A watcher does not see numpy.asarray.
        if copy:
            return numpy.array(array, dtype)
        return numpy_protocols.converted(self, numpy.asarray(array, dtype), caller)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return numpy_protocols.ufunc_result(self, result, context)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, Variable | numpy.ndarray) for kind in types):
            return NotImplemented
        return numpy_protocols.call_function(function, args, kwargs, sys._getframe(1))

    def __dlpack__(self, **options: Any) -> Any:
        return to_capsule(self.array, **options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __bool__(self) -> NoReturn:
        raise TypeError("a Variable has no truth value: test its array, or compare it with `is None`")

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise TypeError("Variables cannot be compared: compare their arrays")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison

    def __copy__(self) -> Self:
        """Shares the array, but not the place in the graph."""
        copy = type(self).__new__(type(self))
        vars(copy).update(vars(self), _name_=self.name)
        vars(copy).pop("_set_aside_", None)
        copy._data, copy._grad, copy._graph_node = self._data, self._grad, None
        copy._requires_grad, copy._loss_scale = self._requires_grad, self._loss_scale
        if type(self._data[0]) is _Core:
            # A core array carries its own gradient and graph.
            copy._data = [copy._adopt_(self.array)]
            copy._put_grad_(self._movable_grad())
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_detached_", "_set_aside_")}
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
        return variable_text.show(self, ", ")

    def __str__(self) -> str:
        return variable_text.show(self, " ")

    def summary(self) -> str:
        """The name or the address."""
        return f"<variable {self.name}>" if self.name else f"<variable at {id(self):#x}>"

    def debug_print(self) -> str:
        """Several lines on the array's device, shape and statistics, and the gradient's."""
        return variable_text.describe(self)

    if TYPE_CHECKING:
        # chainer.functions attaches the operators, and methods such as reshape and sum.
        @property
        def T(self) -> "Variable":
            """The Variable with its axes reversed."""

        def astype(self, dtype: DTypeSpec) -> "Variable":
            """See ``functions.cast``."""

        def reshape(self, *shape: ShapeSpec) -> "Variable":
            """See ``functions.reshape``. The sizes may be given one by one."""

        def transpose(self, *axes: ShapeSpec | None) -> "Variable":
            """See ``functions.transpose``. The axes may be given one by one."""

        def sum(self, axis: _Axes = None, *, keepdims: bool = False, dtype: Any = None, out: None = None) -> "Variable":
            """See ``functions.sum``."""

        def mean(
            self,
            axis: _Axes = None,
            *,
            weights: Any = None,
            keepdims: bool = False,
            dtype: Any = None,
            out: None = None,
        ) -> "Variable":
            """See ``functions.average``."""

        def __getitem__(self, key: Any) -> "Variable": ...
        def __iter__(self) -> Iterator["Variable"]: ...
        def __neg__(self) -> "Variable": ...
        def __pos__(self) -> "Variable": ...
        def __abs__(self) -> "Variable": ...
        def __matmul__(self, other: VariableLike) -> "Variable": ...
        def __rmatmul__(self, other: VariableLike) -> "Variable": ...
        def __add__(self, other: _Operand) -> "Variable": ...
        def __sub__(self, other: _Operand) -> "Variable": ...
        def __mul__(self, other: _Operand) -> "Variable": ...
        def __truediv__(self, other: _Operand) -> "Variable": ...
        def __floordiv__(self, other: _Operand) -> "Variable": ...
        def __pow__(self, other: _Operand) -> "Variable": ...
        def __radd__(self, other: _Operand) -> "Variable": ...
        def __rsub__(self, other: _Operand) -> "Variable": ...
        def __rmul__(self, other: _Operand) -> "Variable": ...
        def __rtruediv__(self, other: _Operand) -> "Variable": ...
        def __rfloordiv__(self, other: _Operand) -> "Variable": ...
        def __rpow__(self, other: _Operand) -> "Variable": ...


class Parameter(Variable):
    """A Variable that an optimizer updates. Setting ``requires_grad = False`` freezes it.

    Args:
        initializer: An initializer, a number or an array. With None the values are NaN.
        shape: Without it or an array, the Parameter stays empty until ``initialize`` is called, as links do on their
            first input.
        name: For printing and for graphs. A link sets it to that of the attribute.
        layout: Changes nothing: arrays have the standard layout.

    >>> W = chainer.Parameter(0.5)
    >>> W.is_initialized
    False
    >>> W.initialize((1, 2))
    >>> W.array
    array([[0.5, 0.5]], dtype=float32)
    """

    initializer: Any = None
    update_rule: Any = None
    _starts_at_zero = False  # Whether zerograd was called while there was no array.
    _may_leave_core_graph = True
    _undrawn_ = False  # Whether no_init left zeros in place of the initializer's values.
    _set_aside_: Any = None  # While it is frozen, the node or the core array by which earlier graphs know it.

    def __init__(
        self, initializer: Any = None, shape: Any = None, name: str | None = None, *, layout: Any = None
    ) -> None:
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
    def requires_grad(self) -> bool:
        """Whether it is trained. Setting this to False freezes it and drops its gradient: see ``Link.freeze``."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, flag: bool) -> None:
        if bool(flag) == self._requires_grad:
            return
        self.cleargrad()
        self._requires_grad, self._loss_scale = bool(flag), None
        # A gradient needs the parameter to be unfrozen in both passes, whatever it was in between.
        earlier, self._set_aside_ = self._set_aside_, None
        array, node = self._data[0], self._graph_node
        if type(array) is _Core:
            self._data = [self._adopt_(self.array) if earlier is None else earlier]
            self._set_aside_ = None if flag else array
            self.cleargrad()
        elif flag:
            name, self._graph_node = self.name, earlier
            self.name = name
            if earlier is not None:
                earlier._requires_grad = True
        elif node is not None:
            node._requires_grad = False
            self._name_, self._graph_node, self._set_aside_ = node.name, None, node

    def _set_array_(self, array: Any) -> None:
        if self._set_aside_ is not None:
            self._set_aside_ = None
        super()._set_array_(array)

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
        device = self.device
        unset = self._grad_is_unset()
        if (array := undrawn_array(self.initializer, shape, device)) is None:
            array = initializers.generate_array(self.initializer, shape, device.xp, device=device)
            vars(self).pop("_undrawn_", None)
        else:
            self._undrawn_ = True
        self.array = array
        self.cleargrad()
        if unset and self._starts_at_zero:
            with device.create_context():
                self.grad = device.xp.zeros_like(self.array)
        elif unset:
            self._grad = _UNSET

    def zerograd(self) -> None:
        """Sets the gradient to zeros, now or on initialization. ``cleargrad`` is cheaper."""
        if not self._requires_grad:
            return
        super().zerograd()
        if not self.is_initialized:
            self._starts_at_zero, self._grad = True, _UNSET

    def addgrad(self, var: Variable) -> None:
        """Adds another Variable's gradient to this one's, unless this is frozen."""
        if self._requires_grad:
            super().addgrad(var)

    def update(self) -> None:
        """Applies ``update_rule``, if there is one and the parameter is not frozen."""
        effects.thread.listener.refuse("it updates a parameter")
        if self.update_rule is not None and self._requires_grad:
            self.update_rule.update(self)


def as_variable(obj: Any) -> Variable:
    """A Variable as it is; an array in a new Variable that needs no gradient, unless it is in a core graph."""
    if isinstance(obj, Variable):
        return obj
    if not _is_connected(obj):
        return Variable(obj, requires_grad=False)
    variable = Variable()
    variable._data[0] = obj  # The constructor would have backward keep its gradient.
    return variable


_VARIABLES_AND_ARRAYS: tuple[type, ...] = (Variable, *backend.get_array_types())


def _is_variable_or_array(value: object) -> bool:
    return isinstance(value, _VARIABLES_AND_ARRAYS)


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
