"""What a recording cannot capture is run eagerly, after one warning that gives the reason."""

import functools
import itertools
import random
import threading

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx


class Double(chainer.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] * 2,)

    def backward(self, indexes, gys):
        return (gys[0] * 2,)


def counter(self, x):
    self.calls += 1
    return x * self.calls


def history(self, x):
    self.history.append(None)
    return x * len(self.history)


def hidden_counter(self, x):
    return x * next(self.counter)


def static_result(self, x):
    return x * chainer.static_code(lambda: next(self.counter))()


def hidden_array(self, x):
    return x + self.device.send(np.full(3, next(self.counter), "f"))


def python_random(self, x):
    random.random()
    return x * 2


def in_a_thread(self, x):
    results = []
    thread = threading.Thread(target=lambda: results.append((x * 2).detach()))
    thread.start()
    thread.join()
    return x * results[0]


def under(hook):
    def body(self, x):
        with hook():
            return self.layer(x)

    return body


class Box:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return np.array_equal(self.value, other.value)


CASES = {
    "branch": (lambda c, x: x * 2 if float(x.array.sum()) > 0 else x * 3, "values"),
    "item": (lambda c, x: x * F.sum(x).item(), "values"),
    "asarray": (lambda c, x: x * float(np.asarray(x).max()), "values"),
    "shape from data": (lambda c, x: x[x.array > 0] * 1, "values"),
    "parameter read": (lambda c, x: c.layer(x) * float(c.layer.W.array[0, 0]), "values"),
    "numpy noise": (lambda c, x: x + c.device.send(floats(3)), "random numbers"),
    "random branch": (lambda c, x: x * 2 if np.random.rand() < 0.999 else x * 3, "random numbers"),
    "own generator": (lambda c, x: x * 2 if c.generator.random() < 0.999 else x * 3, "random numbers"),
    "hidden branch": (lambda c, x: x * 2 if next(c.counter) < 5 else x * 3, "a count, whose state cannot be seen"),
    "numpy copy": (lambda c, x: c.layer(x) + c.device.send(np.array(c.layer.b.array)), "values"),
    "new parameter": (lambda c, x: [x * 2, chainer.Parameter((x * 2).array)], "a new Parameter"),
    "python random": (python_random, "random numbers"),
    "user node": (lambda c, x: Double().apply((x,))[0], "Double"),
    "forget": (lambda c, x: F.forget(c.layer, x), "written in Python"),
    "counter": (counter, "attribute 'calls'"),
    "history": (history, "container"),
    "hidden counter": (hidden_counter, "differ from call to call"),
    "hidden array": (hidden_array, "other values in each call"),
    "static code": (static_result, "returns a value"),
    "link hook": (lambda c, x: c.hooked(x), "hook"),
    "own function hook": (under(chainer.FunctionHook), "turns on a function hook"),
    "own link hook": (under(chainer.LinkHook), "turns on a link hook"),
    "thread": (in_a_thread, "starts a thread"),
    "disable_update": (lambda c, x: c.layer.disable_update() or x * 2, "disables updates"),
    "naming an input": (lambda c, x: setattr(x, "name", "x") or x * 2, "attribute '_name_' of a Variable"),
    "opaque result": (lambda c, x: (x * 2, Box(np.ones(2))), "Box"),
}


def assert_falls_back(pair, reason, step):
    with pytest.warns(RuntimeWarning, match=f"runs eagerly, because .*{reason}") as caught:
        for _ in range(6):
            step()
    assert sum("static_graph" in str(warning.message) for warning in caught) == 1
    assert pair.manager.replays == 0 and reason in str(pair.manager)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_falls_back(name, device):
    body, reason = CASES[name]
    members = {"layer": L.Linear(3, 3), "calls": 0, "history": []}
    if name == "link hook":
        members["hooked"] = L.Linear(3, 3).add_hook(chainer.link_hooks.WeightStandardization())
    pair = Pair(body, device, **members)
    for model in pair.models:
        model.counter, model.generator = itertools.count(1), np.random.default_rng(0)
    assert_falls_back(pair, reason, lambda: pair.step(floats(4, 3)))


