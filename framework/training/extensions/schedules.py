"""Extensions that change a hyperparameter as the run goes on. Their time is the number of calls so far."""

import contextlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from chainer._compat.private_names import respelling
from chainer.serializer import AbstractSerializer, Deserializer, serialize_number
from chainer.training.extension import Extension

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class _Schedule(Extension):
    """Sets an attribute of an optimizer, by default the main one, to ``_value`` of the number of calls."""

    __setstate__ = respelling("_bound")

    def __init__(self, attr: str, init: float | None, optimizer: Any, target: float | None = None) -> None:
        self._attr = attr
        self._init: Any = init
        self._target = target
        self._optimizer = optimizer
        self._t = 0
        self._last_value: float | None = None
        self._bound_: Any = None

    def _value_(self, t: int) -> float:
        raise NotImplementedError

    def _limited_(self, value: float, growing: bool) -> float:
        """The value, unless its size has grown or shrunk past the target's."""
        if not self._target:
            return value
        ratio = value / self._target
        return self._target if (ratio > 1 if growing else ratio < 1) else value

    # Subclasses written for Chainer call these two.

    def _get_optimizer(self, trainer: "Trainer") -> Any:
        self._bound_ = trainer.updater.get_optimizer("main") if self._optimizer is None else self._optimizer
        return self._bound_

    def _update_value(self, optimizer: Any, value: float) -> None:
        setattr(optimizer, self._attr, value)

    def initialize(self, trainer: "Trainer") -> None:
        """Sets the first value or, in a resumed run, the one that was in use."""
        optimizer = self._get_optimizer(trainer)
        # In a resumed run, an earlier schedule on the same attribute has already replaced the starting value.
        starts = vars(trainer).setdefault("_schedule_starts", {})
        key = id(optimizer), self._attr
        if self._init is None:
            self._init = starts[key] if key in starts else getattr(optimizer, self._attr)
        starts[key] = self._value_(0)
        self._update_value(optimizer, self._value_(self._t) if self._last_value is None else self._last_value)

    def __call__(self, trainer: "Trainer") -> None:
        self._t += 1
        self._update_value(self._get_optimizer(trainer), self._value_(self._t))

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the number of calls, and the attribute's value."""
        self._t = serializer("_t", self._t)
        if isinstance(serializer, Deserializer):
            with contextlib.suppress(KeyError):
                self._last_value = serialize_number(serializer, "_last_value", self._last_value)
        else:
            # Read from the optimizer, since another extension may have set it since this one did.
            serializer("_last_value", self._last_value if self._bound_ is None else getattr(self._bound_, self._attr))


class StepShift(_Schedule):
    """``init * gamma ** (t // step)``, stopping at ``target``. ``init`` defaults to the optimizer's value.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(
        self,
        attr: str,
        gamma: float,
        step: int,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, init, optimizer, target)
        self._gamma, self._step = gamma, step

    def _value_(self, t: int) -> float:
        if t == 0:
            return self._init
        gamma, step = self._factor_and_period_()
        try:
            factor = float(gamma) ** (t // step)
        except OverflowError:
            factor = math.inf
        return self._limited_(self._init * factor, gamma > 1)

    def _factor_and_period_(self) -> tuple[float, int]:
        return self._gamma, self._step


class ExponentialShift(StepShift):
    """``init * rate ** t``, stopping at ``target``. ``init`` defaults to the optimizer's value.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(
        self, attr: str, rate: float, init: float | None = None, target: float | None = None, optimizer: Any = None
    ) -> None:
        if rate < 0:
            raise ValueError(f"ExponentialShift's rate cannot be negative, but is {rate}")
        _Schedule.__init__(self, attr, init, optimizer, target)
        self._rate = rate

    def _factor_and_period_(self) -> tuple[float, int]:
        return self._rate, 1


class InverseShift(_Schedule):
    """``init * (1 + gamma * t) ** -power``, stopping at ``target``. ``init`` defaults to the optimizer's value.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(
        self,
        attr: str,
        gamma: float,
        power: float,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        if gamma < 0:
            raise ValueError(f"InverseShift's gamma cannot be negative, but is {gamma}")
        super().__init__(attr, init, optimizer, target)
        self._gamma, self._power = gamma, power

    def _value_(self, t: int) -> float:
        if t == 0:
            return self._init
        return self._limited_(self._init * (1 + self._gamma * t) ** -self._power, self._power < 0)


class PolynomialShift(_Schedule):
    """``init * (1 - t / max_count) ** rate``, stopping at ``target``. ``init`` defaults to the optimizer's value.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    invoke_before_training = True

    def __init__(
        self,
        attr: str,
        rate: float,
        max_count: int,
        init: float | None = None,
        target: float | None = None,
        optimizer: Any = None,
    ) -> None:
        super().__init__(attr, init, optimizer, target)
        self._rate, self._max_count = rate, max_count

    def _value_(self, t: int) -> float:
        if t == 0:
            return self._init
        left = max(1 - t / self._max_count, 0)
        if left == 0 and self._rate < 0 and self._target is not None:
            return self._target
        return self._limited_(self._init * left**self._rate, self._rate <= 0)


