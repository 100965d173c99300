"""An iterator over an NVIDIA DALI pipeline."""

import warnings
from typing import Any

from chainer.dataset.iterator import Iterator
from chainer.serializer import AbstractSerializer, optional


class DaliIterator(Iterator):
    """Yields the results of ``pipeline.run()`` and counts epochs: without ``repeat``, only one.

    The pipeline's own position is not saved.
    """

    def __init__(self, pipeline: Any, repeat: bool = True) -> None:
        warnings.warn("DaliIterator is experimental, and its interface may change", FutureWarning, stacklevel=2)
        self.pipeline = pipeline
        self._repeat = repeat
        self._is_built = False
        self.epoch_size = 1  # Known once the pipeline is built.
        self.reset()

    def reset(self) -> None:
        """Counts from the start of the first epoch again."""
        self.current_position = 0
        self.epoch = 0
        self.is_new_epoch = False
        self._previous_epoch_detail = -1.0

    def __next__(self) -> Any:
        if not self._is_built:
            self.pipeline.build()
            self._is_built = True
            self.epoch_size = next(iter(self.pipeline.epoch_size().values()))
        if not self._repeat and self.epoch > 0:
            raise StopIteration
        self._previous_epoch_detail = self.epoch_detail
        epochs, position = divmod(self.current_position + self.batch_size, self.epoch_size)
        self.epoch += epochs
        self.is_new_epoch = epochs > 0
        self.current_position = 0 if epochs and not self._repeat else position
        return self.pipeline.run()

    @property
    def batch_size(self) -> int:
        """The pipeline's batch size."""
        return self.pipeline.batch_size

    @property
    def repeat(self) -> bool:
        """Whether the iterator goes on after the first epoch."""
        return self._repeat

    @property
    def epoch_detail(self) -> float:
        """The number of epochs so far, with its fraction."""
        return self.epoch + self.current_position / self.epoch_size

    @property
    def previous_epoch_detail(self) -> float | None:
        """``epoch_detail`` before the last batch, or None before the first."""
        return None if self._previous_epoch_detail < 0 else self._previous_epoch_detail

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the counts."""
        for name in ("current_position", "epoch", "is_new_epoch"):
            setattr(self, name, serializer(name, getattr(self, name)))
        self.epoch_size = optional(serializer, "epoch_size", self.epoch_size)
        self._previous_epoch_detail = optional(serializer, "previous_epoch_detail", self._previous_epoch_detail)
