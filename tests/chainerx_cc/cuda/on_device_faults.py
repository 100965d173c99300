"""Where CuPy is not like NumPy, and a mistake would pass unseen on one GPU or with an idle one."""

import subprocess
import sys
import types

import cupy
import numpy as np
import pytest
from devices import CORE, CUPY, IS_STAND_IN, LAST, assert_as_native, each_kind, gpu, host, is_on

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer import gradient_check, training
from chainerx.cuda import _memory

if IS_STAND_IN:
    from cupy import machine


@pytest.fixture(autouse=True)
def first_gpu_is_current_but_unused():
    if IS_STAND_IN:
        machine.contexts.clear()
    yield
    assert cupy.cuda.Device().id == 0
    assert not IS_STAND_IN or 0 not in machine.contexts


def test_a_minimum():
    assert_as_native(lambda a: a.min(1), np.random.randn(3, 4))


def test_selecting_a_core_device_selects_it_for_cupy():
    with chainer.using_device(CORE):
        assert cupy.zeros(1).device.id == LAST and cx.zeros(1).device is CORE.device
    with cupy.cuda.Device(0), cx.using_device("native:0"):
        CORE.use()
        assert cupy.zeros(1).device.id == LAST
        cupy.cuda.Device(0).use()


class Fork(chainer.FunctionNode):
    """Adds two arrays, and gives both the very gradient that it got."""

    def forward_gpu(self, inputs):
        return (inputs[0] + inputs[1],)

    def backward(self, indexes, gys):
        return gys * 2


@each_kind
@pytest.mark.parametrize("watched", [chainer.FunctionHook, lambda: chainer.using_config("debug", True)])
@pytest.mark.parametrize("add", [lambda a, b: a + b, lambda a, b: Fork().apply((a, b))[0]])
def test_gradients_are_on_the_device_of_their_variables(add, watched, device):
    a, b = (chainer.Variable(device.send(np.ones(3))) for _ in range(2))
    with watched():
        F.sum(add(a, b)).backward()
    assert is_on(device, a.grad, b.grad) and host(a.grad).tolist() == [1, 1, 1]


@each_kind
def test_gradient_checks(device):
    x, gy = device.send((np.array([1.0, 2.0]), np.ones(2)))
    (gx,) = gradient_check.numerical_grad(lambda: (F.square(x).array,), (x,), (gy,))
    np.testing.assert_allclose(host(gx), [2, 4])
    gradient_check.check_backward(F.tanh, x, gy)
    gradient_check.check_double_backward(F.tanh, x, gy, gy)


class Forgetful(chainer.ChainList):
    def forward(self, x):
        return F.forget(self[0], x)


class Static(chainer.ChainList):
    @chainer.static_graph
    def forward(self, x):
        return self[0](x)


@each_kind
@pytest.mark.parametrize(
    "make",
    [
        lambda: L.Linear(3, 3).add_hook(chainer.link_hooks.SpectralNormalization(use_gamma=True)),
        lambda: Forgetful(L.BatchRenormalization(3, rmax=2, dmax=1)),
        lambda: Forgetful(L.BatchNormalization(3)),
        lambda: Static(L.BatchNormalization(3)),
    ],
    ids=["spectral", "renormalization", "forget", "static"],
)
def test_links_that_copy_their_state(make, device):
    def second_order(device):
        np.random.seed(0)
        link = make().to_device(device)
        x = chainer.Variable(device.send(np.random.randn(4, 3).astype("f")))
        for _ in range(5):
            link.cleargrads()
            loss = F.sum(link(x) ** 3)
            if isinstance(link, Static):
                loss = F.sum(chainer.grad([loss], [x], enable_double_backprop=True)[0] ** 2)
            loss.backward()
        state = [getattr(part, name) for part in link.links() for name in sorted(part._persistent - {"N"})]
        arrays = [*state, *(param.grad for param in link.params())]
        assert is_on(device, *arrays)
        return np.concatenate([host(array).ravel() for array in arrays])

    np.testing.assert_allclose(second_order(device), second_order(chainer.get_device("@numpy")), 1e-3, 1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_static_update_through_its_audits():
    def trained(device):
        np.random.seed(0)
        model = L.Classifier(chainer.Sequential(L.Linear(3, 4, nobias=True), L.BatchNormalization(4))).to_device(device)
        optimizer = chainer.optimizers.Adam(0.01).setup(model)
        optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(0.1))
        step = chainer.static_update(optimizer, model)
        for _ in range(70):
            step(*device.send((np.random.randn(4, 3).astype("f"), np.arange(4, dtype="i"))))
        return np.concatenate([host(a).ravel() for a in (*model.params(), model.predictor[1].avg_var)])

    np.testing.assert_allclose(trained(CORE), trained(chainer.get_device("@numpy")), atol=1e-4)


