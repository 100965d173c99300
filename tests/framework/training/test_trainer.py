"""The loop, the updaters and the triggers."""

import multiprocessing
from types import SimpleNamespace

import numpy as np
import pytest
from toy_runs import DEVICES, examples, make_trainer, mlp, model_of, state_of

import chainer
import chainer.links as L
from chainer import training
from chainer.iterators import SerialIterator
from chainer.serializers import NpzDeserializer
from chainer.training import triggers


def recorder(events, name, fail_in=(), **options):
    def hook(event):
        def record(*_):
            events.append(f"{name}.{event}")
            if event in fail_in:
                raise ValueError(f"{name}.{event}")

        return record

    hooks = {"initializer": hook("start"), "finalizer": hook("end"), "on_error": hook("error")}
    return training.make_extension(default_name=name, **hooks, **options)(hook("call"))


def test_the_order_of_events(tmp_path):
    events, trainer = [], make_trainer(tmp_path / "new", (2, "iteration"))
    trainer.extend(recorder(events, "a"), call_before_training=True)
    trainer.extend(recorder(events, "b", priority=300), trigger=(2, "iteration"))
    with pytest.raises(RuntimeError):
        trainer.elapsed_time  # noqa: B018
    trainer.run()
    assert events == ["b.start", "a.start", "a.call", "a.call", "b.call", "a.call", "b.end", "a.end"]
    assert trainer.elapsed_time == trainer.elapsed_time > 0 and (tmp_path / "new").is_dir()
    assert set(trainer.observation) == {"main/loss", "main/accuracy"}
    with pytest.raises(RuntimeError):
        trainer.run()


def test_everything_is_finalized_and_the_first_error_is_raised(tmp_path):
    events, trainer = [], make_trainer(tmp_path)
    trainer.extend(recorder(events, "a", fail_in=("call", "error", "end")))
    trainer.extend(recorder(events, "b"))
    with pytest.raises(ValueError, match=r"a\.call"):
        trainer.run()
    assert events[2:] == ["a.call", "a.error", "b.error", "a.end", "b.end"]


def test_names(tmp_path):
    trainer, first, second = make_trainer(tmp_path), training.Extension(), training.Extension()
    for extension in (first, second, [].append):
        trainer.extend(extension)
    assert list(trainer._extensions) == ["Extension", "Extension_1", "append"]
    assert trainer.get_extension(second.name) is second
    with pytest.raises(ValueError, match="Extension_1"):
        trainer.get_extension("absent")
    with pytest.raises(TypeError):
        trainer.extend(first, trigerr=None)


@pytest.mark.parametrize("device", DEVICES)
def test_the_trainer_does_what_a_loop_does(tmp_path, device):
    trainer = make_trainer(tmp_path, predictor=mlp(0, device))
    trainer.run()
    optimizer = chainer.optimizers.SGD(0.5).setup(L.Classifier(mlp(0, device)))
    for start in [0, 4, 8] * 2:
        optimizer.update(optimizer.target, *chainer.dataset.concat_examples(examples()[start : start + 4], device))
    np.testing.assert_equal(state_of(model_of(trainer)), state_of(optimizer.target))
    assert trainer.updater.get_optimizer("main").epoch == 2


def trained(updater, out):
    trainer = training.Trainer(updater, (3, "iteration"), out)
    trainer.run()
    return np.concatenate([array.ravel() for array in state_of(model_of(trainer)).values()])


@pytest.mark.parametrize("devices", [("@numpy", "@numpy"), ("native:0", "native:1")])
def test_parallel_updaters_match_one_device(tmp_path, devices):
    def sgd(lr):
        return chainer.optimizers.SGD(lr).setup(L.Classifier(mlp()))

    def batches(data, size):
        return SerialIterator(data, size, shuffle=False)

    expected = trained(training.StandardUpdater(batches(examples(), 4), sgd(0.5)), tmp_path)
    updater = training.ParallelUpdater(batches(examples(), 4), sgd(0.25), devices=dict(zip(["main", "b"], devices)))
    np.testing.assert_allclose(trained(updater, tmp_path), expected, atol=1e-6)
    halves = [batches(examples()[i::2], 2) for i in range(2)]
    with pytest.warns(UserWarning, match="lr is now 0.25"):
        updater = training.updaters.MultiprocessParallelUpdater(halves, sgd(0.5), devices=devices)
    np.testing.assert_allclose(trained(updater, tmp_path), expected, atol=1e-6)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.filterwarnings("ignore:optimizer.eps")
