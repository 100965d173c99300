"""State is described however the code comes by it."""

import contextlib
import cProfile
import enum
import functools
import io
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats, host

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]

GAIN = 1
LOG = []


class Holder:
    def __init__(self):
        self.value = GAIN


class Scale(chainer.Link):
    def __init__(self):
        super().__init__()
        self.factor = GAIN

    def forward(self, x):
        return x * self.factor


class Mode(enum.Enum):
    SCALED = 1

    def apply(self, x):
        return x * GAIN


class Model(chainer.Link):
    gain_a = 1

    def scale_a(self, x):
        return x * GAIN


@functools.cache
def cached_gain():
    return GAIN


def appended(model, x):
    ys = []
    ys.append(1 * GAIN * x)
    return ys[0]


def counted(model, x):
    counts = [0] * 4
    counts[GAIN] += 1
    return x * counts.index(1)


def imported(model, x):
    import settings_of_a_test

    return x * settings_of_a_test.gain_a


def imported_from(model, x):
    from settings_of_a_test import gain_a

    return x * gain_a


def module_member(model, x):
    import settings_of_a_test

    return x * getattr(settings_of_a_test, f"gain_{model.which}")


WAYS = {
    "in what is appended": appended,
    "as the index of a tally": counted,
    "import": imported,
    "import from": imported_from,
    "computed member of a module": module_member,
    "computed attribute": lambda model, x: x * getattr(model, f"holder_{model.which}").value,
    "computed class attribute": lambda model, x: x * getattr(model, f"gain_{model.which}"),
    "computed method": lambda model, x: getattr(model, f"scale_{model.which}")(x),
    "constructor of a link": lambda model, x: Scale()(x),
    "method of an enum": lambda model, x: Mode.SCALED.apply(x),
    "behind a cache": lambda model, x: x * cached_gain(),
    "name of a Variable": lambda model, x: x * int(x.name),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_seen_at_once(device, way, monkeypatch):
    model, static, module = Model(), chainer.static_graph(WAYS[way]), types.ModuleType("settings_of_a_test")
    model.which, model.holder_a = "a", Holder()
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for gain in 1, 2, 3:
        monkeypatch.setitem(globals(), "GAIN", gain)
        monkeypatch.setattr(Model, "gain_a", gain)
        module.gain_a = model.holder_a.value = gain
        cached_gain.cache_clear()
        replays = model.schedule_manager.replays if gain > 1 else 0
        for _ in range(5):
            x = chainer.Variable(chainer.get_device(device).send(np.ones(1, "f")), name=str(gain))
            assert host(static(model, x)) == gain
        assert model.schedule_manager.replays > replays


def test_a_result_is_appended_to_a_global(device):
    @chainer.static_graph
    def log(x):
        LOG.append(0.5 * x)

    for _ in range(5):
        log(x := chainer.Variable(chainer.get_device(device).send(floats(3))))
        np.testing.assert_array_equal(host(LOG.pop()), host(x) / 2)
    assert log.schedule_manager.replays == 3


def test_a_literal_name_does_not_make_every_attribute_count(device):
    pair = Pair(lambda c, x: x * getattr(c, "gain", 2) if hasattr(c, "xp") else x, device)
    pair.static.file = io.StringIO()
    for _ in range(4):
        pair.step(floats(3))
    pair.assert_replayed(2)


def test_what_leads_to_unseen_state_falls_back(device):
    holder, event = Holder(), threading.Event()
    reference = weakref.ref(holder)
    for read in lambda: reference().value, lambda: 1 + event.is_set():
        event.clear()
        holder.value, static = 1, chainer.static_graph(lambda x, read=read: x * read())
        x = chainer.Variable(chainer.get_device(device).send(np.ones(1, "f")))
        with pytest.warns(RuntimeWarning, match="whose state cannot be seen"):
            for _ in range(4):
                static(x)
        event.set()
        holder.value = 2
        assert host(static(x)) == 2


def test_a_profiler_is_left_alone(device):
    pair = Pair(lambda c, x: F.tanh(x), device)
    for outer in contextlib.nullcontext(), cProfile.Profile():
        with outer:
            profiler = sys.getprofile()
            for _ in range(4):
                pair.step(floats(3 + (outer is profiler)))
            assert sys.getprofile() is profiler
    assert pair.manager.replays >= 4


@pytest.mark.parametrize("kind", [float, np.float32])
def test_stand_ins_have_the_classes_of_their_originals(device, kind):
    def body(self, x, t):
        classes = type(x), type(t), isinstance(t, float), isinstance(int, type), type(int) is type, type[int]
        return self.a(x) * t, repr(classes)

    pair = Pair(body, device, a=L.Linear(3, 3))
    for i in range(6):
        pair.both(lambda model, i=i: model(pair.device.send(floats(2, 3)), kind(0.3 + i)))
    pair.assert_replayed(3)
    assert "type" not in globals() and "isinstance" not in globals()


@pytest.mark.parametrize("rows", [4, 1 << 16])
@pytest.mark.parametrize("kind", [np.ndarray, np.memmap])
def test_any_array_that_numpy_reads_unseen(device, rows, kind):
    pair = Pair(lambda c, x, t: (x * c.device.send(np.eye(3, dtype="f")[t][:4]), F.cast(t, "f").detach()), device)
    with warnings.catch_warnings(action="ignore"):
        for label in 0, 0, 0, 0, 1:
            x, t = chainer.Variable(pair.device.send(floats(4, 3))), np.full(rows, label).view(kind)
            pair.both(lambda model, x=x, t=t: model(x, t))
