"""Saving, loading and resuming. Each case starts in an empty folder."""

import multiprocessing
import os
import signal
import threading

import numpy as np
from helpers import check, close, devices, f16, f32, link_of, mlp, refuses, trainer_for, weights

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import iterators, optimizers, serializers
from chainer.training import extensions


def case_resume_with_adam_and_lazy_layers():
    """Resuming mid-epoch restores lazy layers, Adam and the rate schedule."""
    for device in devices():

        def run(stop, snapshot=None):
            np.random.seed(0 if snapshot is None else 1)
            model = chainer.Sequential(
                L.Linear(None, 4, nobias=True), L.BatchNormalization(axis=0), F.tanh, L.Linear(None, 2)
            )
            model.to_device(device)
            trainer = trainer_for(model, (stop, "iteration"), "out", optimizers.Adam(0.05))
            trainer.extend(extensions.ExponentialShift("alpha", 0.5), trigger=(1, "epoch"))
            trainer.extend(extensions.snapshot(), trigger=(4, "iteration"))
            if snapshot:
                serializers.load_npz(snapshot, trainer)
            trainer.run()
            return model

        whole = run(10)
        resumed = run(10, os.path.join("out", "snapshot_iter_4"))
        close("weights", weights(resumed), weights(whole))
        close("running mean", resumed[1].avg_mean, whole[1].avg_mean)


def case_resume_keeps_shuffle_order():
    """An iterator with its own random state resumes with the same batches."""

    def make():
        sampler = iterators.ShuffleOrderSampler(np.random.RandomState(0))
        return iterators.SerialIterator(list(range(12)), 4, order_sampler=sampler)

    whole, resumed = make(), make()
    for _ in range(7):
        whole.next()
    serializers.save_npz("iterator.npz", whole)
    serializers.load_npz("iterator.npz", resumed)
    for step in range(7, 15):
        close(f"batch {step}", resumed.next(), whole.next())


def case_resume_keeps_float32_master_weights():
    """Updates too small for float16 survive a save with use_fp32_update."""

    def run(interrupt):
        def make():
            model = link_of(a=f16([1]))
            opt = optimizers.SGD(1e-4).setup(model)
            opt.use_fp32_update()
            return model, opt

        model, opt = make()
        for _ in range(30):
            opt.update(lambda: F.sum(model.a * 1))
            if interrupt:
                serializers.save_npz("model.npz", model)
                serializers.save_npz("optimizer.npz", opt)
                model, opt = make()
                serializers.load_npz("model.npz", model)
                serializers.load_npz("optimizer.npz", opt)
        return model.a

    close("uninterrupted", run(False), f16([0.997]))
    close("resumed", run(True), f16([0.997]))


def case_background_snapshot_is_consistent():
    """A snapshot written by a slow thread holds the moment it was taken."""
    for device in devices():
        model = mlp(0, device)
        trainer = trainer_for(model, (3, "iteration"), "out")
        moved_on = threading.Event()
        seen = []

        def slow_save(path, target):
            moved_on.wait(1)
            serializers.save_npz(path, target)

        def watch(trainer):
            seen.append(weights(model))
            if len(seen) == 3:
                moved_on.set()

        trainer.extend(watch)
        trainer.extend(
            extensions.snapshot(
                target=model, filename="model", writer=extensions.snapshot_writers.ThreadWriter(slow_save)
            ),
            trigger=(2, "iteration"),
        )
        trainer.run()
        loaded = mlp(1)
        serializers.load_npz(os.path.join("out", "model"), loaded)
        close("saved weights", weights(loaded), seen[1])


def case_kill_during_snapshot():
    """After a kill during a snapshot, autoload resumes from the one before."""

    def run(out, savefun=serializers.save_npz, seed=0):
        model = mlp(seed)
        trainer = trainer_for(model, (6, "iteration"), out)
        trainer.extend(extensions.snapshot(savefun=savefun, autoload=True), trigger=(2, "iteration"))
        trainer.run()
        return weights(model)

    def save_half_then_die(path, target):
        serializers.save_npz(path, target)
        if int(target["updater/iteration"]) == 4:
            os.truncate(path, os.path.getsize(path) // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=run, args=("killed", save_half_then_die))
    child.start()
    child.join()
    check(child.exitcode == -signal.SIGKILL, "the run was not killed")
    close("weights", run("killed", seed=1), run("whole"))


def case_failed_save_keeps_the_old_file():
    """If save_npz fails, the file it was replacing can still be loaded."""

    class Faulty(chainer.Link):
        def serialize(self, serializer):
            serializer("first", np.zeros(3))
            raise RuntimeError("cannot be saved")

    serializers.save_npz("model.npz", mlp(0))
    refuses("the save", lambda: serializers.save_npz("model.npz", Faulty()))
    check(os.path.getsize("model.npz") > 0, "the old file was emptied")
    loaded = mlp(1)
    serializers.load_npz("model.npz", loaded)
    close("weights", weights(loaded), weights(mlp(0)))


def case_bad_file_leaves_the_model_alone():
    """A truncated or wrongly shaped file raises and changes no weight."""
    serializers.save_npz("truncated.npz", mlp(0, n_out=4))
    os.truncate("truncated.npz", os.path.getsize("truncated.npz") // 2)
    serializers.save_npz("one_output.npz", mlp(0, n_out=1))
    serializers.save_npz("two_outputs.npz", mlp(0, n_out=2))
    for device in devices():
        for name in ("truncated.npz", "one_output.npz", "two_outputs.npz"):
            model = mlp(1, device, n_out=4)
            before = weights(model)
            refuses(name, lambda: serializers.load_npz(name, model))
            close("weights after " + name, weights(model), before, 0, 0)


unpickled = []


def note_unpickling():
    unpickled.append(True)
    return 0.0


class Tattler:
    def __reduce__(self):
        return note_unpickling, ()


def case_pickled_weights_are_not_run():
    """Pickled objects in place of weights are refused; None still loads."""
    np.savez("lazy.npz", W=np.asarray(None), b=f32([1, 2]))
    layer = L.Linear(None, 2)
    serializers.load_npz("lazy.npz", layer)
    check(layer.W.array is None, "W should still be uninitialized")
    close("b", layer.b, [1, 2])

    np.savez("objects.npz", a=np.array([Tattler(), Tattler()], object))
    model = link_of(a=f32([1, 2]))
    refuses("the file", lambda: serializers.load_npz("objects.npz", model))
    check(not unpickled, "loading called a function named by the file")
    close("weights", model.a, [1, 2])
