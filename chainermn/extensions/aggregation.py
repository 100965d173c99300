"""Combining what the ranks have measured."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from chainer import backend, reporter
from chainer.configuration import using_config
from chainer.dataset import convert
from chainer.link import Link
from chainer.training import Trainer, get_trigger
from chainer.training.extension import PRIORITY_EDITOR, PRIORITY_WRITER, Extension
from chainer.training.triggers import EarlyStoppingTrigger
from chainer.variable import as_array
from chainermn.communicators import Communicator
from chainerx import is_float


def _on_host(value: Any) -> Any:
    value = as_array(value)
    return backend.CpuDevice().send(value) if isinstance(value, backend.get_array_types()) else value


def create_multi_node_evaluator(actual_evaluator: Any, communicator: Communicator) -> Any:
    """Makes the evaluator report the mean of the ranks' results, and returns it."""
    evaluate_here = actual_evaluator.evaluate

    def evaluate() -> dict[str, Any]:
        results = communicator.allgather_obj({key: _on_host(value) for key, value in evaluate_here().items()})
        columns: dict[str, list[Any]] = {}
        for result in results:
            for key, value in result.items():
                columns.setdefault(key, []).append(value)
        return {key: sum(values) / len(values) for key, values in columns.items()}

    actual_evaluator.evaluate = evaluate
    return actual_evaluator


class GenericMultiNodeEvaluator(Extension):
    """An evaluator for results that cannot simply be averaged. A subclass defines ``calc_local`` and ``aggregate``."""

    trigger = 1, "epoch"
    default_name = "validation"
    priority = PRIORITY_WRITER

    def __init__(
        self,
        comm: Communicator,
        iterator: Any,
        target: Link,
        device: Any = None,
        converter: Any = convert.concat_examples,
        root: int = 0,
        *,
        progress_hook: Callable[[Any], object] | None = None,
    ) -> None:
        self.comm, self.iterator, self.converter, self.root = comm, iterator, converter, root
        self.device = None if device is None else backend.get_device(device)
        self._targets, self._progress_hook = {"main": target}, progress_hook

    def calc_local(self, *args: Any, **kwargs: Any) -> Any:
        """The result for one of this rank's batches; by default the target's output. It must be picklable."""
        return self._targets["main"](*args, **kwargs)

    def aggregate(self, results: Iterable[Any]) -> Any:
        """Called on the root with the results of all ranks' batches, as they arrive."""
        raise NotImplementedError(f"{type(self).__name__} must define aggregate")

    def _local_results(self) -> Iterator[list[Any]]:
        if hasattr(self.iterator, "reset"):
            self.iterator.reset()
        for batch in self.iterator:
            arrays = convert._call_converter(self.converter, batch, self.device)
            with using_config("train", False), using_config("enable_backprop", False):
                result = convert.call_with(self.calc_local, arrays)
            if self._progress_hook is not None and self.comm.rank == self.root:
                self._progress_hook(batch)
            yield [result]

    def _all_results(self) -> Iterator[Any]:
        local = self._local_results()
        mine: list[Any]  # one result, or none once this rank has run out
        while self.comm.allreduce_obj(len(mine := next(local, []))):
            for theirs in self.comm.gather_obj(mine, self.root) or ():
                yield from theirs

    def __call__(self, trainer: Trainer | None = None) -> Any:
        """What ``aggregate`` returns on the root, and None elsewhere."""
        results = self._all_results()
        outcome = self.aggregate(results) if self.comm.rank == self.root else None
        for _ in results:  # The other ranks go on to the end even if aggregate does not.
            pass
        return outcome


class ObservationAggregator(Extension):
    """Reports, as ``aggregated_key``, the mean over ranks of the ``original_key`` values since the last report.

    Ranks communicate only when ``comm_trigger`` fires. ``aggregator`` may replace the mean: it gets a list of numbers,
    first one rank's values and then the ranks' results.
    """

    priority = PRIORITY_EDITOR

    def __init__(
        self,
        comm: Communicator,
        original_key: str,
        aggregated_key: str | None = None,
        *,
        comm_trigger: Any = (1, "iteration"),
        aggregator: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self.comm, self.original_key, self.aggregated_key = comm, original_key, aggregated_key or original_key
        self.comm_trigger, self.aggregator = get_trigger(comm_trigger), aggregator or statistics.fmean
        self.observation_history: list[Any] = []

    def compute_summary(self, trainer: Trainer) -> Any:
        """Notes this iteration's value. Returns the aggregate if it is due and there is one, otherwise None."""
        if self.original_key in trainer.observation:
            self.observation_history.append(_on_host(trainer.observation[self.original_key]))
        if not self.comm_trigger(trainer):
            return None
        history, self.observation_history = self.observation_history, []
        results = self.comm.allreduce_obj([self.aggregator(history)] if history else [])
        return self.aggregator(results) if results else None

    def __call__(self, trainer: Trainer) -> None:
        if (summary := self.compute_summary(trainer)) is not None:
            reporter.report({self.aggregated_key: summary})


class MultiNodeEarlyStoppingTrigger(EarlyStoppingTrigger):
    """An EarlyStoppingTrigger that watches the mean over ranks, as ``monitor + suffix``, so that all stop together."""

    def __init__(
        self,
        comm: Communicator,
        *,
        check_trigger: Any = (1, "epoch"),
        monitor: str = "main/loss",
        suffix: str = "_aggregated",
        **options: Any,
    ) -> None:
        super().__init__(check_trigger=check_trigger, monitor=monitor + suffix, **options)
        self.aggregator = ObservationAggregator(comm, monitor, monitor + suffix, comm_trigger=check_trigger)

    def __call__(self, trainer: Trainer) -> bool:
        if (summary := self.aggregator.compute_summary(trainer)) is not None:
            trainer.observation[self.monitor] = summary
        return super().__call__(trainer)


class AllreducePersistent(Extension):
    """Averages the model's persistent float arrays, such as batch normalization's statistics, over the ranks."""

    trigger = 1, "epoch"
    priority = PRIORITY_WRITER + 1  # before evaluators

    def __init__(self, model: Link, comm: Communicator) -> None:
        self.model, self.comm = model, comm

    def __call__(self, trainer: Trainer | None = None) -> None:
        for _, link in sorted(self.model.namedlinks(), key=lambda item: item[0]):
            for name in sorted(link._persistent):
                value = getattr(link, name)
                if getattr(value, "ndim", 0) and is_float(value.dtype):
                    array = backend.from_chx(value)
                    array[...] = self.comm.allreduce(array) / self.comm.size
