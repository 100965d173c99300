"""The core as part of a process: its memory, its processors, its exit and its pickles."""

import copy
import os
import pickle
import resource
from pathlib import Path

import numpy as np
import pytest
from isolated import isolated, run_python

import chainerx as cx
from chainerx import _core

DAEMONS = """
import threading, time
import numpy as np
import chainer, chainer.functions as F, chainerx as cx

class Slow(chainer.FunctionNode):
    def forward(self, inputs):
        return inputs[0] * 2,

    def backward(self, indexes, grads):
        time.sleep(0.001)
        return grads

def serve(device, dtype, function):
    x = chainer.Variable(chainer.get_device(device).send(np.ones((300, 300), dtype)))
    while True:
        F.sum(function(x)).backward()

for device in "@numpy", "native:0":
    for dtype, function in ("f", F.tanh), ("d", lambda x: x @ x), ("f", lambda x: Slow().apply([x])[0]):
        threading.Thread(target=serve, args=(device, dtype, function), daemon=True).start()
time.sleep(0.1)
"""


@pytest.mark.parametrize("attempt", range(3))
def test_exit_while_daemon_threads_compute(attempt):
    assert run_python("-c", DAEMONS).stderr == ""


def test_more_threads_than_openblas_was_built_for():
    code = """
import chainerx as cx
cx.set_num_threads(200)
a = cx.ones((1600, 400), "float64")
assert (a @ a.T == 400).all()
"""
    assert run_python("-c", code).stderr == ""


CLASSES = [value for value in vars(_core).values() if isinstance(value, type(_core.Context))]


@pytest.mark.parametrize("cls", [*CLASSES, cx.ndarray], ids=lambda cls: cls.__name__)
@isolated
def test_no_instance_is_empty(cls):
    if cls not in (_core.Context, _core.Recorder):
        with pytest.raises(TypeError):
            cls.__new__(cls)
    elif cls is _core.Context:
        assert cls.__new__(cls).get_device("native:1").index == 1
    else:
        assert cls.__new__(cls).problem == cls().problem


def test_a_context_can_be_subclassed():
    class Named(cx.Context):
        def __init__(self, name):
            super().__init__()
            self.name = name

    context = Named("mine")
    assert context.name == "mine" and context.get_device("native").context is context


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@isolated
def test_every_pickle_protocol(protocol):
    a = cx.arange(3)
    loaded = pickle.loads(pickle.dumps(a, protocol))
    assert loaded.tolist() == [0, 1, 2] and loaded.device is a.device
    with cx.backprop_scope("graph") as graph:
        for value in a.device.context, a.device.backend, graph, cx.anygraph, _core.Recorder():
            with pytest.raises(TypeError, match="cannot pickle"):
                pickle.dumps(value, protocol)
            with pytest.raises(TypeError, match="cannot pickle"):
                copy.copy(value)


def leave_spare_memory(megabytes):
    cx.set_num_threads(1)
    limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (megabytes << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


@pytest.mark.parametrize("axis", [0, 1, None])
@isolated
def test_reducing_bytes_needs_little_memory(axis):
    images = cx.ones((5000, 10000), "uint8")
    leave_spare_memory(40)
    assert (images.mean(axis) == 1).all() and (images.max(axis) == 1).all() and not images.argmax(axis).any()


@pytest.mark.parametrize("sizes", [(30_000, 30_000_000), (500, 30_000_000), (30_000_000, 30_000), (500, 30_000)])
@isolated
def test_cached_memory_serves_any_size(sizes):
    leave_spare_memory(240)
    for size in sizes * 2:
        arrays = [cx.empty(size, "float32") for _ in range(36_000_000 // size)]
        del arrays


def test_blocks_never_overlap():
    rng, live = np.random.default_rng(0), {}
    for step in range(3000):
        live[rng.integers(200)] = cx.full(int(2 ** rng.uniform(0, 12 + step // 300 % 2 * 7)), step, "int32"), step
    assert all((array == step).all() for array, step in live.values())


V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/\n", {"cpu.max": "100000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b\n", {"a/cpu.max": "5000 100000\n", "a/b/cpu.max": "max 100000\n"}, 1),
        ("0::/a/b\n", {"other/cpu.max": "5000 100000\n"}, None),
        ("5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n", {**V1, "cpu/cpu.cfs_quota_us": "100000\n"}, 1),
        ("4:cpu,cpuacct:/\n", {**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, None),
        ("", {}, None),
    ],
)
def test_a_containers_cpu_quota(tmp_path, groups, files, limit):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    allowed = len(os.sched_getaffinity(0))
    assert _core.usable_cpus(str(tmp_path)) == min(limit or allowed, allowed)