@each_kind
def test_a_log_needs_no_current_device(device, tmp_path):
    model = L.Classifier(L.Linear(2, 2)).to_device(device)
    iterator = chainer.iterators.SerialIterator([(np.ones(2, "f"), np.int32(1))] * 2, 1)
    updater = training.StandardUpdater(iterator, chainer.optimizers.SGD().setup(model), device=device)
    trainer = training.Trainer(updater, (1, "epoch"), tmp_path)
    trainer.extend(report := training.extensions.LogReport())
    trainer.run()
    assert report.log[0]["main/loss"] > 0


def test_a_seed_reaches_every_gpu(monkeypatch):
    def draw(seed):
        chainer.seed(seed)
        with CUPY.create_context():
            return cupy.random.rand(3).tolist()

    monkeypatch.setenv("CUPY_SEED", "0")  # so that it is put back
    assert draw(1) == draw(1) != draw(2)


def test_cupy_sees_that_views_overlap():
    whole = CUPY.send(np.arange(6.0))
    tail = cx._to_cupy(cx._from_cupy(whole[1:]))
    with CUPY.create_context():
        tail += whole[:-1]
    assert host(whole).tolist() == [0, 1, 3, 5, 7, 9]


def test_a_large_upload_is_not_staged(monkeypatch):
    monkeypatch.setattr(_memory, "MOST_STAGED", 8)
    assert host(gpu(np.arange(3.0))).tolist() == [0, 1, 2]


def test_mpi_is_not_given_a_gpu_buffer_to_sum_in_the_background(monkeypatch):
    from chainermn import _reduction

    def double(in_place, buffer):
        assert isinstance(buffer, np.ndarray)
        buffer *= 2

    mpi = types.SimpleNamespace(IN_PLACE=None, Request=types.SimpleNamespace(Waitall=list))
    monkeypatch.setattr(_reduction, "require", lambda *_: mpi)
    monkeypatch.setattr(_reduction, "mpi_reads_gpu_memory", lambda: True)
    transport = _reduction.Transport(types.SimpleNamespace(Iallreduce=double), nccl=False, cuda_aware=True)
    transport._nccl = None
    buffer = CUPY.send(np.ones(3, "f"))
    transport.start_sum(buffer, overlap=True)()
    assert host(buffer).tolist() == [2, 2, 2]


if IS_STAND_IN:

    def test_an_upload_delivers_the_batch_that_it_was_given():
        batch = np.frombuffer(cupy.cuda.alloc_pinned_memory(32), "float64")
        with machine.lagging():
            uploads = []
            for value in (1, 2, 3):
                batch[:] = value
                uploads.append(cx.asarray(batch, device=CORE.device))
        assert [host(a).tolist() for a in uploads] == [[1] * 4, [2] * 4, [3] * 4]

    def test_an_upload_takes_only_its_own_size():
        machine.peak = before = machine.in_use
        assert gpu(np.ones(1000)).nbytes == machine.peak - before

    def test_dlpack_orders_the_consumer_after_the_arrays_device():
        a = gpu(np.ones(2))
        machine.recorded.clear()
        a.__dlpack__(stream=7)
        assert machine.recorded == {LAST: 1}

    def test_a_seed_needs_no_gpu_and_starts_none():
        script = """if True:
            import chainer
            from cupy import machine
            for machine.DEVICE_COUNT in (2, 0):
                chainer.seed(1)
            assert not machine.contexts
        """
        subprocess.run([sys.executable, "-c", script], check=True)
