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
    """``SGD`` for one parameter.

    ``lr`` is as there. If None, it comes from ``parent_hyperparam``, or else is the optimizer's default.
    """

    def __init__(self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None) -> None:
        self._configure_(parent_hyperparam, lr=lr)

    def _kernel_(self) -> Kernel | None:
        return "sgd", (self.hyperparam.lr,)


class SGD(Method, rule=SGDRule):
    """Stochastic gradient descent with the learning rate ``lr``: ``param -= lr * grad``.

    >>> link = L.Linear(1, 1, nobias=True, initialW=1)
    >>> optimizer = chainer.optimizers.SGD(lr=0.25).setup(link)
    >>> optimizer.update(lambda: F.sum(2 * link.W))
    >>> link.W.item()
    0.5
    """

    lr: float

    def __init__(self, lr: float = 0.01) -> None:
        self._configure_(lr=lr)


class MomentumSGDRule(Rule):
    """``MomentumSGD`` for one parameter.

    ``lr`` and ``momentum`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's
    default.
    """

    _state_names_ = ("v",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, momentum: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, momentum=momentum)

    def _kernel_(self) -> Kernel | None:
        return "momentum", (self.hyperparam.lr, self.hyperparam.momentum)


class MomentumSGD(Method, rule=MomentumSGDRule):
    """SGD that steps along a velocity, which starts at zero.

        v = momentum * v - lr * grad
        param += v

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that a step keeps.

    >>> link = L.Linear(1, 1, nobias=True, initialW=1)
    >>> optimizer = chainer.optimizers.MomentumSGD(lr=0.25, momentum=0.5).setup(link)
    >>> for _ in range(2):
    ...     optimizer.update(lambda: F.sum(link.W))
    >>> link.W.item()  # 1 - 0.25 - 0.375
    0.375
    """

    lr: float
    momentum: float

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)


class CorrectedMomentumSGDRule(Rule):
    """``CorrectedMomentumSGD`` for one parameter.

    ``lr`` and ``momentum`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's
    default.
    """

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
    """``MomentumSGD`` with the rate outside the velocity, so that a change of rate acts at once.

        v = momentum * v - grad
        param += lr * v

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that a step keeps.
    """

    lr: float
    momentum: float

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)


class NesterovAGRule(Rule):
    """``NesterovAG`` for one parameter.

    ``lr`` and ``momentum`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's
    default.
    """

    _state_names_ = ("v",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, momentum: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, momentum=momentum)

    def _kernel_(self) -> Kernel | None:
        return "nesterov", (self.hyperparam.lr, self.hyperparam.momentum)


class NesterovAG(Method, rule=NesterovAGRule):
    """Nesterov's accelerated gradient: ``MomentumSGD`` that looks one step ahead.

        v = momentum * v - lr * grad
        param += momentum**2 * v - (1 + momentum) * lr * grad

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that a step keeps.
    """

    lr: float
    momentum: float

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self._configure_(lr=lr, momentum=momentum)
