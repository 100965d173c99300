"""Where static code meets errors, reporters, copies and the collector."""

import copy
import dataclasses
import gc
import pickle
import types
import weakref

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats, host

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def test_an_error_leaves_what_the_plain_code_would(device):
    def body(self, x, t):
        self.loss, self.y = None, F.dropout(self.norm(x))
        self.loss = F.softmax_cross_entropy(self.y, t)
        return self.loss

    def step(model, label):
        try:
            return model(*pair.device.send((floats(4, 3), np.full(4, label, "i"))))
        except ValueError as error:
            return str(error), error.__context__, model.loss, model.y

    pair = Pair(body, device, norm=L.BatchNormalization(3))
    for label in 0, 1, 2, 0, 7, 0, 1:
        pair.both(lambda model, label=label: step(model, label))
    assert pair.manager.replays > 2 and not pair.manager.fallbacks


def test_an_error_is_caught_inside(device):
    def body(self, t):
        try:
            return self.embed(t)
        except IndexError:
            return self.embed.W * 0

    pair = Pair(body, device, embed=L.EmbedID(3, 2))
    with pytest.warns(RuntimeWarning, match="goes on after an error"):
        for index in 0, 1, 2, 7, 0:
            pair.step(np.full(3, index, "i"))


def in_a_scope(self, x):
    with chainer.report_scope(inner := {}):
        chainer.report({"y": x * 2})
    return inner


def by_hand(self, x):
    chainer.report({"y": x * 2})
    observation = chainer.get_current_reporter().observation
    observation["z"] = observation["y"] + 1


@pytest.mark.parametrize("body", [in_a_scope, by_hand])
def test_other_uses_of_the_reporter(device, body):
    def step(model):
        with chainer.Reporter().scope(observation := {}):
            return model(chainer.Variable(pair.device.send(floats(3)))), observation

    pair = Pair(body, device)
    with pytest.warns(RuntimeWarning, match="the current reporter"):
        for _ in range(4):
            pair.both(step)


def test_reports_and_static_code_have_the_settings_of_their_place(device):
    modes = []
    note = chainer.static_code(lambda: modes.append(chainer.config.train))

    @chainer.static_graph
    def function(x):
        with chainer.using_config("train", False), chainer.using_config("keep_graph_on_report", True):
            note()
            chainer.report({"y": F.sum(x * 2)})

    for _ in range(4):
        with chainer.Reporter().scope(observation := {}):
            function(x := chainer.Variable(chainer.get_device(device).send(floats(1))))
        observation["y"].backward()
        assert host(x.grad) == 2
    assert modes == [False] * 4 and function.schedule_manager.replays == 2


def test_static_code_gets_a_container_as_it_was(device):
    lengths = []
    note = chainer.static_code(lambda ys: lengths.append(len(ys)))

    @chainer.static_graph
    def function(x):
        note(ys := [x * 2])
        ys.append(x)

    with pytest.warns(RuntimeWarning, match="changes a container that it has given"):
        for _ in range(4):
            function(chainer.Variable(chainer.get_device(device).send(floats(1))))
    assert lengths == [1] * 4


@dataclasses.dataclass
class Result:
    y: object
    given: object


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    y: object
    given: object


@pytest.mark.parametrize("record", [Result, Frozen, types.SimpleNamespace])
def test_records_are_returned_and_kept(device, record):
    def body(self, x, t):
        self.last = record(y=F.tanh(self.a(x)) * t, given=(x, t))
        return self.last

    def step(model, t):
        model.cleargrads()
        result = model(x := pair.device.send(floats(2, 3)), t)
        assert type(result) is record and result is model.last and result.given[0] is x
        F.sum(result.y).backward()
        del model.last
        return result.y, result.given, model.a.W.grad

    pair = Pair(body, device, a=L.Linear(3, 3))
    for i in range(7):
        pair.both(lambda model, i=i: step(model, 0.3 + i))
    pair.assert_replayed(4 if record is types.SimpleNamespace else 3)  # No name leads to the dataclass's constructor.


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: x.copy("copy"), lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_bound_method_uses_the_copy(device, duplicate):
    model = L.Linear(3, 2).to_device(device)
    model.forward = chainer.static_graph(model.forward)
    x = model.device.send(floats(4, 3))
    for _ in range(4):
        model(x)
    assert model.forward.schedule_manager.replays == 2
    other = duplicate(model)
    other.W.array[...] = 0
    for _ in range(4):
        assert not host(other(x)).any() and host(model(x)).all()


def test_a_decorated_link_is_not_silently_left_untrained(device):
    chain, layer = chainer.Chain(), chainer.static_graph(L.Linear(3, 2).to_device(device))
    with chain.init_scope():
        chain.layer = layer
    for model in chain, chainer.Sequential(layer, F.relu):
        with pytest.warns(UserWarning, match="will not be trained"):
            chainer.optimizers.SGD().setup(model)


@pytest.mark.parametrize("whole_step", [False, True])
def test_a_model_that_keeps_its_results_is_collected(device, whole_step):
    model = L.Classifier(L.Linear(3, 2)).to_device(device)
    optimizer, batch = chainer.optimizers.SGD().setup(model), model.device.send((floats(4, 3), np.zeros(4, "i")))
    static = chainer.static_update(optimizer, model) if whole_step else chainer.static_graph(model)
    for _ in range(5):
        static(*batch) if whole_step else optimizer.update(static, *batch)
    assert static.schedule_manager.replays == 2
    reference = weakref.ref(model)
    del model, optimizer, static
    gc.collect()
    assert reference() is None
