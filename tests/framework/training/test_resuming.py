"""Snapshots, their writers, and runs that are stopped in every way."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import toy_runs
from toy_runs import DEVICES, assert_same_state, eventful_trainer, make_trainer, mlp, model_of, state_of

import chainer
import chainer.links as L
from chainer import serializers
from chainer.training import extensions
from chainer.training.extensions import snapshot_writers as writers

BACKGROUND_WRITERS = [
    writers.ThreadWriter,
    writers.ProcessWriter,
    writers.ThreadQueueWriter,
    writers.ProcessQueueWriter,
]


def assert_same_ending(trainer, whole):
    assert trainer.updater.iteration == whole.updater.iteration
    assert_same_state(model_of(trainer), model_of(whole))
    assert trainer.get_extension("LogReport").log == whole.get_extension("LogReport").log


@pytest.mark.parametrize(
    ("device", "iterator"),
    [("@numpy", "serial"), ("native:0", "serial"), ("native:0", "threads"), ("@numpy", "processes")],
)
def test_every_snapshot_leads_to_the_same_bits(tmp_path, device, iterator):
    whole = eventful_trainer(tmp_path, device, 0, iterator)
    whole.extend(extensions.snapshot(), trigger=(1, "iteration"))
    whole.run()
    assert 12 < whole.updater.iteration < 60, "the run should stop early"
    for iteration in [*range(1, 9), whole.updater.iteration - 1, whole.updater.iteration]:
        resumed = eventful_trainer(tmp_path / "resumed", device, iteration, iterator)
        serializers.load_npz(tmp_path / f"snapshot_iter_{iteration}", resumed)
        resumed.run()
        assert_same_ending(resumed, whole)


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_killed_again_and_again_ends_as_the_unbroken_one(tmp_path, device):
    whole = toy_runs.run_until_killed(tmp_path / "whole", device, 0, None, None)
    points = sorted(np.random.RandomState(0).choice(range(2, whole.updater.iteration), 4, replace=False))
    out = tmp_path / "killed"
    for seed, (point, moment) in enumerate(zip(points, ["training", "writing"] * 2)):
        child = multiprocessing.Process(target=toy_runs.run_until_killed, args=(out, device, seed, point, moment))
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    assert_same_ending(toy_runs.run_until_killed(out, device, 99, None, None), whole)
    assert sorted(os.listdir(out)) == sorted(os.listdir(tmp_path / "whole"))


@pytest.mark.parametrize("device", DEVICES)
def test_float32_master_weights_resume(tmp_path, device):
    def run(out, stop):
        np.random.seed(0)
        with chainer.using_config("dtype", np.float16):
            model = L.Linear(3, 2).to_device(device)
        data = [(x.astype("e"), t) for x, t in toy_runs.examples()]
        optimizer = chainer.optimizers.SGD(3e-4)
        trainer = make_trainer(out, (stop, "iteration"), model, optimizer, chainer.iterators.SerialIterator(data, 4))
        optimizer.use_fp32_update()
        trainer.extend(extensions.snapshot(autoload=True), trigger=(4, "iteration"))
        trainer.run()
        return model

    for stop in (4, 8, 12):
        resumed = run(tmp_path / "resumed", stop)
    assert_same_state(resumed, run(tmp_path / "whole", 12))


def autoloading(out, stop, predictor=None, **options):
    trainer = make_trainer(out, (stop, "iteration"), predictor)
    trainer.extend(extensions.snapshot(autoload=True, **options), trigger=(1, "iteration"))
    trainer.run()
    return trainer


def test_autoload_passes_over_damage_but_not_over_another_model(tmp_path):
    whole = autoloading(tmp_path, 4)
    os.truncate(tmp_path / "snapshot_iter_3", 2000)
    os.truncate(tmp_path / "snapshot_iter_4", 0)
    with pytest.warns(UserWarning, match="damaged snapshot.*snapshot_iter_[34]") as warned:
        assert_same_state(model_of(autoloading(tmp_path, 4, mlp(1))), model_of(whole))
    assert len(warned) == 2
    with pytest.raises(ValueError, match="has shape"):
        autoloading(tmp_path, 8, mlp(n_out=3))


def test_only_stale_snapshots_are_deleted(tmp_path):
    (tmp_path / "snapshot_iter_1.best").touch()
    autoloading(tmp_path, 11, n_retains=3)
    assert {name[14:] for name in os.listdir(tmp_path)} == {"1.best", "9", "10", "11"}


def test_a_snapshot_on_error(tmp_path):
    trainer = make_trainer(tmp_path)
    trainer.extend(lambda _: 1 / 0, trigger=(2, "iteration"))
    trainer.extend(extensions.snapshot(filename=lambda t: f"at/{t.updater.iteration}", snapshot_on_error=True))
    trainer.extend(extensions.snapshot(condition=lambda: False), trigger=(1, "iteration"))
    with pytest.raises(ZeroDivisionError):
        trainer.run()
    assert os.listdir(tmp_path) == ["at"] and os.listdir(tmp_path / "at") == ["2"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("writer", BACKGROUND_WRITERS)
def test_a_background_writer_saves_the_moment_of_the_call(tmp_path, device, writer):
    moved_on = threading.Event()

    def slow_save(path, target):
        moved_on.wait()
        serializers.save_npz(path, target)

    trainer, seen = make_trainer(tmp_path, (3, "iteration"), mlp(0, device)), []
    trainer.extend(lambda _: seen.append(state_of(model_of(trainer))))
    trainer.extend(lambda _: moved_on.set(), trigger=(3, "iteration"))
    made = writer(slow_save) if "Thread" in writer.__name__ else writer()
    trainer.extend(extensions.snapshot_object(model_of(trainer), "model", writer=made), trigger=(2, "iteration"))
    trainer.run()
    with np.load(tmp_path / "model") as saved:
        assert_same_state(dict(saved), seen[1])


@pytest.mark.parametrize(
    ("writer", "save", "message"),
    [(writer, toy_runs.failing_save, "disk is full") for writer in [writers.SimpleWriter, *BACKGROUND_WRITERS]]
    + [(writer, toy_runs.dying_save, "exit code -9") for writer in BACKGROUND_WRITERS[1::2]],
)
@pytest.mark.parametrize("stop", [(1, "epoch"), None], ids=["at-the-end", "endless"])
def test_a_failed_write_stops_the_run(tmp_path, writer, save, message, stop):
    trainer = make_trainer(tmp_path, stop)
    trainer.extend(extensions.snapshot(writer=writer(save)))
    with pytest.raises((OSError, RuntimeError), match=message):
        trainer.run()
    assert not multiprocessing.active_children() and not list(tmp_path.glob("snapshot*"))


@pytest.mark.parametrize("writer", BACKGROUND_WRITERS[1::2])
def test_process_writers_can_be_spawned(tmp_path, writer):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
    try:
        made = writer()
        made("f", tmp_path, {"a": np.ones(1)})
        made.finalize()
    finally:
        multiprocessing.set_start_method(before, force=True)
    with np.load(tmp_path / "f") as saved:
        assert saved["a"].tolist() == [1]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_a_whole_snapshot_and_no_process(tmp_path, sent):
    command = [sys.executable, toy_runs.__file__, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as child:
        try:
            workers = list(map(int, child.stdout.readline().split()))
            # Ctrl-C reaches the whole group, and the memory killer only one process.
            (os.killpg if sent == signal.SIGINT else os.kill)(child.pid, sent)
            errors = child.communicate(timeout=30)[1].decode()
            deadline = time.monotonic() + 30
            while any(map(is_running, workers)) and time.monotonic() < deadline:
                time.sleep(0.01)
            assert len(workers) == 2 and not any(map(is_running, workers))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    assert child.returncode == -sent and errors.count("KeyboardInterrupt") == (sent == signal.SIGINT)
    trainer = make_trainer(tmp_path, None)
    serializers.load_npz(tmp_path / "last", trainer)
    assert trainer.updater.epoch >= 1


def with_several_snapshots(out):
    trainer = make_trainer(out, (3, "epoch"))
    trainer.extend(extensions.snapshot())
    trainer.extend(extensions.snapshot_object(model_of(trainer), "model_{.updater.iteration}"))
    best = chainer.training.triggers.MinValueTrigger("main/loss")
    trainer.extend(extensions.snapshot_object(model_of(trainer), "best_{.updater.iteration}"), trigger=best)
    return trainer


def test_no_snapshot_is_taken_again_after_resuming(tmp_path):
    with_several_snapshots(tmp_path / "whole").run()
    resumed = with_several_snapshots(tmp_path / "resumed")
    serializers.load_npz(tmp_path / "whole/snapshot_iter_6", resumed)
    resumed.run()
    assert set(os.listdir(resumed.out)) == {name for name in os.listdir(tmp_path / "whole") if name.endswith("9")}


@pytest.mark.parametrize("older_file", [False, True])
def test_a_resumed_run_first_calls_the_extensions_that_came_after_the_snapshot(tmp_path, older_file):
    def make(calls):
        trainer = make_trainer(tmp_path, (3, "epoch"))
        trainer.extend(extensions.snapshot())
        for priority in 0, -200:
            trainer.extend(lambda t, p=priority: calls.append((t.updater.iteration, p)), None, (1, "epoch"), priority)
        return trainer

    make([]).run()
    with np.load(tmp_path / "snapshot_iter_6") as file:
        saved = {key: file[key] for key in file if not (older_file and key == "_waiting_extensions")}
    resumed = make(calls := [])
    serializers.NpzDeserializer(saved).load(resumed)
    resumed.run()
    assert calls == [(6, -200), (9, 0), (9, -200)]


def test_calls_before_training_are_not_repeated(tmp_path):
    def run():
        trainer = make_trainer(tmp_path, (1, "iteration"))
        trainer.extend(extensions.LogReport(), call_before_training=True)
        trainer.extend(extensions.snapshot(autoload=True), call_before_training=True)
        trainer.run()
        return [entry["iteration"] for entry in trainer.get_extension("LogReport").log]

    assert run() == run() == [0]


@pytest.mark.filterwarnings("ignore:the gradient of", "ignore::RuntimeWarning")
@pytest.mark.parametrize("device", DEVICES)
def test_a_dynamic_loss_scale_resumes(device):
    def make():
        link = L.Linear(1, 1, initialW=chainer.initializers.One("e"), nobias=True).to_device(device)
        optimizer = chainer.optimizers.SGD(1e-5).setup(link)
        optimizer.loss_scaling(interval=5)
        return optimizer

    def advance(optimizer, steps):
        link = optimizer.target
        for _ in range(steps):
            optimizer.update(lambda: link(link.xp.full((1, 1), 50, "float16")).sum())
        return optimizer

    resumed, saved = make(), state_of(advance(make(), 15))
    serializers.NpzDeserializer(saved).load(resumed)
    assert 256 < advance(resumed, 9)._loss_scale == advance(make(), 24)._loss_scale < 2048
    with pytest.warns(UserWarning, match="may not resume exactly"):
        serializers.NpzDeserializer({key: saved[key] for key in saved if "loss_scale" not in key}).load(make())
