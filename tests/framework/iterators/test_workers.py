"""How the workers of a MultiprocessIterator start, and the noise that they draw."""

import multiprocessing
import warnings

import numpy as np
import pytest
from isolated import isolated

from chainer.datasets import TransformDataset
from chainer.iterators import MultiprocessIterator

NOISE = TransformDataset(range(8), lambda _: np.random.rand())


@isolated
def test_workers_start_while_numpy_draws():
    warnings.simplefilter("error", MultiprocessIterator.TimeoutWarning)
    with MultiprocessIterator(NOISE, 4, n_processes=2, n_prefetch=4, maxtasksperchild=1) as it:
        for _ in range(10):
            assert len(it.next()) == 4
            np.random.randn(1_000_000)


@pytest.mark.parametrize("normals", [0, 1])
def test_each_iterator_has_its_own_noise_and_draws_none(normals):
    def first_batch():
        with MultiprocessIterator(NOISE, 4, shuffle=False, n_processes=1) as it:
            return it.next()

    def run(iterators):
        np.random.seed(1)
        np.random.randn(normals)
        return [value for _ in range(iterators) for value in first_batch()], np.random.randn(3).tolist()

    noise, after = run(3)
    assert len(set(noise)) == 12 and (noise, after) == run(3) and after == run(0)[1]


@isolated
def test_workers_are_forked_whatever_pythons_default(monkeypatch):
    multiprocessing.set_start_method(None, force=True)
    default = multiprocessing.context._default_context
    monkeypatch.setattr(default, "_default_context", multiprocessing.get_context("forkserver"))
    with MultiprocessIterator(NOISE, 4, n_processes=1) as it:
        assert len(it.next()) == 4
