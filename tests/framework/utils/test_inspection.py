"""Function hooks and graph drawing."""

import io
import itertools
import re
import time

import numpy
import pytest

import chainer
import chainer.functions as F
from chainer import function_hooks
from chainer.computational_graph import build_computational_graph


def variable(name=None, device="@numpy"):
    return chainer.Variable(chainer.get_device(device).send(numpy.ones((1, 2), "f")), name=name)


class Outer(chainer.Function):
    def forward(self, inputs):
        return (F.exp(inputs[0]).array,)

    def backward(self, inputs, grad_outputs):
        return grad_outputs


def test_the_timer_counts_nested_calls_once(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    with function_hooks.TimerHook() as hook:
        y = Outer()(variable())
        y.grad = numpy.ones((1, 2), "f")
        y.backward()
    assert hook.call_history == [("Exp", 1), ("Outer", 3), ("Outer", 1)]
    assert hook.total_time() == 4
    report = io.StringIO()
    hook.print_report(file=report)
    assert report.getvalue().split() == [
        "FunctionName",
        "ElapsedTime",
        "Occurrence",
        "Exp",
        "1.00sec",
        "1",
        "Outer",
        "4.00sec",
        "2",
    ]


def test_the_print_hook_shows_inputs_and_gradients():
    file = io.StringIO()
    with function_hooks.PrintHook(file=file):
        y = Outer()(variable())
        y.grad = numpy.full((1, 2), 3, "f")
        y.backward()
    assert re.fullmatch(
        r"(function\tOuter\ninput data\n.*mean=1\.0.*){2}output gradient.*grad: mean=3\.0.*", file.getvalue(), re.S
    )


def drawn(outputs, **options):
    """The edges of the DOT text, as pairs of labels."""
    text = build_computational_graph(outputs, **options).dump()
    labels = dict(re.findall(r'(\d+) \[label="((?:\\.|[^"\\])*)"', text))
    return sorted((labels[head], labels[tail]) for head, tail in re.findall(r"(\d+) -> (\d+);", text))


def test_a_graph_is_drawn_with_or_without_its_variables():
    x = variable("x")
    y = F.relu(x) + x
    named, plain = "x: (1, 2), float32", "(1, 2), float32"
    assert drawn([y]) == sorted(
        [(named, "ReLU"), ("ReLU", plain), (plain, "_ + _"), (named, "_ + _"), ("_ + _", plain)]
    )
    assert drawn(y, remove_variable=True) == [("ReLU", "_ + _")]
    assert drawn([x * x], show_name=False) == [(plain, "_ * _"), ("_ * _", plain)]


def test_a_graph_of_core_arrays_shares_its_vertices():
    h = F.exp(variable(device="native:0"))
    graph = build_computational_graph([F.sin(h) + h, h])
    assert (len(graph.nodes), len(graph.edges)) == (7, 7)
    assert len(drawn([F.sin(h) + h], remove_variable=True)) == 3


def test_names_stay_text():
    y = F.relu(variable('a"];b\\|'))
    assert (r"a\"];b\\|: (1, 2), float32", "ReLU") in drawn([y])
    assert (r"a\"];b\\\|: (1, 2), float32", "ReLU") in drawn([y], variable_style={"shape": "record"})


def test_a_long_graph_needs_no_recursion():
    y = variable()
    for _ in range(3000):
        y = -y
    assert len(build_computational_graph([y]).nodes) == 6001


@pytest.mark.parametrize("options", [{"rankdir": "up"}, {"remove_split": False}, {"variable_style": "bold"}])
def test_bad_drawing_options(options):
    with pytest.raises(ValueError, match=r"must be"):
        build_computational_graph([variable()], **options)
