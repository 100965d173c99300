"""Limited-memory BFGS."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy

from chainer import backend
from chainer.link import Link
from chainer.optimizer import Hook, Hooks, Hyperparameter, HyperparameterProxy, Optimizer, UpdateRule
from chainer.optimizer_hooks import WeightDecay
from chainer.optimizers._line_search import Point, strong_wolfe
from chainer.serializer import AbstractSerializer, Deserializer, serialize_json
from chainer.types import NdArray
from chainer.variable import Parameter, Variable
from chainerx import is_narrow

__all__ = ["LBFGS"]

_HOST = backend.CpuDevice()


class _Switch(UpdateRule):
    """Holds ``enabled`` for a parameter that has no other optimizer's rule."""

    def update_core(self, param: Variable) -> None:
        raise RuntimeError("LBFGS moves all the parameters together: call its update(lossfun, *args)")


def _trained(target: Link) -> dict[str, Parameter]:
    """The parameters that have values and are not frozen, by path; a tied one under its first."""
    found: dict[int, tuple[str, Parameter]] = {}
    for path, param in target.namedparams(False):
        rule = param.update_rule
        if rule is None or not rule.enabled or not param.requires_grad:
            continue
        if rule._hooks_ and (rule._hooks_.at("pre") or rule._hooks_.at("post")):
            raise RuntimeError(f"LBFGS does not run update rules, so it cannot run the hooks on that of {path}")
        if is_narrow(param.dtype):
            raise TypeError(f"LBFGS needs float32 or float64 parameters, but {path} is {param.dtype}")
        found.setdefault(id(param._data), (path, param))
    return dict(found.values())


class _Objective:
    """The loss as a function of one vector on the host. Making it evaluates the loss at the present weights."""

    def __init__(self, target: Link, lossfun: Callable[[], Variable], decay: float) -> None:
        self._target, self._lossfun, self._decay = target, lossfun, decay
        loss = self._backward()  # This gives lazy parameters their values.
        self.params = _trained(target)
        self._dtype = numpy.result_type(numpy.float32, *{param.dtype for param in self.params.values()})
        self._held = self._vector(lambda param: param.array)
        self.start = self._point(loss)

    def __call__(self, x: numpy.ndarray) -> Point:
        self.move_to(x)
        return self._point(self._backward())

    def move_to(self, x: numpy.ndarray) -> None:
        if x is self._held:
            return
        self._held, offset = x, 0
        for param in self.params.values():
            values = x[offset : offset + param.size].reshape(param.shape)
            backend.copyto(param.array, values.astype(param.dtype, copy=False))
            offset += param.size

    def _backward(self) -> float:
        loss = self._lossfun()
        if getattr(loss, "size", None) != 1 or not hasattr(loss, "backward"):
            given = f"one of shape {loss.shape}" if isinstance(loss, Variable) else type(loss).__name__
            raise TypeError(f"LBFGS needs a loss function that returns a Variable with one element, not {given}")
        self._target.cleargrads()
        loss.backward()
        return float(loss.item())

    def _vector(self, array_of: Callable[[Parameter], NdArray | None]) -> numpy.ndarray:
        parts = [numpy.zeros(0, self._dtype)]
        for param in self.params.values():
            array = array_of(param)
            parts.append(numpy.zeros(param.size, self._dtype) if array is None else _HOST.send(array).ravel())
        return numpy.concatenate(parts)

    def _point(self, loss: float) -> Point:
        x, gradient = self._held, self._vector(lambda param: param.grad)
        if self._decay:
            return Point(x, loss + self._decay / 2 * float(x @ x), gradient + self._decay * x)
        return Point(x, loss, gradient)


