"""Methods that scale each element's step by the history of its gradient."""

from chainer.optimizer import Hyperparameter
from chainer.optimizers._base import Kernel, Method, Rule, blend
from chainer.types import NdArray, Xp
from chainer.variable import Variable

__all__ = [
    "MSVAG",
    "SMORMS3",
    "AdaDelta",
    "AdaDeltaRule",
    "AdaGrad",
    "AdaGradRule",
    "MSVAGRule",
    "RMSprop",
    "RMSpropGraves",
    "RMSpropGravesRule",
    "RMSpropRule",
    "SMORMS3Rule",
]


class AdaGradRule(Rule):
    """``AdaGrad`` for one parameter.

    ``lr`` and ``eps`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's default.
    """

    _state_names_ = ("h",)

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, eps: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, eps=eps)

    def _kernel_(self) -> Kernel | None:
        return "adagrad", (self.hyperparam.lr, self.hyperparam.eps)


class AdaGrad(Method, rule=AdaGradRule):
    """Divides each step by the root of the sum of all squared gradients so far.

        h += grad**2
        param -= lr * grad / (sqrt(h) + eps)

    Args:
        lr: The learning rate.
        eps: Keeps the divisor from zero.
    """

    lr: float
    eps: float

    def __init__(self, lr: float = 0.001, eps: float = 1e-08) -> None:
        self._configure_(lr=lr, eps=eps)


class AdaDeltaRule(Rule):
    """``AdaDelta`` for one parameter.

    ``rho`` and ``eps`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's
    default.
    """

    _state_names_ = ("msg", "msdx")
    _squares_gradient_ = True

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, rho: float | None = None, eps: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, rho=rho, eps=eps)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, mean_square, mean_square_step = arrays
        blend(mean_square, grad * grad, 1 - hp.rho)
        step = xp.sqrt((mean_square_step + hp.eps) / (mean_square + hp.eps)) * grad
        blend(mean_square_step, step * step, 1 - hp.rho)
        weights -= step


class AdaDelta(Method, rule=AdaDeltaRule):
    """Scales each step by the running size of past steps over that of past gradients, so it needs no rate.

        msg = rho * msg + (1 - rho) * grad**2
        step = sqrt((msdx + eps) / (msg + eps)) * grad
        msdx = rho * msdx + (1 - rho) * step**2
        param -= step

    Args:
        rho: The share of the running means that a step keeps. They start at zero.
        eps: Keeps the divisor from zero, and sets the size of the first steps.
    """

    rho: float
    eps: float

    def __init__(self, rho: float = 0.95, eps: float = 1e-06) -> None:
        self._configure_(rho=rho, eps=eps)


class RMSpropRule(Rule):
    """``RMSprop`` for one parameter.

    ``lr``, ``alpha``, ``eps`` and ``eps_inside_sqrt`` are as there. If None, each comes from ``parent_hyperparam``, or
    else is the optimizer's default.
    """

    _state_names_ = ("ms",)
    _squares_gradient_ = True

    def __init__(
        self,
        parent_hyperparam: Hyperparameter | None = None,
        lr: float | None = None,
        alpha: float | None = None,
        eps: float | None = None,
        eps_inside_sqrt: bool | None = None,
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, alpha=alpha, eps=eps, eps_inside_sqrt=eps_inside_sqrt)

    def _kernel_(self) -> Kernel | None:
        hp = self.hyperparam
        return None if hp.eps_inside_sqrt else ("rmsprop", (hp.lr, hp.alpha, hp.eps))

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, mean_square = arrays
        blend(mean_square, grad * grad, 1 - hp.alpha)
        weights -= grad * hp.lr / xp.sqrt(mean_square + hp.eps)


class RMSprop(Method, rule=RMSpropRule):
    """Divides each step by the root of a running mean of squared gradients.

        ms = alpha * ms + (1 - alpha) * grad**2
        param -= lr * grad / (sqrt(ms) + eps)

    Args:
        lr: The learning rate.
        alpha: The share of the running mean that a step keeps. It starts at zero.
        eps: Keeps the divisor from zero.
        eps_inside_sqrt: Divides by ``sqrt(ms + eps)`` instead.
    """

    lr: float
    alpha: float
    eps: float
    eps_inside_sqrt: bool

    def __init__(
        self, lr: float = 0.01, alpha: float = 0.99, eps: float = 1e-08, eps_inside_sqrt: bool = False
    ) -> None:
        self._configure_(lr=lr, alpha=alpha, eps=eps, eps_inside_sqrt=eps_inside_sqrt)


class RMSpropGravesRule(Rule):
    """``RMSpropGraves`` for one parameter.

    ``lr``, ``alpha``, ``momentum`` and ``eps`` are as there. If None, each comes from ``parent_hyperparam``, or else is
    the optimizer's default.
    """

    _state_names_ = ("n", "g", "delta")
    _squares_gradient_ = True

    def __init__(
        self,
        parent_hyperparam: Hyperparameter | None = None,
        lr: float | None = None,
        alpha: float | None = None,
        momentum: float | None = None,
        eps: float | None = None,
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, alpha=alpha, momentum=momentum, eps=eps)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, mean_square, mean, delta = arrays
        blend(mean_square, grad * grad, 1 - hp.alpha)
        blend(mean, grad, 1 - hp.alpha)
        variance = xp.maximum(mean_square - mean * mean, 0)  # rounding can take it below zero
        delta *= hp.momentum
        delta -= grad * hp.lr / xp.sqrt(variance + hp.eps)
        weights += delta


