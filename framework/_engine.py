"""Runs the extension's backward pass over the graph of VariableNodes and FunctionNodes."""

from collections.abc import Callable, Iterable
from typing import Any

from chainer._variable_node import VariableNode
from chainer.configuration import config, global_config, using_config
from chainer.function_hook import hook_state
from chainerx import _core


def core_observer() -> Callable[..., None] | None:
    """What a pass of the core must call around each gradient rule, if hooks or debug mode are watching."""
    if not (hook_state.hooks or config.debug):
        return None
    from chainer._core_observer import observe

    return observe


def backprop(
    seeds: Iterable[tuple[VariableNode, Any]],
    differentiable: bool,
    retain_grad: bool,
    loss_scale: float | None = None,
    targets: set[VariableNode] | None = None,
    wanted: set[VariableNode] | None = None,
    *,
    stop_at_targets: bool = False,
    direct: bool = True,
) -> dict[VariableNode, Any]:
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
