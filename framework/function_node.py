"""FunctionNode, the base of differentiable functions that users write."""

import collections
import traceback
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import chainerx
from chainer import backend
from chainer._graph.backward import grad
from chainer._graph.core_nodes import Fallback, apply_to_core_arrays
from chainer._graph.debug import check_finite
from chainer.backends import cuda
from chainer.configuration import config
from chainer.function_hook import FunctionHook, hook_state
from chainer.utils import type_check
from chainer.variable import Parameter, Variable, VariableNode, _check_gradient, as_variable
from chainerx import _core

__all__ = ["FunctionNode", "grad"]

_Gradients = Sequence[Variable | None]


class FunctionNode:
    """One application of a function, and its place in the graph. Make a new one for each call of ``apply``.

    A subclass writes ``forward`` on arrays and ``backward`` on Variables; because backward is made of functions, it can
    be differentiated again. Whatever backward needs from forward is kept with ``retain_inputs`` or ``retain_outputs``.

    >>> class Cube(chainer.FunctionNode):
    ...     def forward(self, inputs):
    ...         self.retain_inputs((0,))
    ...         return (inputs[0] ** 3,)
    ...
    ...     def backward(self, indexes, grad_outputs):
    ...         (x,) = self.get_retained_inputs()
    ...         return (3 * x**2 * grad_outputs[0],)
    >>> x = chainer.Variable(np.array([2.0]))
    >>> (y,) = Cube().apply((x,))
    >>> y, chainer.grad([y], [x])
    (variable([8.]), [variable([12.])])
    """

    # Private names that Chainer's class lacked end in an underscore, so that subclasses are free to use the plain ones.

    inputs: Any = None  # The VariableNodes of the inputs.
    outputs: Any = None  # Weak references to those of the outputs.
    rank = 0
    stack: Any = None  # Where it was applied, in debug mode.
    chainerx_device: chainerx.Device | None = None
    is_elementwise = False
    lazy_grad_sum = False

    _input_indexes_to_retain: Any = None
    _output_indexes_to_retain: Any = None
    _retained_output_data: Any = None
    _core_retained_: Any = None  # The retained inputs and outputs, during a backward pass of the core.
    _local_function_hooks: Any = None
    _needs_gradient_ = False  # Whether backward fails if no output has a gradient.
    _differentiable_ = True

    # What a subclass writes

    def check_type_forward(self, in_types: type_check.TypeInfoTuple) -> None:
        """States what the inputs must satisfy, with ``type_check.expect``."""

    def check_layout_forward(self, inputs: Sequence[Variable]) -> None:
        """Does nothing: arrays have the standard layout."""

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

    def forward_chainerx(self, inputs: tuple[Any, ...]) -> Any:
        """Computes with core routines, which record their own gradients; or returns ``chainer.Fallback``."""
        return Fallback

    def backward(self, target_input_indexes: tuple[int, ...], grad_outputs: _Gradients) -> _Gradients:
        """The gradients of the inputs with these indexes, or of all inputs. None means zero, both ways."""
        return (None,) * len(target_input_indexes)

    def backward_accumulate(
        self, target_input_indexes: tuple[int, ...], grad_outputs: _Gradients, grad_inputs: _Gradients
    ) -> _Gradients:
        """``backward`` plus ``grad_inputs``. Override it to do both in one step."""
        gxs = self._select_(self.backward(target_input_indexes, grad_outputs), target_input_indexes)
        return tuple(gx if g is None else g if gx is None else gx + g for gx, g in zip(gxs, grad_inputs))

    # What a subclass uses

    def retain_inputs(self, indexes: Iterable[int]) -> None:
        """In ``forward``, keeps these inputs for ``get_retained_inputs``."""
        self._input_indexes_to_retain = tuple(indexes)

    def retain_outputs(self, indexes: Iterable[int]) -> None:
        """In ``forward``, keeps these outputs for ``get_retained_outputs``."""
        self._output_indexes_to_retain = tuple(indexes)

    def get_retained_inputs(self) -> tuple[Any, ...]:
        """The retained inputs, as Variables in the graph."""
        if self._core_retained_ is not None:
            return self._core_retained_[0]
        if self._input_indexes_to_retain is None or self.inputs is None:
            return ()
        nodes = [self.inputs[i] for i in self._input_indexes_to_retain]
        return tuple(None if node.data is None else node.get_variable() for node in nodes)

    def get_retained_outputs(self) -> tuple[Any, ...]:
        """The retained outputs, as Variables in the graph, even if those that ``apply`` returned have been freed."""
        if self._core_retained_ is not None:
            return self._core_retained_[1]
        if self._retained_output_data is None or self.outputs is None:
            return ()
        outputs, variables = list(self.outputs), []
        for i, array in zip(self._output_indexes_to_retain, self._retained_output_data):
            node = outputs[i]()
            variable = Variable(array) if node is None else node.get_variable()
            if node is None:
                variable.creator_node = self
                variable.retain_data()
                outputs[i] = weakref.ref(variable.node)
            variables.append(None if array is None else variable)
        self.outputs = tuple(outputs)
        return tuple(variables)

    @property
    def output_data(self) -> tuple[Any, ...]:
        """The array of each output, or None if it was not retained."""
        if self._core_retained_ is not None:
            arrays = [None if y is None else y.array for y in self._core_retained_[1]]
        elif self._retained_output_data is not None:
            arrays = self._retained_output_data
        else:
            raise RuntimeError("no output was retained: call retain_outputs in forward")
        retained = {i % len(self.outputs): array for i, array in zip(self._output_indexes_to_retain, arrays)}
        return tuple(retained.get(i) for i in range(len(self.outputs)))

    @property
    def label(self) -> str:
        """The name that graphs and errors show."""
        return type(self).__name__

    @property
    def _impl_name(self) -> str:
        return type(self).__name__

    @property
    def input_layouts(self) -> tuple[None, ...]:
        """None for each input: arrays have the standard layout."""
        return (None,) * len(self.inputs or ())

    @property
    def output_layouts(self) -> tuple[None, ...]:
        """None for each output: arrays have the standard layout."""
        return (None,) * len(self.outputs or ())

    # Hooks

    @property
    def local_function_hooks(self) -> "collections.OrderedDict[str, FunctionHook]":
        """The hooks of this node alone, by name."""
        if self._local_function_hooks is None:
            self._local_function_hooks = collections.OrderedDict()
        return self._local_function_hooks

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        """Adds a hook to this node under ``name``, by default the hook's own."""
        if not isinstance(hook, FunctionHook):
            raise TypeError(f"a hook must be a FunctionHook, not {type(hook)}")
        name = hook.name if name is None else name
        if name in self.local_function_hooks:
            raise KeyError(f"there is already a hook named {name!r}")
        self.local_function_hooks[name] = hook
        hook.added(self)

    def delete_hook(self, name: str) -> None:
        """Removes a hook from this node."""
        if name not in self.local_function_hooks:
            raise KeyError(f"there is no hook named {name!r}")
        self.local_function_hooks[name].deleted(self)
        del self.local_function_hooks[name]

    def _hooks_(self) -> list[FunctionHook]:
        own = self._local_function_hooks
        return [*({**hook_state.hooks, **own} if own else hook_state.hooks).values(), *hook_state.python_only]

    # Forward

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"{type(self).__name__} is a FunctionNode, which is not callable: use its apply() method")

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        """Runs the function on Variables or arrays, and links it into the graph."""
        variables = [as_variable(x) for x in inputs]
        if (scope := _core.lifted()) is not None:
            return scope.apply(self, variables)
        arrays = tuple(x._stored_array_ for x in variables)
        if not backend.is_arrays_compatible(arrays):
            kinds = ", ".join(str(type(array)) for array in arrays)
            raise TypeError(f"incompatible array types are mixed in the forward input ({self.label}): {kinds}")
        if any(type(array) is chainerx.ndarray for array in arrays):
            return apply_to_core_arrays(self, arrays)

        requires_grad = any(x._requires_grad for x in variables)
        outputs = tuple(Variable(y, requires_grad=requires_grad) for y in self._checked_forward_(arrays))
        if config.enable_backprop:
            self._link_([x.node for x in variables], outputs)
            # Frozen layers keep nothing. A node on plain inputs does, as its backward may be called by hand.
            if requires_grad or not any(isinstance(x, Parameter) or x.creator_node is not None for x in variables):
                self._retain_(variables, outputs)
            self.lazy_grad_sum = config.lazy_grad_sum
        return outputs

    def _checked_forward_(self, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
        if config.type_check:
            self._check_types_(arrays)
        self._before_forward_(arrays)
        self._input_indexes_to_retain = self._output_indexes_to_retain = None
        with backend.get_device_from_array(*arrays).create_context():
            results = self.forward(arrays)
        if not isinstance(results, tuple):
            raise TypeError(f"forward output must be a tuple ({self.label}), not {type(results)}")
        if not backend.is_arrays_compatible(results):
            kinds = ", ".join(str(type(y)) for y in results)
            raise TypeError(f"forward output must be a tuple of ndarrays of one kind ({self.label}), not of {kinds}")
        self._after_forward_(arrays, results)
        return results

    def _check_types_(self, arrays: tuple[Any, ...]) -> None:
        # The light form is fast, but only the full one can say what is wrong.
        try:
            with type_check.light_mode:
                self.check_type_forward(type_check.get_light_types(arrays))  # type: ignore[arg-type]
        except type_check.InvalidType:
            pass
        else:
            return
        with type_check.get_function_check_context(self):
            self.check_type_forward(type_check.get_types(arrays, "in_types", False))

    def _before_forward_(self, arrays: tuple[Any, ...]) -> None:
        if config.debug:
            self.stack = traceback.extract_stack()
        for hook in self._hooks_():
            hook.forward_preprocess(self, arrays)

    def _after_forward_(self, arrays: tuple[Any, ...], results: Sequence[Any]) -> None:
        for hook in self._hooks_():
            hook._see_results_(self, arrays, results)
            hook.forward_postprocess(self, arrays)
        if config.debug:
            check_finite(self.label, "forward", arrays, results)

    def _link_(self, inputs: Sequence[VariableNode], outputs: Sequence[Variable]) -> None:
        self.inputs = tuple(inputs)
        self.rank = max((node._rank for node in inputs), default=0)
        for y in outputs:
            y.creator_node = self
        self.outputs = tuple(weakref.ref(y.node) for y in outputs)

    def _retain_(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        for i in self._input_indexes_to_retain or ():
            inputs[i].retain_data()
        if self._output_indexes_to_retain is not None:
            for i in self._output_indexes_to_retain:
                outputs[i].retain_data()
            self._retained_output_data = tuple(outputs[i].array for i in self._output_indexes_to_retain)

    def unchain(self) -> None:
        """Takes this node out of the graph."""
        for reference in self.outputs or ():
            if (node := reference()) is not None:
                node.unchain()
        self.inputs = self.outputs = None

    # Backward

    def _backprop_(self, indexes: tuple[int, ...], gys: tuple[Variable | None, ...], engine: Any) -> None:
        """One step of the backward pass, which the engine calls."""
        nodes = [self.inputs[i] for i in indexes]
        totals = tuple(engine.take(node) for node in nodes) if self._overrides_("backward_accumulate") else None
        for node, gx in zip(nodes, self._observed_backward_(indexes, gys, totals)):
            if gx is not None and gx.array is not None:
                engine.add(node, self._fitted_(gx, node))

    def _overrides_(self, method: str, base: type | None = None) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(base or FunctionNode, method)

    def _observed_backward_(
        self, indexes: tuple[int, ...], gys: tuple[Variable | None, ...], totals: _Gradients | None = None
    ) -> _Gradients:
        hooks = self._hooks_()
        in_data = tuple(node.data for node in self.inputs)
        out_grad = tuple(None if gy is None else gy.array for gy in gys)
        with backend.get_device_from_array(*out_grad).create_context():
            for hook in hooks:
                hook.backward_preprocess(self, in_data, out_grad)
            try:
                gxs = self.backward(indexes, gys) if totals is None else self.backward_accumulate(indexes, gys, totals)
                gxs = self._select_(gxs, indexes)
                if config.debug:
                    check_finite(self.label, "backward", (*in_data, *out_grad), gxs)
            except Exception as error:
                if self.stack is not None and error.args:
                    where = "".join(traceback.format_list(self.stack))
                    error.args = (f"{error.args[0]}\nStacktrace of the call of {self.label}:\n{where}", *error.args[1:])
                raise
            for hook in hooks:
                hook._see_results_(self, out_grad, gxs)
                hook.backward_postprocess(self, in_data, out_grad)
        return gxs

    def _select_(self, gxs: _Gradients, indexes: tuple[int, ...]) -> _Gradients:
        if len(gxs) == len(self.inputs):
            gxs = [gxs[i] for i in indexes]
        elif len(gxs) != len(indexes):
            raise ValueError(
                f"number of gradients returned from backward is incorrect: {self.label} gave {len(gxs)}, "
                f"but has {len(self.inputs)} inputs, of which {len(indexes)} were asked for"
            )
        for gx in gxs:
            if gx is not None and not isinstance(gx, Variable):
                raise ValueError(f"type of gradients returned from backward is incorrect: {self.label} gave {type(gx)}")
        return gxs

    def _fitted_(self, gx: Variable, node: VariableNode) -> Variable:
        """Checks a gradient against its input. Only one on its way to another function may have its dtype corrected."""
        if node.shape is None:
            return gx
        if gx.dtype != node.dtype and node.creator_node is not None and not config.debug:
            gx = gx.astype(node.dtype)
        variable = node.get_variable_or_none()
        if config.debug and gx.dtype != node.dtype and variable is not None and hasattr(variable._grad, "dtype"):
            raise ValueError(
                f"backward of {self.label} returned a gradient of dtype {gx.dtype}, "
                f"but the input holds one of dtype {variable._grad.dtype}"
            )
        try:
            _check_gradient(node if variable is None else variable.array, gx.array)
        except (TypeError, ValueError) as error:
            where = "" if self.stack is None else "\nStacktrace:\n" + "".join(traceback.format_list(self.stack))
            raise type(error)(f"backward of {self.label} returned a wrong gradient. {error}{where}") from None
        return gx
