"""The kernels beside the CPU's, at sizes that the operation table is too small to reach; and what they cost."""

import collections
import contextlib
import importlib
from pathlib import Path

import numpy as np
import pytest
from devices import CORE, IS_STAND_IN, assert_as_native, each_kind, gpu, host

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer import optimizer_hooks, optimizers
from chainerx import _core
from chainerx.cuda import _launch

ROOT = Path(__file__).resolve().parents[3]


def normal(*shape, dtype="float32"):
    return np.random.randn(*shape).astype(dtype)


def with_gradients(function):
    def run(*arrays):
        xs = [chainer.Variable(a.require_grad()) for a in arrays]
        ys = function(*xs)
        ys = list(ys) if isinstance(ys, list | tuple) else [ys]
        seeds = [y.device.send(np.cos(np.arange(y.size)).astype(y.dtype).reshape(y.shape)) for y in ys]
        return [*ys, *chainer.grad(ys, xs, list(map(chainer.as_variable, seeds)))]

    return run


@pytest.fixture(params=["whole", "divided"])
def division(request, monkeypatch):
    """Makes small rows take the two launches of large ones, on fewer blocks than they ask for."""
    if request.param == "divided":
        monkeypatch.setattr(_launch, "ITEMS_PER_THREAD", 1)
        monkeypatch.setattr(_launch, "MAX_BLOCKS", 5)


@pytest.mark.usefixtures("division")
@pytest.mark.parametrize("shape", [(3, 1301), (1301, 3), (37, 45), (5, 7, 9)])
def test_reductions(shape):
    x = np.random.randint(-50, 50, shape).astype("f")  # with ties, and exact sums
    spoilt = np.where(np.random.rand(*shape) < 0.01, np.nan, x)
    for axis in (0, -1, None):
        for values in (x, spoilt, x.astype("int8")):
            assert_as_native(
                lambda a, axis=axis: [f(a, axis) for f in (cx.sum, cx.amax, cx.amin, cx.argmax, cx.argmin)], values
            )
    assert_as_native(lambda a: a[::-1].T.sum((0, a.ndim - 1)), x)


@pytest.mark.usefixtures("division")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(70, 37), (5, 3, 7, 9)])
def test_normalizations(shape, dtype):
    def batch(x, gamma, beta):
        mean, var = (cx.full(gamma.shape, value, dtype, x.array.device) for value in (3, 2))
        y = F.batch_normalization(x, gamma, beta, running_mean=mean, running_var=var, decay=0.7)
        return y, F.fixed_batch_normalization(x, gamma, beta, mean, var)

    x, (gamma, beta) = normal(*shape, dtype=dtype), normal(2, shape[1], dtype=dtype)
    for function in batch, lambda x, gamma, beta: F.group_normalization(x, 1, gamma, beta):
        assert_as_native(with_gradients(function), x + 5, gamma, beta, rtol=2e-4 if dtype == "float32" else 1e-10)


def test_a_large_mean_does_not_hide_the_variance():
    x, ones = normal(300, 2) + np.float32(1e4), np.ones(2, "f")
    x[:, 1] = 12345.678
    y = host(F.batch_normalization(*map(gpu, (x, ones, ones - 1))))
    assert abs(y[:, 0].std() - 1) < 1e-4 and not y[:, 1].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("channels", "groups"), [((8, 16), 1), ((16, 16), 2), ((3, 3), 3), ((2, 4), 2)])
def test_convolutions(channels, groups, dtype):
    x, y = (normal(3, n, 5, 6, dtype=dtype) for n in channels)
    w, options = normal(channels[1], channels[0] // groups, 3, 2, dtype=dtype), {"stride": (2, 1), "pad": 1}
    for function, image, bias in (F.convolution_2d, x, y[0, :, 0, 0]), (F.deconvolution_2d, y, x[0, :, 0, 0]):
        convolve = with_gradients(lambda *arrays, f=function: f(*arrays, groups=groups, **options))
        assert_as_native(convolve, image, w, bias, rtol=1e-4)


def test_pooling_with_ties_and_nan():
    x = np.random.choice([-np.inf, 0, 1, np.nan], (2, 3, 7, 6), p=[0.6, 0.2, 0.15, 0.05]).astype("f")
    assert_as_native(with_gradients(lambda x: F.max_pooling_2d(x, 3, 2, 1)), x, rtol=1e-6)
    assert_as_native(lambda x: F.max_pooling_2d(x, 3, 2, 1, return_indices=True)[1], x)
    assert_as_native(with_gradients(lambda x: F.average_pooling_2d(x, 3, 2, 1)), normal(2, 3, 7, 6), rtol=1e-5)


@pytest.mark.parametrize(
    ("left", "right"), [((2, 1), (1, 3)), ((), (3,)), ((2, 3, 1), (2, 1, 4)), ((3, 2), (2,)), ((1, 2), (3, 2))]
)
def test_broadcast_products(left, right):
    a, b = normal(*left, 4, 5), normal(*right, 5, 6)
    assert_as_native(with_gradients(lambda a, b: a @ b), a, b, rtol=1e-4)
    assert_as_native(lambda a, b: cx.broadcast_to(a[None], (2, 1, 1, 1, *a.shape)[-a.ndim - 4 :]) @ b, a, b, rtol=1e-4)


@pytest.mark.parametrize("name", ["NStepBiLSTM", "NStepBiGRU", "NStepRNNTanh", "NStepBiRNNReLU"])
def test_recurrences_of_several_lengths(name):
    def run(*xs):
        np.random.seed(1)
        link = getattr(L, name)(2, 3, 70, 0.0).to_device(xs[0].device)
        *states, ys = link(*[None] * (1 + ("LSTM" in name)), list(xs))
        return [*states, *ys]

    assert_as_native(with_gradients(run), *(normal(length, 3) for length in (4, 1, 3, 4, 2)), rtol=1e-4)


@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "float64"])
def test_joining_many_arrays(dtype):
    x = (normal(3, 1500, 2) * 3).astype("int8").astype(dtype)
    assert_as_native(lambda a: cx.concatenate([a[:, ::-2], a[:, :0], a, a[:, :1], a[::-1]], 1), x)
    assert_as_native(lambda a: cx.concatenate([a[:0], a[:0], a[::2], a[:0]]), x)
    assert_as_native(lambda a: [cx.stack([a[0], a[2], a[1], a[0, ::-1]], axis) for axis in range(3)], x)
    assert_as_native(lambda a: cx.stack([a[:0]] * 4, 1), x)


