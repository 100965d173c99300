import copy
import io
import pickle
import types

import numpy as np
import pytest

import chainer
import chainerx
from chainer import backend, memory_layouts
from chainer.backends import _cupy, cuda, intel64


@pytest.mark.parametrize(
    ("spec", "name"),
    [("@numpy", "@numpy"), (-1, "@numpy"), ("-2", "@numpy"), (np.int32(-1), "@numpy"), ("native", "native:0")],
)
def test_device_specifiers(spec, name):
    assert str(chainer.get_device(spec)) == name


def test_a_core_device_is_a_specifier():
    assert chainer.get_device(chainerx.get_device("native:1")) == chainer.get_device("native:1")


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        (None, TypeError),
        (1.5, TypeError),
        (np, TypeError),
        ("@numpy:0", ValueError),
        ("@cupy", ValueError),
        ("@cupy:x", ValueError),
        ("nowhere:0", chainerx.BackendError),
        ("@intel64", RuntimeError),
    ],
)
def test_bad_specifiers(spec, error):
    with pytest.raises(error):
        chainer.get_device(spec)


def test_devices_compare_hash_and_pickle(device):
    for same in chainer.get_device(device.name), copy.deepcopy(device), pickle.loads(pickle.dumps(device)):
        assert same == device and hash(same) == hash(device)
    assert device != chainer.get_device("native:1")
    with pytest.raises(RuntimeError, match="using_device"), device:
        pass


def test_sending_shares_memory(device):
    source = np.arange(6, dtype="f").reshape(2, 3)[:, ::-1]
    sent = device.send(source)
    assert device.is_array_supported(sent) and backend.get_device_from_array(None, sent) == device
    assert device.send(sent) is sent
    source[0, 0] = 9
    back = cuda.to_cpu(sent)
    assert np.shares_memory(back, source)
    np.testing.assert_array_equal(back, source)


def test_sending_keeps_structure(device):
    a = np.ones(2)
    first, nothing, again, scalar = sent = device.send((a, None, a, np.float32(3)))
    assert type(sent) is tuple and type(device.send([a])) is list
    assert first is again and nothing is None
    assert scalar.shape == () and scalar.dtype == np.float32
    with pytest.raises(TypeError):
        device.send(chainer.Variable(a))


def test_views_between_numpy_and_the_core():
    a = np.zeros(3, "f")
    view = backend.to_chx(a)
    view += 1
    assert backend.from_chx(view).ctypes.data == a.ctypes.data and a.tolist() == [1, 1, 1]
    assert backend.to_chx(view) is view and backend.from_chx(a) is a
    with pytest.raises(TypeError, match="uint32"):
        backend.to_chx(np.zeros(1, np.uint32))


@pytest.mark.parametrize("source", ["@numpy", "native:0", "native:1"])
def test_copyto(device, source):
    dst = device.send(np.zeros((2, 2), "f"))
    backend.copyto(dst, chainer.get_device(source).send(np.array([1.0, 2.0])))
    assert dst.tolist() == [[1, 2], [1, 2]]
    with pytest.raises(TypeError):
        backend.copyto([0], dst)


def test_array_module_looks_inside_variables(device):
    array = device.send(np.ones(1, "f"))
    assert backend.get_array_module(1, np.ones(1), chainer.Variable(array)) is device.xp
    assert cuda.get_array_module(array) is device.xp
    assert chainer.is_arrays_compatible([array, None, array])
    assert not chainer.is_arrays_compatible([np.ones(1), chainerx.ones(1)])


def test_using_device_sets_the_default():
    with chainer.using_device("native:1"):
        assert chainerx.ones(1).device.name == "native:1"
    assert chainerx.ones(1).device.name == "native:0"


def test_the_cpu_side_of_cuda():
    assert chainer.cuda.to_cpu is cuda.to_cpu
    with cuda.get_device_from_array(np.ones(1)) as dummy:
        assert dummy == cuda.get_device_from_id(-1) == cuda.DummyDevice and int(dummy) == -1
    with pytest.deprecated_call():
        assert cuda.get_device(np.ones(1), None) is cuda.DummyDevice
    assert cuda.memoize()(abs)(-1) == 1


def _raise(status):
    error = RuntimeError("from the runtime")
    error.status = status
    raise error


@pytest.mark.parametrize(
    ("count", "missing"),
    [(None, "CuPy is not installed"), (lambda: _raise(35), "driver"), (lambda: _raise(100), "no GPU"), (int, "no GPU")],
)
def test_the_cuda_error_says_what_is_missing(monkeypatch, count, missing):
    runtime = types.SimpleNamespace(getDeviceCount=count)
    monkeypatch.setattr(_cupy, "cupy", types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime)))
    monkeypatch.setattr(_cupy, "available", count is not None)
    monkeypatch.setattr(_cupy, "_import_problem", "CuPy is not installed")
    _cupy.device_count.cache_clear()
    for use in lambda: chainer.get_device(0), lambda: cuda.to_gpu(np.ones(1)), chainer.Link().to_gpu:
        with pytest.raises(RuntimeError, match=missing):
            use()


def test_ideep_is_retired():
    assert not intel64.is_ideep_available() and not intel64.should_use_ideep(">=auto")
    with pytest.raises(RuntimeError, match="retired"):
        chainer.Link().to_intel64()


def test_semantic_shape():
    layout = memory_layouts.CUDNN_CHANNEL_LAST_X
    assert memory_layouts.get_semantic_shape(np.ones((1, 4, 5, 3)), assumed_layout=layout) == (1, 3, 4, 5)


def test_runtime_info():
    out = io.StringIO()
    chainer.print_runtime_info(out)
    assert f"Chainer: {chainer.__version__}\n" in out.getvalue() and f"NumPy: {np.__version__}\n" in out.getvalue()


class Shelf(backend.Device):
    """A user's device, with no more than Chainer asked for."""

    xp = np
    supported_array_types = (np.ndarray,)

    def __init__(self, index):
        self.index = index

    def __eq__(self, other):
        return isinstance(other, Shelf) and other.index == self.index

    def send_array(self, array):
        return np.array(backend.from_chx(array))


def test_a_users_device():
    link = chainer.links.Linear(2, 1, initialW=1)
    before = link.W.array
    optimizer = chainer.optimizers.SGD(1).setup(link)
    batches = chainer.iterators.SerialIterator(np.ones((2, 2), "f"), 1)
    updater = chainer.training.StandardUpdater(batches, optimizer, device=Shelf(1), loss_func=lambda x: link(x).sum())
    assert link.device == link.W.device == Shelf(1) and link.W.array is not before
    updater.update()
    assert link.W.array.tolist() == [[0, 0]] and link.W.device == Shelf(1)
    for route in [Shelf(2)], ["@numpy"], [Shelf(1), "native:0", "@numpy"]:
        for device in route:
            assert link.to_device(device).W.device == chainer.get_device(device)
