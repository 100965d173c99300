"""Dense layers, noise, the small normalizations and forget."""

import weakref

import numpy as np
import pytest
from arrays import host
from scipy import linalg, stats
from table import Op, fixed, floats, function_tests, ints

import chainer
import chainer.functions as F
import chainer.links as L
from chainer.utils.type_check import InvalidType

on_each_device = pytest.mark.parametrize("device", [chainer.get_device(d) for d in ("@numpy", "native:0")], ids=str)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def shaped(*shapes):
    return [floats(shape=shape) for shape in shapes]


def bilinear(a, b, W, *rest):
    a = a.reshape(len(a), -1)
    return np.einsum("ij,ik,jkl->il", a, b, W) + (a @ rest[0] + b @ rest[1] + rest[2] if rest else 0)


def response_norm(x, n, k, alpha, beta):
    sums = [(x[:, max(c - n // 2, 0) : c + n // 2 + 1] ** 2).sum(1) for c in range(x.shape[1])]
    return x / (k + alpha * np.stack(sums, 1)) ** beta


def whitened(x, groups, eps):
    parts = np.split(np.moveaxis(x, 1, -1).reshape(-1, x.shape[1]), groups, 1)
    parts = [(p - p.mean(0)) @ linalg.inv(linalg.sqrtm(np.cov(p.T, bias=True) + eps * np.eye(len(p.T)))) for p in parts]
    return np.moveaxis(np.hstack(parts).reshape(len(x), *x.shape[2:], -1), -1, 1)


def renormalized(x, gamma, beta, rmax, dmax, **_):
    """The running statistics are so far off that both corrections stop at their limits."""
    normal = (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 2e-5)
    return gamma[:, None] * (normal / rmax + dmax) + beta[:, None]


def forgotten(x, y):
    return F.forget(lambda a, b: (F.tanh(a) * b, a), x, y)


MASK = np.random.default_rng(0).random((2, 4, 3)) < 0.5
FAR = {"running_mean": np.full(3, -1e3, "float32"), "running_var": np.full(3, 100, "float32")}

test_function = function_tests(
    [
        Op("linear", lambda x, W, b: x.reshape(2, 6) @ W.T + b, shaped((2, 3, 2), (4, 6), (4,))),
        Op("linear", lambda x, W, **_: x @ W.T, shaped((2, 3, 2), (4, 2)), {"n_batch_axes": 2}),
        Op("linear", lambda x, W, b: x @ W.T + b, shaped((0, 3), (4, 3), (4,)), id="linear-of-nothing"),
        Op("bilinear", bilinear, shaped((2, 3), (2, 4), (3, 4, 2))),
        Op("bilinear", bilinear, shaped((2, 3, 1), (2, 4), (3, 4, 2), (3, 2), (4, 2), (2,)), id="bilinear-with-bias"),
        Op("embed_id", lambda i, W: W[i], [ints(-1, 3, (2, 4)), floats(shape=(3, 2))]),
        Op(
            "embed_id",
            lambda i, W, **_: np.vstack([W, [0, 0]])[i],
            [ints(0, 4, (9,)), floats(shape=(3, 2))],
            {"ignore_label": 3},
        ),
        Op("dropout", lambda x, mask: x * mask, floats(), {"mask": fixed(floats())}),
        Op("gaussian", lambda m, v, eps: m + eps * np.exp(v / 2), [floats(), floats()], {"eps": fixed(floats())}),
        Op("dropout", dtypes=["float64"]),
        Op("zoneout", inputs=[floats(), floats()], dtypes=["float64"]),
        Op("gumbel_softmax", kwargs={"tau": 1.0}, dtypes=["float64"]),
        Op(
            "simplified_dropconnect",
            lambda x, W, b, ratio, mask: np.einsum("noi,ni->no", W * mask, x) / (1 - ratio) + b,
            shaped((2, 3), (4, 3), (4,)),
            {"ratio": 0.25, "mask": MASK},
        ),
        Op(
            "simplified_dropconnect",
            lambda x, W, mask, **_: 2 * x @ (W * mask).T,
            shaped((2, 3), (4, 3)),
            {"mask": MASK[0], "use_batchwise_mask": False},
        ),
        Op("simplified_dropconnect", lambda x, W, train: x @ W.T, shaped((2, 3), (4, 3)), {"train": False}),
        Op("normalize", lambda x: x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-5), edges=[0, 0, 0, 300, 400, 0]),
        Op(
            "normalize",
            lambda x, eps, axis: x / (np.linalg.norm(x, axis=axis, keepdims=True) + eps),
            floats(shape=(2, 3, 2)),
            {"eps": 0.5, "axis": (0, 2)},
        ),
        *(
            Op("local_response_normalization", response_norm, shaped((2, 5, 2)), dict(n=n, k=1, alpha=0.5, beta=0.75))
            for n in (1, 4, 13)
        ),
        Op("batch_renormalization", renormalized, [*shaped((4, 3, 2), (3,), (3,)), 2, 3], FAR),
        Op("decorrelated_batch_normalization", whitened, shaped((4, 6, 2)), {"groups": 2, "eps": 1e-3}, order=3),
        # Two samples leave three equal eigenvalues.
        Op("decorrelated_batch_normalization", whitened, shaped((2, 4)), {"groups": 1, "eps": 0.1}),
        Op(
            "fixed_decorrelated_batch_normalization",
            lambda x, mean, p, _: (x - mean.ravel()) @ linalg.block_diag(*p).T,
            [*shaped((3, 4), (2, 2), (2, 2, 2)), 2],
        ),
        Op(forgotten, lambda x, y: (np.tanh(x) * y, x), [floats(), floats()], order=0),
    ]
)


@on_each_device
def test_dropout(device):
    x = device.send(ones(20000))
    np.random.seed(0)
    y, mask = F.dropout(x, 0.2, return_mask=True)
    assert isinstance(mask, type(x))
    assert set(host(y)) == {0, 1.25} and np.array_equal(host(y), host(mask))
    assert host(y).mean() == pytest.approx(1, abs=0.02)
    assert not np.array_equal(host(F.dropout(x, 0.2)), host(y))
    np.random.seed(0)
    assert np.array_equal(host(F.dropout(x, 0.2)), host(y))
    assert F.dropout(x, mask=mask, return_mask=True)[1] is mask


def test_noise_is_off_outside_training():
    x = chainer.Variable(ones(3))
    with chainer.using_config("train", False):
        assert F.dropout(x) is x
        assert F.dropout(x, return_mask=True)[1] is None
        assert F.zoneout(x * 2, x) is x


def test_nodes_keep_their_noise():
    np.random.seed(0)
    x = chainer.Variable(ones(50, 40))
    y = F.dropout(x)
    assert np.array_equal(y.array, y.creator.mask)
    y = F.zoneout(x, x * 0, 0.3)
    assert np.array_equal(y.array, y.creator.flag_h) and np.array_equal(y.creator.flag_x, ~y.creator.flag_h)
    assert y.array.mean() == pytest.approx(0.3, abs=0.04)
    y = F.simplified_dropconnect(x, ones(3, 40), ratio=0.75)
    assert np.array_equal(y.array, 4 * y.creator.mask.sum(2))
    assert y.creator.mask.mean() == pytest.approx(0.25, abs=0.03)


def test_noise_has_the_right_distribution():
    np.random.seed(0)
    y, eps = F.gaussian(ones(20000), np.log(4 * ones(20000)), return_eps=True)
    assert stats.kstest(eps, "norm").pvalue > 0.01
    np.testing.assert_allclose(y.array, 1 + 2 * eps, atol=1e-5)
    p = np.array([0.1, 0.3, 0.6], "float32")
    draws = F.gumbel_softmax(np.log(p) * ones(20000, 3)).array.argmax(1)
    np.testing.assert_allclose(np.bincount(draws) / 20000, p, atol=0.015)


@on_each_device
def test_normalize_at_the_extremes(device):
    x = chainer.Variable(device.send(np.array([[0, 0], [3e30, 4e30]], "float32")))
    y = F.normalize(x)
    F.sum(y).backward()
    np.testing.assert_allclose(host(y), [[0, 0], [0.6, 0.8]], 1e-6)
    np.testing.assert_allclose(host(x.grad), [[1e5, 1e5], [3.2e-32, -2.4e-32]], 1e-4)


@on_each_device
def test_batch_renormalization_within_its_limits(device):
    x, gamma, beta = (chainer.Variable(device.send(np.array(a, "float32"))) for a in ([[0], [1], [5]], [2], [1]))
    mean, var = device.send([0 * ones(1), ones(1)])
    y = F.batch_renormalization(x, gamma, beta, 3, 5, 0.0, mean, var, 0.5, update_statistics=True)
    y.grad = device.send(np.array([[1], [2], [4]], "float32"))
    y.backward()
    np.testing.assert_allclose(host(y).ravel(), [1, 3, 11], 1e-5)
    np.testing.assert_allclose(host(x.grad).ravel(), np.array([-8, 10, -2]) / 21, 1e-4)
    np.testing.assert_allclose([host(mean), host(var)], [[1], [4]], 1e-6)


def test_whitening_statistics_reproduce_training():
    x = np.random.default_rng(0).normal(size=(10, 4))
    mean, projection = np.zeros((2, 2)), np.zeros((2, 2, 2))
    y = F.decorrelated_batch_normalization(x, groups=2, running_mean=mean, running_projection=projection, decay=0)
    fixed_y = F.fixed_decorrelated_batch_normalization(x, mean, projection, 2)
    np.testing.assert_allclose(fixed_y.array, y.array * 10 / 9)


def test_fixed_batch_renormalization_is_deprecated():
    with pytest.warns(DeprecationWarning, match="fixed_batch_normalization"):
        y = F.fixed_batch_renormalization(3 * ones(1, 1), 2 * ones(1), ones(1), ones(1), 4 * ones(1))
    assert y.array == pytest.approx(3, 1e-4)


@on_each_device
@pytest.mark.parametrize("requires_grad", [True, False])
def test_forget_matches_the_plain_call(device, requires_grad):
    def run(wrap):
        np.random.seed(0)
        model = chainer.Sequential(L.Linear(3, 8), L.BatchNormalization(8), F.dropout, L.Linear(8, 2))
        model.to_device(device)
        model.cleargrads()
        x = chainer.Variable(device.send(np.random.randn(5, 3).astype("float32")), requires_grad=requires_grad)
        loss = F.sum(F.dropout(wrap(model, x)) ** 2)
        with chainer.using_config("train", False):
            loss.backward()
        results = [loss, model[1].avg_mean, *(p.grad for p in model.params())] + [x.grad] * requires_grad
        return [*map(host, results), np.random.rand()]

    for actual, expected in zip(run(F.forget), run(lambda model, x: model(x)), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-5)


@on_each_device
def test_forget_with_labels_and_several_outputs(device):
    x, t = chainer.Variable(device.send(ones(2, 2))), device.send(np.array([0, 1], "int32"))
    a, b, same, _ = F.forget(lambda x, t: (*[F.select_item(x, t) * 2] * 2, x, x * 5), x, t)
    (F.sum(a + b) + F.sum(same)).backward()
    assert host(x.grad).tolist() == [[5, 1], [1, 5]]


def test_forget_frees_what_it_computes():
    inner = []

    def func(x):
        h = F.exp(x)
        inner.append(weakref.ref(h.node))
        return h * h

    y = F.forget(func, ones(3))
    assert y.creator.label == "Forget" and inner[0]() is None


@on_each_device
def test_forget_under_loss_scaling(device):
    model = chainer.ChainList(L.Linear(1, 1, initialW=1), L.Linear(1, 1, initialW=1)).to_device(device)
    optimizer = chainer.optimizers.SGD(0.25).setup(model)
    optimizer.loss_scaling(scale=128)
    optimizer.update(lambda: F.sum(F.forget(model[1], model[0](device.send(ones(1, 1))))))
    assert [host(layer.W) for layer in model] == [0.75, 0.75]


def embed_in_debug_mode():
    with chainer.using_config("debug", True):
        F.embed_id(np.array([-1]), X)


X = ones(2, 3)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (InvalidType, "3.*4", lambda: F.linear(X, ones(5, 4))),
        (InvalidType, r"\(1,\)", lambda: F.linear(X, ones(5, 3), ones(1))),
        (InvalidType, "float64", lambda: F.linear(X, X, ones(2, dtype="float64"))),
        (InvalidType, "2 dimensions", lambda: F.linear(ones(3), X)),
        (ValueError, "n_batch_axes", lambda: F.linear(X, X, n_batch_axes=0)),
        (ValueError, "together", lambda: F.bilinear(X, X, ones(3, 3, 1), ones(3, 1))),
        (InvalidType, "do not fit", lambda: F.bilinear(X, X, ones(3, 2, 1))),
        (IndexError, "2", lambda: F.embed_id(np.array([2]), X)),
        (ValueError, "-1", embed_in_debug_mode),
        (ValueError, "ratio", lambda: F.dropout(X, 1)),
        (ValueError, "using_config", lambda: F.dropout(X, train=False)),
        (TypeError, "rate", lambda: F.zoneout(X, X, rate=0.1)),
        (InvalidType, "mask", lambda: F.simplified_dropconnect(X, ones(4, 3), mask=MASK[0])),
        (TypeError, "running_mean", lambda: F.batch_renormalization(X, ones(3), ones(3), 1, 0)),
        (InvalidType, "2 groups", lambda: F.decorrelated_batch_normalization(X, groups=2)),
        (ValueError, r"\(3, 1\)", lambda: F.decorrelated_batch_normalization(X, groups=3, running_mean=ones(3))),
        (TypeError, "callable", lambda: F.forget(1)),
        (RuntimeError, "int", lambda: F.forget(lambda: 1)),
        (RuntimeError, "2nd.*int", lambda: F.forget(lambda x: (x, 1), X)),
        (RuntimeError, "double backprop", lambda: F.forget(F.sum, X).backward(enable_double_backprop=True)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
