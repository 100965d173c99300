"""Label smoothing against PyTorch."""

import numpy as np
import pytest

import chainer
import chainer.functions as F

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("shape", [(6, 4), (3, 4, 2)])
@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_label_smoothing(shape, soft, weighted):
    rng = np.random.default_rng(0)
    logits, weight = rng.normal(size=shape), rng.uniform(size=4) if weighted else None
    t = rng.integers(-1, 4, shape[:1] + shape[2:])
    if soft:
        t = np.moveaxis(rng.dirichlet(np.ones(4), t.shape), -1, 1)
    x, peer = chainer.Variable(logits), torch.tensor(logits, requires_grad=True)
    # PyTorch divides a weighted mean by the weights and Chainer by the count, so those are compared unreduced.
    loss = F.softmax_cross_entropy(x, t, class_weight=weight, reduce="no" if weighted else "mean", label_smoothing=0.2)
    expected = torch.nn.functional.cross_entropy(
        peer,
        torch.tensor(t),
        torch.tensor(weight) if weighted else None,
        ignore_index=-1,
        reduction="none" if weighted else "mean",
        label_smoothing=0.2,
    )
    F.sum(loss).backward()
    expected.sum().backward()
    np.testing.assert_allclose(loss.array, expected.detach().numpy(), atol=1e-12)
    np.testing.assert_allclose(x.grad, peer.grad.numpy(), atol=1e-12)
