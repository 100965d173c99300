"""Shows the core's backward pass to function hooks and to debug mode."""

from collections.abc import Callable, Sequence
from typing import Any

from chainer._graph.core_nodes import own_labels
from chainer._graph.debug import check_finite
from chainer.builtin import BuiltinNode
from chainer.configuration import config
from chainer.function_node import FunctionNode


class _Operation(FunctionNode):
    """Stands for an operation of the core that was recorded while nothing observed, and so has no node in Python."""

    def __init__(self, name: str) -> None:
        kinds = [kind for kind in BuiltinNode.__subclasses__() if "_spec_" in vars(kind) and kind._spec_.name == name]
        self.name = kinds[0].__name__ if kinds else name.title().replace("_", "")

    @property
    def label(self) -> str:
        return self.name

    _impl_name = label


def observe(name: str, xs: Sequence[Any], gys: Sequence[Any], run: Callable[[], Sequence[Any]]) -> None:
    """Runs one gradient rule between the hooks."""
    if name in own_labels:
        run()
        return
    node = _Operation(name)
    in_data, out_grad = (tuple(None if a is None else a.as_grad_stopped() for a in arrays) for arrays in (xs, gys))
    hooks = node._hooks_()
    for hook in hooks:
        hook.backward_preprocess(node, in_data, out_grad)
    gxs = run()
    if config.debug:
        check_finite(node.label, "backward", (*in_data, *out_grad), gxs)
    for hook in hooks:
        hook._see_results_(node, out_grad, gxs)
        hook.backward_postprocess(node, in_data, out_grad)
