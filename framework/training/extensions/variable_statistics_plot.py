"""Plots of how the values and gradients of variables are distributed over a run."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy

from chainer._compat.private_names import respelling
from chainer.link import Link
from chainer.serializer import AbstractSerializer, serialize_random_state
from chainer.serializers._loading import to_host
from chainer.training.extension import Extension
from chainer.training.extensions import _plotting
from chainer.training.trigger import get_trigger, serialize_trigger
from chainer.variable import Variable

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class Reservoir:
    """A uniform sample of at most ``size`` of the arrays added, kept in the ``dtype``."""

    def __init__(self, size: int, data_shape: tuple[int, ...], dtype: Any = numpy.float32) -> None:
        self.size = size
        self.data = numpy.zeros((size, *data_shape), dtype)
        self.idxs = numpy.zeros(size, numpy.int32)
        self.counter = 0
        self._random = numpy.random.RandomState(0)  # Its own, so that plotting does not change the run.

    def add(self, x: Any, idx: int | None = None) -> None:
        """Offers an array, with its place in time, ``idx``: by default, the number offered before."""
        slot = self.counter if self.counter < self.size else self._random.randint(self.counter + 1)
        if slot < self.size:
            self.data[slot] = x
            self.idxs[slot] = self.counter if idx is None else idx
        self.counter += 1

    def get_data(self) -> tuple[numpy.ndarray, numpy.ndarray]:
        """The places and the arrays of the sample, in order."""
        order = numpy.argsort(self.idxs[: self.counter], kind="stable")
        return self.idxs[order], self.data[order]

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the sample."""
        for name in ("data", "idxs", "counter"):
            setattr(self, name, serializer(name, getattr(self, name)))
        serialize_random_state(serializer, "random_state", self._random)


class Statistician:
    """Computes the mean, the standard deviation and percentiles of an array, or those of them that are asked for."""

    def __init__(
        self, collect_mean: bool, collect_std: bool, percentile_sigmas: Sequence[float] | float | None
    ) -> None:
        self.collect_mean = collect_mean
        self.collect_std = collect_std
        self.percentile_sigmas = percentile_sigmas

    def __call__(self, x: Any, axis: Any = 0, dtype: Any = None, xp: Any = None) -> dict[str, Any]:
        x = to_host(x)
        axis = tuple(axis) if isinstance(axis, list) else axis
        statistics = {}
        if self.collect_mean:
            statistics["mean"] = x.mean(axis)
        if self.collect_std:
            statistics["std"] = x.std(axis)
        if self.percentile_sigmas:
            statistics["percentile"] = numpy.percentile(x, self.percentile_sigmas, axis)
        return statistics


def _variables_of(target: Any) -> list[Variable]:
    if isinstance(target, Variable):
        return [target]
    if isinstance(target, Link):
        return list(target.params())
    if isinstance(target, (list, tuple)):
        return [variable for item in target for variable in _variables_of(item)]
    raise TypeError(f"the targets must be variables, links or lists of them, not {target!r}")


