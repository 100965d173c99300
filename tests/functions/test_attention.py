"""Attention against NumPy, and the layers of a Transformer against PyTorch."""

import numpy as np
import pytest
from table import Op, floats, function_tests

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType


def attention(q, k, v, mask=None, causal=False, scale=None):
    weights = np.exp(q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5))
    if mask is not None:
        weights = weights * (mask if mask.dtype == bool else np.exp(mask))
    if causal:
        weights = np.tril(weights)
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


SHAPES = [(2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 3)]
QKV = [floats(shape=shape) for shape in SHAPES]
ALLOWED = np.array([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1]], bool)
NAME = "scaled_dot_product_attention"

test_function = function_tests(
    [
        Op(NAME, attention, QKV),
        Op(NAME, attention, QKV, {"causal": True, "scale": 2.0}),
        Op(NAME, attention, [*QKV, ALLOWED], id="boolean"),
        Op(NAME, attention, [*QKV, ALLOWED[0], True], id="boolean-causal"),
        Op(NAME, attention, [*QKV, floats(shape=(2, 1, 1, 5))], id="additive"),
        Op(NAME, attention, [QKV[0], floats(shape=(2, 1, 5, 4)), floats(shape=(5, 3))], id="shared-keys"),
    ]
)


@pytest.mark.parametrize("mask", [np.ones((3, 5), "int32"), np.ones((3, 4), bool), np.ones((2, 2, 2, 3, 5))])
def test_bad_masks_are_refused(mask):
    with pytest.raises(InvalidType):
        F.scaled_dot_product_attention(*map(np.ones, SHAPES), mask)


def test_values_and_gradients_match_pytorch():
    import torch

    T = torch.nn.functional
    ours, theirs = F.scaled_dot_product_attention, T.scaled_dot_product_attention
    cases = [
        (SHAPES, ours, theirs),
        (SHAPES, lambda *a: ours(*a, causal=True, scale=0.3), lambda *a: theirs(*a, is_causal=True, scale=0.3)),
        (SHAPES, lambda *a: ours(*a, ALLOWED), lambda *a: theirs(*a, torch.tensor(ALLOWED))),
        ([*SHAPES, (3, 5)], ours, theirs),
        ([(2, 3, 7), (7,)], F.rms_normalization, lambda x, gamma: T.rms_norm(x, [7], gamma, 1e-6)),
        ([(2, 3, 7), (7,), (7,)], F.layer_normalization, lambda x, *p: T.layer_norm(x, [7], *p)),
    ]
    rng = np.random.default_rng(0)
    for shapes, function, peer in cases:
        arrays = [rng.standard_normal(shape) for shape in shapes]
        variables, tensors = (
            [chainer.Variable(a) for a in arrays],
            [torch.tensor(a, requires_grad=True) for a in arrays],
        )
        y, expected = function(*variables), peer(*tensors)
        y.grad = rng.standard_normal(y.shape)
        expected.backward(torch.tensor(y.grad))
        y.backward()
        np.testing.assert_allclose(y.array, expected.detach().numpy(), atol=1e-12)
        for variable, tensor in zip(variables, tensors):
            np.testing.assert_allclose(variable.grad, tensor.grad.numpy(), atol=1e-12)
