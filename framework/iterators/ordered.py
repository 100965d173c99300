"""What every iterator over a dataset shares: its place in the epochs, and how that is saved."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from chainer.dataset.iterator import Iterator
from chainer.iterators.order_samplers import ShuffleOrderSampler
from chainer.serializer import AbstractSerializer, Deserializer, optional, serialize_random_state

Sampler = Callable[[numpy.ndarray, int], Any]


class State(NamedTuple):
    """A place between two batches. The order is None if examples are visited as they come, and is never changed."""

    current_position: int
    epoch: int
    is_new_epoch: bool
    order: numpy.ndarray | None


def fetch(dataset: Any, indices: Sequence[int]) -> list[Any]:
    """The examples at the indices."""
    if hasattr(type(dataset), "_get_many"):
        return dataset._get_many(indices)
    return [dataset[i] for i in indices]


class OrderedIterator(Iterator):
    """Keeps the count of epochs and the order of examples. A subclass fetches the examples."""

    def __init__(
        self, dataset: Any, batch_size: int, repeat: bool, shuffle: bool | None, order_sampler: Sampler | None
    ) -> None:
        if shuffle is not None and order_sampler is not None:
            raise ValueError("pass either shuffle or order_sampler, not both")
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        if order_sampler is None and (shuffle is None or shuffle):
            order_sampler = ShuffleOrderSampler()
        self.dataset = dataset
        self.batch_size = batch_size
        self.order_sampler = order_sampler
        self._repeat = repeat
        self._shuffle = shuffle
        self.reset()

    def reset(self) -> None:
        """Goes back to the start of the first epoch, with a new order."""
        order = None if self.order_sampler is None else self.order_sampler(numpy.arange(len(self.dataset)), 0)
        self._state = State(0, 0, False, None if order is None else numpy.array(order))
        self._previous_epoch_detail = -1.0

    @property
    def repeat(self) -> bool:
        """Whether the iterator goes on after the first epoch."""
        return self._repeat

    @repeat.setter
    def repeat(self, repeat: bool) -> None:
        self._repeat = repeat

    @property
    def current_position(self) -> int:
        """How many examples of this epoch have been given."""
        return self._state.current_position

    @property
    def epoch(self) -> int:
        """How many epochs are complete."""
        return self._state.epoch

    @property
    def is_new_epoch(self) -> bool:
        """Whether the last batch completed an epoch."""
        return self._state.is_new_epoch

    @property
    def epoch_detail(self) -> float:
        """The number of epochs so far, with its fraction."""
        return self._state.epoch + self._state.current_position / (self._epoch_size or 1)

    @property
    def previous_epoch_detail(self) -> float | None:
        """``epoch_detail`` before the last batch, or None before the first."""
        return None if self._previous_epoch_detail < 0 else self._previous_epoch_detail

    @property
    def _epoch_size(self) -> int:
        return len(self.dataset if self._state.order is None else self._state.order)

    def _next_order(self, order: numpy.ndarray, position: int, epoch: int) -> numpy.ndarray:
        """The order of ``epoch``, which follows ``order``."""
        assert self.order_sampler is not None
        new = numpy.array(self.order_sampler(order.copy(), position))
        if len(new) != len(order):
            raise ValueError(f"the order sampler gave {len(new)} indices after {len(order)} for the epoch before")
        return new

    def _advance(self, state: State) -> tuple[list[int], State] | None:
        """The indices of the batch that follows a state, and the state after it. None at the end."""
        start, epoch, _, order = state
        size = self._epoch_size
        if self._repeat and not size:
            raise ValueError("an iterator that repeats needs a dataset with at least one example")
        if not self._repeat and (epoch > 0 or not size):
            return None
        indices: list[int] = []
        position = start
        while len(indices) < self.batch_size and (self._repeat or epoch == 0):
            end = min(position + self.batch_size - len(indices), size)
            indices += range(position, end) if order is None else order[position:end].tolist()
            position = end % size
            if end == size:
                epoch += 1
                if order is not None:
                    order = self._next_order(order, start, epoch)
        return indices, State(position, epoch, epoch > state.epoch, order)

    def _move_to(self, state: State) -> None:
        self._previous_epoch_detail = self.epoch_detail
        self._state = state

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the position, this epoch's order and the sampler's state."""
        position = serializer("current_position", self.current_position)
        epoch = serializer("epoch", self.epoch)
        is_new_epoch = serializer("is_new_epoch", self.is_new_epoch)
        order = self._state.order
        if order is not None:
            order = order.copy()
            self._serialize_order(serializer, order)
        if not isinstance(serializer, Deserializer):
            serializer("previous_epoch_detail", self._previous_epoch_detail)
        else:
            self._state = State(position, epoch, is_new_epoch, order)
            one_batch_back = max(epoch + (position - self.batch_size) / (self._epoch_size or 1), 0.0)
            guess = one_batch_back if self.epoch_detail > 0 else -1.0
            self._previous_epoch_detail = optional(serializer, "previous_epoch_detail", guess)
        sampler: Any = self.order_sampler
        if hasattr(type(sampler), "serialize"):
            sampler.serialize(serializer["order_sampler"])
        elif isinstance(sampler, ShuffleOrderSampler) and getattr(sampler, "random_state", None) is not None:
            serialize_random_state(serializer, "random_state", sampler.random_state)

    def _serialize_order(self, serializer: AbstractSerializer, order: numpy.ndarray) -> None:
        # Files from some versions and iterators of Chainer spell the key with an underscore.
        try:
            serializer("order", order)
        except KeyError as missing:
            try:
                serializer("_order", order)
            except KeyError:
                raise missing from None
