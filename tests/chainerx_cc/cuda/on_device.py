"""Tests that need a cuda device. test_backend.py runs them on the stand-in for CuPy, and on a GPU if there is one."""

import copy
import gc
import itertools
import pickle

import cupy
import numpy as np
import pytest
from devices import CUPY, IS_STAND_IN, LAST, assert_as_native, each_kind, gpu, host

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer import optimizer_hooks, optimizers, training, transforms
from chainer.backends import cuda
from chainerx import _core
from chainerx.cuda import _launch
from chainerx.cuda._entries import ENTRIES

RULES = [
    rule for rule in vars(optimizers).values() if isinstance(rule, type) and issubclass(rule, chainer.GradientMethod)
]


def test_every_primitive_has_an_entry():
    kernels = _core.kernels()
    assert {name for name, is_fused in kernels.items() if not is_fused} <= set(ENTRIES) <= set(kernels)


@each_kind
def test_transforms(device):
    def results(device):
        np.random.seed(0)
        ensemble = L.Ensemble(chainer.Sequential(L.Linear(3, 4), F.tanh, L.Linear(4, 2)), 2).to_device(device)
        model, (x, t) = ensemble.member(1), device.send((np.random.rand(3, 3).astype("f"), np.array([0, 1, 1])))
        ensemble.cleargrads()
        F.sum(transforms.vmap(transforms.hessian(lambda x: ensemble(x[None])))(x) ** 2).backward()
        grads = transforms.per_example_grads(lambda x, t: F.softmax_cross_entropy(model(x), t), model, x, t)
        return [transforms.jvp(model, x, x)[1].array, grads["/0/W"].array, next(ensemble.params()).grad]

    for actual, expected in zip(results(device), results(chainer.get_device("@numpy"))):
        assert device.is_array_supported(actual)
        np.testing.assert_allclose(host(actual), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", cx.all_dtypes, ids=str)
def test_casts_and_fills(dtype):
    values = np.array([0, 1, -1, 0.5, -2.7, 127, 300, -40000, 2049.0001, 2**31 + 1, 2**53 + 2])
    for target in cx.all_dtypes:
        assert_as_native(lambda a, target=target: a.astype(dtype)[:8].astype(target), values)
    assert_as_native(lambda a: a.astype(dtype), np.append(values, [np.nan, np.inf, -1e300]))
    for value in (True, -3, 0.5, 2**40, 1e300, np.nan):
        assert_as_native(lambda a, value=value: cx.full(2, value, dtype, a.device), values)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_arithmetic(dtype):
    values = np.array([0, 1, -1, 2, -7, 5, 63, 64, np.iinfo(dtype).min, np.iinfo(dtype).max]).astype(dtype)
    names = "add subtract multiply floor_divide mod fmod power maximum bitwise_xor left_shift right_shift less"
    for name in names.split():
        assert_as_native(getattr(cx, name), values[:, None], values)
    for name in ("absolute", "negative", "sign", "square", "sum", "amin", "argmax", "cumsum"):
        assert_as_native(getattr(cx, name), values)
    assert_as_native(cx.dot, values[:6].reshape(2, 3), values[:6].reshape(3, 2))
    assert_as_native(lambda a, i: cx.add_at_index(a, i, a[:3]), values, np.array([1, 1, -1], "int8"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_noise_is_the_native_noise(dtype):
    key = np.array(0x7123456789ABCDEF)
    assert_as_native(lambda key: _core.random_uniform(key, (3, 333), dtype), key)
    assert_as_native(lambda key: _core.dropout_mask(key, (3, 333), dtype, 0.3), key)


@pytest.mark.parametrize("columns", [1, 33, 700])
def test_work_larger_than_the_grid(monkeypatch, columns):
    monkeypatch.setattr(_launch, "MAX_BLOCKS", 2)
    x, t = np.random.randn(5, columns) * 30, np.array([0, -1, columns - 1, -1, columns // 2], "int32")
    assert_as_native(lambda a: a.T * 2, x)
    for function in (
        F.softmax,
        F.log_softmax,
        lambda a: F.softmax_cross_entropy(a, chainer.get_device(a.device).send(t)),
    ):

        def gradient(a, function=function):
            return cx.grad([(function(chainer.Variable(a.require_grad())) ** 2)._data[0].sum()], [a])[0]

        assert_as_native(function, x, rtol=1e-10)
        assert_as_native(gradient, x, rtol=1e-10)


def test_many_axes_and_unaligned_items():
    assert_as_native(lambda a: a.T + 1, np.arange(2.0**10).reshape((2,) * 10))
    for strides, offset in ((4,), 1), ((6,), 0):
        with pytest.raises(ValueError, match="multiples of their size"):
            _core.strided_view(gpu(np.zeros(8, "f")), (2,), strides, offset).copy()


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[1, 2]])
def test_memory_is_shared_with_cupy(view):
    values = np.arange(12.0).reshape(3, 4)
    for share, make in (cx._from_cupy, CUPY.send), (cx.from_dlpack, CUPY.send), (cx._to_cupy, gpu):
        whole = make(values)
        shared = share(view(whole))
        with CUPY.create_context():
            whole += 1
        del whole
        gc.collect()
        make(np.zeros_like(values))  # would be given the same memory, had it been freed
        np.testing.assert_array_equal(host(shared), view(values + 1))
    core = gpu(values)
    with CUPY.create_context():
        cupy.from_dlpack(view(core)).fill(-1)
    assert (host(view(core)) == -1).all() and core.__dlpack_device__() == (2, LAST)
    assert cx._from_cupy(view(cx._to_cupy(core))).data_ptr == core.data_ptr


def test_empty_arrays_and_foreign_dtypes():
    assert cx._from_cupy(cx._to_cupy(gpu(np.zeros((0, 3))))).shape == (0, 3)
    with pytest.raises(cx.DtypeError, match="complex64"):
        cx._from_cupy(cupy.zeros(2, "complex64"))
    with pytest.raises(TypeError, match="cupy"):
        cx._from_cupy(np.zeros(2))


def test_devices():
    a = cx.arange(3, device=f"cuda:{LAST}")
    assert (a * a).sum().to_device("cuda:0").item() == 5 and cupy.cuda.Device().id == 0
    assert cx._to_cupy(a).device.id == LAST and pickle.loads(pickle.dumps(a)).device is a.device
    with pytest.raises(IndexError, match=f"no device cuda:{LAST + 1}"):
        cx.get_device("cuda", LAST + 1)
    with pytest.raises(RuntimeError, match=f"no GPU {LAST + 1}"):
        chainer.get_device(LAST + 1)
    with pytest.raises(cx.DeviceError):
        a + cx.arange(3)


@pytest.mark.parametrize("shape", [(3, 2), (3, 0)])
def test_a_bad_index_is_raised_once(shape):
    a = gpu(np.ones(shape))
    for use in (lambda i: a[i], lambda i: cx.add_at_index(a, i, a[0])):
        for index in (3, -4):
            with pytest.raises(IndexError, match=f"index {index} is out of range for an axis of length 3"):
                use(CUPY.send(np.array([0, index])))
                a.device.synchronize()
    assert (host(a[[0, -3]]) == 1).all()


class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(1, 3, 3, nobias=True)
            self.norm = L.BatchNormalization(3)
            self.hidden = L.Linear(27, 16)
            self.out = L.Linear(16, 4)

    def forward(self, x):
        h = F.max_pooling_2d(F.relu(self.norm(self.conv(x))), 2)
        return self.out(F.dropout(F.tanh(self.hidden(h)), 0.1))


class StaticNet(Net):
    forward = chainer.static_graph(Net.forward)


def images(count):
    """Noise in which the label's quarter is brighter."""
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(count, 1, 2, 4, 2, 4)).astype("f"), rng.integers(0, 4, count, "int32")
    x[np.arange(count), 0, t // 2, :, t % 2] += 2
    return x.reshape(count, 1, 8, 8), t


def stepper(model, rule, device, *hooks):
    optimizer = rule().setup(model.to_device(device))
    for hook in hooks:
        optimizer.add_hook(hook)
    x, t = chainer.get_device(device).send(images(8))
    np.random.seed(1)
    return lambda: optimizer.update(model, x, t)


def assert_same_weights(model, reference):
    for (name, a), (_, b) in zip(sorted(model.namedparams()), sorted(reference.namedparams()), strict=True):
        np.testing.assert_allclose(host(a), host(b), atol=2e-4, err_msg=name)


def assert_steps_as_on_the_cpu(net, rule, device, steps, *hooks):
    np.random.seed(0)
    model = L.Classifier(net())
    np.random.seed(0)
    reference = L.Classifier(Net())
    for step in (stepper(link, rule, place, *hooks) for link, place in ((model, device), (reference, "@numpy"))):
        for _ in range(steps):
            step()
    assert all(device.is_array_supported(param.array) for param in model.params())
    assert_same_weights(model, reference)
    np.testing.assert_allclose(host(model.predictor.norm.avg_var), reference.predictor.norm.avg_var, 1e-4)
    return model


@each_kind
@pytest.mark.parametrize("rule", RULES)
def test_every_optimizer(rule, device):
    assert_steps_as_on_the_cpu(Net, rule, device, 2)


class Block(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(1, 8, 3)
            self.group, self.batch = L.GroupNormalization(2, 8), L.BatchNormalization(8)
            self.lstm = L.NStepLSTM(1, 8, 8, 0.0)
            self.out = L.Linear(8, 4)

    def forward(self, x):
        h = F.max_pooling_2d(self.batch(F.gelu(self.group(self.conv(x)))), 2)
        h = F.rms_normalization(F.stack(self.lstm(None, None, list(h.reshape(-1, 8, 9).transpose(0, 2, 1)))[2]))
        h = F.scaled_dot_product_attention(h, h, h, causal=True)
        return self.out(F.mean(h, 1))


@each_kind
def test_a_model_in_bfloat16(device):
    def losses(device):
        np.random.seed(0)
        model = L.Classifier(Block()).astype("bfloat16").to_device(device)
        optimizer, (x, t) = optimizers.Adam(0.01).setup(model), images(8)
        for _ in range(3):
            optimizer.update(model, *device.send((x.astype("bfloat16"), t)))
            assert model.y.dtype == cx.bfloat16
            yield float(host(model.loss))

    actual, expected = list(losses(device)), list(losses(chainer.get_device("native:0")))
    assert actual == pytest.approx(expected, abs=0.03) and actual[2] < actual[0] - 0.1


@each_kind
def test_autocast_stays_near_float32(device):
    def gradient(device):
        np.random.seed(0)
        model = L.Classifier(Block()).to_device(device)
        model.cleargrads()
        model(*device.send(images(8))).backward()
        return host(model.predictor.conv.W.grad)

    expected = gradient(chainer.get_device("native:0"))
    with chainer.autocast("bfloat16"):
        actual = gradient(device)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=0.05 * abs(expected).max())


def hooks():
    return [
        optimizer_hooks.WeightDecay(0.01),
        optimizer_hooks.Lasso(0.01),
        optimizer_hooks.GradientLARS(),
        optimizer_hooks.GradientClipping(0.1),
        optimizer_hooks.GradientHardClipping(-0.02, 0.02),
    ]


@each_kind
def test_optimizer_hooks(device):
    assert_steps_as_on_the_cpu(Net, lambda: optimizers.SGD(0.5), device, 2, *hooks())


@each_kind
@pytest.mark.parametrize("threshold", [0.1, 1000])
def test_hooks_on_all_gradients_at_once(threshold, device):
    stages = optimizer_hooks.WeightDecay(0.01), optimizer_hooks.GradientClipping(threshold)
    assert_steps_as_on_the_cpu(Net, lambda: optimizers.SGD(0.5), device, 2, *stages)


@each_kind
@pytest.mark.parametrize("make", [lambda: L.BatchNormalization(3), lambda: L.LayerNormalization(3)])
def test_normalizing_an_input_that_needs_no_gradient(device, make):
    x, grads = np.random.randn(5, 3).astype("f"), []
    for link in make().to_device(device), make():
        link.cleargrads()
        F.sum(link(link.device.send(x)) ** 3).backward()
        grads.append(host(link.gamma.grad))
    np.testing.assert_allclose(*grads, atol=1e-3)


@each_kind
@pytest.mark.filterwarnings("error:static_graph")
def test_static_graph(device):
    model = assert_steps_as_on_the_cpu(StaticNet, optimizers.MomentumSGD, device, 5)
    assert model.predictor.schedule_manager.replays >= 2


@each_kind
@pytest.mark.filterwarnings("error:static_graph")
def test_static_update(device):
    models, (x, t) = [], images(48)
    for place in device, chainer.get_device("@numpy"):
        np.random.seed(0)
        models.append(model := L.Classifier(Net()).to_device(place))
        optimizer = optimizers.MomentumSGD().setup(model)
        step = chainer.static_update(optimizer, model)
        for batch in zip(np.split(x, 6), np.split(t, 6)):
            step(*place.send(batch)) if place is device else optimizer.update(model, *batch)
        assert place is not device or step.schedule_manager.replays >= 2
    assert_same_weights(*models)


def test_static_graph_does_not_freeze_the_work_of_cupy():
    class Doubler(chainer.Chain):
        @chainer.static_graph
        def forward(self, x, y):
            return y + x * 2

    doubler, y = Doubler(), chainer.Variable(cupy.zeros(1, "f"))
    with pytest.warns(RuntimeWarning, match="outside chainer.functions"):
        for value in (1, 1, 1, 1, 5):
            assert host(doubler(cupy.full(1, value, "f"), y)) == 2 * value


@each_kind
def test_the_trainer_learns(device, tmp_path):
    model, data = L.Classifier(Net()).to_device(device), chainer.datasets.TupleDataset(*images(64))
    optimizer = optimizers.Adam(0.02).setup(model)
    updater = training.StandardUpdater(chainer.iterators.SerialIterator(data, 16), optimizer, device=device)
    trainer = training.Trainer(updater, (5, "epoch"), tmp_path)
    validation = chainer.iterators.SerialIterator(data, 64, repeat=False)
    trainer.extend(training.extensions.Evaluator(validation, model, device=device))
    trainer.extend(training.extensions.ParameterStatistics(model))
    trainer.extend(report := training.extensions.LogReport())
    trainer.run()
    assert report.log[-1]["validation/main/accuracy"] > 0.9

    chainer.serializers.save_npz(tmp_path / "model", model)
    chainer.serializers.load_npz(tmp_path / "model", loaded := L.Classifier(Net()).to_device(device))
    assert_same_weights(loaded, model)


@pytest.mark.parametrize("kind", ["cuda", "@cupy"])
def test_parallel_updater(kind):
    def trained(*devices):
        np.random.seed(0)
        model = L.Classifier(Net())
        iterator = chainer.iterators.SerialIterator(chainer.datasets.TupleDataset(*images(16)), 8)
        optimizer = optimizers.MomentumSGD(0.1).setup(model)
        updater = training.ParallelUpdater(iterator, optimizer, devices=dict(zip(("main", "second"), devices)))
        for _ in range(3):
            updater.update()
        return model

    assert_same_weights(trained(f"{kind}:{LAST}", f"{kind}:0"), trained("@numpy", "@numpy"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_to_gpu_and_back():
    reference = Net()
    model = copy.deepcopy(reference).to_gpu(LAST)
    assert model.xp is cupy and model.norm.avg_mean.device.id == LAST
    address = model.out.W.array.data.ptr
    assert model.to_chx().out.W.array.data_ptr == model.from_chx().out.W.array.data.ptr == address
    assert model.to_cpu().xp is np
    assert_same_weights(model, reference)


class Cube(chainer.FunctionNode):
    def forward_gpu(self, inputs):
        self.retain_inputs((0,))
        return (cupy.power(inputs[0], 3),)

    def backward(self, indexes, gys):
        return (3 * self.get_retained_inputs()[0] ** 2 * gys[0],)


@each_kind
def test_a_users_function_is_given_cupy_arrays(device):
    x = chainer.Variable(device.send(np.array([1.0, 2.0])))
    F.sum(Cube().apply((x,))[0]).backward()
    np.testing.assert_allclose(host(x.grad), [3, 12])


if IS_STAND_IN:
    from cupy import machine

    @each_kind
    @pytest.mark.parametrize(("net", "rule"), [*itertools.product([Net], RULES), (StaticNet, optimizers.Adam)])
    def test_a_step_never_waits_for_the_device(net, rule, device):
        model = L.Classifier(net())
        step, summary = stepper(model, rule, device, *hooks() if rule is optimizers.SGD else ()), chainer.DictSummary()
        for _ in range(3 if net is StaticNet else 1):
            step()
        machine.events.clear()
        step()
        summary.add({"loss": model.loss, "accuracy": model.accuracy})
        assert machine.events["launch"] and (machine.events["to_host"], machine.events["wait"]) == (0, 0)
        host(model.loss)
        assert machine.events["to_host"] == 1

    @each_kind
    def test_a_bad_label_is_raised_when_the_device_reaches_it(device):
        x = chainer.Variable(device.send(np.zeros((2, 4), "f")))
        t = device.send(np.array([1, 4], "int32"))
        with machine.lagging():
            loss = F.softmax_cross_entropy(x, t)
            with pytest.raises(ValueError, match="label 4 is neither one of the 4 classes"):
                host(loss)
        assert np.isnan(host(loss))
        loss.backward()
        np.testing.assert_array_equal(host(x.grad), [[0.125, -0.375, 0.125, 0.125], [0, 0, 0, 0]])

else:

    def test_a_users_kernels():
        x = cupy.arange(4.0)
        assert cuda.elementwise("T x", "T y", "y = x * x", "square")(x).tolist() == [0, 1, 4, 9]
        assert cuda.reduce("T x", "T y", "x * x", "a + b", "y = a", "0", "squares")(x) == 14

    def test_work_is_on_the_current_stream_and_in_the_pool():
        pool, stream = cupy.get_default_memory_pool(), cupy.cuda.Stream(non_blocking=True)
        with stream:
            before = pool.used_bytes()
            a = cx.ones(2**24, "float32", "cuda:0")
            assert pool.used_bytes() >= before + a.nbytes
            for _ in range(50):
                a += 1
            assert cx._to_cupy(a).min() == 51
