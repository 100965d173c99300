"""Regularization and clipping. Each hook acts on the true gradient, whatever the loss scale."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy

from chainer import backend
from chainer.types import DTypeSpec, NdArray, Shape, Xp
from chainer.variable import Variable
from chainerx import _core, is_narrow, widen

__all__ = [
    "GradientClipping", "GradientHardClipping", "GradientLARS", "GradientNoise", "Lasso", "WeightDecay",
    "exponential_decay_noise",
]  # fmt: skip


def _on_device_of(array: NdArray) -> contextlib.AbstractContextManager[Any]:
    return backend.cuda.get_device_from_array(array)  # only CuPy needs to be told


def _sum_of_squares(array: NdArray) -> NdArray:
    with _on_device_of(array):
        flat = widen(array).reshape(-1)
        return flat.dot(flat)


def _norms(arrays: list[NdArray]) -> list[float]:
    with numpy.errstate(over="ignore"):
        sums = [_sum_of_squares(array) for array in arrays]  # all are started before a GPU is waited for
        norms = [math.sqrt(float(total)) for total in sums]
        for index, array in enumerate(arrays):
            if math.isinf(norms[index]):  # exploding gradients are the ones that need clipping
                with _on_device_of(array):
                    if math.isfinite(peak := float(abs(array).max())):
                        norms[index] = peak * math.sqrt(float(_sum_of_squares(array.astype("float64") / peak)))
    return norms


def _gpu_of(arrays: list[NdArray]) -> backend.Device | None:
    """The GPU that holds all the arrays, if one does. Their norms then stay on it, so that the host need not wait."""
    device = backend.get_device_from_array(*arrays[:1])
    on_gpu = device.name.startswith(("cuda", "@cupy"))
    return device if on_gpu and all(map(device.is_array_supported, arrays)) else None


def is_built_in(hook: object) -> bool:
    """Whether calling the hook runs this module's code, which allows for the loss scale and clears no gradient."""
    return getattr(type(hook).__call__, "__module__", None) == __name__


def stage_of(hook: Any) -> Callable[[Any, _core.Batch], None] | None:
    """The hook in a form that acts on all the gradients at once, if it has one that no subclass has changed."""
    return hook._stage_ if type(hook) in (WeightDecay, GradientClipping) else None


def _is_scaled_float16(param: Variable) -> bool:
    return param._loss_scale is not None and param.dtype == numpy.float16


class _ParameterHook:
    timing = "pre"
    call_for_each_param = True

    def __call__(self, rule: Any, param: Variable) -> None:
        if (weights := param.array) is not None and (grad := param.grad) is not None:
            self._apply_(rule, param, weights, grad)

    def _apply_(self, rule: Any, param: Variable, weights: NdArray, grad: NdArray) -> None:
        device, scale = backend.get_device_from_array(grad), param._loss_scale or 1
        with device.create_context():
            true_grad = widen(grad) if scale == 1 else device.xp.asarray(widen(grad) / scale)
            self._change_(device.xp, rule, widen(weights), true_grad)
            if true_grad is grad:
                return
            if _is_scaled_float16(param) and grad.size and float(abs(true_grad).max()) * scale > 65504:
                param._loss_scale, scale = None, 1  # It has grown too large for the scale, and no longer needs it.
            grad[...] = true_grad * scale

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        """Changes grad in place. Both arrays are at least float32."""
        raise NotImplementedError


class WeightDecay(_ParameterHook):
    """L2 regularization: adds ``rate * param`` to each gradient.

    The optimizer then scales it with the rest of the gradient. For decay that Adam does not rescale, use ``AdamW``.

    >>> link = L.Linear(1, 1, nobias=True, initialW=1)
    >>> optimizer = chainer.optimizers.SGD(lr=1).setup(link)
    >>> optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(0.25))
    >>> optimizer.update(lambda: F.sum(0 * link.W))
    >>> link.W.item()
    0.75
    """

    name = "WeightDecay"

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _apply_(self, rule: Any, param: Variable, weights: NdArray, grad: NdArray) -> None:
        if _is_scaled_float16(param):
            super()._apply_(rule, param, weights, grad)
        else:  # With the roles swapped: one pass, no temporary.
            _core.optimizer_step("sgd", grad, weights, (), -self.rate * (param._loss_scale or 1))

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad += weights * self.rate

    def _stage_(self, opt: Any, batch: _core.Batch) -> None:
        batch.decay(self.rate)


class Lasso(_ParameterHook):
    """L1 regularization: adds ``rate * sign(param)`` to each gradient."""

    name = "Lasso"

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad += xp.sign(weights) * self.rate


