"""One step of an optimizer from the gradients of several batches."""

import collections
import contextlib
from collections.abc import Callable, Sized
from typing import Any

from chainer import reporter
from chainer._support.scaled_backward import scaled_backward
from chainer.dataset import convert
from chainer.optimizer import Optimizer, _trained_params
from chainer.variable import Variable


class Accumulation:
    """Adds up the gradients of at most ``count`` batches, with only one batch's graph alive at a time."""

    def __init__(self, optimizer: Optimizer, count: int) -> None:
        self._optimizer, self._count = optimizer, count
        self._sizes: list[int] = []
        self._observations: list[dict[str, Any]] = []
        self._scaled = contextlib.ExitStack()

    def add(self, loss_func: Callable[..., Variable], arrays: Any, batch: object) -> None:
        """Runs both passes on the arrays that a converter made of the batch."""
        target, scale = self._optimizer.target, self._optimizer._loss_scale
        self._observations.append({})
        with reporter.report_scope(self._observations[-1]) if reporter._active.reporters else contextlib.nullcontext():
            loss = convert.call_with(loss_func, arrays)
        if not self._sizes:
            target.cleargrads()
        self._sizes.append(max(len(batch), 1) if isinstance(batch, Sized) else 1)
        # The share is right if all the batches are like the first, which spares a pass over the gradients.
        loss = loss * (self._sizes[-1] / (self._sizes[0] * self._count))
        if scale is not None and loss._has_chainerx_array:
            self._scaled.enter_context(scaled_backward(loss, target.params(), scale))
        else:
            loss.backward(loss_scale=scale)

    def update(self) -> None:
        """Reports the means, and makes the step."""
        if (correction := self._sizes[0] * self._count / sum(self._sizes)) != 1:
            for param in _trained_params(self._optimizer.target):
                if (grad := param.grad) is not None:
                    with param.device.create_context():
                        grad *= correction
        reporter.report(self._mean_observation())
        self._optimizer.update()

    def close(self) -> None:
        """Takes out of the gradients a loss scale that was left there for the step."""
        self._scaled.close()

    def _mean_observation(self) -> dict[str, Any]:
        """Scalars are averaged, by the weights reported with them or else by the batches' sizes."""
        merged: dict[str, Any] = {}
        summaries: dict[str, reporter.Summary] = collections.defaultdict(reporter.Summary)
        for observation, size in zip(self._observations, self._sizes):
            merged |= observation
            for key, value, weight in reporter.scalars_of(observation):
                if not isinstance(value, str | bytes):
                    summaries[key].add(value, weight if isinstance(observation[key], tuple) else size)
        for key, summary in summaries.items():
            merged[key] = (
                (summary.compute_mean(), summary._n) if isinstance(merged[key], tuple) else summary.compute_mean()
            )
        return merged
