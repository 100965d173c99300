import json

import numpy as np
import pytest
from arrays import floats

import chainer
import chainer.functions as F
import chainer.links as L


class Double(chainer.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] * 2,)

    def backward(self, indexes, gys):
        return (gys[0] * 2,)


class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.body = chainer.Sequential(L.Linear(3, 16), F.tanh)
            self.head = L.Linear(16, 2)

    def forward(self, x):
        return F.sum(self.head(self.body(x)).reshape(-1) ** 2)


def by_key(profile):
    return {row[:3]: row for row in profile.rows()}


@pytest.mark.filterwarnings("error:static_graph")
@pytest.mark.parametrize("mode", ["eager", "static_graph", "static_update"])
def test_rows_by_link_operation_and_direction(device, mode):
    model, x = Net().to_device(device), device.send(floats(5, 3))
    optimizer = chainer.optimizers.SGD().setup(model)
    static = chainer.static_graph(model)
    step = {
        "eager": lambda x: optimizer.update(model, x),
        "static_graph": lambda x: optimizer.update(static, x),
        "static_update": chainer.static_update(optimizer, model),
    }[mode]
    for _ in range(2):
        step(x)
    with chainer.profile() as profile:
        for _ in range(3):
            step(x)
    rows = by_key(profile)
    assert rows["Net/body/0", "LinearFunction", "forward"][3::2] == (3, 3 * 5 * 16 * 4)
    assert rows["Net/body/0", "LinearFunction", "backward"].bytes == 3 * (3 * 16 + 16) * 4
    assert {("Net/body", "Tanh", "backward"), ("Net/head", "LinearFunction", "backward")} <= rows.keys()
    assert rows["", "SGD", "update"].calls == 3
    assert all(row.seconds >= 0 and (row[1:3] != ("Reshape", "forward") or row.bytes == 0) for row in rows.values())
    assert mode == "eager" or (step if mode == "static_update" else static).schedule_manager.replays == 3
    assert not chainer.get_function_hooks()


def test_a_users_function_holds_what_its_backward_applies(device):
    x = chainer.Variable(device.send(floats(4)))
    with chainer.profile() as profile:
        F.sum(Double().apply((x,))[0]).backward()
    assert {("", "Double", "forward"), ("", "Double", "backward"), ("", "MulConstant", "backward")} <= by_key(
        profile
    ).keys()
    np.testing.assert_array_equal(np.asarray(x.grad), 2)


def test_the_table_and_the_trace(tmp_path):
    with chainer.profile() as profile:
        F.sum(Net()(floats(2, 3))).backward()
    assert "Net/head" in str(profile) and "Link" not in profile.table(by="operation")
    assert sum(row.calls for row in profile.rows("direction")) == sum(row.calls for row in profile.rows())
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    link, inner = (next(e for e in events if e["name"] == name) for name in ("Net/body/0", "LinearFunction"))
    assert link["ts"] <= inner["ts"] and inner["ts"] + inner["dur"] <= link["ts"] + link["dur"]
    assert {event["ph"] for event in events} == {"X"}
    with pytest.raises(ValueError, match="no column 'layer'"):
        profile.rows("layer")


def test_errors_leave_nothing_behind():
    with chainer.profile() as profile:
        with pytest.raises(chainer.utils.type_check.InvalidType):
            Net()(floats(2, 4))
        with pytest.raises(RuntimeError, match="already running"), chainer.profile():
            pass
        F.relu(floats(2))
    assert list(by_key(profile)) == [("", "ReLU", "forward")]


def test_debug_mode_names_the_first_infinity(device):
    x = chainer.Variable(device.send(np.array([0, 100], "f")))
    with chainer.using_config("debug", True):
        with pytest.warns(RuntimeWarning) as caught:
            y = F.exp(x) + 1
            F.sum(F.sqrt(x)).backward()
        with pytest.raises(RuntimeError, match=r"NaN is detected on forward .* of _ - _, which was given an inf"):
            y - y
    assert [str(warning.message).split(" on ")[1] for warning in caught] == [
        "forward computation of exp",
        "backward computation of sqrt",
    ]
