"""Dividing a dataset among the ranks."""

from collections.abc import Sized
from typing import Any

import numpy

from chainer.datasets import SubDataset
from chainermn.communicators import Communicator

__all__ = ["DataSizeError", "create_empty_dataset", "scatter_dataset", "scatter_index"]


class DataSizeError(RuntimeError):
    """For code that catches it. No dataset is too large to send, so nothing here raises it."""


def scatter_index(
    n_total_samples: int, comm: Communicator, root: int = 0, *, force_equal_length: bool = True
) -> tuple[int, int]:
    """The start and stop of this rank's part of the root's ``n_total_samples``.

    With ``force_equal_length`` neighbouring parts overlap where needed, so that every rank's epoch is equally long.
    """
    total = comm.bcast_obj(n_total_samples, root=root)
    length, extra = divmod(total, comm.size)
    if force_equal_length:
        start = total * comm.rank // comm.size
        return start, start + length + (extra > 0)
    start = comm.rank * length + min(comm.rank, extra)
    return start, start + length + (comm.rank < extra)


def scatter_dataset(
    dataset: Any,
    comm: Communicator,
    root: int = 0,
    shuffle: bool = False,
    seed: int | None = None,
    max_buf_len: int = 256 * 1024 * 1024,
    *,
    force_equal_length: bool = True,
) -> SubDataset:
    """This rank's part, by ``scatter_index``, of the root's dataset. Other ranks may pass None.

    The whole dataset is pickled and sent to every rank. ``shuffle`` mixes it first, in an order that ``seed`` fixes.
    """
    if not 0 <= root < comm.size:
        raise ValueError(f"root must be one of the {comm.size} ranks, not {root}")
    message = None
    if comm.rank == root:
        message = dataset, numpy.random.RandomState(seed).permutation(len(dataset)) if shuffle else None
    received = comm.bcast_obj(message, root=root)
    dataset, order = message or received
    return SubDataset(dataset, *scatter_index(len(dataset), comm, root, force_equal_length=force_equal_length), order)


def create_empty_dataset(dataset: Sized) -> list[tuple[()]]:
    """As many empty examples as the dataset has, for a rank whose input comes from other ranks."""
    return [()] * len(dataset)
