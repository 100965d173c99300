"""A backward pass on the core that leaves the loss scale in the gradients, as one on NumPy does.

The core divides the scale out before it stores a gradient, so a small float16 one becomes zero on its way to the
float32 master weights.
"""

import contextlib
from collections.abc import Iterable, Iterator

import chainerx
from chainer.variable import Parameter, Variable
from chainerx import _core, is_narrow, widen


def undo_loss_scale(param: Variable) -> None:
    """Divides the gradient, once, by the factor that a scaled backward pass left in it."""
    scale, param._loss_scale = param._loss_scale, None
    if scale is not None and (grad := param.grad) is not None:
        with param.device.create_context():
            # A scale may be too large for float16.
            grad[...] = widen(grad) / scale


def _leaves(array: chainerx.ndarray) -> set[_core.GraphVertex]:
    root = _core.vertex_of(array)
    pending = [] if root is None else [root]
    seen, leaves = set(pending), set()
    while pending:
        vertex = pending.pop()
        if vertex.creator is None:
            leaves.add(vertex)
        else:
            new = {each for each in vertex.creator.inputs if each is not None} - seen
            seen |= new
            pending += new
    return leaves


def _can_keep_scale(loss: Variable, params: list[Parameter], scale: float) -> bool:
    """Whether it is needed, and safe: no one would divide the gradient of a leaf that is not among the parameters."""
    return (
        loss.grad is None
        and any(is_narrow(p.dtype) and getattr(p.update_rule, "_use_fp32_update", False) for p in params)
        and all(param._has_chainerx_array for param in params)
        and all(param._loss_scale == scale or param.grad is None for param in params)
        and _leaves(loss._stored_array_) <= {_core.vertex_of(param._stored_array_) for param in params}
    )


@contextlib.contextmanager
def scaled_backward(loss: Variable, params: Iterable[Parameter], scale: float) -> Iterator[None]:
    """Runs the pass from a loss on the core, for an update in the block. After it, the gradients are the true ones."""
    sized = [param for param in params if param.is_initialized and param.requires_grad]
    if not _can_keep_scale(loss, sized, scale):
        for param in sized:
            if param._has_chainerx_array:
                undo_loss_scale(param)  # Of an earlier pass, whose gradients this one adds to.
        loss.backward(loss_scale=scale)
        yield
        return
    with loss.device.create_context():
        loss.grad = chainerx.full_like(loss.array, scale)
    loss.backward()
    for param in sized:
        param._loss_scale = scale
    try:
        yield
    finally:
        for param in sized:
            undo_loss_scale(param)
