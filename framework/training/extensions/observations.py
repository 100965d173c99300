"""Extensions that report values of their own, or check the parameters."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy

from chainer import backend, reporter
from chainer.serializer import AbstractSerializer, Deserializer, optional, serialize_number
from chainer.training.extension import PRIORITY_EDITOR, PRIORITY_WRITER, Extension, make_extension
from chainer.training.trigger import get_trigger, serialize_trigger

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


def observe_value(observation_key: str, target_func: Callable[["Trainer"], Any]) -> Any:
    """An extension that reports ``target_func(trainer)``, by default at the end of each epoch."""

    @make_extension(trigger=(1, "epoch"), priority=PRIORITY_WRITER)
    def _observe_value(trainer: "Trainer") -> None:
        trainer.observation[observation_key] = target_func(trainer)

    return _observe_value


def observe_lr(optimizer_name: str = "main", observation_key: str = "lr") -> Any:
    """An extension that reports the rate of the optimizer ``optimizer_name`` as ``observation_key``.

    By default it does so at the end of each epoch.
    """
    return observe_value(observation_key, lambda trainer: trainer.updater.get_optimizer(optimizer_name).lr)


class MicroAverage(Extension):
    """Reports the sum of one reported value divided by the sum of another, over each interval of ``trigger``."""

    priority = PRIORITY_EDITOR

    def __init__(self, numerator_key: str, denominator_key: str, result_key: str, trigger: Any = (1, "epoch")) -> None:
        self._numerator_key, self._denominator_key, self._result_key = numerator_key, denominator_key, result_key
        self._trigger = get_trigger(trigger)
        self._numerator: Any = 0
        self._denominator: Any = 0

    def __call__(self, trainer: "Trainer") -> None:
        observation = trainer.observation
        if self._numerator_key not in observation or self._denominator_key not in observation:
            return
        self._numerator = self._numerator + reporter._widened(observation[self._numerator_key])
        self._denominator = self._denominator + reporter._widened(observation[self._denominator_key])
        if self._trigger(trainer):
            denominator = float(self._denominator)
            reporter.report({self._result_key: float(self._numerator) / denominator if denominator else numpy.nan})
            self._numerator = self._denominator = 0

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the sums."""
        for name in ("_numerator", "_denominator"):
            total = float(getattr(self, name))
            # Chainer can read these only as integers.
            setattr(self, name, serialize_number(serializer, name, int(total) if total.is_integer() else total))
        serialize_trigger(self._trigger, serializer, "_trigger")


class ParameterStatistics(Extension):
    """Reports statistics of each parameter of ``links`` and of its gradient, averaged over intervals of ``trigger``.

    ``statistics`` maps names to functions of a flat NumPy or CuPy array, which return a number or an array of them.
    With ``skip_nan_params``, the functions are not called for an array that holds NaN, and NaN is reported.
    ``report_params`` and ``report_grads`` choose between values and gradients, and ``prefix`` goes before each key.
    """

    default_name = "parameter_statistics"
    priority = PRIORITY_WRITER
    report_key_template = "{prefix}{link_name}{param_name}/{attr_name}/{function_name}"
    default_statistics: dict[str, Callable[[Any], Any]] = {
        "mean": numpy.mean,
        "std": numpy.std,
        "min": numpy.min,
        "max": numpy.max,
        "zeros": lambda x: numpy.count_nonzero(x == 0),
        "percentile": lambda x: numpy.percentile(x, (0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87)),
    }

    def __init__(
        self,
        links: Any,
        statistics: Any = "default",
        report_params: bool = True,
        report_grads: bool = True,
        prefix: str | None = None,
        trigger: Any = (1, "epoch"),
        skip_nan_params: bool = False,
    ) -> None:
        self._links = links if isinstance(links, (list, tuple)) else [links]
        self._statistics = dict(self.default_statistics if statistics == "default" else statistics or {})
        self._attrs = ["data"] * report_params + ["grad"] * report_grads
        self._prefix = prefix
        self._trigger = get_trigger(trigger)
        self._summary = reporter.DictSummary()
        self._skip_nan_params = skip_nan_params

    def register_statistics(self, name: str, function: Callable[[Any], Any]) -> None:
        """Adds a statistic."""
        self._statistics[name] = function

    def __call__(self, trainer: "Trainer") -> None:
        prefix = f"{self._prefix}/" if self._prefix else ""
        for link in self._links:
            for param_name, param in link.namedparams():
                for attr in self._attrs:
                    if param.array is not None and (array := getattr(param, attr)) is not None and array.size:
                        names = {"link_name": link.name, "param_name": param_name, "attr_name": attr}
                        values = backend.from_chx(array).ravel()
                        # NumPy would sum bfloat16 in bfloat16.
                        self._add_(
                            values.astype("float32") if values.dtype == "bfloat16" else values, prefix=prefix, **names
                        )
        if self._trigger(trainer):
            reporter.report(self._summary.compute_mean())
            self._summary = reporter.DictSummary()

    def _add_(self, values: Any, **names: Any) -> None:
        with backend.using_device(backend.get_device_from_array(values)):
            skip = self._skip_nan_params and numpy.isnan(values).any()
            for name, function in self._statistics.items():
                key = self.report_key_template.format(function_name=name, **names)
                result: Any = numpy.nan if skip else function(values)
                if getattr(result, "ndim", 0) == 0:
                    self._summary.add({key: result})
                else:
                    self._summary.add({f"{key}/{i}": item for i, item in enumerate(result.ravel())})

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the interval so far, which files from Chainer lack."""
        if not isinstance(serializer, Deserializer) or optional(serializer["_summary"], "_names", None) is not None:
            self._summary.serialize(serializer["_summary"])
            serialize_trigger(self._trigger, serializer, "_trigger")


class FailOnNonNumber(Extension):
    """Stops the run with a RuntimeError once a parameter holds NaN or an infinity."""

    def __call__(self, trainer: "Trainer") -> None:
        for name, optimizer in trainer.updater.get_all_optimizers().items():
            for path, param in optimizer.target.namedparams():
                if param.array is None:
                    continue
                with backend.using_device(param.device):
                    if not param.xp.isfinite(param.array).all():
                        raise RuntimeError(f"training has diverged: {path} of optimizer {name!r} holds NaN or infinity")
