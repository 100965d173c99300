"""Trainers put together at random, each of which must resume from its snapshots bit for bit."""

import os
import random

import numpy as np
import pytest
from toy_runs import DEVICES, assert_same_state, examples, jitter, state_of

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import iterators, link_hooks, serializers, training
from chainer import optimizer_hooks as H
from chainer import optimizers as O
from chainer.training import extensions as E
from chainer.training import triggers as T

END = 14
FORMATS = ["npz", "hdf5", "safetensors"]
RATES = {
    "lr": [O.SGD, O.MomentumSGD, O.CorrectedMomentumSGD, O.NesterovAG, O.AdaGrad, O.RMSprop, O.RMSpropGraves, O.SMORMS3,
           O.MSVAG],
    "alpha": [O.Adam, O.AdamW, O.AMSGrad, O.AdaBound, O.AMSBound],
    "rho": [O.AdaDelta],
}  # fmt: skip


class Recurrent(chainer.Chain):
    """Carries a cell's state from each batch to the next."""

    def __init__(self, cell):
        super().__init__(cell=cell)

    def forward(self, x):
        if not chainer.config.train:
            return x
        for name in "ch":
            if (state := getattr(self.cell, name, None)) is not None:
                setattr(self.cell, name, state.detach())
        return self.cell(x)


class Sometimes(chainer.Chain):
    """A lazy layer that is first used at some random step."""

    def __init__(self):
        super().__init__(rare=L.Linear(None, 4))

    def forward(self, x):
        return self.rare(x) if random.random() < 0.2 else x


def random_model(rng):
    def spectral():
        hook = link_hooks.SpectralNormalization(use_gamma=rng.random() < 0.5)
        return L.Linear(rng.choice([None, 4]), 4).add_hook(hook)

    def tied():
        first, second = L.Linear(4, 4), L.Linear(4, 4)
        second.W = first.W
        return chainer.Sequential(first, F.tanh, second, first)

    def frozen():
        link = L.Linear(None, 4)
        link.disable_update()
        return link

    layers = [
        spectral, spectral, tied, frozen, Sometimes,
        lambda: L.Linear(None, 4).add_hook(link_hooks.WeightStandardization()),
        lambda: L.BatchNormalization(axis=0),
        lambda: L.BatchRenormalization(4, rmax=2, dmax=1),
        lambda: L.DecorrelatedBatchNormalization(4, groups=2, eps=0.1, dtype=chainer.get_dtype()),
        lambda: L.GroupNormalization(2),
        lambda: L.LayerNormalization(eps=0.01),
        lambda: L.Swish(None),
        lambda: L.Maxout(None, 4, 2),
        lambda: F.dropout,
        lambda: Recurrent(L.LSTM(None, 4)),
        lambda: Recurrent(rng.choice([L.GRU, L.StatefulMGU, L.StatefulPeepholeLSTM, L.StatefulZoneoutLSTM])(4, 4)),
    ]  # fmt: skip
    middle = [make() for make in rng.sample(layers, 4)]
    middle = [
        chainer.Sequential(lambda x: x[..., None], each, F.squeeze) if isinstance(each, L.GroupNormalization) else each
        for each in middle
    ]
    return L.Classifier(chainer.Sequential(L.Linear(None, 4), F.tanh, *middle, F.tanh, L.Linear(None, 2)))


def random_optimizer(rng, model, half):
    rate, kind = rng.choice([(rate, kind) for rate, kinds in RATES.items() for kind in kinds])
    optimizer = kind().setup(model)
    if half and hasattr(optimizer, "eps"):
        optimizer.eps = 1e-3
    hooks = [H.WeightDecay(0.01), H.Lasso(0.01), H.GradientClipping(0.5), H.GradientHardClipping(-0.2, 0.2),
             H.GradientNoise(1e-4), H.GradientLARS()]  # fmt: skip
    for hook in rng.sample(hooks, rng.randrange(3)):
        optimizer.add_hook(hook)
    if half and rng.random() < 0.7:
        optimizer.use_fp32_update()
    scaling = rng.choice([None, {"scale": 64}, {"interval": 3}, {"interval": 3}])
    if scaling:
        optimizer.loss_scaling(**scaling)
        if half and "interval" in scaling:
            optimizer._loss_scale = 2.0**12  # So that it overflows within the run.
    return optimizer, rate


def random_trigger(rng):
    return rng.choice(
        [
            lambda: (rng.randint(1, 4), "iteration"),
            lambda: (rng.choice([1, 0.5, 1.5]), "epoch"),
            lambda: T.ManualScheduleTrigger(rng.sample(range(1, END), 4), "iteration"),
            lambda: T.MinValueTrigger("main/loss", (rng.randint(1, 3), "iteration")),
            lambda: T.MaxValueTrigger("main/accuracy", (1, "epoch")),
            T.OnceTrigger,
        ]
    )()


