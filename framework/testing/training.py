"""Helpers for testing extensions, triggers and serialization."""

import os
from collections.abc import Callable
from typing import Any

import chainer
from chainer.utils import tempdir


def get_trainer_with_mock_updater(
    stop_trigger: Any = (10, "iteration"), iter_per_epoch: float = 10, extensions: Any = None
) -> Any:
    """A Trainer whose updater is a mock that does nothing but count iterations, ``iter_per_epoch`` to an epoch.

    ``stop_trigger`` and ``extensions`` go to the Trainer.
    """
    from unittest import mock

    updater = mock.Mock(iteration=0, epoch=0, epoch_detail=0, is_new_epoch=True, previous_epoch_detail=None)
    updater.get_all_optimizers.return_value = {}

    def update() -> None:
        updater.update_core()
        before = updater.iteration
        updater.iteration += 1
        updater.epoch = updater.iteration // iter_per_epoch
        updater.epoch_detail = updater.iteration / iter_per_epoch
        updater.previous_epoch_detail = before / iter_per_epoch
        updater.is_new_epoch = before // iter_per_epoch != updater.epoch

    updater.update = update
    return chainer.training.Trainer(updater, stop_trigger, extensions=extensions or [])


def save_and_load(
    src: Any, dst: Any, filename: str, saver: Callable[[str, Any], Any], loader: Callable[[str, Any], Any]
) -> None:
    """Saves src to a temporary file of the given name, and loads that into dst."""
    with tempdir() as folder:
        path = os.path.join(folder, filename)
        saver(path, src)
        loader(path, dst)


def save_and_load_npz(src: Any, dst: Any) -> None:
    """Copies src's state into dst through an NPZ file."""
    save_and_load(src, dst, "tmp.npz", chainer.serializers.save_npz, chainer.serializers.load_npz)


def save_and_load_hdf5(src: Any, dst: Any) -> None:
    """Copies src's state into dst through an HDF5 file."""
    save_and_load(src, dst, "tmp.h5", chainer.serializers.save_hdf5, chainer.serializers.load_hdf5)
