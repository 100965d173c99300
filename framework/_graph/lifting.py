"""Runs a transform in the core's graph, whatever its Variables hold.

While a transform runs, each NumPy or CuPy Variable that reaches a function is lifted: a core array over the same memory
stands in for it. At the end, one node of the Python graph leads from the results to all those Variables.
"""

import contextlib
import copy
import inspect
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy

import chainerx
from chainer import backend
from chainer._compat import foreign_dtypes
from chainer._graph.core_nodes import apply_to_core_arrays
from chainer._graph.strategies import _between
from chainer.builtin import function
from chainer.configuration import config, using_config
from chainer.function import FunctionAdapter, force_backprop_mode
from chainer.function_node import FunctionNode
from chainer.variable import Variable, as_variable
from chainerx import _core, ndarray
from chainerx._batching import Arrays, BatchingError, gradients
from chainerx._dtypes import COMPUTE_TYPE

_FOREIGN = (numpy.ndarray, backend.cuda.ndarray)
_NUMPY = numpy.zeros((), "float32")

# The operations that each function has been warned about.
_warned: weakref.WeakKeyDictionary[Callable[..., Any], set[str]] = weakref.WeakKeyDictionary()


class Scope(dict[int, tuple[Variable, Any, ndarray]]):
    """What an outermost transform and those inside it share, which ``_core.lifted()`` gives while they run.

    The extension fills it with each lifted Variable that needs a gradient, its array, and its leaf in the core's graph.
    """

    foreign: Any = None  # A NumPy or CuPy argument of the outermost transform, if it has one.
    has_core_argument = False
    has_custom_nodes = False
    looped: frozenset[str] = frozenset()

    def lift(self, value: Any) -> Any:
        """A Variable or an array in the core; anything else as it is."""
        if not isinstance(raw := _raw(value), _FOREIGN):
            return value
        return _core.lift(value) if raw is value else as_variable(_core.lift(value))

    def lift_for_grad(self, inputs: Sequence[Variable | None], *others: Any) -> list[Any]:
        """The arguments of ``chainer.grad``, lifted."""
        lifted = [None if xs is None else [self.lift(x) for x in xs] for xs in (inputs, *others)]
        self.require_no_path_to([x for x in inputs if isinstance(x, Variable)])
        return lifted

    def require_no_path_to(self, inputs: Sequence[Variable]) -> None:
        """The core's graph ends at the lifted Variables, so a gradient that is taken in it cannot pass beyond them."""
        computed = [x for x, _, _ in self.values() if x._graph_node is not None and x._graph_node.creator_node]
        targets = {x.node for x in inputs if not x._has_chainerx_array} if computed else set()
        if targets and len(_between(computed, targets)) > len(targets):
            raise RuntimeError(
                "inside a transform, a gradient cannot pass through a NumPy or CuPy Variable that was computed outside "
                "it: compute that Variable inside the function"
            )

    def apply(self, node: FunctionNode, variables: Sequence[Variable]) -> tuple[Variable, ...]:
        """Applies a node that is written in Python."""
        self.has_custom_nodes = True
        arrays = tuple(None if x._stored_array_ is None else _core.lift(x) for x in variables)
        if not _core.differs_between_examples([array for array in arrays if array is not None]):
            return _apply_as_written(node, arrays)
        with contextlib.suppress(BatchingError):
            if node._overrides_("forward_chainerx"):
                return _apply_as_written(_unused_copy(node), arrays)
        pattern = _unused_copy(node)

        def on_arrays(*arrays: Any) -> Arrays:
            with using_config("enable_backprop", True):  # The core's modes decide.
                return [y._stored_array_ for y in _apply_as_written(_unused_copy(pattern), arrays)]

        with contextlib.nullcontext() if config.enable_backprop else chainerx.no_backprop_mode():
            return tuple(map(as_variable, _core.batchers()[0].loop_arrays(node.label, on_arrays, arrays)))

    def lift_gradient(self, node: FunctionNode, gys: Arrays, gx: Variable | None) -> Variable | None:
        """What a node's ``backward`` has returned. If it is not made from gys by functions, it has no derivative."""
        if gx is not None and not gx._has_chainerx_array:
            gx = self.lift(gx.detach())
        sources = [gy for gy in gys if gy is not None and gy.is_backprop_required()]
        if gx is None or gx._stored_array_ is None or not (sources and chainerx.is_backprop_required()):
            return gx
        if _leads_to(gx._stored_array_, sources):
            return gx

        def refuse(*_: object) -> NoReturn:
            raise RuntimeError(
                f"backward of {node.label} works on arrays, so it cannot be differentiated, as jvp and second "
                "derivatives need: write it with chainer.functions, and return None for a gradient that is zero"
            )

        return as_variable(_core.define(node.label, sources, [gx._stored_array_], refuse, (), ())[0])