class RMSpropGraves(Method, rule=RMSpropGravesRule):
    """Graves's RMSprop: it divides by the running standard deviation of the gradient, and has momentum.

        n = alpha * n + (1 - alpha) * grad**2
        g = alpha * g + (1 - alpha) * grad
        delta = momentum * delta - lr * grad / sqrt(n - g**2 + eps)
        param += delta

    Args:
        lr: The learning rate.
        alpha: The share of the running means that a step keeps. They start at zero.
        momentum: The share of the last step that is repeated.
        eps: Keeps the divisor from zero.
    """

    lr: float
    alpha: float
    momentum: float
    eps: float

    def __init__(self, lr: float = 0.0001, alpha: float = 0.95, momentum: float = 0.9, eps: float = 0.0001) -> None:
        self._configure_(lr=lr, alpha=alpha, momentum=momentum, eps=eps)


class SMORMS3Rule(Rule):
    """``SMORMS3`` for one parameter.

    ``lr`` and ``eps`` are as there. If None, each comes from ``parent_hyperparam``, or else is the optimizer's default.
    """

    _state_names_ = ("mem", "g", "g2")
    _squares_gradient_ = True

    def __init__(
        self, parent_hyperparam: Hyperparameter | None = None, lr: float | None = None, eps: float | None = None
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, eps=eps)

    def init_state(self, param: Variable) -> None:
        super().init_state(param)
        self.state["mem"].fill(1)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, memory, mean, mean_square = arrays
        rate = 1 / (memory + 1)
        blend(mean, grad, rate)
        blend(mean_square, grad * grad, rate)
        steadiness = mean * mean / (mean_square + hp.eps)
        weights -= grad * xp.minimum(steadiness, hp.lr) / (xp.sqrt(mean_square) + hp.eps)
        memory *= 1 - steadiness
        memory += 1


class SMORMS3(Method, rule=SMORMS3Rule):
    """RMSprop with a memory for each element, which shortens, as the step grows, while its gradient is steady.

        r = 1 / (mem + 1)
        g = (1 - r) * g + r * grad
        g2 = (1 - r) * g2 + r * grad**2
        s = g**2 / (g2 + eps)
        param -= min(s, lr) * grad / (sqrt(g2) + eps)
        mem = 1 + mem * (1 - s)

    Args:
        lr: The largest learning rate.
        eps: Keeps the divisors from zero.
    """

    lr: float
    eps: float

    def __init__(self, lr: float = 0.001, eps: float = 1e-16) -> None:
        self._configure_(lr=lr, eps=eps)


class MSVAGRule(Rule):
    """``MSVAG`` for one parameter.

    ``lr``, ``beta``, ``eta`` and ``weight_decay_rate`` are as there. If None, each comes from ``parent_hyperparam``, or
    else is the optimizer's default.
    """

    _state_names_ = ("m", "v")
    _squares_gradient_ = True

    def __init__(
        self,
        parent_hyperparam: Hyperparameter | None = None,
        lr: float | None = None,
        beta: float | None = None,
        eta: float | None = None,
        weight_decay_rate: float | None = None,
    ) -> None:
        self._configure_(parent_hyperparam, lr=lr, beta=beta, eta=eta, weight_decay_rate=weight_decay_rate)

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: NdArray) -> None:
        weights, grad, m, v = arrays
        blend(m, grad, 1 - hp.beta)
        blend(v, grad * grad, 1 - hp.beta)
        decayed = hp.beta**self.t
        mean, mean_square = m / (1 - decayed), v / (1 - decayed)
        # The variance of the running mean, as a share of one gradient's. It is 1 at the first step.
        share = min((1 - hp.beta) * (1 + decayed) / ((1 + hp.beta) * (1 - decayed)), 0.9999)
        signal = mean * mean
        total = signal + xp.maximum(mean_square - signal, 0) * (share / (1 - share))
        trust = signal / xp.where(total == 0, 1, total)
        weights -= (mean * trust * hp.lr + weights * hp.weight_decay_rate) * hp.eta


class MSVAG(Method, rule=MSVAGRule):
    """Momentum with each element's step shortened by the estimated variance of its gradient.

    With m the running mean of the gradient, corrected for its start at zero, and s the estimated variance of that mean:

        param -= eta * (lr * m * m**2 / (m**2 + s) + weight_decay_rate * param)

    Args:
        lr: The learning rate.
        beta: The share of the running means, of the gradient and of its square, that a step keeps.
        eta: Multiplies the whole step, including the decay.
        weight_decay_rate: The share of the weights that a step takes away. It is not multiplied by ``lr``.
    """

    lr: float
    beta: float
    eta: float
    weight_decay_rate: float

    def __init__(self, lr: float = 0.1, beta: float = 0.9, eta: float = 1.0, weight_decay_rate: float = 0) -> None:
        self._configure_(lr=lr, beta=beta, eta=eta, weight_decay_rate=weight_decay_rate)
