import io
import json
import math
import struct
import sys

import numpy as np
import pytest
from PIL import Image
from toy_runs import DEVICES, examples, make_trainer, mlp, model_of, state_of

import chainer
import chainer.functions as F
from chainer.serializers import NpzDeserializer
from chainer.training import extensions


def run(trainer, *added):
    for extension in added:
        trainer.extend(extension)
    trainer.run()
    return trainer


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: extensions.ExponentialShift("lr", 0.5, target=0.1), [1, 0.5, 0.25, 0.125, 0.1, 0.1]),
        (lambda: extensions.ExponentialShift("lr", 2, -1, -5), [-1, -2, -4, -5, -5, -5]),
        (lambda: extensions.InverseShift("lr", 1, 1, target=0.3), [1, 0.5, 1 / 3, 0.3, 0.3, 0.3]),
        (lambda: extensions.LinearShift("lr", (2, 5), (1, 4)), [2, 2, 3, 4, 5, 5]),
        (lambda: extensions.MultistepShift("lr", 0.5, [2, 3], 4), [4, 4, 2, 1, 1, 1]),
        (lambda: extensions.PolynomialShift("lr", 2, 4), [1, 9 / 16, 1 / 4, 1 / 16, 0, 0]),
        (lambda: extensions.PolynomialShift("lr", 1, 4, target=0.4), [1, 0.75, 0.5, 0.4, 0.4, 0.4]),
        (lambda: extensions.StepShift("lr", 2, 2, target=3), [1, 1, 2, 2, 3, 3]),
        (lambda: extensions.WarmupShift("lr", 0.1, 4, 2), [0.1, 0.575, 1.05, 1.525, 2, 2]),
        (lambda: extensions.WarmupCosineShift("lr", 1, 4, final=0.2), [0, 1, 0.8, 0.4, 0.2, 0.2]),
    ],
)
def test_schedules_before_and_after_resuming(tmp_path, make, expected):
    rates, state = [], None
    for stop in (3, 6):
        trainer = make_trainer(tmp_path, (stop, "iteration"), optimizer=chainer.optimizers.SGD(1.0))
        trainer.extend(lambda trainer: rates.append(trainer.updater.get_optimizer("main").lr), priority=1000)
        trainer.extend(make())
        if state:
            NpzDeserializer(state).load(trainer)
        state = state_of(run(trainer))
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("device", DEVICES)
def test_evaluator(device):
    model = chainer.links.Classifier(chainer.Sequential(mlp(0, device), F.dropout))
    batches = chainer.iterators.SerialIterator(examples(), 4, repeat=False)
    evaluator = extensions.Evaluator(batches, model, device=device, progress_bar=True)
    x, t = chainer.dataset.concat_examples(examples()[:])
    loss = F.softmax_cross_entropy(mlp(0)(x), t).item()
    assert [evaluator()["main/loss"] for _ in range(2)] == pytest.approx([loss, loss])
    with pytest.warns(UserWarning, match="repeat=False"):
        extensions.Evaluator(chainer.iterators.SerialIterator(examples(), 4), model)


def counter(name, function=lambda i: i):
    extension = extensions.observe_value(name, lambda trainer: function(trainer.updater.iteration))
    extension.trigger = (1, "iteration")
    return extension


def test_log_and_table(tmp_path):
    out = io.StringIO()
    run(
        make_trainer(tmp_path),
        counter("i"),
        counter("square", lambda i: np.array(i * i)),
        extensions.observe_lr(),
        extensions.MicroAverage("square", "i", "ratio"),
        extensions.LogReport(["i", "lr", "ratio", "absent"], postprocess=lambda entry: entry.pop("elapsed_time")),
        extensions.PrintReport(["epoch", "a_missing_value", "ratio"], out=out),
    )
    assert json.loads((tmp_path / "log").read_text()) == [
        {"i": 2, "lr": 0.5, "ratio": 14 / 6, "epoch": 1, "iteration": 3},
        {"i": 5, "lr": 0.5, "ratio": 77 / 15, "epoch": 2, "iteration": 6},
    ]
    assert [line.rstrip() for line in out.getvalue().splitlines()] == [
        "epoch       a_missing_value  ratio",
        "1                            2.33333",
        "2                            5.13333",
    ]


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def screen(text):
    """What is left of the text once carriage returns have done their work."""
    lines = []
    for line in text.replace("\033[J", "").split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return lines


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_the_bar_is_redrawn_and_leaves_the_table_clean(tmp_path, stream):
    out = stream()
    bar, table = extensions.ProgressBar(update_interval=1, out=out), extensions.PrintReport(["epoch"], out=out)
    run(make_trainer(tmp_path), extensions.LogReport(), bar, table)
    assert "epoch 1/2  17%|" in out.getvalue()
    assert screen(out.getvalue()) == ["epoch", "1", "2", ""]


