"""Regularization and clipping. Each hook acts on the true gradient, whatever the loss scale."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from chainer import backend
from chainer.types import DTypeSpec, NdArray, Shape, Xp
from chainer.variable import Variable

__all__ = [
    "GradientClipping", "GradientHardClipping", "GradientLARS", "GradientNoise", "Lasso", "WeightDecay",
    "exponential_decay_noise",
]  # fmt: skip


def _widen(array: NdArray) -> NdArray:
    return array.astype("float32") if array.dtype == numpy.float16 else array


def _norm(array: NdArray) -> float:
    flat = _widen(array).reshape(-1)
    squares = float(flat.dot(flat))
    if math.isinf(squares) and flat.dtype != numpy.float64:  # exploding gradients are the ones that need clipping
        return _norm(flat.astype("float64"))
    return math.sqrt(squares)


class ScaleAwareHook:
    """A hook that can be given gradients which still carry the loss scale."""

    timing = "pre"

    @property
    def is_scale_aware(self) -> bool:
        """False once a subclass from elsewhere has replaced the call."""
        return type(self).__call__.__module__ == __name__


class _ParameterHook(ScaleAwareHook):
    call_for_each_param = True

    def __call__(self, rule: Any, param: Variable) -> None:
        if param.array is None or (grad := param.grad) is None:
            return
        device, scale = param.device, param._loss_scale
        with device.create_context():
            true_grad = _widen(grad) if scale is None else device.xp.asarray(_widen(grad) / scale)
            self._change(device.xp, rule, _widen(param.array), true_grad)
            if true_grad is not grad:
                grad[...] = true_grad * (scale or 1)

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        """Changes grad in place. Both arrays are at least float32."""
        raise NotImplementedError


class WeightDecay(_ParameterHook):
    """L2 regularization: adds ``rate * param`` to each gradient."""

    name = "WeightDecay"

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad += weights * self.rate


class Lasso(_ParameterHook):
    """L1 regularization: adds ``rate * sign(param)`` to each gradient."""

    name = "Lasso"

    def __init__(self, rate: float) -> None:
        self.rate = rate

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad += xp.sign(weights) * self.rate


class GradientHardClipping(_ParameterHook):
    """Limits each element of each gradient to a range."""

    name = "GradientHardClipping"

    def __init__(self, lower_bound: float, upper_bound: float) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad[...] = grad.clip(self.lower_bound, self.upper_bound)


class GradientLARS(_ParameterHook):
    """Layer-wise adaptive rate scaling: adds weight decay, and scales each gradient to the size of its parameter.

    The factor is ``|param| / (|grad| + weight_decay * |param| + eps)``, or 1 while ``|param| <= threshold``.
    """

    name = "GradientLARS"

    def __init__(self, threshold: float = 1e-2, weight_decay: float = 0.0, eps: float = 1e-9) -> None:
        self.threshold = threshold
        self.weight_decay = weight_decay
        self.eps = eps

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        size = _norm(weights)
        rate = size / (_norm(grad) + self.weight_decay * size + self.eps) if size > self.threshold else 1.0
        grad += weights * self.weight_decay
        grad *= rate


def exponential_decay_noise(xp: Xp, shape: Shape, dtype: DTypeSpec, hook: "GradientNoise", opt: Any) -> NdArray:
    """Normal noise of variance ``hook.eta / (1 + opt.t) ** 0.55``."""
    deviation = math.sqrt(hook.eta / (1 + opt.t) ** 0.55)
    return xp.asarray(numpy.random.normal(0, deviation, shape).astype(dtype))


class GradientNoise(_ParameterHook):
    """Adds ``noise_func(xp, shape, dtype, hook, rule)`` to each gradient."""

    name = "GradientNoise"

    def __init__(self, eta: float, noise_func: Callable[..., NdArray] = exponential_decay_noise) -> None:
        self.eta = eta
        self.noise_func = noise_func

    def _change(self, xp: Xp, rule: Any, weights: NdArray, grad: NdArray) -> None:
        grad += backend.get_device_from_array(grad).send(self.noise_func(xp, grad.shape, grad.dtype, self, rule))


class GradientClipping(ScaleAwareHook):
    """Scales all gradients down together, so that their joint L2 norm is at most ``threshold``."""

    name = "GradientClipping"

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold

    def __call__(self, opt: Any) -> None:
        params = {id(param): param for param in opt.target.params(False) if param.grad is not None}.values()
        norms = []
        for param in params:
            with param.device.create_context(), numpy.errstate(over="ignore"):
                norms.append(_norm(param.grad) / (param._loss_scale or 1))
        norm = math.hypot(*norms)
        if norm > self.threshold:
            for param in params:
                with param.device.create_context():
                    param.grad[...] = _widen(param.grad) * (self.threshold / norm)