class GradientHardClipping(_ParameterHook):
    """Limits each element of each gradient to the range from ``lower_bound`` to ``upper_bound``."""

    name = "GradientHardClipping"

    def __init__(self, lower_bound: float, upper_bound: float) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad[...] = grad.clip(self.lower_bound, self.upper_bound)


class GradientLARS(_ParameterHook):
    """Layer-wise adaptive rate scaling: adds weight decay, and scales each gradient to the size of its parameter.

        grad = (grad + weight_decay * param) * norm(param) / (norm(grad) + weight_decay * norm(param) + eps)

    Args:
        threshold: A parameter whose L2 norm is no larger gets the decay, but no scaling.
        weight_decay: The rate of the decay. Use it in place of a ``WeightDecay`` hook.
        eps: Keeps the divisor from zero.
    """

    name = "GradientLARS"

    def __init__(self, threshold: float = 1e-2, weight_decay: float = 0.0, eps: float = 1e-9) -> None:
        self.threshold = threshold
        self.weight_decay = weight_decay
        self.eps = eps

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        rate: Any
        if _gpu_of([weights, grad]):
            size, grad_size = (xp.sqrt(_sum_of_squares(array.astype("float64"))) for array in (weights, grad))
            rate = xp.where(size > self.threshold, size / (grad_size + self.weight_decay * size + self.eps), 1.0)
        else:
            size, grad_size = _norms([weights, grad])
            rate = size / (grad_size + self.weight_decay * size + self.eps) if size > self.threshold else 1.0
        grad += weights * self.weight_decay
        grad *= rate


def exponential_decay_noise(xp: Xp, shape: Shape, dtype: DTypeSpec, hook: "GradientNoise", opt: Any) -> NdArray:
    """Normal noise of variance ``hook.eta / (1 + opt.t) ** 0.55``."""
    deviation = math.sqrt(hook.eta / (1 + opt.t) ** 0.55)
    return xp.asarray(numpy.random.normal(0, deviation, shape).astype(dtype))


class GradientNoise(_ParameterHook):
    """Adds noise to each gradient: by default normal, of variance ``eta / (1 + t) ** 0.55`` at step t.

    ``noise_func(xp, shape, dtype, hook, rule)`` gives the noise, from this hook and the parameter's update rule.
    """

    name = "GradientNoise"

    def __init__(self, eta: float, noise_func: Callable[..., NdArray] = exponential_decay_noise) -> None:
        self.eta = eta
        self.noise_func = noise_func

    def _change_(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        if rule is None and self.noise_func is exponential_decay_noise:
            return  # The parameter is not being trained, and has no count of steps.
        grad += backend.get_device_from_array(grad).send(self.noise_func(xp, grad.shape, grad.dtype, self, rule))


class GradientClipping:
    """Scales all gradients down together, so that their joint L2 norm is at most ``threshold``.

    >>> link = L.Linear(2, 1, nobias=True, initialW=0)
    >>> optimizer = chainer.optimizers.SGD(lr=1).setup(link)
    >>> optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(5))
    >>> optimizer.update(lambda: F.sum(link(np.array([[6, 8]], np.float32))))
    >>> link.W.array.tolist()
    [[-3.0, -4.0]]
    """

    name = "GradientClipping"
    timing = "pre"

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold

    def __call__(self, opt: Any) -> None:
        params = {id(p): p for p in opt.target.params(False) if p.requires_grad and p.grad is not None}.values()
        grads = [param.grad for param in params]
        scales = [param._loss_scale or 1 for param in params]
        if gpu := _gpu_of(grads):
            with gpu.create_context():
                self._clip_on_gpu_(gpu.xp, grads, scales)
            return
        norm = math.hypot(*(size / scale for size, scale in zip(_norms(grads), scales)))
        if norm > self.threshold:
            factor = self.threshold / norm
            for grad in grads:
                with _on_device_of(grad):
                    if is_narrow(grad.dtype):  # the factor may be too small for the gradient's dtype
                        grad[...] = widen(grad) * factor
                    elif factor < 1e-37:
                        grad[...] = grad.astype("float64") * factor
                    else:
                        grad *= factor

    def _stage_(self, opt: Any, batch: _core.Batch) -> None:
        if batch.clip_on_device(self.threshold):
            return
        norm = batch.norm()
        if math.isinf(norm):  # It may only be that the squares overflowed.
            self(opt)
        elif norm > self.threshold:
            batch.scale(self.threshold / norm)

    def _clip_on_gpu_(self, xp: Xp, grads: list[NdArray], scales: list[float]) -> None:
        norm = xp.sqrt(sum(_sum_of_squares(grad.astype("float64")) / scale**2 for grad, scale in zip(grads, scales)))
        factor = xp.where(norm > self.threshold, self.threshold / norm, 1.0)
        for grad in grads:
            grad *= factor
