"""Turns a body written on core arrays into a function of Variables.

On core Variables the body is simply called. On NumPy and CuPy Variables it runs on views of their memory, under a
graph of its own, and one BuiltinNode keeps that graph's pullback. The extension does both, as every call passes here.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Protocol, cast

import numpy

import chainerx
from chainer import _foreign_dtypes, backend
from chainer._nested import leaves
from chainer._variable_node import VariableNode
from chainer.backends import cuda
from chainer.configuration import config, global_config, using_config
from chainer.function_hook import FunctionHook, hook_state
from chainer.function_node import FunctionNode
from chainer.utils.type_check import InvalidType
from chainer.variable import Variable, as_array, as_variable
from chainerx import _core
from chainerx._core import note

__all__ = ["Builtin", "BuiltinNode", "constant", "function", "note"]


class BuiltinNode(FunctionNode):
    """The node of a built-in function. Each function has a subclass, whose constructor takes its other arguments."""

    # The extension fills these in directly. `_direct` lets the engine run the pullback without calling `backward`.
    # `_options` and `_keywords` are the arguments of a call, with None for the inputs.
    __slots__ = ("_direct", "_keywords", "_options", "_pullback", "inputs", "outputs", "rank")

    _needs_gradient = True
    _function: Any
    _function_name = "builtin"
    _label = "builtin"
    _body: Any = None
    _parameters: tuple[tuple[int, str | None], ...]  # The inputs' positions and names; a var-positional has no name.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})  # Those of the constructor.

    def __new__(cls, *args: Any, **kwargs: Any) -> "BuiltinNode":
        node = super().__new__(cls)
        node.inputs = node.outputs = node._pullback = None
        node.rank, node._direct = 0, False
        return node

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._arguments = args, kwargs

    def __getattr__(self, name: str) -> Any:
        """The function's argument of this name, such as ``axis``, unless it is an input."""
        if not name.startswith("_") and self._body is not None and name not in dict(self._parameters).values():
            parameters = inspect.signature(self._body).parameters
            options, keywords = getattr(self, "_options", None), getattr(self, "_keywords", self._arguments[1])
            if options is None:
                options = self._call_with([None] * len(self._parameters))[0]
            positional = [key for key, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
            defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
            arguments = defaults | dict(zip(positional, options)) | keywords
            if name in arguments:
                return arguments[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find a class that `function` made by its name, but it can find the function.
        return _new_node, (vars(type(self)).get("_function", type(self)),), self.__getstate__()

    @property
    def label(self) -> str:
        return self._label if "_label" in vars(type(self)) else type(self).__name__

    def add_hook(self, hook: FunctionHook, name: str | None = None) -> None:
        self._direct = False
        super().add_hook(hook, name)

    def unchain(self) -> None:
        super().unchain()
        self._pullback = None

    def forward_cpu(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The function on arrays, for those who call it or extend it. ``apply`` does without."""
        args, keywords = self._call_with(list(inputs))
        with using_config("enable_backprop", False):
            outputs = _variables_in(_core.apply(type(self), self._body, self._parameters, args, keywords, None))
        self.retain_inputs(range(len(inputs)))
        self.retain_outputs(range(len(outputs)))
        return tuple(y.array for y in outputs)

    forward_gpu = forward_cpu

    def _has_own_forward(self) -> bool:
        return any(self._overrides(name, BuiltinNode) for name in ("forward", "forward_cpu", "forward_gpu"))

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        variables = [as_variable(x) for x in inputs]
        on_core = any(x._has_chainerx_array for x in variables)
        if self._has_own_forward() or (on_core and self._overrides("backward", BuiltinNode)):
            return super().apply(variables)
        self._check_count(len(variables))
        if config.type_check and self._overrides("check_type_forward"):
            self._check_types(tuple(x.array for x in variables))
        given = [None if x._data[0] is None else x for x in variables]
        outputs = _variables_in(_core.apply(type(self), self._body, self._parameters, *self._call_with(given), self))
        if self.inputs is not None:
            # A user's subclass may have a backward of its own.
            present = [x for x in given if x is not None]
            self.retain_inputs(range(len(present)))
            self.retain_outputs(range(len(outputs)))
            self._retain(present, outputs)
        return outputs

    def _takes_any_number(self) -> bool:
        name = self._parameters[-1][1]
        return name is None or (len(self._parameters) == 1 and self._takes_list(name))

    def _takes_list(self, name: str | None) -> bool:
        return name is not None and "Sequence" in str(inspect.get_annotations(self._body).get(name))

    def _check_count(self, count: int) -> None:
        if not self._takes_any_number():
            parameters = inspect.signature(self._body).parameters
            least = sum(parameters[str(name)].default is inspect.Parameter.empty for _, name in self._parameters)
            if not least <= count <= len(self._parameters):
                names = ", ".join(str(name) for _, name in self._parameters)
                raise InvalidType(None, None, f"{self._function_name}: {count} inputs were given, but it takes {names}")

    def _call_with(self, inputs: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Puts the inputs and the constructor's arguments in the order of the body's parameters."""
        options, keywords = self._arguments
        args = list(options)
        if len(self._parameters) == 1:
            position, name = self._parameters[0]
            args[position:position] = [inputs] if self._takes_list(name) else inputs
        else:
            for index, (position, name) in enumerate(self._parameters):
                if name is None:
                    args[position:position] = inputs[index:]
                elif index < len(inputs) or position < len(args):
                    args.insert(position, inputs[index] if index < len(inputs) else None)
        return tuple(args), keywords

    def backward(self, target_input_indexes: tuple[int, ...], grad_outputs: Sequence[Any]) -> Sequence[Any]:
        if self._pullback is None and self._has_own_forward():
            raise NotImplementedError(f"{self.label} has a forward of its own, so it must define backward too")
        pullback = _core.pullback_of(self)
        needed = [i in target_input_indexes for i in range(len(self.inputs))]
        gys = [None if gy is None else _core_view(gy.array) for gy in grad_outputs]
        if not config.enable_backprop:
            gxs = pullback(gys, needed)
            return tuple(
                None if gxs[i] is None else as_variable(backend.from_chx(gxs[i])) for i in target_input_indexes
            )

        gxs, second = pullback.differentiate(gys, needed)
        outputs = [Variable(backend.from_chx(gx)) for gx in gxs]
        node = _GradientNode(f"{self.label}Grad", second)
        node._link([*self.inputs, *(as_variable(gy).node for gy in grad_outputs)], outputs)
        return tuple(None if outputs[i].array is None else outputs[i] for i in target_input_indexes)


def _variables_in(result: Any) -> tuple[Variable, ...]:
    return tuple(y for y in leaves(result) if isinstance(y, Variable))


def _new_node(source: Any) -> BuiltinNode:
    return BuiltinNode.__new__(getattr(source, "node_type", source))


class _GradientNode(BuiltinNode):
    """The backward pass of a built-in function, as a function of its inputs and output gradients."""

    def __init__(self, label: str, pullback: _core.Pullback) -> None:
        self._name, self._pullback, self._direct = label, _core.encapsulate(pullback), True

    @property
    def label(self) -> str:
        return self._name


class Builtin(Protocol):
    """A function made by ``function``."""

    node_type: type[BuiltinNode]
    __wrapped__: Callable[..., Any]
    __name__: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def function(label: str, *inputs: str, name: str | None = None) -> Callable[[Callable[..., Any]], Builtin]:
    """Makes a function of Variables from a body that takes and returns core arrays.

    ``inputs`` names the parameters that are inputs of the graph, with ``"*xs"`` for a var-positional. Each may be given
    a Variable, an array, or nested lists of them; anything else reaches the body unchanged. ``label`` is the node's
    label, and also its class's name unless ``name`` is given.
    """

    def decorate(body: Callable[..., Any]) -> Builtin:
        code = body.__code__
        names = code.co_varnames[: code.co_argcount]
        # A keyword-only input has a position that no call reaches.
        parameters = tuple(
            (len(names), None) if x.startswith("*") else (names.index(x) if x in names else 2**30, x) for x in inputs
        )
        attributes = {
            "__module__": body.__module__,
            "_label": label,
            "_function_name": body.__name__.strip("_"),
            "_body": staticmethod(body),
            "_parameters": parameters,
        }
        node_type = type(name or label, (BuiltinNode,), attributes)
        apply = _core.apply

        @functools.wraps(body)
        def call(*args: Any, **kwargs: Any) -> Any:
            return apply(node_type, body, parameters, args, kwargs, None)

        vars(call)["node_type"] = node_type
        node_type._function = call  # type: ignore[attr-defined]
        return cast(Builtin, call)

    return decorate


def _core_view(array: Any) -> chainerx.ndarray:
    if isinstance(array, numpy.ndarray):
        return _core.from_numpy(array, "native:0")
    return backend.to_chx(array)


def constant(value: Any, like: chainerx.ndarray) -> chainerx.ndarray:
    """A Variable, an array or a list as a core array on the device of ``like``, in no graph; a view if possible."""
    array = as_array(value)
    if isinstance(array, cuda.ndarray):
        array = backend.to_chx(array)
    if isinstance(array, chainerx.ndarray):
        return array.as_grad_stopped().to_device(like.device)
    return _core.from_numpy(_foreign_dtypes.supported(numpy.asarray(array)), like.device)


def _explain_error(node_type: type[BuiltinNode], error: BaseException, inputs: tuple[Any, ...]) -> None:
    """Raises an error that names the function, in place of one that a body raised about its inputs."""
    name = node_type._function_name

    def refuse(problem: object, kind: type[InvalidType] = InvalidType) -> NoReturn:
        raise kind(None, None, f"{name}: {problem}") from None

    if isinstance(error, InvalidType):
        refuse(error, type(error))
    if isinstance(error, chainerx.DimensionError | chainerx.DtypeError):
        refuse(f"{error}; the inputs are {', '.join(f'{x.dtype}{x.shape}' for x in inputs)}")
    if isinstance(error, AttributeError) and hasattr(chainerx.ndarray, error.name or ""):
        raise TypeError(f"{name}: an input must be a Variable or an array, not {type(error.obj)}") from None


@function("Copy", "x")
def _copy(x: chainerx.ndarray) -> chainerx.ndarray:
    return x.copy()


def _own_gradient(gradient: Variable) -> Any:
    return _copy(gradient) if config.enable_backprop else gradient.array.copy()


def _apply_foreign(node_type: type[BuiltinNode], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _core.apply(node_type, node_type._body, node_type._parameters, args, kwargs, None)

    return _foreign_dtypes.apply(node_type._function_name, call, args, kwargs)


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
