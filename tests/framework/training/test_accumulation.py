"""Updates from several batches."""

import numpy as np
import pytest

import chainer
import chainer.links as L
from chainer import iterators, optimizer_hooks, optimizers, serializers, training
from chainer.training import extensions


def make(device, size, accumulate, repeat=True, scale=None, dtype="f", length=4):
    chainer.seed(0)
    data = list(zip(np.random.randn(10, 3).astype(dtype), np.random.randint(2, size=10)))
    with chainer.using_config("dtype", dtype):
        model = L.Classifier(chainer.Sequential(L.Linear(3, 4).freeze(), L.Linear(4, 2)))
    optimizer = optimizers.MomentumSGD(0.5).setup(model)
    optimizer.use_fp32_update()
    optimizer.add_hook(optimizer_hooks.GradientClipping(0.7))
    batches = iterators.SerialIterator(data, size, repeat, shuffle=False)
    updater = training.StandardUpdater(batches, optimizer, device=device, loss_scale=scale, accumulate=accumulate)
    return training.Trainer(updater, (length, "iteration"), "."), model


def history(trainer, model):
    seen, updater = [], trainer.updater
    optimizer = updater.get_optimizer("main")

    def note(_):
        losses = [float(trainer.observation[key]) for key in ("main/loss", "main/accuracy")]
        counts = [updater.is_new_epoch, updater.previous_epoch_detail, updater.epoch, optimizer.epoch, optimizer.t]
        seen.append([*losses, *counts, *np.array(model.predictor[1].W).ravel()])

    trainer.extend(note)
    trainer.run()
    return seen


@pytest.mark.parametrize(("scale", "dtype", "atol"), [(None, "f", 1e-6), (64, "f", 1e-6), (64, "e", 3e-3)])
def test_it_equals_one_large_batch(device, scale, dtype, atol):
    accumulated, whole = (history(*make(device, *how, scale=scale, dtype=dtype)) for how in [(2, 3), (6, 1)])
    np.testing.assert_allclose(accumulated, whole, atol=atol)


def test_short_and_missing_batches_count_by_their_lengths(device):
    accumulated, whole = (history(*make(device, *how, repeat=False, length=1)) for how in [(4, 5), (10, 1)])
    np.testing.assert_allclose(accumulated, whole, atol=1e-6)


def test_it_resumes_exactly(device, tmp_path):
    trainer, model = make(device, 2, 3)
    trainer.out = str(tmp_path)
    trainer.extend(extensions.snapshot(), trigger=(2, "iteration"), priority=-200)
    expected = history(trainer, model)
    trainer, model = make(device, 2, 3)
    serializers.load_npz(tmp_path / "snapshot_iter_2", trainer)
    assert (trainer.updater.is_new_epoch, trainer.updater.previous_epoch_detail) == (True, 0.6)
    assert history(trainer, model) == expected[2:]


def test_reports_keep_their_weights_and_need_no_reporter():
    link = L.Linear(1, 1)

    def loss(x):
        chainer.report({"pair": (x.item(), x.item()), "text": "last", "array": x})
        return link(x[None])[0, 0]

    batches = iterators.SerialIterator(np.float32([1, 3]), 1, shuffle=False)
    updater = training.StandardUpdater(batches, optimizers.SGD().setup(link), loss_func=loss, accumulate=2)
    updater.update()
    assert link.W.grad.item() == 2
    reporter = chainer.Reporter()
    with reporter:
        updater.update()
    assert reporter.observation == {"pair": (2.5, 4), "text": "last", "array": [3]}
    with pytest.raises(ValueError, match="at least 1"):
        training.StandardUpdater(batches, optimizers.SGD().setup(link), accumulate=0)
