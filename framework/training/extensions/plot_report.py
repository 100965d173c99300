"""Learning curves."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from chainer._compat.private_names import respelling
from chainer.serializer import AbstractSerializer, Deserializer, optional, serialize_json
from chainer.training.extensions import _plotting
from chainer.training.extensions._averaging import AveragingExtension

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class PlotReport(AveragingExtension):
    """Plots the means of ``y_keys`` against ``x_key``, which is ``iteration``, ``epoch`` or ``elapsed_time``.

    The image is redrawn each time ``trigger`` fires, after ``postprocess(figure, axes, summary)`` if that is given.
    ``file_name`` is the old spelling of ``filename``. Without matplotlib it warns, and draws nothing. ``marker`` and
    ``grid`` are matplotlib's.
    """

    __setstate__ = respelling("_available")

    def __init__(
        self,
        y_keys: str | Iterable[str],
        x_key: str = "iteration",
        trigger: Any = (1, "epoch"),
        postprocess: Callable[..., object] | None = None,
        filename: str | None = None,
        marker: str | None = "x",
        grid: bool = True,
        *,
        file_name: str = "plot.png",
    ) -> None:
        self._y_keys = [y_keys] if isinstance(y_keys, str) else list(y_keys)
        super().__init__([*self._y_keys, x_key], trigger)
        self._x_key = x_key
        self._postprocess = postprocess
        self._file_name = file_name if filename is None else filename
        self._marker = marker
        self._grid = grid
        self._data: dict[str, list[Any]] = {key: [] for key in self._y_keys}
        self._available_ = self.available()

    @staticmethod
    def available() -> bool:
        """Whether matplotlib is installed."""
        return _plotting.available()

    def _output_(self, trainer: "Trainer", means: dict[str, Any]) -> None:
        updater = trainer.updater
        values = means | {"epoch": updater.epoch, "iteration": updater.iteration, "elapsed_time": trainer.elapsed_time}
        if self._x_key not in values:
            raise KeyError(f"x_key {self._x_key!r} is not iteration, epoch, elapsed_time or a reported value")
        for key in self._y_keys:
            if key in values:
                self._data.setdefault(key, []).append((values[self._x_key], values[key]))
        if not self._available_ or not any(self._data.values()):
            return
        path = os.path.join(trainer.out, self._file_name)
        if self._postprocess is None:
            from matplotlib.figure import Figure

            self._draw_(Figure(), path)
            return
        from matplotlib import pyplot  # Only here, since it may start a window system: the callback may rely on it.

        figure = pyplot.figure()
        try:
            self._draw_(figure, path)
        finally:
            pyplot.close(figure)

    def _draw_(self, figure: Any, path: str) -> None:
        axes = figure.add_subplot(xlabel=self._x_key)
        _plotting.tidy(axes, self._grid)
        for key in self._y_keys:
            if points := self._data.get(key):
                axes.plot(*zip(*points), marker=self._marker, label=key)
        if self._postprocess is not None:
            self._postprocess(figure, axes, self._summary)
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0)
        _plotting.save(figure, path)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the points, and the interval so far."""
        self._data = serialize_json(serializer, f"_plot_{self._file_name}", self._data)
        # Chainer saved only the points.
        if not isinstance(serializer, Deserializer) or optional(serializer["_summary"], "_names", None) is not None:
            super().serialize(serializer)