def test_the_bar_writes_plain_lines_to_a_file(tmp_path):
    for stop, expected in [((2, "epoch"), "epoch 1/2  17% 1 iter"), (lambda t: t.updater.epoch > 1, "epoch 1  1 iter")]:
        out = io.StringIO()
        run(make_trainer(tmp_path, stop), extensions.ProgressBar(update_interval=1, out=out))
        assert out.getvalue().split("\n")[0] == expected and "\r" not in out.getvalue() and "\033" not in out.getvalue()


def test_plots(tmp_path):
    drawn = []
    plot = extensions.PlotReport(
        ["i", "absent"], "epoch", postprocess=lambda figure, axes, _: drawn.append(axes.lines[0].get_xydata().tolist())
    )
    trainer = make_trainer(tmp_path, predictor=mlp(0, "native:0"))
    statistics = extensions.VariableStatisticsPlot(model_of(trainer), 4, trigger=(2, "epoch"))
    run(trainer, counter("i"), plot, statistics)
    assert drawn == [[[1, 2]], [[1, 2], [2, 5]]]
    iterations, samples = statistics._samples.get_data()
    assert len(iterations) == 4 and (np.diff(iterations) > 0).all() and (np.diff(samples[..., 2:]) >= 0).all()
    for name in ("plot.png", "statistics.png"):
        with Image.open(tmp_path / name) as image:
            assert min(image.size) > 300


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    for module in ("matplotlib", "tensorboardX"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.warns(UserWarning, match=r'pip install "\.\[plot\]"'):
        run(make_trainer(tmp_path), extensions.PlotReport("main/loss"))
    with pytest.raises(ImportError, match=r"\[tensorboard\]"):
        extensions.TensorBoardReport()


def test_tensorboard_has_each_report_at_once(tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    def read(_):
        (path,) = (tmp_path / "tensorboard").iterdir()
        data, scalars = path.read_bytes(), []
        while data:  # Each record is a length, its checksum, an event and its checksum.
            (size,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            scalars += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
        seen.append(scalars)

    trainer, seen = make_trainer(tmp_path), []
    trainer.extend(read, trigger=(1, "epoch"), priority=0)
    run(trainer, counter("i"), extensions.TensorBoardReport(["i"]))
    assert seen == [[(3, "i", 2)], [(3, "i", 2), (6, "i", 5)]]


@pytest.mark.parametrize("device", DEVICES)
def test_parameter_statistics(tmp_path, device):
    trainer = make_trainer(tmp_path, (1, "iteration"), mlp(0, device))
    lazy = chainer.links.Linear(None, 2, nobias=True)
    run(
        trainer,
        extensions.ParameterStatistics([model_of(trainer).predictor, lazy], prefix="p", trigger=(1, "iteration")),
    )
    weights = state_of(model_of(trainer))["predictor/0/W"]
    assert trainer.observation["p/predictor/0/W/data/std"] == pytest.approx(weights.std())
    assert trainer.observation["p/predictor/0/W/data/percentile/3"] == pytest.approx(np.median(weights))
    assert len(trainer.observation) == 2 + 4 * 2 * 12


@pytest.mark.parametrize("device", DEVICES)
def test_divergence_stops_the_run(tmp_path, device):
    run(make_trainer(tmp_path, predictor=mlp(0, device)), extensions.FailOnNonNumber())
    trainer = make_trainer(tmp_path, predictor=mlp(0, device), optimizer=chainer.optimizers.SGD(math.inf))
    with pytest.raises(RuntimeError, match="/predictor/0/W"):
        run(trainer, extensions.FailOnNonNumber())


@pytest.mark.parametrize("device", DEVICES)
def test_dump_graph(tmp_path, device):
    kept = []
    run(
        make_trainer(tmp_path, (2, "iteration"), mlp(0, device)),
        extensions.DumpGraph("main/loss"),
        extensions.DumpGraph("main/loss", "again.dot"),
        extensions.unchain_variables(),
        lambda _: kept.append(chainer.config.keep_graph_on_report),
    )
    for name in ("cg.dot", "again.dot"):
        text = (tmp_path / name).read_text()
        assert text.startswith("digraph") and "tanh" in text.lower() and "(5, 3)" in text
    assert kept == [False, False]
