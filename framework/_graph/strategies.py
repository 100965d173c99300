"""The two graphs that a Variable can be in. Its array decides which: see ``Variable._graph_``."""

import collections
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy

import chainer
from chainer._graph import effects
from chainer.configuration import config, global_config, using_config
from chainer.function_hook import hook_state
from chainerx import _core
from chainerx._dtypes import is_float

if TYPE_CHECKING:
    from chainer.variable import Variable, VariableNode

Starts = Sequence[tuple["Variable", Any]]  # Outputs, each with the gradient that it starts from.


class PythonGraph:
    """VariableNodes and FunctionNodes, for NumPy and CuPy arrays. The Variable keeps its gradient in ``_grad``."""

    def adopt(self, array: Any, requires_grad: bool) -> Any:
        """What a Variable stores for an array that it is given."""
        return array

    def is_connected(self, array: Any) -> bool:
        """Whether the array itself is in a graph."""
        return False

    def node(self, variable: "Variable") -> "VariableNode":
        if variable._graph_node is None:
            variable._graph_node = chainer.variable.VariableNode(variable, variable._name_)
        return variable._graph_node

    def stored_grad(self, variable: "Variable") -> Any:
        """None, an array, a Variable, or the string that marks a gradient which was never set."""
        if effects.listening:
            effects.thread.listener.read_gradient(variable)
        return variable._grad

    def store_grad(self, variable: "Variable", grad: Any, values: Any) -> None:
        """``grad`` is None, an array or a Variable, and ``values`` is its array."""
        variable._grad = grad

    def backward(self, y: "Variable", retain_grad: bool, differentiable: bool, loss_scale: float | None) -> None:
        effects.thread.listener.run_pass([y], None, False, loss_scale)
        array, node, grad = y._data[0], y._graph_node, y._grad
        if node is None or node._creator_node is None:
            if grad is None and array is not None and array.size == 1:
                y._grad, y._loss_scale = _first_gradient(y, loss_scale), loss_scale
            return
        creator = node._creator_node
        if grad is None and (array.size == 1 or creator._needs_gradient_):
            grad = _first_gradient(y, loss_scale)
        if differentiable and not isinstance(grad, chainer.Variable | None):
            grad = chainer.Variable(grad)
        starts = [(y, node, grad)]
        if creator.outputs is not None and len(creator.outputs) > 1:
            starts += _other_outputs(node)
        for variable, _, _ in starts:
            variable._grad = None
        direct = array is None or is_float(array.dtype)
        backprop([start[1:] for start in starts], differentiable, retain_grad, loss_scale, direct=direct)
        if retain_grad:
            for variable, _, gradient in starts:
                variable._grad = gradient

    def backward_from(self, starts: Starts, differentiable: bool) -> None:
        _announce(starts, None, False)
        backprop([(y.node, gy) for y, gy in starts], differentiable, False, direct=_all_float(starts))

    def grad(
        self, starts: Starts, xs: Sequence["Variable"], retain_grad: bool, differentiable: bool, scale: float | None
    ) -> list[Any]:
        """The gradient of each of xs: None, an array or a Variable."""
        _announce(starts, xs, False)
        targets, seeds = {x.node for x in xs}, [(y.node, gy) for y, gy in starts]
        wanted = _between([y for y, _ in starts], targets)
        found = backprop(seeds, differentiable, retain_grad, None, targets, wanted, direct=_all_float(starts))
        return [found.get(x.node) for x in xs]


class CoreGraph(PythonGraph):
    """The core's own graph. An array in it keeps its gradient; a Variable in ``_grad`` then only wraps that."""

    def adopt(self, array: Any, requires_grad: bool) -> Any:
        if array.is_backprop_required():
            if not requires_grad:
                raise ValueError("requires_grad is False, but the array is already in a graph")
            return array.require_grad()
        array = array.view()  # The caller's handle stays out of the graph.
        return array.require_grad() if requires_grad and is_float(array.dtype) else array

    def is_connected(self, array: Any) -> bool:
        return array is not None and array.is_backprop_required()

    def node(self, variable: "Variable") -> "VariableNode":
        raise RuntimeError("a Variable that holds a chainerx array has no Python graph: its graph is the core's")

    def stored_grad(self, variable: "Variable") -> Any:
        own, array = super().stored_grad(variable), variable._data[0]
        if array is None or not array.is_grad_required():
            return own
        grad = array.grad
        return own if grad is None and type(own) is str else grad

    def store_grad(self, variable: "Variable", grad: Any, values: Any) -> None:
        array = variable._data[0]
        if self.is_connected(array):
            array.set_grad(values)
            grad = None if grad is values else grad
        elif array is not None and values is not None and not variable._requires_grad:
            raise RuntimeError("a Variable that holds a chainerx array and needs no gradient cannot be given one")
        variable._grad = grad

    def backward(self, y: "Variable", retain_grad: bool, differentiable: bool, loss_scale: float | None) -> None:
        if (array := y._data[0]) is None:
            return
        if not is_float(array.dtype):
            message = f"backward does nothing: a chainerx array of {array.dtype} has no gradient"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        keep_graph = config.keep_graph_on_report
        effects.thread.listener.run_pass([y], None, not (differentiable or keep_graph), None)
        _core.backward_with([array], [], differentiable, keep_graph, retain_grad, loss_scale, core_observer())

    def backward_from(self, starts: Starts, differentiable: bool) -> None:
        _announce(starts, None, not differentiable)
        _core.backward_with(*_arrays_of(starts), differentiable, False, False, None, core_observer())

    def grad(
        self, starts: Starts, xs: Sequence["Variable"], retain_grad: bool, differentiable: bool, scale: float | None
    ) -> list[Any]:
        _announce(starts, xs, False)
        (ys, gys), arrays = _arrays_of(starts), [x._data[0] for x in xs]
        if (observe := core_observer()) is None:
            return _core.grad(ys, arrays, None, differentiable, False, retain_grad, gys, scale)
        return _core.grad_with(ys, arrays, gys, differentiable, retain_grad, scale, observe, False)


