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
    """The update rule of Adam."""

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

    ``alpha`` is the learning rate. ``eta`` multiplies the whole step, including the decoupled weight decay.
    ``amsgrad`` divides by the largest mean square so far. ``adabound`` keeps each element's rate within bounds that
    approach ``final_lr`` at a speed set by ``gamma``.
    """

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

    With ``weight_decay``, which is PyTorch's, a step shrinks the weights by ``eta * alpha * weight_decay``, so the
    decay follows a schedule of ``alpha``. With ``weight_decay_rate`` it shrinks them by ``eta * weight_decay_rate``.
    The other arguments are ``Adam``'s.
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
    """Adam with ``amsgrad=True``."""

    def __init__(
        self, alpha: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-08, eta: float = 1.0
    ) -> None:
        super().__init__(alpha=alpha, beta1=beta1, beta2=beta2, eps=eps, eta=eta, amsgrad=True)


class AdaBound(Adam):
    """Adam with ``adabound=True``."""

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
    """Adam with ``amsgrad=True`` and ``adabound=True``."""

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
