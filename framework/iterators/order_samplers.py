"""The order in which an iterator visits examples."""

from typing import Any

import numpy


class OrderSampler:
    """Chooses the order of each epoch. A function with the same arguments serves too.

    One that has state should define ``serialize``, so that a resumed run goes on with the same orders.
    """

    def __call__(self, current_order: numpy.ndarray, current_position: int) -> numpy.ndarray:
        """The indices of the next epoch. Every epoch must have the same number."""
        raise NotImplementedError


class ShuffleOrderSampler(OrderSampler):
    """A new permutation for each epoch, from ``random_state`` or else from ``numpy.random``."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = None if random_state is numpy.random else random_state

    def __call__(self, current_order: numpy.ndarray, current_position: int) -> numpy.ndarray:
        return (self.random_state or numpy.random).permutation(len(current_order))
