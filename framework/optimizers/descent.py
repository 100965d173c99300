"""Stochastic gradient descent, plain and with momentum."""

from chainer.optimizer import Hyperparameter
from chainer.optimizers._base import Kernel, Method, Rule
from chainer.types import NdArray, Xp

__all__ = [
    "SGD",
    "CorrectedMomentumSGD",
    "CorrectedMomentumSGDRule",
    "MomentumSGD",
    "MomentumSGDRule",
    "NesterovAG",
    "NesterovAGRule",
    "SGDRule",
]


class SGDRule(Rule):
    """The update rule of SGD."""

    def __init__(self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None) -> None:
        self._configure_(parent_hyperparam, lr=lr)

    def _kernel_(self) -> Kernel | None:
        return "sgd", (self.hyperparam.lr,)


class SGD(Method, rule=SGDRule):
    """Stochastic gradient descent: ``param -= lr * grad``."""

    def __init__(self, lr: float = 0.01) -> None:
        self._configure_(lr=lr)


class MomentumSGDRule(Rule):
    """The update rule of MomentumSGD."""

    _state_names_ = ("v",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, momentum: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, momentum=momentum)

    def _kernel_(self) -> Kernel | None:
        return "momentum", (self.hyperparam.lr, self.hyperparam.momentum)


class MomentumSGD(Method, rule=MomentumSGDRule):
    """SGD with momentum: ``v = momentum * v - lr * grad``, then ``param += v``."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)


class CorrectedMomentumSGDRule(Rule):
    """The update rule of CorrectedMomentumSGD."""

    _state_names_ = ("v",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, momentum: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, momentum=momentum)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, v = arrays
        v *= hp.momentum
        v -= grad
        weights += v * hp.lr


class CorrectedMomentumSGD(Method, rule=CorrectedMomentumSGDRule):
    """Momentum that follows a change of ``lr`` at once: ``v = momentum * v - grad``, then ``param += lr * v``."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)


class NesterovAGRule(Rule):
    """The update rule of NesterovAG."""

    _state_names_ = ("v",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, momentum: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, momentum=momentum)

    def _kernel_(self) -> Kernel | None:
        return "nesterov", (self.hyperparam.lr, self.hyperparam.momentum)


class NesterovAG(Method, rule=NesterovAGRule):
    """Nesterov's accelerated gradient.

    ``v = momentum * v - lr * grad``, then ``param += momentum**2 * v - (1 + momentum) * lr * grad``.
    """

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)
