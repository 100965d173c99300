import copy
import functools
import multiprocessing
import os
import pickle
from unittest import mock

import numpy as np
import pytest
from toy_runs import Faulty, examples, jitter, state_of

from chainer import iterators
from chainer.datasets import TransformDataset
from chainer.iterators import MultiprocessIterator, MultithreadIterator, SerialIterator, ShuffleOrderSampler
from chainer.serializers import NpzDeserializer

processes = functools.partial(MultiprocessIterator, n_processes=2, n_prefetch=3)
threads = functools.partial(MultithreadIterator, n_threads=2)
every_iterator = pytest.mark.parametrize("make", [SerialIterator, threads, processes], ids=["serial", "thread", "proc"])


def take(iterator, n):
    return [iterator.next() for _ in range(n)]


@every_iterator
def test_counts(make):
    with make([1, 2, 3], 2, shuffle=False) as it:
        assert it.previous_epoch_detail is None
        steps = [(it.next(), it.epoch, it.is_new_epoch, it.current_position, 3 * it.epoch_detail) for _ in range(3)]
        assert steps == [([1, 2], 0, False, 2, 2), ([3, 1], 1, True, 1, 4), ([2, 3], 2, True, 0, 6)]
        assert 3 * it.previous_epoch_detail == 4
    with make([1, 2, 3], 7, shuffle=False) as it:
        assert (it.next(), it.epoch) == ([1, 2, 3, 1, 2, 3, 1], 2)
    with make([1, 2, 3], 2, repeat=False, shuffle=False) as it:
        assert list(it) == [[1, 2], [3]] and list(it) == [] and it.epoch_detail == 1
        it.reset()
        assert list(it) == [[1, 2], [3]]


@every_iterator
def test_a_seed_gives_the_order_that_chainer_gives(make):
    with make(list(range(5)), 2) as it:
        assert take(it, 4) == [[2, 0], [1, 3], [4, 0], [2, 1]]


@every_iterator
def test_order_samplers(make):
    with make("abc", 2, order_sampler=lambda order, position: np.array([0, 1, 2, 2, 1])) as it:
        assert take(it, 3) == [["a", "b"], ["c", "c"], ["b", "a"]] and it.epoch_detail == 1.2
    with (
        make("abc", 2, order_sampler=lambda order, position: order[:-1]) as it,
        pytest.raises(ValueError, match="gave"),
    ):
        it.next()
    with pytest.raises(ValueError, match="not both"):
        make("abc", 2, shuffle=True, order_sampler=ShuffleOrderSampler())


@every_iterator
def test_nothing_to_iterate_over(make):
    assert list(make([], 2, repeat=False)) == []
    with pytest.raises(ValueError, match="at least one example"):
        make([], 2).next()
    with pytest.raises(ValueError, match="batch_size"):
        make([1], 0)


@every_iterator
@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("stop", [0, 2, 3, 7])
def test_a_sampler_with_its_own_generator_resumes(make, source, stop):
    with (
        make(range(11), 4, order_sampler=ShuffleOrderSampler(source(0))) as whole,
        make(range(11), 4, order_sampler=ShuffleOrderSampler(source(1))) as resumed,
    ):
        take(whole, stop)
        resumed.next()
        NpzDeserializer(state_of(whole)).load(resumed)
        assert resumed.previous_epoch_detail == whole.previous_epoch_detail
        assert take(resumed, 9) == take(whole, 9)


@every_iterator
def test_state_in_the_oldest_form_loads(make):
    with make("abcd", 1) as it:
        NpzDeserializer({"current_position": 2, "epoch": 1, "is_new_epoch": False, "_order": [3, 2, 1, 0]}).load(it)
        assert (it.previous_epoch_detail, it.next()) == (1.25, ["b"])


@every_iterator
@pytest.mark.parametrize("duplicate", [copy.copy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_from_the_same_place(make, duplicate):
    with make(range(9), 2, repeat=False) as it:
        it.next()
        with duplicate(it) as other:
            assert list(other) == list(it) != []


def test_a_batch_of_arrays_is_a_list_of_tuples():
    data = examples()
    batch = SerialIterator(data, 3, shuffle=False).next()
    assert type(batch) is list and {type(example) for example in batch} == {tuple}
    np.testing.assert_equal(batch, data[:3])


def test_a_thread_passes_on_the_error():
    with threads(Faulty("raise"), 2, shuffle=False) as it, pytest.raises(LookupError, match="unreadable"):
        take(it, 3)


@pytest.fixture(params=["fork", "forkserver", "spawn"])
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)
    assert not multiprocessing.active_children()


def test_a_process_passes_on_the_error(start_method):
    with processes(Faulty("raise"), 2, shuffle=False) as it:
        assert os.getpid() not in it.next() + it.next()
        with pytest.raises(LookupError, match="unreadable") as caught:
            it.next()
        assert "get_example" in caught.value.__notes__[0]
        assert len(it.next()) == 2


def test_a_dead_worker_is_reported(start_method):
    with processes(Faulty("die"), 2, shuffle=False) as it, pytest.raises(RuntimeError, match="exit code -9"):
        take(it, 3)


def test_a_slow_batch_warns_and_a_stuck_worker_is_ended():
    with processes(Faulty(0.4), 8, dataset_timeout=0.05) as it, pytest.warns(MultiprocessIterator.TimeoutWarning):
        assert len(it.next()) == 8
    it = processes(Faulty(600.0), 4, shuffle=False, n_processes=8)
    it.next()
    del it
    assert not multiprocessing.active_children()


def test_workers_are_replaced():
    with processes(Faulty(), 1, repeat=False, n_processes=1, maxtasksperchild=2) as it:
        assert len({pid for (pid,) in it}) == 4


def test_workers_draw_different_noise_that_follows_the_seed():
    def noise(seed):
        np.random.seed(seed)
        with processes(TransformDataset([(np.zeros(3), 0)] * 4, jitter), 4, repeat=False, shuffle=False) as it:
            first = it.next()
            it.reset()
            return [float(x[0]) for x, _ in first + it.next()]

    assert noise(0) == noise(0) and len(set(noise(0) + noise(1))) == 16


def test_large_examples_arrive_whole():
    matrix = np.random.rand(700, 700)
    data = [np.ones(70_001, "B"), matrix, matrix.T, matrix[::2, ::-1], np.ones(1), np.ones(0)]
    with processes(data, 6, shuffle=False, shared_mem=8) as it:
        batch = it.next()
    np.testing.assert_equal(batch, data)
    assert all(array.flags.writeable and array.flags.aligned for array in batch)


def test_dali():
    pipeline = mock.Mock(batch_size=2, **{"epoch_size.return_value": {"reader": 3}, "run.side_effect": "xyz"})
    with pytest.warns(FutureWarning):
        it = iterators.DaliIterator(pipeline, repeat=False)
    assert [(batch, it.epoch_detail) for batch in it] == [("x", 2 / 3), ("y", 1)]
    pipeline.build.assert_called_once()
