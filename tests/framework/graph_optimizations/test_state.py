"""State in containers, closures and plain objects is seen before each call, and writes to it are repeated."""

import argparse
import collections
import dataclasses
import functools
import threading
import time
import warnings
from fractions import Fraction

import numpy as np
import pytest
from bfloat16_modes import bfloat16_mode
from pairs import DEVICES, Pair, assert_same, floats, host, total

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]

State = collections.namedtuple("State", "h c")
SETTINGS = {"activation": "tanh"}
LAYER = None


def in_list(self, x):
    self.state[0] = F.tanh(self.a(x) + self.state[0])
    return self.state[0] * 2


def in_dict(self, x):
    self.state["h"] = F.tanh(self.a(x) + self.state["h"])
    return self.state["h"] * 2


def in_tuple(self, x):
    self.state = State(F.tanh(self.a(x) + self.state.h), self.state.c * 0.5 + self.state.h)
    return self.state.c * 2


def in_deque(self, x):
    self.state.append(F.tanh(self.a(x) + self.state[0]))
    return self.state[0] + self.state[-1]


def in_object(self, x):
    self.state.h = F.tanh(self.a(x) + self.state.h)
    return self.state.h * 2


@dataclasses.dataclass(slots=True)
class Slotted:
    h: object


@pytest.mark.parametrize(
    ("body", "make"),
    [
        (in_list, lambda new: [new()]),
        (in_dict, lambda new: {"h": new()}),
        (in_dict, lambda new: collections.OrderedDict(h=new())),
        (in_tuple, lambda new: State(new(), new())),
        (in_deque, lambda new: collections.deque([new(), new()], maxlen=2)),
        (in_object, lambda new: argparse.Namespace(h=new())),
        (in_object, lambda new: Slotted(new())),
    ],
)
def test_recurrent_state(device, body, make):
    pair = Pair(body, device, a=L.Linear(3, 3))

    def run(model):
        model.state = make(lambda: chainer.Variable(pair.device.send(floats(2, 3))))
        model.cleargrads()
        ys = [model(pair.device.send(floats(2, 3))) for _ in range(4)]
        total(ys).backward()
        return ys, model.a.W.grad

    for _ in range(3):
        pair.both(run)
    pair.assert_replayed(10)


def test_arguments_are_filled_and_a_shared_list_stays_one(device):
    def body(self, x, cache, features):
        cache["keys"] = self.a(x) + cache.pop("old")
        features.append(F.tanh(cache["keys"]))
        self.all = made = [x, cache]
        return made

    pair = Pair(body, device, a=L.Linear(3, 3))

    def run(model):
        cache, features = {"old": pair.device.send(floats(2, 3))}, []
        made = model(pair.device.send(floats(2, 3)), cache, features)
        assert made is model.all and made[1] is cache and list(cache) == ["keys"]
        model.all = None
        return cache, features

    for _ in range(6):
        pair.both(run)
    pair.assert_replayed(3)


@dataclasses.dataclass
class Options:
    double: bool = False


@pytest.mark.parametrize(
    ("read", "first", "second"),
    [
        (lambda value: "a" in value, {"a"}, {"b"}),
        (lambda value: -1 in value, {-1: 0}, {-2: 0}),
        (lambda value: value[-1] == 1, [0] * 1500 + [1], [0] * 1500 + [2]),
        (lambda value: value.double, Options(True), Options(False)),
        (lambda value: value == b"a", b"a", b"b"),
        (lambda value: value > 2**70, 2**71, 2**69),
        (lambda value: value(), lambda: True, lambda: False),
        (lambda value: value(), functools.partial(bool, 1), functools.partial(bool, 0)),
        (lambda value: value.stop == 1, slice(1), slice(2)),
    ],
)
def test_values_that_differ_are_told_apart(device, read, first, second):
    pair = Pair(lambda c, x, value: F.tanh(x) if read(value) else F.relu(x), device)
    for value in [first] * 4 + [second, first]:
        pair.both(lambda model, value=value: model(pair.device.send(floats(5)), value))
    assert pair.manager.replays == 3


def test_an_array_of_a_dtype_that_the_core_lacks_counts_by_value(device):
    pair = Pair(lambda c, x: x[c.rows] * 2, device, rows=np.zeros(2, np.uint32))
    with warnings.catch_warnings(action="ignore"):
        for row in 0, 0, 0, 0, 1:
            pair.static.rows[...] = pair.plain.rows[...] = row
            pair.step(floats(3, 3))


