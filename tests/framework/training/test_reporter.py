import threading

import numpy as np
import pytest
from toy_runs import DEVICES, state_of

import chainer
from chainer.serializers import NpzDeserializer


def test_names_and_scopes():
    reporter, observer, outer, inner = chainer.Reporter(), object(), {}, {}
    reporter.add_observers("main", [("/l1", observer)])
    chainer.report({"unheard": 0})
    with reporter.scope(outer):
        chainer.report({"x": 1}, observer)
        with chainer.report_scope(inner):
            chainer.report({"y": 2})
        thread = threading.Thread(target=chainer.report, args=({"elsewhere": 3},))
        thread.start()
        thread.join()
        with pytest.raises(KeyError, match="not a registered observer"):
            chainer.report({"z": 4}, object())
    assert (outer, inner, reporter.observation) == ({"main/l1/x": 1}, {"y": 2}, {})
    with pytest.raises(IndexError):
        chainer.get_current_reporter()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keep", [False, True])
def test_the_graph_is_kept_only_on_request(device, keep):
    x = chainer.Variable(chainer.get_device(device).send(np.ones((), "f")))
    reporter = chainer.Reporter()
    with chainer.using_config("keep_graph_on_report", keep):
        reporter.report({"y": x * 2})
    (reporter.observation["y"] * chainer.Variable(x.array.copy())).backward()
    assert (x.grad is not None) == keep


@pytest.mark.parametrize("device", DEVICES)
def test_statistics_are_weighted_and_summed_in_double_precision(device):
    values, weights = (np.random.rand(2, 50) * 1000).astype("e")
    summary = chainer.DictSummary()
    for value, weight in zip(values, weights):
        variable = chainer.Variable(chainer.get_device(device).send(np.array(value)))
        summary.add({"a": (variable, weight), "same": 0.1, "vector": np.ones(2), "none": None})
    mean = np.average(values.astype("d"), weights=weights.astype("d"))
    std = np.average((values.astype("d") - mean) ** 2, weights=weights.astype("d")) ** 0.5
    expected = {"a": mean, "a.std": std, "same": 0.1, "same.std": 0}
    assert summary.make_statistics() == pytest.approx(expected, 1e-12, 1e-8)


def test_a_summary_resumes():
    summary, resumed = chainer.DictSummary(), chainer.DictSummary()
    summary.add({"a": (2.0, 0.5), "b": 1})
    resumed.add({"stale": 1})
    NpzDeserializer(state_of(summary)).load(resumed)
    resumed.add({"a": 5.0})
    assert resumed.compute_mean() == {"a": 4, "b": 1}
    with pytest.warns(UserWarning):
        NpzDeserializer({}).load(resumed)


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_the_mean_of_variables_is_a_variable(device):
    def scalar(value):
        return chainer.Variable(chainer.get_device(device).send(np.array(value, "f")))

    summary, summaries = chainer.Summary(), chainer.DictSummary()
    summary.add(scalar(1))
    summary.add(4, scalar(2))
    mean = summary.compute_mean()
    assert isinstance(mean, chainer.Variable) and mean.array == 3 and 2 < mean < 4
    summaries.add({"x": scalar(1)})
    assert isinstance(summaries.compute_mean()["x"], float)
