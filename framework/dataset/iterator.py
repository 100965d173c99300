"""The interface of iterators over batches."""

from typing import Any, Self

from chainer.serializer import AbstractSerializer


class Iterator:
    """Yields lists of examples.

    A subclass defines ``__next__`` and, for use with a Trainer, ``batch_size``, ``epoch``, ``epoch_detail``,
    ``previous_epoch_detail`` and ``is_new_epoch``. It is finalized after a ``with`` block and when it is collected.
    """

    def __del__(self) -> None:
        self.finalize()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        raise NotImplementedError

    def next(self) -> Any:
        """The next batch."""
        return self.__next__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        self.finalize()

    def finalize(self) -> None:
        """Releases what the iterator holds, such as workers. It may be called more than once."""

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the iterator's position."""
