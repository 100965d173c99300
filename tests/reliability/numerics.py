"""Gradients, extreme values, sums and shapes."""

import gc
import multiprocessing
import pickle

import numpy as np
from helpers import INF, NAN, check, close, devices, differentiate, f16, f32, host, i32, link_of, refuses

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import optimizer_hooks, optimizers

# Gradients and updates


def case_hooks_treat_each_gradient_separately():
    """Hooks see each parameter's own gradient after a + b or a plain sum."""
    for device in devices():
        m = link_of(device, a=f32([1, 2]), b=f32([10, 20]))
        c = device.send(f32([3, 4]))
        opt = optimizers.SGD(1).setup(m)
        opt.add_hook(optimizer_hooks.WeightDecay(0.5))
        opt.update(lambda: F.sum((m.a + m.b) * c))
        close("a after weight decay", m.a, [1 - 3 - 0.5, 2 - 4 - 1])
        close("b after weight decay", m.b, [10 - 3 - 5, 20 - 4 - 10])

        m = link_of(device, a=f32([0, 0, 0, 0]))
        opt = optimizers.SGD(1).setup(m)
        opt.add_hook(optimizer_hooks.GradientClipping(1))
        opt.update(lambda: F.sum(m.a))
        close("a after clipping", m.a, -0.5)


def case_weight_decay_ignores_loss_scale():
    """Weight decay is the same with loss scaling, wherever the hook sits."""
    for owner in ("optimizer", "update rule"):
        m = link_of(a=f32([1, 2]))
        opt = optimizers.SGD(0.25).setup(m)
        opt.loss_scaling(scale=128)
        target = opt if owner == "optimizer" else m.a.update_rule
        target.add_hook(optimizer_hooks.WeightDecay(0.5))
        opt.update(lambda: F.sum(m.a * m.a))
        close("hook on the " + owner, m.a, f32([1, 2]) * (1 - 0.25 * 2.5))


def case_forget_matches_plain_call():
    """F.forget reuses the forward dropout mask and updates statistics once."""
    np.random.seed(0)
    device = chainer.get_device("@numpy")
    bn = L.BatchNormalization(2)
    differentiate(device, lambda x: F.forget(bn, x), f32([[1, 2], [3, 4]]))
    close("running mean", bn.avg_mean, [0.2, 0.3])
    y, gx = differentiate(device, lambda x: F.forget(F.dropout, x), np.ones(200, np.float32))
    check(0 < np.count_nonzero(y) < 200, "nothing was dropped")
    close("gradient through dropout", gx, y)


def case_power_gradient_at_zero():
    """A zero base gives finite gradients where the derivative exists."""
    for device in devices():
        _, gx = differentiate(device, lambda x: x**0 + x**1 + x**2, f32([0, -3]))
        close("gradient of 1 + x + x**2", gx, [1, -5])
        _, gx, gp = differentiate(device, lambda x, p: x**p, f32([0, 2]), f32([2, 3]))
        close("gradient of the base", gx, [0, 12])
        close("gradient of the exponent", gp, [0, 8 * np.log(2)])


# Extreme values


def case_saturated_activations():
    """Activations and their gradients stay finite far from zero."""
    x = f32([-1e4, -100, 100, 1e4])
    table = [
        ("sigmoid", [0, 0, 1, 1], [0, 0, 0, 0]),
        ("tanh", [-1, -1, 1, 1], [0, 0, 0, 0]),
        ("softplus", [0, 0, 100, 1e4], [0, 0, 1, 1]),
        ("elu", [-1, -1, 100, 1e4], [0, 0, 1, 1]),
    ]
    for device in devices():
        for name, want_y, want_gx in table:
            y, gx = differentiate(device, getattr(F, name), x)
            close(name, y, want_y)
            close("gradient of " + name, gx, want_gx)
    a = chainerx.array(x).require_grad()
    chainerx.backward(chainerx.sigmoid(a).sum())
    close("gradient of chainerx.sigmoid", a.grad, 0)


def case_log_softmax_of_large_logits():
    """Adding a large constant to all logits does not change log_softmax."""
    base = np.array([[0.0, 1.0, 2.0], [0.0, 0.0, 0.0]])
    want = base - np.log(np.exp(base).sum(axis=1, keepdims=True))
    for device in devices():
        y, gx = differentiate(device, F.log_softmax, f32(base + 2**23))
        close("log_softmax", y, want)
        close("gradient", gx, 1 - 3 * np.exp(want), atol=1e-5)