def test_a_plain_function_sees_its_closure_its_globals_and_a_class(device, monkeypatch):
    class Gains:
        value = 2

    monkeypatch.setitem(globals(), "LAYER", L.Linear(3, 3).to_device(device))
    monkeypatch.setitem(SETTINGS, "activation", "tanh")
    first, last = L.Linear(3, 3).to_device(device), L.Linear(3, 3).to_device(device)

    def plain(link, x):
        return F.sum(link(getattr(F, SETTINGS["activation"])(LAYER(first(x))))) * Gains.value

    static = chainer.static_graph(plain)
    for step in range(12):
        if step == 4:
            SETTINGS["activation"] = "relu"
        if step == 8:
            Gains.value = 3
        x, results = last.device.send(floats(2, 3)), []
        for function in plain, static:
            for link in first, LAYER, last:
                link.cleargrads()
            (y := function(last, x)).backward()
            results.append([y, first.W.grad, LAYER.W.grad, last.W.grad])
        for wanted, found in zip(*results):
            assert_same(found, wanted)
    assert static.schedule_manager.replays == 6


def test_an_output_keeps_its_name_and_attributes(device):
    def body(self, x):
        y = x * 2
        y.name, y.source = "doubled", x
        return y

    pair = Pair(body, device)
    for _ in range(3):
        y = pair.static(x := chainer.Variable(pair.device.send(floats(3))))
        assert y.name == "doubled" and y.source is x
    pair.assert_replayed(1)


def test_a_closure_is_written_to(device):
    state = chainer.Variable(chainer.get_device(device).send(np.zeros(3, "f")))

    @chainer.static_graph
    def advance(x):
        nonlocal state
        state = state + x

    for _ in range(6):
        advance(state.device.send(np.ones(3, "f")))
    assert host(state).tolist() == [6, 6, 6] and advance.schedule_manager.replays == 4


def test_what_no_code_mentions_may_change_freely(device):
    pair = Pair(lambda c, x: c.a(x) * c.options.gain, device, a=L.Linear(3, 3))
    for model, optimizer in zip(pair.models, pair.optimizers):
        model.optimizer, model.options = optimizer, argparse.Namespace(gain=2, steps=0)
        model.tree = {"children": []}
        model.tree["children"].append({"parent": model.tree})
    for _ in range(5):
        pair.step(floats(2, 3))
        pair.static.options.steps += 1
    pair.assert_replayed(3)


def test_inputs_that_overlapped_once(device):
    pair = Pair(lambda c, x, y: c.a(x[-1:]) - y, device, a=L.Linear(3, 3))
    for step in range(5):
        x = pair.device.send(floats(4, 3))
        y = x[-1:] if step < 4 else pair.device.send(floats(1, 3))
        pair.both(lambda model, x=x, y=y: model(x, y))
    pair.assert_replayed(2)


def test_first_calls_from_several_threads(device):
    barrier = threading.Barrier(4)

    def body(self, x):
        time.sleep(0.002)
        return F.tanh(self.a(x))

    pair, results = Pair(body, device, a=L.Linear(3, 3)), []

    def work(xs):
        barrier.wait()
        results.extend((x, pair.static(x)) for x in xs)

    batches = [pair.device.send([floats(2, 3) for _ in range(8)]) for _ in range(4)]
    threads = [threading.Thread(target=work, args=(xs,)) for xs in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 32 and pair.manager.replays > 0 and not pair.manager.fallbacks
    for x, y in results:
        assert_same(y, pair.plain(x))


@pytest.mark.parametrize(
    "values", [(Fraction(-1), Fraction(-2)), (range(-1, 3), range(-2, 2)), (2**70, 2**70 + 2**61 - 1)], ids=str
)
def test_values_that_share_a_hash_are_told_apart(device, values):
    def scale(x, value):
        return x * float(value[0] if isinstance(value, range) else value % 7)

    assert hash(values[0]) == hash(values[1])
    static, x = chainer.static_graph(scale), chainer.Variable(chainer.get_device(device).send(floats(3)))
    for value in [values[0]] * 4 + [values[1]] * 4:
        np.testing.assert_array_equal(host(static(x, value)), host(scale(x, value)))
    assert static.schedule_manager.replays > 0


def test_the_bfloat16_mode_is_part_of_the_state(device):
    product = chainer.static_graph(lambda x: F.matmul(x, x))
    x = chainer.Variable(chainer.get_device(device).send(np.full((32, 32), 1 + 2**-10, "f")))
    for mode in ["off"] * 4 + ["emulated"] * 4:
        with bfloat16_mode(mode), chainer.autocast():
            assert (host(product(x)) == 32).all() == (mode == "emulated")
    assert product.schedule_manager.replays > 0