def _apply_as_written(node: FunctionNode, arrays: tuple[Any, ...]) -> tuple[Variable, ...]:
    """Its ``forward`` gets NumPy or CuPy arrays, and expects the same from any function that it calls."""
    scope = _core.lifted()
    _core.set_lifted(None)
    try:
        return apply_to_core_arrays(node, arrays)
    finally:
        _core.set_lifted(scope)


def _unused_copy(node: FunctionNode) -> FunctionNode:
    return FunctionAdapter(copy.copy(node.function)) if isinstance(node, FunctionAdapter) else copy.copy(node)


def _leads_to(array: ndarray, sources: Sequence[ndarray]) -> bool:
    targets = {vertex.serial for vertex in map(_core.vertex_of, sources) if vertex is not None}
    pending, oldest = [_core.vertex_of(array)], min(targets)
    seen: set[int] = set()
    while pending and targets.isdisjoint(seen):
        vertex = pending.pop()
        if vertex is not None and vertex.serial >= oldest and vertex.serial not in seen:
            seen.add(vertex.serial)
            pending += vertex.creator.inputs if vertex.creator else ()
    return not targets.isdisjoint(seen)


class Transform:
    """One call of a transform of ``f``. Inside ``with``, arrays are lifted; after it, ``give`` makes the results.

    With ``differentiates``, graphs are recorded inside whatever the caller's mode. ``earlier`` is the call whose graph
    this one goes on from.
    """

    def __init__(
        self, name: str, f: Callable[..., Any], differentiates: bool, earlier: "Transform | None" = None
    ) -> None:
        self.name, self._f = name, f
        self._outer: Scope | None = _core.lifted()
        self.scope = Scope() if self._outer is None else self._outer
        self._is_recorded = bool(config.enable_backprop) and _core.is_backprop_enabled(
            _core.get_default_context(), None
        )
        self._mode = None if self._is_recorded or not differentiates else force_backprop_mode()
        if earlier is not None and earlier.scope is not self.scope:
            self.scope.update((id(entry), entry) for entry in earlier.scope.values())
            self.scope.has_custom_nodes |= earlier.scope.has_custom_nodes
            if self._outer is None:
                self.scope.foreign = earlier.scope.foreign

    def __enter__(self) -> Self:
        if self._mode is not None:
            self._mode.__enter__()
        _core.set_lifted(self.scope)
        return self

    def __exit__(self, *error: Any) -> None:
        _core.set_lifted(self._outer)
        if self._mode is not None:
            self._mode.__exit__(*error)

    def is_differentiable(self, ys: Sequence[ndarray]) -> bool:
        """Whether anyone could ask for a gradient of results that are derived from those of the function."""
        scope = self.scope
        return self._is_recorded and bool(
            self._outer is not None or scope.foreign is None or scope or _core.reaches_stored_gradient(ys)
        )

    def take(self, value: Any, what: str = "an argument") -> ndarray:
        """The core array for an argument. The arguments of the outermost transform decide what its results hold."""
        array = self.lifted(value, what)
        if self._outer is None:
            raw = _raw(value)
            if raw is array:
                self.scope.has_core_argument = True
            elif self.scope.foreign is None:
                self.scope.foreign = raw if isinstance(raw, backend.cuda.ndarray) else _NUMPY
        return array

    def lifted(self, value: Any, what: str = "a result of the function") -> ndarray:
        """The core array for a Variable, an array or a float."""
        raw = _raw(value)
        if type(raw) is ndarray:
            return raw
        if isinstance(raw, _FOREIGN) and raw.dtype in COMPUTE_TYPE:
            return _core.lift(value)
        if not isinstance(raw, numpy.ndarray | numpy.generic | float):
            kind = "a Variable without an array" if raw is not value else type(raw).__name__
            raise TypeError(f"{self.name}: {what} must be an array or a Variable, not {kind}")
        return _core.lift(foreign_dtypes.supported(numpy.asarray(raw)))

    def give(self, arrays: Sequence[ndarray]) -> list[Variable]:
        """The Variables that the caller gets."""
        scope = self.scope
        if not self._is_recorded:
            arrays = [array.as_grad_stopped() for array in arrays]
        if self._outer is not None:
            return [as_variable(array) for array in arrays]
        if scope.looped:
            self._warn_of_loops()
        # A model that is traced on core arrays may make its constants with NumPy.
        if (scope.foreign is None and not scope) or _core.is_listening():
            return [as_variable(array) for array in arrays]
        if scope.has_core_argument or _core.reaches_stored_gradient(arrays):
            raise TypeError(
                f"{self.name}: incompatible array types are mixed, chainerx's and NumPy's or CuPy's; send the inputs "
                "and the model to one device"
            )
        sources = [x if x._stored_array_ is raw else _as_it_was(x, raw) for x, raw, _ in scope.values()]
        leaves = [leaf for _, _, leaf in scope.values()]
        return _transform(sources, leaves, arrays) if sources else _transform([scope.foreign], [None], arrays)

    def _warn_of_loops(self) -> None:
        try:
            warned = _warned.setdefault(self._f, set())
        except TypeError:  # It has no hash, or takes no weak reference.
            warned = _warned.setdefault(type(self._f), set())
        for name in sorted(self.scope.looped - warned):
            warned.add(name)
            message = f"{self.name}: {name} has no batching rule, so it runs in a loop over the examples"
            warnings.warn(message, RuntimeWarning, stacklevel=_depth_of_caller())