def random_schedules(rng, rate):
    schedules = [
        E.ExponentialShift(rate, 0.9), E.StepShift(rate, 0.5, 2), E.InverseShift(rate, 0.1, 1),
        E.PolynomialShift(rate, 0.5, 30), E.LinearShift(rate, (0.02, 0.01), (1, 5)),
        E.MultistepShift(rate, 0.5, [2, 4], None), E.WarmupShift(rate, 0.001, 3, 0.02),
        E.WarmupCosineShift(rate, 2, 20),
    ]  # fmt: skip
    return rng.sample(schedules, rng.randrange(3))


class Diary(training.Extension):
    """Keeps the iterations at which it was called."""

    def __init__(self):
        self.calls = np.zeros(END + 1, np.int64)

    def __call__(self, trainer):
        self.calls[trainer.updater.iteration] += 1

    def serialize(self, serializer):
        serializer("calls", self.calls)


def random_trainer(seed, device, kind, out, noise):
    rng = random.Random(seed)
    np.random.seed(noise)
    random.seed(noise)
    dtype = np.dtype(chainer.config.dtype)
    model = random_model(rng).to_device(device)
    optimizer, rate = random_optimizer(rng, model, dtype == np.float16)

    def cast(example):
        return example[0].astype(dtype), example[1]

    data = chainer.datasets.TransformDataset(examples(rng.choice([12, 14])), lambda example: cast(jitter(example)))
    plain = [cast(example) for example in examples(10, seed=1)]
    batches = rng.choice(
        [
            lambda: iterators.SerialIterator(data, 4),
            lambda: iterators.SerialIterator(data, 4, shuffle=False),
            lambda: iterators.MultithreadIterator(plain, 4, n_threads=2),
        ]
    )()
    early = T.EarlyStoppingTrigger((2, "iteration"), "main/loss", 3, max_trigger=(END, "iteration"))
    stop = rng.choice([(END, "iteration"), (3, "epoch"), early])
    trainer = training.Trainer(training.StandardUpdater(batches, optimizer, device=device), stop, out)

    save = getattr(serializers, "save_" + kind)
    held_out = iterators.SerialIterator(plain[:8], 4, repeat=False)
    log = E.LogReport(trigger=(3, "iteration"), postprocess=lambda entry: entry.pop("elapsed_time"))
    trainer.extend(log, priority=rng.choice([100, -200]), call_before_training=rng.random() < 0.5)
    others = [
        *random_schedules(rng, rate), Diary(), Diary(), E.Evaluator(held_out, model, device=device),
        E.MicroAverage("main/accuracy", "main/loss", "ratio", (2, "iteration")),
        E.snapshot_object(model, "model_{.updater.iteration}", save), E.snapshot(save, "other_{.updater.iteration}"),
        E.snapshot(save, "main_{.updater.iteration}"),
    ]  # fmt: skip
    rng.shuffle(others)
    for extension in others:
        is_main = getattr(extension, "filename", "").startswith("main")
        trigger = (rng.randint(2, 3), "iteration") if is_main else random_trigger(rng)
        trainer.extend(extension, trigger=trigger, priority=rng.choice([None, None, None, 150, -100, -200]))
    return trainer


def saved_at(folder, after):
    names = [name for name in os.listdir(folder) if name != "log"]
    return sorted(name for name in names if int(name.split("_")[1]) > after)


def final_state(trainer):
    state = state_of(trainer)
    del state["_snapshot_elapsed_time"]
    return state


@pytest.mark.filterwarnings("ignore:the gradient of", "ignore:the parameter 'gamma' joined", "ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAINER_TEST_TRAINERS", "24"))))
def test_a_random_trainer_resumes_bit_for_bit(tmp_path, seed):
    device, kind = DEVICES[seed % 2], FORMATS[seed % 3]
    with chainer.using_config("dtype", ["float32", "float16", "float16", "float64"][seed // 6 % 4]):
        whole = random_trainer(seed, device, kind, tmp_path / "whole", 0)
        whole.run()
        expected = final_state(whole)
        snapshots = [name for name in saved_at(whole.out, -1) if not name.startswith("model")]
        for name in random.Random(seed).sample(snapshots, min(3, len(snapshots))):
            resumed = random_trainer(seed, device, kind, tmp_path / name, 1)
            getattr(serializers, "load_" + kind)(whole.out / name, resumed)
            resumed.run()
            assert_same_state(final_state(resumed), expected)
            iteration = int(name.split("_")[1])
            assert saved_at(resumed.out, iteration) == saved_at(whole.out, iteration)
    assert snapshots and all(
        np.isfinite(np.asarray(p)).all() for p in whole.updater.get_optimizer("main").target.params(False)
    )
