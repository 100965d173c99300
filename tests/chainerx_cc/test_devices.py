"""Contexts, backends, devices and their scopes."""

import copy
import pickle
import threading

import pytest

import chainerx as cx


def test_a_device_is_one_object_however_it_is_named():
    device, context, backend = cx.get_device("native:1"), cx.get_default_context(), cx.get_backend("native")
    others = [cx.get_device("native", 1), cx.get_device(device), backend.get_device(1), context.get_device("native:1")]
    others += [copy.copy(device), copy.deepcopy(device), pickle.loads(pickle.dumps(device))]
    assert all(other is device for other in others)
    assert (repr(device), device.name, device.index, backend.name) == ("native:1", "native:1", 1, "native")
    assert device.backend is backend
    assert device.context is backend.context is context is cx.get_global_default_context()
    assert backend.get_device_count() > 1
    assert cx.get_device() is cx.get_device("native") is cx.get_default_device()
    assert device.synchronize() is None


@pytest.mark.parametrize(
    ("name", "error"),
    [("nope:0", cx.BackendError), ("native:x", cx.DeviceError), (0, TypeError), ("", cx.BackendError)],
)
def test_bad_device_names(name, error):
    for attempt in (cx.get_device, cx.using_device, lambda name: cx.ones(1, device=name)):
        with pytest.raises(error):
            attempt(name)


def test_contexts_have_devices_of_their_own():
    context, before = cx.Context(), cx.get_default_device()
    with cx.context_scope(context):
        assert cx.get_default_context() is context
        a = cx.ones(2)
    assert a.device.context is context
    assert a.device is not before
    assert cx.get_default_device() is before
    del context
    assert (a + a).tolist() == [2, 2]
    with pytest.raises(cx.ContextError):
        cx.set_default_device(a.device)


def test_device_scopes_nest_are_reusable_and_survive_errors():
    scope = cx.using_device("native", 1)
    assert cx.get_default_device().name == "native:0"
    with pytest.raises(KeyError), scope as entered:
        assert cx.zeros(1).device is entered.device is cx.get_device("native:1")
        with cx.using_device("native:2"):
            with scope:
                assert cx.get_default_device().index == 1
            assert cx.get_default_device().index == 2
        raise KeyError
    assert cx.get_default_device().name == "native:0"


def test_the_default_device_belongs_to_one_thread():
    seen = []
    with cx.using_device("native:1"):
        thread = threading.Thread(target=lambda: seen.append(cx.get_default_device().name))
        thread.start()
        thread.join()
    assert seen == ["native:0"]


@pytest.mark.parametrize("target", [("native:1",), ("native", 1), (cx.get_device("native:1"),)])
def test_to_device(target):
    a = cx.arange(3.0).require_grad()
    b = a.to_device(*target)
    assert (b.device.name, b.tolist(), b.dtype) == ("native:1", a.tolist(), a.dtype)
    (b * b).backward()
    assert (a.grad.device, a.grad.tolist()) == (a.device, [0, 2, 4])


def test_the_device_may_be_given_by_position():
    for made in (cx.ones((2,), "float32", "native:1"), cx.full(2, 1.0, "native:1"), cx.ndarray((2,), "f", "native:1")):
        assert made.device.name == "native:1"


@pytest.mark.parametrize(
    "combine", [cx.add, cx.dot, cx.less, cx.linear, cx.linalg.solve, lambda a, b: cx.concatenate([a, b])]
)
def test_operands_must_share_a_device(combine):
    with pytest.raises(cx.DeviceError):
        combine(cx.eye(2), cx.eye(2, device="native:1"))