def test_parallel_updaters_resume_with_lazy_layers_and_noise(tmp_path, device, processes):
    def run(out, stop, seed):
        np.random.seed(seed)
        model = L.Classifier(chainer.Sequential(L.Linear(None, 4), chainer.functions.dropout, L.Linear(None, 2)))
        optimizer, batches = chainer.optimizers.Adam(0.1).setup(model), [SerialIterator(examples(), 5) for _ in "ab"]
        if processes:
            updater = training.updaters.MultiprocessParallelUpdater(batches, optimizer, devices=[device] * 2)
        else:
            updater = training.ParallelUpdater(batches[0], optimizer, devices={"main": device, "b": device})
        trainer = training.Trainer(updater, (stop, "iteration"), out)
        trainer.extend(training.extensions.snapshot(autoload=True), trigger=(2, "iteration"))
        trainer.run()
        return state_of(model)

    run(tmp_path / "resumed", 2, 0)
    np.testing.assert_equal(run(tmp_path / "resumed", 5, 1), run(tmp_path / "whole", 5, 0))


VALUES = [5, 4, 4, 3, 4, 5, 6, 1]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: triggers.IntervalTrigger(1.5, "epoch"), [3, 6]),
        (lambda: triggers.IntervalTrigger(2.5, "iteration"), [3, 5, 8]),
        (lambda: triggers.ManualScheduleTrigger([0.7, 1, 3], "epoch"), [2, 6]),
        (lambda: triggers.ManualScheduleTrigger((2, 7), "iteration"), [2, 7]),
        (triggers.OnceTrigger, [1]),
        (lambda: triggers.TimeTrigger(2.5), [3, 6, 8]),
        (lambda: triggers.MinValueTrigger("a", (2, "iteration")), [2, 4]),
        (lambda: triggers.MaxValueTrigger("a", (3, "iteration")), [3]),
        (lambda: triggers.EarlyStoppingTrigger((1, "iteration"), "a", 2), [6, 7]),
        (lambda: triggers.EarlyStoppingTrigger((2, "iteration"), "a", 9, "max", max_trigger=(5, "iteration")), [5]),
    ],
)
@pytest.mark.parametrize("resume_at", [0, 3, 6])
def test_triggers_fire_on_time_even_after_resuming(make, expected, resume_at):
    trigger, fired = make(), []
    for i, value in enumerate(VALUES, 1):
        if i == resume_at:
            state, trigger = state_of(trigger), make()
            NpzDeserializer(state).load(trigger)
        updater = SimpleNamespace(iteration=i, epoch_detail=i / 2)
        if trigger(SimpleNamespace(updater=updater, observation={"a": value}, elapsed_time=i)):
            fired.append(i)
    assert fired == expected


def test_nan_is_never_the_best_value():
    trigger = triggers.MinValueTrigger("a", lambda _: True)
    assert [trigger(SimpleNamespace(observation={"a": a})) for a in (np.nan, 2, np.nan, 1)] == [
        False,
        True,
        False,
        True,
    ]


def test_triggers_load_files_without_their_state():
    interval, stopper = triggers.IntervalTrigger(2, "epoch"), triggers.EarlyStoppingTrigger()
    for trigger in (interval, stopper):
        with pytest.warns(UserWarning):
            NpzDeserializer({}).load(trigger)
    assert not interval(
        SimpleNamespace(updater=SimpleNamespace(iteration=7, epoch_detail=3.5, previous_epoch_detail=3))
    )