@pytest.mark.parametrize(
    "use", [lambda x: x / 2, lambda x: x.astype("d").astype("f"), np.flip, lambda x: np.asarray(x) + 1, np.copy]
)
def test_numpy_work_on_a_bare_input_is_noticed_even_if_it_never_changes(use):
    pair, x = Pair(lambda c, x: c.layer(use(x)), layer=L.Linear(3, 3)), floats(4, 3)
    assert_falls_back(pair, "", lambda: pair.step(x, variables=False))


def test_numpy_work_on_an_attribute():
    def body(self, x):
        self.shift += 0.25
        return x - self.shift

    pair = Pair(body, shift=np.zeros(3, "f"))
    assert_falls_back(pair, "values", lambda: pair.step(floats(4, 3)))
    assert type(pair.static.shift) is np.ndarray and pair.static.shift[0] == 1.5


@pytest.mark.parametrize("device", DEVICES)
def test_a_parameter_from_outside_keeps_its_gradient(device):
    outside = chainer.Parameter(chainer.get_device(device).send(floats(3)))
    hidden = functools.cache(lambda: outside)
    hidden()
    pair = Pair(lambda c, x: x * hidden(), device)
    assert_falls_back(pair, "neither an argument nor an attribute", lambda: pair.step(floats(3)))


def test_a_buffer_from_outside():
    hidden = functools.cache(lambda: chainerx.zeros(3))
    hidden()

    def body(self, x):
        hidden()[...] = x.array
        return x * 2

    pair = Pair(body, "native:0")
    assert_falls_back(pair, "writes to an array", lambda: pair.step(floats(3)))


def test_function_hooks_see_every_function():
    pair = Pair(lambda c, x: F.relu(x))
    with chainer.function_hooks.TimerHook() as hook:
        assert_falls_back(pair, "hook", lambda: pair.step(floats(3)))
    assert hook.summary()["ReLU"]["occurrence"] == 24


def test_another_graph():
    pair = Pair(lambda c, x: F.exp(x), "native:0")
    with chainerx.backprop_scope("inner") as inner:

        def step():
            x = chainerx.ones(3).require_grad(inner)
            assert pair.static(x).chx_array.is_backprop_required(inner)

        assert_falls_back(pair, "graph other than the default", step)


def test_an_error_in_the_body_leaves_nothing_behind():
    pair = Pair(lambda c, x: c.layer(x), layer=L.Linear(3, 2), table=np.zeros(2))
    with pytest.raises(chainer.utils.type_check.InvalidType):
        pair.static(floats(2, 4))
    assert type(pair.static.table) is type(pair.static.layer.W.array) is np.ndarray
    for _ in range(3):
        pair.step(floats(2, 3))
    pair.assert_replayed(1)


def test_only_callables_can_be_static():
    with pytest.raises(TypeError, match="a function or a method of a Link"):
        chainer.static_graph(3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("select", [lambda x, i: x[i], lambda x, i: x[i, i], lambda x, i: F.permutate(x, i)])
@pytest.mark.parametrize("as_attribute", [False, True])
@pytest.mark.filterwarnings("ignore:static_graph")
def test_indices_that_change_only_later(device, select, as_attribute):
    pair = Pair(lambda c, x, i: select(x, c.order if as_attribute else i) * 2, device, order=np.arange(3, dtype="i"))
    for order in [[0, 1, 2]] * 4 + [[2, 0, 1]]:
        for model in pair.models:
            model.order[...] = order
        pair.step(floats(3, 3), np.array(order, "i"))


def test_an_attribute_that_hides_in_a_constant_is_replayed_until_it_changes():
    pair = Pair(lambda c, x: x * (np.asarray(c.scale) + 1), "@numpy", scale=np.ones(3, "f"))
    for _ in range(4):
        pair.step(floats(3, 3))
    assert pair.manager.replays == 2
    for model in pair.models:
        model.scale[...] = 5
    with pytest.warns(RuntimeWarning, match="no function reads one of its arrays"):
        pair.step(floats(3, 3))
    assert pair.manager.replays == 2
