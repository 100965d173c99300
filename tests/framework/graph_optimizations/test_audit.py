"""What no description can see is caught by recording again."""

import os

import numpy as np
import pytest
from pairs import DEVICES, Pair, floats, host

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def hidden(self, x):
    return x * int(os.environ["RECHAIN_TEST_GAIN"])


def test_audits_come_at_growing_intervals(device):
    pair = Pair(lambda c, x: F.dropout(c.a(x)), device, a=L.Linear(3, 3))
    x = pair.device.send(floats(2, 3))
    for _ in range(600):
        pair.static(x)
    assert pair.static.runs == 2 + len([64, 128, 256, 512])


def test_a_hidden_change_is_found_by_the_next_audit(device, monkeypatch):
    pair = Pair(hidden, device)
    x = chainer.Variable(pair.device.send(np.ones(3, "f")))
    with pytest.warns(RuntimeWarning, match="some of the replays may have been wrong"):
        for step in range(70):
            monkeypatch.setenv("RECHAIN_TEST_GAIN", "2" if step < 10 else "3")
            y = pair.static(x)
    assert host(y).tolist() == [3, 3, 3]


def test_checking_raises_at_once(device, monkeypatch):
    pair = Pair(hidden, device)
    monkeypatch.setenv("RECHAIN_TEST_GAIN", "2")
    for _ in range(4):
        pair.step(floats(3))
    monkeypatch.setenv("RECHAIN_TEST_GAIN", "3")
    with chainer.using_config("check_static_graph", True), pytest.raises(RuntimeError, match="differs from its replay"):
        pair.step(floats(3))


def test_checking_changes_no_result(device):
    pair = Pair(lambda c, x: F.dropout(c.norm(c.a(x))), device, a=L.Linear(3, 3), norm=L.BatchNormalization(3))
    with chainer.using_config("check_static_graph", True):
        for _ in range(5):
            pair.step(floats(4, 3))
    assert pair.static.runs == 5
    pair.assert_replayed(3)


def test_an_input_that_numpy_reads_unseen(device):
    pair = Pair(lambda c, x, t: x * c.device.send(np.eye(3, dtype="f")[t]), device)
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        for labels in [[0, 1]] * 4 + [[2, 2]]:
            x = chainer.Variable(pair.device.send(floats(2, 3)))
            pair.both(lambda model, x=x, labels=labels: model(x, np.array(labels)))