class LinearShift(_Schedule):
    """Moves from one end of ``value_range`` to the other while t crosses ``time_range``, and is constant outside.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(
        self, attr: str, value_range: Sequence[float], time_range: Sequence[int], optimizer: Any = None
    ) -> None:
        super().__init__(attr, value_range[0], optimizer)
        self._value_range, self._time_range = value_range, time_range

    def _value_(self, t: int) -> float:
        (first, last), (start, end) = self._value_range, self._time_range
        if t <= start:
            return first
        return last if t >= end else first + (t - start) / (end - start) * (last - first)


class MultistepShift(_Schedule):
    """``init``, multiplied by ``gamma`` at each t in ``step_value``. With None, ``init`` is the optimizer's value.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(
        self, attr: str, gamma: float, step_value: Sequence[int], init: float | None, optimizer: Any = None
    ) -> None:
        super().__init__(attr, init, optimizer)
        self._gamma, self._step_value = gamma, step_value

    def _steps_passed_(self, t: int) -> int:
        return sum(1 for step in self._step_value if step <= t) if t else 0

    def _value_(self, t: int) -> float:
        return self._init * self._gamma ** self._steps_passed_(t)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the number of calls, and the attribute's value."""
        super().serialize(serializer)
        serializer("_current_step", self._steps_passed_(self._t))  # Chainer needs it to read the file.


class WarmupShift(_Schedule):
    """Moves linearly from ``warmup_start`` to ``init`` in ``warmup_iter`` calls, then leaves the attribute alone.

    It sets the attribute ``attr`` of ``optimizer``, by default the main one.
    """

    def __init__(self, attr: str, warmup_start: float, warmup_iter: int, init: float, optimizer: Any = None) -> None:
        super().__init__(attr, init, optimizer)
        self._warmup_start, self._warmup_iter = warmup_start, warmup_iter

    def _value_(self, t: int) -> float:
        if t >= self._warmup_iter:
            return self._init
        if t == 0:
            return self._warmup_start
        return (t * self._init + (self._warmup_iter - t) * self._warmup_start) / self._warmup_iter

    def __call__(self, trainer: "Trainer") -> None:
        if self._t < self._warmup_iter:
            super().__call__(trainer)
        else:
            self._t += 1


class WarmupCosineShift(_Schedule):
    """Rises linearly from ``warmup_start`` to ``init`` in ``warmup`` calls, then falls along half a cosine.

    It reaches ``final`` at call number ``total``, and stays there. ``init`` defaults to the optimizer's value. It sets
    the attribute ``attr`` of ``optimizer``, by default the main one.

    >>> batches = chainer.iterators.SerialIterator([(np.ones(3, np.float32), 0)], 1)
    >>> optimizer = chainer.optimizers.SGD(lr=1.0).setup(L.Classifier(L.Linear(3, 2)))
    >>> trainer = chainer.training.Trainer(chainer.training.StandardUpdater(batches, optimizer), (4, "iteration"))
    >>> trainer.extend(chainer.training.extensions.WarmupCosineShift("lr", warmup=2, total=4))
    >>> trainer.extend(lambda trainer: print(round(optimizer.lr, 3)))
    >>> trainer.run()
    0.5
    1.0
    0.5
    0.0
    """

    def __init__(
        self,
        attr: str,
        warmup: int,
        total: int,
        init: float | None = None,
        final: float = 0.0,
        warmup_start: float = 0.0,
        optimizer: Any = None,
    ) -> None:
        if not 0 <= warmup < total:
            raise ValueError(f"the warm-up of {warmup} calls must be shorter than the total of {total}")
        super().__init__(attr, init, optimizer)
        self._warmup, self._total, self._final, self._warmup_start = warmup, total, final, warmup_start

    def _value_(self, t: int) -> float:
        if t < self._warmup:
            return self._warmup_start + (self._init - self._warmup_start) * t / self._warmup
        fraction = min((t - self._warmup) / (self._total - self._warmup), 1)
        return self._final + (self._init - self._final) * (1 + math.cos(math.pi * fraction)) / 2