class LBFGS(Optimizer):
    """Limited-memory BFGS with a strong Wolfe line search, for smooth losses over a whole batch.

    ``update(lossfun, *args)`` evaluates the loss several times, so it must give the same value for the same weights:
    no dropout. ``loss`` is then the value at the new weights. Parameters are float32 or float64, and frozen ones stay
    as they are. The rules of an optimizer that was set up before are left in place, so the two can take turns.

    Of the hooks that run before an update it takes only ``WeightDecay``, whose penalty it adds to the loss: any other
    would make the gradient disagree with the loss. Those that run after an update are all welcome.

    Args:
        lr: The first step that each search tries, as a multiple of the quasi-Newton step.
        max_iter: The most searches in one update.
        history_size: How many past steps are kept. Each takes twice the parameters' memory, on the host.
        tolerance_grad: An update ends when no element of the gradient is larger than this.
        tolerance_change: It also ends after a search that changed the loss, or every weight, by less than this.

    >>> link = L.Linear(1, 1)
    >>> x = np.array([[0], [1], [2]], np.float32)
    >>> optimizer = chainer.optimizers.LBFGS().setup(link)
    >>> optimizer.update(lambda: F.mean_squared_error(link(x), 2 * x + 1))
    >>> round(link.W.item(), 3), round(link.b.item(), 3)
    (2.0, 1.0)
    """

    lr = HyperparameterProxy("lr")
    max_iter = HyperparameterProxy("max_iter")
    history_size = HyperparameterProxy("history_size")
    tolerance_grad = HyperparameterProxy("tolerance_grad")
    tolerance_change = HyperparameterProxy("tolerance_change")

    def __init__(
        self,
        lr: float = 1.0,
        max_iter: int = 20,
        *,
        history_size: int = 100,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
    ) -> None:
        self.hyperparam = Hyperparameter()
        self.lr, self.max_iter, self.history_size = lr, max_iter, history_size
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self._check_hyperparameters_()
        self._forget_()

    def _check_hyperparameters_(self) -> None:
        for name in "lr", "max_iter", "history_size":
            if not getattr(self, name) > 0:
                raise ValueError(f"LBFGS: {name} must be positive, not {getattr(self, name)}")

    def _forget_(self) -> None:
        self.loss = math.nan
        # Past steps, oldest first, with the change of the gradient over each and the product of the two.
        self._history_: list[tuple[numpy.ndarray, numpy.ndarray, float]] = []
        self._layout_: list[str] = []  # The parameters that those vectors are made of.

    def setup(self, link: Link) -> Self:
        """Starts afresh on a link, with no hooks and no history. Frozen parameters stay frozen."""
        super().setup(link)
        self._forget_()
        self._give_switches_()
        return self

    def _give_switches_(self) -> None:
        for param in self.target.params():
            if param.update_rule is None and "update_rule" not in vars(param):  # To set it to None is to freeze.
                param.update_rule = _Switch()
                param.update_rule.enabled = not vars(param).pop("_starts_frozen_", False)

    def add_hook(self, hook: Hook, name: str | None = None, timing: str = "auto") -> None:
        """Adds ``WeightDecay``, or any hook whose ``timing`` is "post". ``name`` defaults to the hook's."""
        when = getattr(hook, "timing", "pre") if timing == "auto" else timing
        if when != "post" and type(hook) is not WeightDecay:
            raise ValueError(
                "LBFGS needs the true gradient of its loss, so WeightDecay is the only hook that can run before an "
                "update: add a penalty to the loss instead, or pass timing='post'"
            )
        super().add_hook(hook, name, timing)

    def loss_scaling(self, interval: int = 1000, scale: float | None = None) -> None:
        """Refused for any ``interval`` and ``scale``: it serves float16, which has too few digits for a line search."""
        raise RuntimeError("LBFGS does not support loss scaling: train in float32 or float64")

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        """Makes up to ``max_iter`` steps, none of which raises ``lossfun(*args, **kwds)``.

        If the function raises an error, the weights are left at the last step that was accepted.
        """
        self._check_set_up()
        self._check_hyperparameters_()
        if lossfun is None:
            raise TypeError(
                "LBFGS evaluates the loss many times in an update, so it cannot work from stored, accumulated or "
                "averaged gradients: call update(lossfun, *args)"
            )
        self._give_switches_()
        decay = sum(hook.rate for hook in (self._hooks_ or Hooks()).at("pre") if isinstance(hook, WeightDecay))
        objective = _Objective(self.target, lambda: lossfun(*args, **kwds), float(decay))
        point = objective.start
        if not (math.isfinite(point.loss) and numpy.isfinite(point.gradient).all()):
            raise FloatingPointError(f"LBFGS cannot start where the loss ({point.loss}) or its gradient is not finite")
        layout = [f"{path} {param.dtype}{param.shape}" for path, param in objective.params.items()]
        if layout != self._layout_:
            self._layout_, self._history_ = layout, []

        try:
            for _ in range(self.max_iter):
                if abs(point.gradient).max(initial=0) <= self.tolerance_grad:
                    break
                before, point = point, self._search_(objective, point)
                if min(before.loss - point.loss, abs(point.x - before.x).max()) <= self.tolerance_change:
                    break
        finally:
            objective.move_to(point.x)
            self.loss = point.loss
        self.t += 1
        self.call_hooks("post")

    def _search_(self, objective: _Objective, start: Point) -> Point:
        point = start
        with numpy.errstate(over="ignore", invalid="ignore"):  # A trial may go too far, and is then taken back.
            if self._history_:
                point = strong_wolfe(objective, start, self._direction_(start.gradient), float(self.lr))
            if point is start:
                self._history_ = []
                size = max(1.0, float(abs(start.gradient).sum(dtype=numpy.float64)))
                point = strong_wolfe(objective, start, -start.gradient / size, float(self.lr))
            step, change = point.x - start.x, point.gradient - start.gradient
            curvature, squared = float(step @ change), float(change @ change)
        if 0 < curvature < math.inf and 0 < squared < math.inf:
            self._history_ = [*self._history_, (step, change, curvature)][-self.history_size :]
        return point

    def _direction_(self, gradient: numpy.ndarray) -> numpy.ndarray:
        """Minus the gradient times the inverse Hessian that the history implies, by the two-loop recursion."""
        direction, weights = -gradient, []
        for step, change, curvature in reversed(self._history_):
            weights.append(float(step @ direction) / curvature)
            direction -= weights[-1] * change
        _, change, curvature = self._history_[-1]
        direction *= curvature / float(change @ change)
        for (step, change, curvature), weight in zip(self._history_, reversed(weights)):
            direction += (weight - float(change @ direction) / curvature) * step
        return direction

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the counters and the history, with which a run goes on exactly; not the hyperparameters."""
        self._check_set_up()
        self.t, self.epoch = serializer("t", self.t), serializer("epoch", self.epoch)
        self.loss = serializer("loss", self.loss)
        self._layout_ = serialize_json(serializer, "layout", self._layout_)
        names = "steps", "changes", "curvatures"
        if not isinstance(serializer, Deserializer):
            for i, name in enumerate(names):
                serializer(name, numpy.array([entry[i] for entry in self._history_]))
            return
        steps, changes, curvatures = (serializer(name, None) for name in names)
        if steps is not None:  # It is None if the file lacks it, and the loading is not strict.
            self._history_ = list(zip(steps, changes, map(float, curvatures), strict=True))