def case_logsumexp_of_infinities():
    """logsumexp of a fully masked row is -inf, and inf if any entry is."""
    x = f32([[-INF, -INF], [INF, 0], [-INF, 3], [1e4, 1e4]])
    for device in devices():
        y = differentiate(device, lambda x: F.logsumexp(x, axis=1), x)[0]
        close("logsumexp", y, [-INF, INF, 3, 1e4 + np.log(2)])


def case_nan_is_not_hidden():
    """relu, maximum, max and max pooling pass a NaN on wherever it sits."""
    for device in devices():
        for position in range(4):
            x = f32([1, -2, 3, -4])
            x[position] = NAN
            zero = np.zeros_like(x)
            for name, func, args in [
                ("relu", F.relu, [x]),
                ("maximum(x, 0)", F.maximum, [x, zero]),
                ("maximum(0, x)", F.maximum, [zero, x]),
            ]:
                close(name, differentiate(device, func, *args)[0], np.maximum(x, 0))
            a, b = device.send(x), device.send(zero)
            want = np.maximum(x, 0)
            close("xp.maximum(x, 0)", device.xp.maximum(a, b), want)
            close("xp.maximum(0, x)", device.xp.maximum(b, a), want)
            close("max", differentiate(device, F.max, x)[0], NAN)
            close("max pooling", differentiate(device, lambda x: F.max_pooling_2d(x, 2), x.reshape(1, 1, 2, 2))[0], NAN)


def case_normalize_zero_and_large_rows():
    """normalize is finite at a zero row and right if squares overflow."""
    for device in devices():
        y, gx = differentiate(device, F.normalize, f32([[0, 0], [3, 4]]))
        close("float32", y, [[0, 0], [0.6, 0.8]])
        check(np.isfinite(host(gx)).all(), "gradient is not finite")
        y, gx = differentiate(device, F.normalize, f16([[300, 400]]))
        close("float16", y, [[0.6, 0.8]], 2e-3)
        close("float16 gradient", gx, [[3.2e-4, -2.4e-4]], 5e-2)


# Accuracy of sums


def case_long_sums_along_the_batch_axis():
    """Sums and bias gradients over many rows keep the dtype's precision."""
    for device in devices():
        ones = np.ones((5000, 3), np.float16)
        y = differentiate(device, lambda x: F.sum(x, axis=0), ones)[0]
        close("float16 sum", y, 5000, 1e-3)
        gb = differentiate(device, F.linear, ones, ones[:2], ones[0, :2])[3]
        close("float16 bias gradient", gb, 5000, 1e-3)
        y = differentiate(device, lambda x: F.sum(x, axis=0), np.full((1000000, 2), 0.1, np.float32))[0]
        close("float32 sum", y, 1e5, 1e-4)


def case_float16_mean_losses():
    """A float16 mean error is finite if only its running total is huge."""
    a = np.full((128, 256), 2, np.float16)
    for device in devices():
        close("mean absolute error", differentiate(device, F.mean_absolute_error, a, -a)[0], 4, 2e-3)
        close("mean squared error", differentiate(device, F.mean_squared_error, a, -a)[0], 16, 2e-3)


def case_float16_batch_normalization():
    """float16 batch normalization of pixel-sized values matches float64."""
    x = f16(np.random.RandomState(0).uniform(0, 255, (4096, 2)))
    exact = x.astype(np.float64)
    want = (exact - exact.mean(axis=0)) / exact.std(axis=0)
    for device in devices():
        y, _, _, gbeta = differentiate(device, F.batch_normalization, x, f16([1, 1]), f16([0, 0]))
        close("output", y, want, atol=1e-2)
        close("gradient of beta", gbeta, 4096, 1e-3)


# Shapes, strides and indices


def case_empty_batch():
    """An empty batch has zero loss and gives zero parameter gradients."""
    for device in devices():
        layer = L.Linear(None, 4)
        layer.to_device(device)
        y = layer(device.send(np.zeros((0, 3), np.float32)))
        check(y.shape == (0, 4), f"output has shape {y.shape}")
        loss = F.softmax_cross_entropy(y, device.send(i32([])))
        close("loss", loss, 0)
        layer.cleargrads()
        loss.backward()
        close("gradient of W", layer.W.grad, np.zeros((4, 3)))
        close("gradient of b", layer.b.grad, np.zeros(4))


