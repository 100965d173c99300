"""Evaluation on a validation set."""

import contextlib
import copy
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainer import backend, reporter
from chainer.configuration import using_config
from chainer.dataset import convert
from chainer.function import no_backprop_mode
from chainer.iterators.ordered import OrderedIterator
from chainer.training.extension import PRIORITY_WRITER, Extension
from chainer.training.extensions.util import Meter
from chainer.training.updater import by_name

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class Evaluator(Extension):
    """Runs ``target``, or ``eval_func``, on every batch in test mode, and reports the mean over the batches of what
    it reports, as ``validation/main/loss`` and so on.

    ``iterator``, which must not repeat, and ``target`` may be dicts, of which the entries named ``main`` are used;
    override ``evaluate`` to use the rest. ``eval_hook(evaluator)`` is called before each evaluation. ``converter(batch,
    device)`` makes the arrays, and ``progress_bar`` shows one.

    >>> data = [(np.ones(3, np.float32), label) for label in (0, 1)]
    >>> batches = chainer.iterators.SerialIterator(data, 2, repeat=False, shuffle=False)
    >>> result = chainer.training.extensions.Evaluator(batches, L.Classifier(L.Linear(3, 2)))()
    >>> float(result["main/accuracy"])
    0.5
    """

    trigger = (1, "epoch")
    default_name = "validation"
    priority = PRIORITY_WRITER
    name = None

    def __init__(
        self,
        iterator: Any,
        target: Any,
        converter: Callable[..., Any] = convert.concat_examples,
        device: Any = None,
        eval_hook: Callable[["Evaluator"], object] | None = None,
        eval_func: Callable[..., object] | None = None,
        *,
        progress_bar: bool = False,
    ) -> None:
        self._iterators = by_name(iterator)
        self._targets = by_name(target)
        self.converter = converter
        self.device = None if device is None else backend.get_device(device)
        self.eval_hook = eval_hook
        self.eval_func = eval_func
        self._progress_bar = progress_bar
        for name, each in self._iterators.items():
            if isinstance(each, OrderedIterator) and each.repeat:
                warnings.warn(
                    f"the iterator {name!r} repeats, so evaluation may never end: pass repeat=False", stacklevel=2
                )

    def get_iterator(self, name: str) -> Any:
        """The iterator of that name."""
        return self._iterators[name]

    def get_all_iterators(self) -> dict[str, Any]:
        """Every iterator, by name."""
        return dict(self._iterators)

    def get_target(self, name: str) -> Any:
        """The model of that name."""
        return self._targets[name]

    def get_all_targets(self) -> dict[str, Any]:
        """Every model, by name."""
        return dict(self._targets)

    def __call__(self, trainer: "Trainer | None" = None) -> dict[str, Any]:
        """Evaluates, reports the results and returns them. It needs no trainer."""
        own = reporter.Reporter()
        prefix = "" if self.name is None else f"{self.name}/"
        for name, target in self._targets.items():
            own.add_observer(prefix + name, target)
            own.add_observers(prefix + name, target.namedlinks(skipself=True))
        with own, using_config("train", False):
            result = self.evaluate()
        reporter.report(result)
        return result

    def evaluate(self) -> dict[str, Any]:
        """Makes one pass over the main iterator, and returns the mean of each reported value."""
        iterator = self._iterators["main"]
        function = self._targets["main"] if self.eval_func is None else self.eval_func
        if self.eval_hook:
            self.eval_hook(self)
        if hasattr(iterator, "reset"):
            iterator.reset()
        else:
            warnings.warn("an iterator without reset() is copied for each evaluation", DeprecationWarning, stacklevel=2)
            iterator = copy.copy(iterator)
        summary = reporter.DictSummary()
        with contextlib.closing(Meter()) as meter:
            for count, batch in enumerate(iterator, 1):
                observation: dict[str, Any] = {}
                with reporter.report_scope(observation):
                    arrays = convert._call_converter(self.converter, batch, self.device)
                    with no_backprop_mode():
                        convert.call_with(function, arrays)
                summary.add(observation)
                if self._progress_bar:
                    meter.show(self.name or self.default_name, getattr(iterator, "epoch_detail", None), count)
        return summary.compute_mean()

    def finalize(self) -> None:
        """Finalizes the iterators."""
        for iterator in self._iterators.values():
            iterator.finalize()
