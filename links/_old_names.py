"""What programs import from Chainer's one-link modules besides the links. Only the old paths load this."""

from collections.abc import Sequence
from typing import Any

import numpy

from chainer.functions._old_names import _pair

__all__ = ["_pair", "argsort_list_descent", "permutate_list"]


def argsort_list_descent(lst: Sequence[Any]) -> numpy.ndarray:
    """The indices that put sequences in order of length, longest first."""
    return numpy.argsort([-len(sequence) for sequence in lst], kind="stable")


def permutate_list(lst: Sequence[Any], indices: Sequence[int], inv: bool) -> list[Any]:
    """The items at ``indices``; with ``inv``, the list from which they were so taken."""
    return [lst[index] for index in (numpy.argsort(indices) if inv else indices)]