class VariableStatisticsPlot(Extension):
    """Plots the mean, the standard deviation and percentiles of all the values, and gradients, of ``targets``.

    ``targets`` is a variable, a link or a list of them. A sample of ``max_sample_size`` iterations is kept, and the
    image is redrawn each time ``trigger`` fires. ``file_name`` is the old spelling of ``filename``.

    ``report_data`` and ``report_grad`` choose between values and gradients, and ``plot_mean``, ``plot_std`` and the
    percentages ``percentile_sigmas`` what is drawn of them. ``figsize``, ``marker`` and ``grid`` are matplotlib's.
    """

    __setstate__ = respelling("_available", "_sigmas")

    def __init__(
        self,
        targets: Any,
        max_sample_size: int = 1000,
        report_data: bool = True,
        report_grad: bool = True,
        plot_mean: bool = True,
        plot_std: bool = True,
        percentile_sigmas: Any = (0, 0.13, 2.28, 15.87, 50, 84.13, 97.72, 99.87, 100),
        trigger: Any = (1, "epoch"),
        filename: str | None = None,
        figsize: tuple[float, float] | None = None,
        marker: str | None = None,
        grid: bool = True,
        *,
        file_name: str = "statistics.png",
    ) -> None:
        self._filename = file_name if filename is None else filename
        if self._filename is None:
            raise ValueError("the plot needs a file name")
        self._vars = _variables_of(targets)
        self._keys = ["data"] * report_data + ["grad"] * report_grad
        self._plot_mean, self._plot_std = plot_mean, plot_std
        self._sigmas_ = [] if percentile_sigmas is None else sorted(numpy.ravel(percentile_sigmas).tolist())
        self._statistician = Statistician(True, True, self._sigmas_)
        self._samples = Reservoir(max_sample_size, (len(self._keys), 2 + len(self._sigmas_)))
        self._trigger = get_trigger(trigger)
        self._figsize, self._marker, self._grid = figsize, marker, grid
        self._available_ = self.available()

    @staticmethod
    def available() -> bool:
        """Whether matplotlib is installed."""
        return _plotting.available()

    def __call__(self, trainer: "Trainer") -> None:
        sample = numpy.full(self._samples.data.shape[1:], numpy.nan)
        for row, key in zip(sample, self._keys):
            arrays = [to_host(array).ravel() for v in self._vars if (array := getattr(v, key)) is not None]
            if arrays:
                values = numpy.concatenate(arrays, dtype=numpy.promote_types(arrays[0].dtype, "float32"))
                row[:] = numpy.hstack(list(self._statistician(values).values()))
        self._samples.add(sample, trainer.updater.iteration)
        if self._trigger(trainer) and self._available_:
            self.save_plot_using_module(os.path.join(trainer.out, self._filename), None)

    def save_plot_using_module(self, file_path: str, plt: Any) -> None:
        """Draws the sample so far to a file, on a figure from ``plt`` if that is ``matplotlib.pyplot``."""
        from matplotlib.figure import Figure

        panels = [self._draw_moments_] * (self._plot_mean or self._plot_std) + [self._draw_bands_] * bool(self._sigmas_)
        if not panels or not self._keys:
            return
        size = self._figsize or (5 * len(self._keys), 3.2 * len(panels))
        figure = (plt.figure if plt else Figure)(figsize=size, layout="constrained")
        grid = figure.subplots(len(panels), len(self._keys), sharex=True, squeeze=False)
        iterations, samples = self._samples.get_data()
        for column, key in enumerate(self._keys):
            for axes, draw in zip(grid[:, column], panels):
                _plotting.tidy(axes, self._grid)
                draw(axes, iterations, samples[:, column].T)
            grid[0, column].set_title(key)
            grid[-1, column].set_xlabel("iteration")
        for axes in grid[:, -1]:
            axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0)
        _plotting.save(figure, file_path)
        if plt:
            plt.close(figure)

    def _draw_moments_(self, axes: Any, x: numpy.ndarray, statistics: numpy.ndarray) -> None:
        mean, std = statistics[:2]
        if not self._plot_mean:
            axes.plot(x, std, marker=self._marker, label="std")
            return
        axes.plot(x, mean, marker=self._marker, label="mean")
        if self._plot_std:
            axes.fill_between(x, mean - std, mean + std, color="C0", alpha=0.25, linewidth=0, label="± std")

    def _draw_bands_(self, axes: Any, x: numpy.ndarray, statistics: numpy.ndarray) -> None:
        percentiles, sigmas = statistics[2:], self._sigmas_
        pairs = len(sigmas) // 2
        for i in range(pairs):
            shade = str(0.9 - 0.45 * i / max(pairs - 1, 1))
            label = f"{sigmas[i]:g}–{sigmas[-1 - i]:g}%"
            axes.fill_between(x, percentiles[i], percentiles[-1 - i], color=shade, linewidth=0, label=label)
        if len(sigmas) % 2:
            axes.plot(x, percentiles[pairs], color="black", marker=self._marker, label=f"{sigmas[pairs]:g}%")

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the sample, which files from Chainer lack."""
        with contextlib.suppress(KeyError):
            self._samples.serialize(serializer["_samples"])
            serialize_trigger(self._trigger, serializer, "_trigger")