def case_reversed_and_transposed_views():
    """Negative, stepped and zero strides give the results NumPy gives."""
    data = f32(np.random.RandomState(0).randn(4, 6))
    views = [lambda xp, a: a[::-1, ::-2], lambda xp, a: a.T[::-1], lambda xp, a: xp.broadcast_to(a[1, ::-1], (3, 6))]
    for device in devices():
        for view in views:
            x = view(device.xp, device.send(data))
            want = view(np, data).astype(np.float64)
            close("flip", device.xp.flip(x, 0), want[::-1])
            close("reshape", F.reshape(x, (-1,)), want.ravel())
            close("sum", F.sum(x, axis=0), want.sum(axis=0), atol=1e-5)
            close("softmax", F.softmax(x), np.exp(want) / np.exp(want).sum(axis=1, keepdims=True))
            close("linear", F.linear(x, x), want.dot(want.T), atol=1e-5)
            close("pickle", pickle.loads(pickle.dumps(x)), want)


def case_in_place_with_overlap():
    """In-place arithmetic on overlapping views acts as if on a copy."""
    data = f32(np.arange(9).reshape(3, 3))
    for device in devices():
        a = device.send(data.copy())
        a += a.T
        close("a += a.T", a, data + data.T)
        a = device.send(data.copy())
        a -= a[0]
        close("a -= a[0]", a, data - data[0])


def case_labels_out_of_range():
    """A label that is neither a class nor ignore_label raises an error."""
    x = f32([[1, 2, 3], [3, 1, 1]])
    want = np.log(np.exp([1.0, 2.0, 3.0]).sum()) - 1
    for device in devices():

        def loss(label, **kwargs):
            return differentiate(device, lambda x, t: F.softmax_cross_entropy(x, t, **kwargs), x, i32([0, label]))[0]

        close("loss ignoring -1", loss(-1), want)
        close("loss ignoring 255", loss(255, ignore_label=255), want)
        for label in (3, 1000000, -2):
            refuses(f"label {label}", lambda: loss(label))


def case_repeated_indices_accumulate():
    """A row taken several times receives the sum of its gradients."""
    for device in devices():
        for dtype in (np.float16, np.float32):
            for func in (lambda w, i: w[i], lambda w, i: F.embed_id(i, w)):
                gw = differentiate(device, func, np.ones((3, 2), dtype), i32([1, 1, 2, 1]))[1]
                close("gradient", gw, [[0, 0], [3, 3], [1, 1]])


def case_impossible_shapes():
    """Shapes that are negative or whose size overflows raise an error."""
    check(chainerx.zeros((2, 0), "float32").size == 0, "empty array")
    for shape in [(2**32, 2**32), (2**62, 4), (2**62 + 1,), (-2, -2)]:
        for create in (chainerx.empty, chainerx.zeros):
            refuses(f"shape {shape}", lambda: create(shape, "float32"))


def case_integer_division_does_not_crash():
    """Integer division by 0 or -1 gives NumPy's answer or an exception."""
    for dtype in ("int32", "int64"):
        a = np.array([7, np.iinfo(dtype).min, -7], dtype)
        b = np.array([0, -1, 2], dtype)
        x, y = chainerx.array(a), chainerx.array(b)
        close("-7 // 2", x[2:] // y[2:], [-4])
        for name, func, want in [("//", lambda: x // y, [0, a[1], -4]), ("%", lambda: x % y, [0, 0, 1])]:
            try:
                got = func()
            except (ArithmeticError, ValueError, chainerx.ChainerxError):
                continue
            close(name, got, want, 0, 0)


def case_frombuffer_shares_and_keeps_memory():
    """frombuffer views shared memory and keeps its buffer alive."""
    raw = multiprocessing.RawArray("f", [1, 2, 3])
    a = chainerx.frombuffer(raw, dtype="float32")
    raw[0] = 5
    close("view of a RawArray", a, [5, 2, 3])
    b = chainerx.frombuffer(bytearray(np.ones(2**20, np.float32).tobytes()), dtype="float32")
    gc.collect()
    others = [np.full(2**20, 7, np.float32) for _ in range(4)]
    close("view of a dropped buffer", b, 1)
    del others
