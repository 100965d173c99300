"""Functions that Chainer 7 lacks, against PyTorch's values and gradients."""

import numpy as np
import pytest

import chainer
import chainer.functions as F

torch = pytest.importorskip("torch")

INDICES = np.array([[4, 0, 0], [1, 2, 1], [3, 3, 3]])
MASK = np.array([True, False, True, True, False])

PAIRS = {
    "gelu": (F.gelu, torch.nn.functional.gelu),
    "gelu-tanh": (lambda x: F.gelu(x, "tanh"), lambda x: torch.nn.functional.gelu(x, approximate="tanh")),
    "silu": (F.silu, torch.nn.functional.silu),
    "topk": (lambda x: F.topk(x, 2)[0], lambda x: x.topk(2)[0]),
    "topk-smallest": (lambda x: F.topk(x, 2, 0, False)[0], lambda x: x.topk(2, 0, False)[0]),
    "topk-indices": (lambda x: F.take_along_axis(x, F.topk(x, 3)[1], 1), lambda x: x.gather(1, x.topk(3)[1])),
    "take_along_axis": (lambda x: F.take_along_axis(x, INDICES, 1), lambda x: x.gather(1, torch.tensor(INDICES))),
    "var": (F.var, lambda x: x.var(correction=0)),
    "var-ddof": (lambda x: F.var(x, 1, ddof=1, keepdims=True), lambda x: x.var(1, keepdim=True)),
    "where": (lambda x: F.where(MASK, x, -2.0), lambda x: torch.where(torch.tensor(MASK), x, -2.0)),
    "maximum": (lambda x: F.maximum(x, 0.5), lambda x: x.clamp(min=0.5)),
    "minimum": (lambda x: F.minimum(0, x), lambda x: x.clamp(max=0)),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("name", PAIRS)
def test_agrees_with_torch(name, dtype, tolerance):
    ours, theirs = PAIRS[name]
    data = 3 * np.random.randn(3, 5).astype(dtype)
    x, t = chainer.Variable(data), torch.tensor(data, requires_grad=True)
    y, expected = ours(x), theirs(t)
    y.grad = np.asarray(np.random.randn(*y.shape), dtype)
    expected.backward(torch.tensor(y.grad))
    y.backward()
    np.testing.assert_allclose(y.array, expected.detach().numpy(), tolerance, tolerance)
    np.testing.assert_allclose(x.grad, t.grad.numpy(), tolerance, tolerance)