def _raw(value: Any) -> Any:
    return value._stored_array_ if isinstance(value, Variable) else value


def _depth_of_caller() -> int:
    depth, frame = 0, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("chainer."):
        depth, frame = depth + 1, frame.f_back
    return depth


def _as_it_was(variable: Variable, array: Any) -> Variable:
    """A Variable at the same place in the graph, with the array that it had when it was lifted."""
    twin = Variable(array)
    twin._graph_node = variable.node
    return twin


@function("Transform", "[xs]")
def _transform(xs: Arrays, leaves: Arrays, results: Arrays) -> list[Any]:
    """The results as a function of xs, given that they were computed in the default graph from leaves that equal xs."""

    def gradient(gys: Arrays, saved: _core.Saved) -> Arrays:
        again = bool(config.enable_backprop)
        wanted = [leaf if needed else None for leaf, needed in zip(leaves, saved.needed)]
        with Transform("backward", _transform, False), chainerx.force_backprop_mode():
            seeds = [gy if gy is None or not again else _core.at_own_vertex(gy.as_grad_stopped()) for gy in gys]
            gxs = gradients(results, wanted, seeds, again)
        return _transform.__wrapped__([*saved.inputs, *gys], [*leaves, *seeds], gxs) if again else gxs

    return _core.define("transform", xs, results, gradient, None, ())
