"""The iterator that reads examples in the calling thread."""

from typing import Any

from chainer.iterators.ordered import OrderedIterator, Sampler, fetch


class SerialIterator(OrderedIterator):
    """Yields lists of ``batch_size`` examples, shuffled anew for each epoch unless ``shuffle`` is False.

    With ``repeat`` it never ends, and a batch may span two epochs; without, the last batch may be short.
    ``order_sampler`` chooses the order in place of ``shuffle``.

    >>> list(chainer.iterators.SerialIterator([1, 2, 3, 4, 5], 2, repeat=False, shuffle=False))
    [[1, 2], [3, 4], [5]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        repeat: bool = True,
        shuffle: bool | None = None,
        order_sampler: Sampler | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, repeat, shuffle, order_sampler)

    def __next__(self) -> list[Any]:
        """The next batch."""
        step = self._advance(self._state)
        if step is None:
            raise StopIteration
        indices, state = step
        self._move_to(state)
        return fetch(self.dataset, indices)

    next = __next__
