import numpy as np
import pytest

import chainer
import chainer.links as L
from chainer import iterators, optimizers, serializers, training
from chainer.training import extensions


def make(device, out, inputs=3):
    chainer.seed(0)
    data = list(zip(np.random.randn(10, 3).astype("f"), np.random.randint(2, size=10)))
    model = L.Classifier(chainer.Sequential(L.Linear(3, 3).freeze(), L.Linear(inputs, 2)))
    average = extensions.ExponentialMovingAverage(model, 0.75)
    updater = training.StandardUpdater(
        iterators.SerialIterator(data, 4), optimizers.Adam(0.1).setup(model), device=device
    )
    trainer = training.Trainer(updater, (6, "iteration"), out)
    trainer.extend(average)
    trainer.extend(extensions.snapshot(), trigger=(3, "iteration"))
    return trainer, model.predictor[1].W, average


def test_it_follows_the_formula_and_gives_the_weights_back(device, tmp_path):
    trainer, W, average = make(device, tmp_path)
    seen = [np.array(W)]
    trainer.extend(lambda _: seen.append(np.array(W)))
    trainer.run()
    expected = seen[0]
    for weights in seen[1:]:
        expected = 0.75 * expected + 0.25 * weights
    with pytest.raises(RuntimeError, match="while it is applied"), average.applied():
        np.testing.assert_allclose(np.array(W), expected, atol=1e-6)
        average()
    np.testing.assert_array_equal(np.array(W), seen[-1])
    assert not any("predictor/0" in key for key in serializers.npz.serialize(average))


@pytest.mark.parametrize("inputs", [3, None])
def test_it_resumes_exactly(device, tmp_path, inputs):
    results = []
    for resume in False, True:
        trainer, W, average = make(device, tmp_path, inputs)
        if resume:
            serializers.load_npz(tmp_path / "snapshot_iter_3", trainer)
        trainer.run()
        average.apply()
        results.append(np.array(W))
    np.testing.assert_array_equal(*results)


def test_small_changes_to_narrow_weights_add_up(device):
    link = L.Linear(1, 1, initialW=chainer.initializers.One("float16")).to_device(device)
    average = extensions.ExponentialMovingAverage(link, 0.9999)
    average.initialize()
    link.W.array[...] = 2
    for _ in range(100):
        average()
    average.apply()
    assert link.W.item() == pytest.approx(1.01, abs=1e-3)


def test_a_replaced_link_starts_a_new_average(device, tmp_path):
    model = chainer.Chain(body=L.Linear(2, 2), head=L.Linear(2, 3)).to_device(device)
    average = extensions.ExponentialMovingAverage(model, 0.5)
    average()
    model.head = L.Linear(2, 1, initialW=7).to_device(device)
    model.replace_links("/body", lambda link: L.LoRA(link, 1))
    average()
    serializers.save_npz(tmp_path / "average.npz", average)
    resumed = extensions.ExponentialMovingAverage(model, 0.5)
    serializers.load_npz(tmp_path / "average.npz", resumed)
    model.head.W.array.fill(0)
    resumed.apply()
    assert np.array(model.head.W).tolist() == [[7, 7]]
