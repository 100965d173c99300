"""Turns a body written on core arrays into a function of Variables.

On core Variables the body is simply called. On NumPy and CuPy Variables it runs on views of their memory, under a
graph of its own, and one BuiltinNode keeps that graph's pullback. The extension does both, as every call passes here.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, cast

import numpy

import chainerx
from chainer import backend
from chainer._compat import foreign_dtypes
from chainer._compat.private_names import respelled
from chainer._graph.core_nodes import in_double_backprop, join_core_graph
from chainer._graph.spec import Arguments, Spec
from chainer.backends import cuda
from chainer.configuration import config, global_config, using_config
from chainer.function_hook import FunctionHook, hook_state
from chainer.function_node import FunctionNode
from chainer.utils.type_check import InvalidType
from chainer.variable import Variable, VariableNode, as_array, as_variable
from chainerx import _core
from chainerx._core import note
from chainerx._dtypes import COMPUTE_TYPE, is_float
from chainerx._nesting import leaves, map_leaves

__all__ = ["Builtin", "BuiltinNode", "constant", "function", "note"]


class BuiltinNode(FunctionNode):
    """The node of a built-in function. Each function has a subclass, whose constructor takes its other arguments."""

    # The extension fills these in directly. `_direct_` lets the engine run the pullback without calling `backward`.
    # `_options_` and `_keywords_` are the arguments of a call, with None for the inputs.
    __slots__ = ("_direct_", "_keywords_", "_options_", "_pullback_", "inputs", "outputs", "rank")

    _needs_gradient_ = True
    _spec_: Spec
    _function_: Any
    _arguments_: Arguments = ((), {})  # The body's arguments, other than its inputs, that the constructor was given.
    _core_call_: Any = None  # The inputs and outputs of an observed call on the core, with the body's graph between.

    def __new__(cls, *args: Any, **kwargs: Any) -> "BuiltinNode":
        node = super().__new__(cls)
        node.inputs = node.outputs = node._pullback_ = None
        node.rank, node._direct_ = 0, False
        return node

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._arguments_ = self._spec_.options(args, kwargs)

    def __getattr__(self, name: str) -> Any:
        """The function's argument of this name, such as ``axis``, unless it is an input."""
        if not name.startswith("_") and hasattr(self, "_spec_") and name not in dict(self._spec_.places).values():
            parameters = self._spec_.signature.parameters
            options, keywords = getattr(self, "_options_", None), getattr(self, "_keywords_", self._arguments_[1])
            if options is None:
                options = self._spec_.call_with([None] * len(self._spec_.places), self._arguments_)[0]
            positional = [key for key, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
            defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
            arguments = defaults | dict(zip(positional, options)) | keywords
            if name in arguments:
                return arguments[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("backward", "backward_accumulate"):
            self._direct_ = False
        super().__setattr__(name, value)

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        attributes = (state[0] or {}) | state[1]
        if "_direct_" not in attributes:
            attributes = respelled(attributes, ("_arguments", "_direct", "_keywords", "_options", "_pullback"))
        for name, value in attributes.items():
            setattr(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find a class that `function` made by its name, but it can find the function.
        return _new_node, (vars(type(self)).get("_function_", type(self)),), self.__getstate__()

    @property
    def label(self) -> str:
        return self._spec_.label if "_spec_" in vars(type(self)) else type(self).__name__

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        self._direct_ = False
        super().add_hook(hook, name)

    def unchain(self) -> None:
        super().unchain()
        self._pullback_ = None

    def forward_cpu(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The function on arrays, for those who call it or extend it. ``apply`` does without."""
        with using_config("enable_backprop", False):
            outputs = _variables_in(_call(type(self), *self._spec_.call_with(list(inputs), self._arguments_)))
        self.retain_inputs(range(len(inputs)))
        self.retain_outputs(range(len(outputs)))
        return tuple(y.array for y in outputs)

    forward_gpu = forward_cpu

    def _has_own_forward_(self) -> bool:
        return any(self._overrides_(name, BuiltinNode) for name in ("forward", "forward_cpu", "forward_gpu"))

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        variables = [as_variable(x) for x in inputs]
        on_core = any(x._has_chainerx_array for x in variables)
        if self._has_own_forward_() or (on_core and self._overrides_("backward", BuiltinNode)):
            return super().apply(variables)
        spec = self._spec_
        spec.check_count(len(variables))
        if config.type_check and self._overrides_("check_type_forward"):
            self._check_types_(tuple(x.array for x in variables))
        given = [None if x._stored_array_ is None else x for x in variables]
        args, keywords = spec.call_with(given, self._arguments_)
        if spec.noise is not None and spec.noise in vars(self):
            bound = spec.signature.bind(*args, **keywords)
            bound.arguments[spec.noise] = vars(self)[spec.noise]
            args, keywords = bound.args, bound.kwargs
        outputs = _variables_in(_call(type(self), args, keywords, self))
        if self.inputs is not None and not on_core:
            # A user's subclass may have a backward of its own.
            self._expose_([x for x in given if x is not None], (), outputs)
        return outputs

    def _expose_(self, inputs: Sequence[Any], arrays: Sequence[Any], outputs: Sequence[Variable]) -> None:
        """Retains everything, for a ``backward`` written in Python. On the core, also has the pass call it."""
        self.retain_inputs(range(len(inputs)))
        self.retain_outputs(range(len(outputs)))
        if not (outputs and outputs[0]._has_chainerx_array):
            for node, x in zip(self.inputs, inputs):
                node.data = x._stored_array_ if isinstance(x, Variable) else x
            for y in outputs:
                y.retain_data()
            self._retained_output_data = tuple(y.array for y in outputs)
        elif any(y.requires_grad for y in outputs):
            results = [y._stored_array_ for y in outputs]
            self._core_call_, self.chainerx_device = (arrays, results), results[0].device
            sources = [x._stored_array_ if isinstance(x, Variable) else x for x in inputs]
            for y, joined in zip(outputs, join_core_graph(self, sources, results)):
                if y.requires_grad:
                    y._data[0] = joined

    def backward(self, target_input_indexes: tuple[int, ...], grad_outputs: Sequence[Any]) -> Sequence[Any]:
        if self._core_call_ is not None:
            return self._backward_in_core_(target_input_indexes, grad_outputs)
        if self._pullback_ is None and self._has_own_forward_():
            raise NotImplementedError(f"{self.label} has a forward of its own, so it must define backward too")
        if all(node.dtype is None or not is_float(node.dtype) for node in self.inputs):
            return self._backward_of_integers_(target_input_indexes, grad_outputs)
        pullback = _core.pullback_of(self)
        needed = [i in target_input_indexes for i in range(len(self.inputs))]
        gys = [None if gy is None else _core_view(gy.array) for gy in grad_outputs]
        if not config.enable_backprop:
            gxs = pullback(gys, needed)
            wanted = (gxs[i] for i in target_input_indexes)
            return tuple(None if gx is None else as_variable(_core.export_array(gx)) for gx in wanted)

        gxs, second = pullback.differentiate(gys, needed)
        outputs = [Variable(None if gx is None else _core.export_array(gx)) for gx in gxs]
        node = _GradientNode(f"{self.label}Grad", second)
        node._link_([*self.inputs, *(as_variable(gy).node for gy in grad_outputs)], outputs)
        return tuple(None if outputs[i].array is None else outputs[i] for i in target_input_indexes)

    _usual_backward_ = backward  # By which the extension sees that one has been replaced.

    def _backward_in_core_(self, indexes: tuple[int, ...], grad_outputs: Sequence[Any]) -> Sequence[Any]:
        inputs, outputs = self._core_call_
        seeds = [(y, gy._stored_array_) for y, gy in zip(outputs, grad_outputs) if gy is not None]
        ys, gys, xs = [y for y, _ in seeds], [gy for _, gy in seeds], [inputs[i] for i in indexes]
        gxs = _core.grad_with(ys, xs, gys, in_double_backprop(self), False, None, None, True)
        return tuple(None if gx is None else as_variable(gx) for gx in gxs)

    def _backward_of_integers_(self, indexes: tuple[int, ...], grad_outputs: Sequence[Any]) -> Sequence[Any]:
        """The core differentiates only floats. A linear function has the same gradient for any input, so use zeros."""
        if all(gy is None or is_float(gy.dtype) for gy in grad_outputs):
            return (None,) * len(indexes)
        if "linear" not in self._spec_.tags:
            raise TypeError(f"{self._spec_.name}: there is no gradient for integers; cast the input to floats")
        twin = type(self).__new__(type(self))
        twin._arguments_ = self._arguments_
        if hasattr(self, "_options_"):
            positions, names = zip(*self._spec_.places)
            last = positions[-1] if names[-1] is None else None
            twin._arguments_ = (
                tuple(option for i, option in enumerate(self._options_[:last]) if i not in positions),
                {name: value for name, value in getattr(self, "_keywords_", {}).items() if name not in names},
            )
        device = backend.get_device_from_array(*grad_outputs)
        with using_config("enable_backprop", True):
            twin.apply([Variable(device.send(numpy.zeros(node.shape))) for node in self.inputs])
        gys = [None if gy is None else as_variable(gy.array.astype("float64")) for gy in grad_outputs]
        with using_config("enable_backprop", False):
            gxs = twin.backward(indexes, gys)
        return [Variable(gx.array.astype(self.inputs[i].dtype)) for i, gx in zip(indexes, gxs)]


def _call(node_type: type[BuiltinNode], args: tuple[Any, ...], kwargs: dict[str, Any], node: object = None) -> Any:
    return _core.apply(node_type, node_type._spec_.body, node_type._spec_.places, args, kwargs, node)


def _variables_in(result: Any) -> tuple[Variable, ...]:
    return tuple(y for y in leaves(result) if isinstance(y, Variable))


def _new_node(source: Any) -> BuiltinNode:
    return BuiltinNode.__new__(getattr(source, "node_type", source))


class _GradientNode(BuiltinNode):
    """The backward pass of a built-in function, as a function of its inputs and output gradients."""

    def __init__(self, label: str, pullback: _core.Pullback) -> None:
        self._name_, self._pullback_, self._direct_ = label, _core.encapsulate(pullback), True

    @property
    def label(self) -> str:
        return self._name_


class Builtin(Protocol):
    """A function made by ``function``."""

    spec: Spec
    node_type: type[BuiltinNode]
    __wrapped__: Callable[..., Any]
    __name__: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def function(
    label: str,
    *inputs: str,
    name: str | None = None,
    tags: str = "",
    noise: str | None = None,
    constructor: str | None = None,
    members: Mapping[str, object] | None = None,
) -> Callable[[Callable[..., Any]], Builtin]:
    """Makes a function of Variables from a body that takes and returns core arrays.

    ``inputs`` names the parameters that are inputs of the graph, with ``"*xs"`` for a var-positional and ``"[xs]"`` for
    a list. Each may be given a Variable, an array, or nested lists of them; anything else reaches the body unchanged.
    ``tags`` are words of ``_graph.spec.TAGS``.

    The rest concerns the function's node. ``label`` is its label, and also its class's name unless ``name`` is given.
    ``noise`` names the argument that it keeps once that is drawn. ``members`` are further attributes of its class. Its
    constructor takes the arguments that are not inputs, unless ``constructor`` lists others, with ``old=new`` for one
    that the body names differently.
    """

    def decorate(body: Callable[..., Any]) -> Builtin:
        spec = Spec(body, label, inputs, frozenset(tags.split()), noise, constructor)
        attributes = {"__module__": body.__module__, "_spec_": spec, **(members or {})}
        node_type, parameters = type(name or label, (BuiltinNode,), attributes), spec.places
        apply = _core.apply

        @functools.wraps(body)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return apply(node_type, body, parameters, args, kwargs, None)
            except TypeError as error:
                if not (_core.is_tracing() and str(error).startswith(f"{spec.name}: incompatible array types")):
                    raise
            # A model that is traced on core arrays may make its constants with NumPy.
            return call(*map_leaves(_traced_constant, args), **map_leaves(_traced_constant, kwargs))

        vars(call).update(spec=spec, node_type=node_type, __signature__=spec.public_signature)
        node_type._function_ = call  # type: ignore[attr-defined]
        return cast(Builtin, call)

    return decorate


def _core_view(array: Any) -> chainerx.ndarray:
    if isinstance(array, numpy.ndarray):
        return _core.from_numpy(array, "native:0")
    return backend.to_chx(array)


def _traced_constant(value: Any) -> Any:
    array = value._stored_array_ if isinstance(value, Variable) else value
    if not isinstance(array, numpy.ndarray | cuda.ndarray):
        return value
    return backend.get_device("native:0").send(array.copy())  # The model may fill the same array again.


def constant(value: Any, like: chainerx.ndarray) -> chainerx.ndarray:
    """A Variable, an array or a list as a core array on the device of ``like``, in no graph; a view if possible."""
    array = as_array(value)
    if isinstance(array, cuda.ndarray):
        array = backend.to_chx(array)
    if isinstance(array, chainerx.ndarray):
        return array.as_grad_stopped().to_device(like.device)
    return _core.from_numpy(foreign_dtypes.supported(numpy.asarray(array)), like.device)


class InvalidIndex(InvalidType, IndexError):
    """A wrong axis or count. Not every InvalidType is an IndexError, since that ends a loop over a dataset unseen."""


def _explain_error(node_type: type[BuiltinNode], error: BaseException, inputs: tuple[Any, ...]) -> None:
    """Raises an error that names the function, in place of one that a body raised about its inputs."""
    name, tags = node_type._spec_.name, node_type._spec_.tags

    def refuse(problem: object, kind: type[InvalidType] = InvalidType) -> NoReturn:
        raise kind(None, None, f"{name}: {problem}") from None

    # Chainer left a wrong axis, label or count of weights to NumPy, whose error is an IndexError too.
    about_index = "axis" in str(error) and "range" in str(error)
    kind = InvalidIndex if about_index or "indexes" in tags else InvalidType
    if isinstance(error, InvalidType):
        refuse(error, kind if type(error) is InvalidType else type(error))
    if isinstance(error, chainerx.DimensionError | chainerx.DtypeError):
        refuse(f"{error}; the inputs are {', '.join(f'{x.dtype}{x.shape}' for x in inputs)}", kind)
    if isinstance(error, AttributeError) and hasattr(chainerx.ndarray, error.name or ""):
        raise TypeError(f"{name}: an input must be a Variable or an array, not {type(error.obj)}") from None


@function("Copy", "x")
def _copy(x: chainerx.ndarray) -> chainerx.ndarray:
    return x.copy()


def _own_gradient(gradient: Variable) -> Any:
    if config.enable_backprop:
        return _copy(gradient)
    # By a kernel, which static_graph can record, but by no function, which hooks would see.
    array = gradient._stored_array_
    return _core.export_array(_core_view(array).copy()) if array.dtype in COMPUTE_TYPE else array.copy()


def _apply_foreign(node_type: type[BuiltinNode], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return foreign_dtypes.apply(node_type._spec_, lambda *args, **kwargs: _call(node_type, args, kwargs), args, kwargs)


_core.bind_framework(
    {
        "Variable": Variable,
        "VariableNode": VariableNode,
        "BuiltinNode": BuiltinNode,
        "config": config,
        "global_config": global_config,
        "hook_state": hook_state,
        "gpu_array_type": cuda.ndarray,
        "to_core": backend.to_chx,
        "from_core": backend.from_chx,
        "own_gradient": _own_gradient,
        "explain_error": _explain_error,
        "apply_foreign": _apply_foreign,
    }
)
