"""Adam and its variants."""

import math
import warnings

from chainer.optimizer import Hyperparameter, HyperparameterProxy, UpdateRule
from chainer.optimizers._base import Kernel, Method, Rule, blend
from chainer.types import NdArray, Xp

__all__ = ["AMSBound", "AMSGrad", "AdaBound", "Adam", "AdamRule", "AdamW"]


_NOT_STARTED = "Adam's learning rate is not defined before the first update"


class _CorrectedRate:
    hyperparam: Hyperparameter
    t: int

    @property
    def alpha_t(self) -> float:
        """``alpha`` with the correction for the moments having started at zero."""
        hp, t = self.hyperparam, self.t
        if t == 0:
            raise RuntimeError(_NOT_STARTED)
        return hp.alpha * math.sqrt(1 - hp.beta2**t) / (1 - hp.beta1**t)

    @property
    def lr(self) -> float:
        """The old name of ``alpha_t``. To change the rate, set ``alpha``."""
        warnings.warn("Adam's lr is deprecated: use alpha_t", DeprecationWarning, stacklevel=2)
        return self.alpha_t


class AdamRule(_CorrectedRate, Rule):
    """``Adam`` for one parameter.

    ``alpha``, ``beta1``, ``beta2``, ``eps``, ``eta``, ``weight_decay_rate``, ``amsgrad``, ``adabound``, ``final_lr``
    and ``gamma`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's default.
    """

    _squares_gradient_ = True
    _scales_decay_ = False  # Only AdamW has weight_decay: on Adam it is a mistake that has never had an effect.

    def __init__(
        self,
        parent_hyperparam: Hyperparameter | None = None,
        alpha: float | None = None,
        beta1: float | None = None,
        beta2: float | None = None,
        eps: float | None = None,
        eta: float | None = None,
        weight_decay_rate: float | None = None,
        amsgrad: bool | None = None,
        adabound: bool | None = None,
        final_lr: float | None = None,
        gamma: float | None = None,
    ) -> None:
        self._configure_(
            parent_hyperparam,
            alpha=alpha,
            beta1=beta1,
            beta2=beta2,
            eps=eps,
            eta=eta,
            weight_decay_rate=weight_decay_rate,
            amsgrad=amsgrad,
            adabound=adabound,
            final_lr=final_lr,
            gamma=gamma,
        )
        self.initial_alpha = self.hyperparam.alpha

    @property
    def _state_names_(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("m", "v", "vhat") if self.hyperparam.amsgrad else ("m", "v")

    @property
    def bounds(self) -> tuple[float, float]:
        """AdaBound's limits on the rate. They close in on ``final_lr``, which follows any change of ``alpha``."""
        hp, t = self.hyperparam, self.t
        if t == 0:
            raise RuntimeError(_NOT_STARTED)
        final_lr = hp.final_lr * hp.alpha / self.initial_alpha
        return final_lr * (1 - 1 / (hp.gamma * t + 1)), final_lr * (1 + 1 / (hp.gamma * t))

    @property
    def _decay_(self) -> float:
        """The share of the weights that a step takes away, before ``eta``."""
        hp = self.hyperparam
        return hp.weight_decay_rate + hp.alpha * hp.weight_decay if self._scales_decay_ else hp.weight_decay_rate

    def _kernel_(self) -> Kernel | None:
        hp = self.hyperparam
        if hp.amsgrad or hp.adabound:
            return None
        return "adam", (self.alpha_t, hp.beta1, hp.beta2, hp.eps, hp.eta, self._decay_)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, m, v, *_ = arrays
        blend(m, grad, 1 - hp.beta1)
        blend(v, grad * grad, 1 - hp.beta2)
        if hp.amsgrad:
            peak = arrays[-1]
            peak[...] = xp.maximum(peak, v)
            v = peak
        rate = self.alpha_t / (xp.sqrt(v) + hp.eps)
        if hp.adabound:
            rate = rate.clip(*self.bounds)
        weights -= (rate * m + weights * self._decay_) * hp.eta


class Adam(_CorrectedRate, Method, rule=AdamRule):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    Both start at zero, and step t counts from 1:

        m = beta1 * m + (1 - beta1) * grad
        v = beta2 * v + (1 - beta2) * grad**2
        rate = alpha * sqrt(1 - beta2**t) / (1 - beta1**t) / (sqrt(v) + eps)
        param -= eta * (rate * m + weight_decay_rate * param)

    Args:
        alpha: The learning rate.
        beta1, beta2: The shares of the two running means that a step keeps.
        eps: Keeps the divisor from zero. It is added before v is corrected for its start, and in PyTorch after.
        eta: Multiplies the whole step, including the decay.
        weight_decay_rate: The share of the weights that a step takes away. It is not multiplied by ``alpha``.
        amsgrad: Divides by the largest v so far.
        adabound: Keeps each element's rate within bounds that close in on ``final_lr``.
        final_lr: That last rate. It follows any later change of ``alpha`` in proportion.
        gamma: How fast they close: they are ``1 - 1 / (gamma * t + 1)`` and ``1 + 1 / (gamma * t)`` times ``final_lr``.

    >>> link = L.Linear(1, 1, nobias=True, initialW=1)
    >>> optimizer = chainer.optimizers.Adam(alpha=0.1).setup(link)
    >>> optimizer.update(lambda: F.sum(50 * link.W))
    >>> round(link.W.item(), 4)  # The first step is alpha, whatever the gradient's size.
    0.9
    """

    alpha: float
    beta1: float
    beta2: float
    eps: float
    eta: float
    weight_decay_rate: float
    amsgrad: bool
    adabound: bool
    final_lr: float
    gamma: float

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-08,
        eta: float = 1.0,
        weight_decay_rate: float = 0,
        amsgrad: bool = False,
        adabound: bool = False,
        final_lr: float = 0.1,
        gamma: float = 0.001,
    ) -> None:
        self._configure_(
            alpha=alpha,
            beta1=beta1,
            beta2=beta2,
            eps=eps,
            eta=eta,
            weight_decay_rate=weight_decay_rate,
            amsgrad=amsgrad,
            adabound=adabound,
            final_lr=final_lr,
            gamma=gamma,
        )


class AdamW(Adam):
    """Adam with decoupled weight decay, given in one of two ways. Both are zero by default.

    Args:
        alpha, beta1, beta2, eps, eta: As in ``Adam``.
        weight_decay_rate: A step takes away the share ``eta * weight_decay_rate`` of the weights.
        weight_decay: PyTorch's way: the share is ``eta * alpha * weight_decay``, and so follows a schedule of
            ``alpha``.

    >>> link = L.Linear(1, 1, nobias=True, initialW=1)
    >>> optimizer = chainer.optimizers.AdamW(alpha=0.1, weight_decay=0.5).setup(link)
    >>> optimizer.update(lambda: F.sum(0 * link.W))
    >>> round(link.W.item(), 4)
    0.95
    """

    weight_decay = HyperparameterProxy("weight_decay")

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-08,
        eta: float = 1.0,
        weight_decay_rate: float = 0,
        *,
        weight_decay: float = 0,
    ) -> None:
        if weight_decay < 0:
            raise ValueError(f"weight_decay must not be negative, but is {weight_decay}")
        if weight_decay and weight_decay_rate:
            raise ValueError("give weight_decay, which is multiplied by alpha, or weight_decay_rate, but not both")
        super().__init__(alpha=alpha, beta1=beta1, beta2=beta2, eps=eps, eta=eta, weight_decay_rate=weight_decay_rate)
        self._configure_(**self.hyperparam.get_dict(), weight_decay=weight_decay)

    def create_update_rule(self) -> UpdateRule:
        rule = AdamRule(self.hyperparam)
        rule._scales_decay_ = "weight_decay" in vars(self.hyperparam)  # Older pickles lack it.
        return rule


class AMSGrad(Adam):
    """Adam that divides by the largest mean square so far, as with ``amsgrad=True``.

    ``alpha``, ``beta1``, ``beta2``, ``eps`` and ``eta`` are as in ``Adam``.
    """

    def __init__(
        self, alpha: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-08, eta: float = 1.0
    ) -> None:
        super().__init__(alpha=alpha, beta1=beta1, beta2=beta2, eps=eps, eta=eta, amsgrad=True)


class AdaBound(Adam):
    """Adam whose rates are held between bounds, so that it turns into SGD with momentum, as with ``adabound=True``.

    The rates close in on ``final_lr`` at a speed set by ``gamma``. ``alpha``, ``beta1``, ``beta2``, ``eps`` and ``eta``
    are as in ``Adam``.
    """

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        final_lr: float = 0.1,
        gamma: float = 0.001,
        eps: float = 1e-08,
        eta: float = 1.0,
    ) -> None:
        super().__init__(
            alpha=alpha, beta1=beta1, beta2=beta2, final_lr=final_lr, gamma=gamma, eps=eps, eta=eta, adabound=True
        )


class AMSBound(Adam):
    """``AMSGrad`` with the bounds of ``AdaBound``.

    The rates close in on ``final_lr`` at a speed set by ``gamma``. ``alpha``, ``beta1``, ``beta2``, ``eps`` and ``eta``
    are as in ``Adam``.
    """

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        final_lr: float = 0.1,
        gamma: float = 0.001,
        eps: float = 1e-08,
        eta: float = 1.0,
    ) -> None:
        super().__init__(
            alpha=alpha,
            beta1=beta1,
            beta2=beta2,
            final_lr=final_lr,
            gamma=gamma,
            eps=eps,
            eta=eta,
            amsgrad=True,
            adabound=True,
        )