def test_one_step_for_arrays_of_every_kind():
    def step(*arrays):
        link = chainer.ChainList(*(chainer.Link() for _ in range(len(arrays) + 2))).to_device(arrays[0].device)
        for part, array in zip(link, [arrays[0].T, *arrays[1:], arrays[0].copy(), arrays[1]]):
            with part.init_scope():
                part.p = chainer.Parameter(array)
            part.p.grad = cx.sin(part.p.array + 1)
        optimizer = optimizers.Adam(0.1).setup(link)
        optimizer.update()
        optimizer.update()
        return [part.p.array for part in link]

    arrays = normal(3, 4), normal(5000), normal(0, 2), normal(7, dtype="float64"), normal(2049, dtype="float16")
    assert_as_native(step, *arrays, rtol=2e-3)
    assert_as_native(step, *arrays[:2], normal(3), rtol=1e-5)


def test_the_norm_and_scaling_of_all_gradients():
    arrays = [normal(5000), normal(0), normal(3, 4, dtype="float16"), normal(7, dtype="float64")]
    params = [chainer.Parameter(gpu(a)) for a in arrays]
    for param, a in zip(params, arrays):
        param.grad = gpu(a)
    batch = _core.Roster(params).load()
    assert batch.norm() == pytest.approx(np.linalg.norm(np.concatenate(arrays, None, dtype="float64")))
    batch.scale(0.25)
    for param, a in zip(params, arrays):
        np.testing.assert_array_equal(host(param.grad), a / 4)


if IS_STAND_IN:
    from cupy import machine

    @contextlib.contextmanager
    def counted():
        """Gives a list that will hold the launches, CuPy's own among them. The kernels do not run."""
        launches = []
        with machine.idle():
            machine.launches.clear()
            machine.peak = machine.in_use
            yield launches
            launches += machine.launches

    def launches_of_a_step(name, device, monkeypatch, scale=1):
        monkeypatch.syspath_prepend(ROOT / "benchmarks")
        workload = importlib.import_module("workloads").load()[name]
        with machine.idle():
            model = workload.chainer().to_device(device)
            batch = device.send(workload.batch(np.random.default_rng(0), scale * workload.batch_size))
            optimizer = optimizers.Adam().setup(model)
            optimizer.update(model, *batch)
        with counted() as launches:
            optimizer.update(model, *batch)
        return launches

    @each_kind
    @pytest.mark.parametrize(
        ("name", "scale", "most"),
        [("resnet", 1, 300), ("resnet", 4, 300), ("lstm", 1, 400), ("transformer", 1, 90), ("cnn", 1, 50)],
    )
    def test_the_launches_of_a_step(name, scale, most, device, monkeypatch):
        launches = launches_of_a_step(name, device, monkeypatch, scale)
        names = collections.Counter(launch.name for launch in launches)
        assert len(launches) <= most and names["adam"] == 1
        assert {launch.arguments for launch in launches if launch.blocks} == {1}

    @each_kind
    def test_an_update_is_one_launch_and_its_hooks_a_few(device):
        model = chainer.ChainList(*(L.Linear(2, 2) for _ in range(100))).to_device(device)
        optimizer = optimizers.MomentumSGD().setup(model)
        optimizer.add_hook(optimizer_hooks.WeightDecay(0.1))
        optimizer.update()
        with counted() as launches:
            optimizer.update()
        assert [launch.name for launch in launches] == ["sgd", "momentum"]
        optimizer.add_hook(optimizer_hooks.GradientClipping(1))
        machine.events.clear()
        with counted() as launches:
            optimizer.update()
        assert len(launches) <= 10 and not machine.events["to_host"] + machine.events["wait"]

    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    @pytest.mark.parametrize("groups", [1, 2])
    @pytest.mark.parametrize("function", [F.convolution_2d, F.deconvolution_2d])
    def test_a_convolutions_memory_does_not_grow_with_weights_times_batch(function, groups, dtype):
        def extra_memory(batch):
            with machine.idle():
                x, w = (cx.empty(s, dtype, CORE.device) for s in ((batch, 512, 2, 2), (512, 512 // groups, 3, 3)))
            variables = [chainer.Variable(a.require_grad()) for a in (x, w)]
            with counted():
                F.sum(function(*variables, pad=1, groups=groups)).backward()
            return machine.peak - machine.in_use, x.nbytes, w.nbytes

        (few, _, w_bytes), (many, x_bytes, _) = extra_memory(1), extra_memory(128)
        assert many - few < 25 * x_bytes < 16 * w_bytes

    def test_a_reduction_to_few_items_fills_the_chip():
        x, gamma = cx.empty((128, 3, 64, 64), "f", CORE.device), cx.empty(3, "f", CORE.device)
        for reduce in x.max, lambda: x.sum((0, 2, 3)), lambda: F.batch_normalization(x, gamma, gamma):
            with counted() as launches:
                reduce()
            assert len(launches) == 2 and launches[0].blocks >= 132  # an H100's multiprocessors
