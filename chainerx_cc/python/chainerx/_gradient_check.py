"""Checking gradients against finite differences, element by element."""

from collections.abc import Callable, Sequence

import numpy

from chainerx import _core
from chainerx._core import BackpropId, GradientCheckError, ndarray

_Function = Callable[[list[ndarray]], Sequence[ndarray]]


def _host(array: ndarray) -> numpy.ndarray:
    return _core.to_numpy(array).astype(numpy.float64)


def _gradients(
    outputs: Sequence[ndarray],
    inputs: Sequence[ndarray],
    grad_outputs: Sequence[ndarray],
    backprop_id: BackpropId | None,
    differentiable: bool,
) -> list[ndarray]:
    """The gradient of each input, with zeros for one that is not reached."""
    if len(outputs) != len(grad_outputs):
        raise GradientCheckError(f"there are {len(outputs)} outputs, but {len(grad_outputs)} output gradients")
    pairs = [(y, gy) for y, gy in zip(outputs, grad_outputs) if y.is_backprop_required(backprop_id)]
    grads: Sequence[ndarray | None] = [None] * len(inputs)
    if pairs:
        ys, gys = map(list, zip(*pairs))
        grads = _core.grad(ys, inputs, backprop_id, differentiable, grad_outputs=gys)
    return [_core.full(x.shape, 0, x.dtype, x.device) if gx is None else gx for x, gx in zip(inputs, grads)]


def _differences(objective: Callable[[ndarray], float], x: ndarray, eps: ndarray) -> numpy.ndarray:
    if eps.shape != x.shape:
        raise GradientCheckError(f"an input has shape {x.shape}, but its eps has {eps.shape}")
    centre, steps, slopes = _core.to_numpy(x), _host(eps), numpy.empty(x.shape)
    for index in numpy.ndindex(x.shape):
        low, high = centre.copy(), centre.copy()
        low[index] -= steps[index]
        high[index] += steps[index]
        run = float(high[index]) - float(low[index])  # not 2 * eps: the ends are rounded
        if run == 0:
            raise GradientCheckError(f"eps={steps[index]} is too small to change {centre[index]} in {x.dtype}")
        slopes[index] = (objective(_core.from_numpy(high, x.device)) - objective(_core.from_numpy(low, x.device))) / run
    return slopes


def check_backward(
    func: _Function,
    inputs: Sequence[ndarray],
    grad_outputs: Sequence[ndarray],
    eps: Sequence[ndarray],
    atol: float = 1e-5,
    rtol: float = 1e-4,
    backprop_id: BackpropId | None = None,
) -> None:
    """Raises GradientCheckError unless the gradients of ``func(inputs)`` agree with central differences.

    The inputs that require a gradient are checked, and none is changed. ``eps`` has an array of steps for each input.
    """
    if len(eps) != len(inputs):
        raise GradientCheckError(f"there are {len(inputs)} inputs, but {len(eps)} arrays in eps")
    checked = [i for i, x in enumerate(inputs) if x.is_backprop_required(backprop_id)]
    if not checked:
        raise GradientCheckError("no input requires a gradient, so there is nothing to check")

    def leaves(arrays: Sequence[ndarray]) -> list[ndarray]:
        views = [x.as_grad_stopped() for x in arrays]
        return [x.require_grad(backprop_id) if i in checked else x for i, x in enumerate(views)]

    xs, gys = leaves(inputs), [gy.as_grad_stopped() for gy in grad_outputs]
    grads = _gradients(func(xs), [xs[i] for i in checked], gys, backprop_id, False)
    weights = [_host(gy) for gy in gys]

    for i, gx in zip(checked, grads):

        def objective(moved: ndarray, i: int = i) -> float:
            outputs = func(leaves([*inputs[:i], moved, *inputs[i + 1 :]]))
            return sum((_host(y) * weight).sum() for y, weight in zip(outputs, weights))

        numeric = _differences(objective, inputs[i], eps[i])
        if not numpy.allclose(_host(gx), numeric, rtol, atol, equal_nan=True):
            raise GradientCheckError(
                f"the gradient of input {i} is wrong (atol={atol}, rtol={rtol})\n"
                f"by backward:\n{_host(gx)}\nby differences:\n{numeric}"
            )


def check_double_backward(
    func: _Function,
    inputs: Sequence[ndarray],
    grad_outputs: Sequence[ndarray],
    grad_grad_inputs: Sequence[ndarray],
    eps: Sequence[ndarray],
    atol: float = 1e-5,
    rtol: float = 1e-4,
    backprop_id: BackpropId | None = None,
) -> None:
    """``check_backward`` for the backward pass of func, seen as a function of the inputs and the output gradients.

    ``eps`` covers the inputs and then the output gradients.
    """
    count = len(inputs)
    if len(grad_grad_inputs) != count:
        raise GradientCheckError(f"there are {count} inputs, but {len(grad_grad_inputs)} arrays in grad_grad_inputs")
    checked = [i for i, x in enumerate(inputs) if x.is_backprop_required(backprop_id)]

    def first_gradients(arrays: list[ndarray]) -> list[ndarray]:
        return _gradients(func(arrays[:count]), [arrays[i] for i in checked], arrays[count:], backprop_id, True)

    ggxs = [grad_grad_inputs[i] for i in checked]
    check_backward(first_gradients, [*inputs, *grad_outputs], ggxs, eps, atol, rtol, backprop_id)