PYTHON_GRAPH, CORE_GRAPH = PythonGraph(), CoreGraph()


def _announce(starts: Starts, targets: Sequence["Variable"] | None, frees: bool) -> None:
    effects.thread.listener.run_pass([y for y, _ in starts], targets, frees, None)


def _arrays_of(starts: Starts) -> tuple[list[Any], list[Any]]:
    return [y._data[0] for y, _ in starts], [gy._data[0] for _, gy in starts]


def _all_float(starts: Starts) -> bool:
    return all(y.array is None or is_float(y.dtype) for y, _ in starts)


def _first_gradient(y: "Variable", loss_scale: float | None) -> Any:
    array, value = y._data[0], 1 if loss_scale is None else loss_scale
    if array.ndim == 0 and type(array) is numpy.ndarray:
        return numpy.array(value, array.dtype)
    if array.size != 1:
        raise TypeError(f"backward from a Variable of shape {array.shape} needs its grad set; or sum it first")
    if array.ndim > 0:
        message = "backward without a grad from a Variable of one item is deprecated unless its shape is ()"
        warnings.warn(message, DeprecationWarning, stacklevel=4)
    with y.device.create_context():
        return y.xp.full_like(array, value)


def _other_outputs(node: "VariableNode") -> list[tuple["Variable", "VariableNode", Any]]:
    """The other outputs of a node's creator that have a gradient, from which backward starts too."""
    creator: Any = node.creator_node
    others = (reference() for reference in creator.outputs)
    variables = (y.get_variable_or_none() for y in others if y not in (None, node) and y.creator_node is creator)
    return [(y, y.node, y._grad) for y in variables if y is not None and y._grad is not None]


def _between(outputs: Sequence["Variable"], targets: set["VariableNode"]) -> set["VariableNode"]:
    """The nodes that lie on a path from a target to an output."""
    users = collections.defaultdict(list)
    pending, seen = [y.creator_node for y in outputs], set()
    while pending:
        function = pending.pop()
        if function is None or function in seen:
            continue
        if not function._differentiable_:
            function.backward((), ())  # Raises.
        seen.add(function)
        for node in function.inputs or ():
            if node.requires_grad:
                users[node].append(function)
                pending.append(node.creator_node)

    found, frontier = set(targets), list(targets)
    while frontier:
        for function in users.get(frontier.pop(), ()):
            if function in seen:
                seen.remove(function)
                new = [node for reference in function.outputs if (node := reference()) is not None]
                found.update(new)
                frontier += new
    return found


def core_observer() -> Callable[..., None] | None:
    """What a pass of the core must call around each gradient rule, if hooks or debug mode are watching."""
    if not (hook_state.hooks or config.debug):
        return None
    from chainer._graph.core_observer import observe

    return observe


def backprop(
    seeds: Iterable[tuple["VariableNode", Any]],
    differentiable: bool,
    retain_grad: bool,
    loss_scale: float | None = None,
    targets: set["VariableNode"] | None = None,
    wanted: set["VariableNode"] | None = None,
    *,
    stop_at_targets: bool = False,
    direct: bool = True,
) -> dict["VariableNode", Any]:
    """Propagates the seeds' gradients and adds them to the leaves' own.

    With ``targets``, it returns the gradients of those instead, and visits only the nodes in ``wanted``. Unless
    ``direct``, every node's ``backward`` is called.
    """
    direct = direct and not (differentiable or hook_state.hooks or vars(config).get("debug", global_config.debug))
    engine = _core.variable_backprop(direct, bool(retain_grad), wanted, targets, loss_scale)
    if stop_at_targets:
        engine.stop_at_targets()
    with using_config("enable_backprop", differentiable):
        for node, gradient in seeds:
            engine.add(node, gradient)
        return engine.run()
