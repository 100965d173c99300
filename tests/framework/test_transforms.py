import contextlib
import threading
import warnings

import numpy as np
import pytest
from bfloat16_modes import bfloat16_mode

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer import Variable
from chainer.transforms import hessian, hvp, jacobian, jvp, per_example_grads, vjp, vmap
from chainerx._nesting import leaves

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["@numpy", "native:0"])
def device(request):
    np.random.seed(0)
    with chainer.using_config("dtype", np.float64):
        yield chainer.get_device(request.param)


def draw(device, *shape):
    return device.send(np.random.uniform(-1, 1, shape))


def host(value):
    return chainer.get_device("@numpy").send(chainer.as_array(value))


def close(actual, expected, tolerance=1e-9):
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        assert host(a).shape == np.shape(host(b))
        np.testing.assert_allclose(host(a), host(b), rtol=tolerance, atol=tolerance)


def differences(f, x):
    """The Jacobian of f at x, by central differences."""
    device, point = chainer.backend.get_device_from_array(x), host(x)
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    columns = [host(f(Variable(device.send(point + h)))) - host(f(Variable(device.send(point - h)))) for h in steps]
    return np.stack(columns, -1).reshape(columns[0].shape + point.shape) / 2e-6


def mlp(device, outputs=2):
    model = chainer.Sequential(L.Linear(3, 5), F.tanh, L.Linear(5, outputs)).to_device(device)
    model.cleargrads()
    return model


def of_one(model):
    return lambda x: model(x[None])[0]


def looped(f, *batches):
    return F.stack([f(*(chainer.as_variable(batch)[i] for batch in batches)) for i in range(len(batches[0]))])


class Cube(chainer.FunctionNode):
    """Keeps a NumPy array of its own from forward to backward, which is not differentiable."""

    def forward(self, inputs):
        self.slope = 3 * np.square(inputs[0])
        return (np.asarray(inputs[0] ** 3),)

    def backward(self, indexes, gys):
        return (gys[0] * self.slope,)


class Product(chainer.FunctionNode):
    def forward(self, inputs):
        self.retain_inputs((0, 1))
        return (np.multiply(*inputs),)

    def backward(self, indexes, gys):
        a, b = self.get_retained_inputs()
        return Product().apply((gys[0], b))[0], Product().apply((gys[0], a))[0]


class OldSine(chainer.Function):
    def forward(self, inputs):
        return (np.sin(inputs[0]),)

    def backward(self, inputs, gys):
        return (gys[0] * np.cos(inputs[0]),)


class OnArrays(Cube):
    def backward(self, indexes, gys):
        return (Variable(host(gys[0]) * host(self.slope)),)


# Derivatives


def test_vjp_and_jvp_agree_with_differences(device):
    model, x, t, c = mlp(device), draw(device, 4, 3), draw(device, 4, 3), draw(device, 4, 2)
    expected = differences(model, x)
    y, pullback = vjp(model, x)
    assert isinstance(y, Variable) and y.device == device
    for _ in range(2):
        close(pullback(c), [np.tensordot(host(c), expected)], 1e-7)
    close(jvp(model, (x,), (t,)), [model(x), np.tensordot(expected, host(t))], 1e-7)
    assert all(param.grad is None for param in model.params())


@pytest.mark.parametrize("outputs", [1, 2, 20])
def test_jacobians_by_rows_and_by_columns(device, outputs):
    model, x = mlp(device, outputs), draw(device, 2, 3)
    close(jacobian(model)(x), differences(model, x), 1e-7)
    close(hessian(model)(x), differences(jacobian(model), x), 1e-7)


def test_hvp(device):
    model, x, t = mlp(device), draw(device, 2, 3), draw(device, 2, 3)

    def f(x):
        return F.sum(model(x) ** 2)

    expected = np.tensordot(host(hessian(f)(x)), host(t))
    close(hvp(f, x, t), expected)
    (product,) = hvp(f, (x,), (t,))
    close(product, expected)
    close(jvp(jacobian(f), x, t)[1], expected)


def test_nested_arguments_and_results(device):
    a, b, unused = draw(device, 3), draw(device, 3), draw(device, 2)

    def f(p, label, q, *, scale):
        assert label == "plain"
        return {"sum": F.sum(p["a"] * q) * scale, "more": [p["a"] + 1, None]}

    found = jacobian(f, (0, -1))({"a": a, "unused": unused}, "plain", b, scale=2)
    close(found["sum"], [{"a": 2 * b, "unused": np.zeros(2)}, 2 * a])
    close(found["more"][0], [{"a": np.eye(3), "unused": np.zeros((3, 2))}, np.zeros((3, 3))])
    assert found["more"][1] is None

    def g(p, q):
        return {"y": p["a"] * q, "index": F.argmax(q)}

    _, tangent = jvp(g, ({"a": a, "b": b}, b), ({"b": b, "a": b}, None))
    close(tangent, {"y": b * b, "index": np.array(0)})
    close(vjp(g, {"a": a}, b)[1]({"index": None, "y": a}), [a * b, a * a])
    close(
        hessian(lambda x, y: F.sum(x * x * y), (0, 1))(a, b), [np.diag(host(z)) for z in (2 * b, 2 * a, 2 * a, 0 * a)]
    )


def test_a_number_is_an_argument():
    assert jacobian(F.sin)(0.0).array == 1
    close(jvp(F.exp, 0.0, 2.0), [np.array(1.0), np.array(2.0)])
    close(vjp(lambda x: x * x, np.float32(3))[1](1), [np.array(6.0)])


def test_an_inner_derivative_is_not_confused_with_an_outer_one(device):
    x = draw(device, 1)
    close(jacobian(lambda x: x * jacobian(lambda y: x + y)(x)[0])(x), np.ones((1, 1)))
    close(jvp(lambda x: x * jvp(lambda y: x * y, x, x)[1], x, x)[1], 3 * host(x) ** 3)
    v = Variable(x)
    close(jacobian(lambda y: v * y)(v), host(x)[None])


def test_the_function_may_take_gradients(device):
    model, x = mlp(device), draw(device, 2, 3)

    def slopes(x):
        return chainer.grad([F.sum(model(x))], [x, model[0].b], enable_double_backprop=True)

    close(jacobian(slopes)(x), [differences(lambda x, i=i: slopes(x)[i], x) for i in (0, 1)], 1e-7)
    close(
        vmap(lambda x: slopes(x[None]))(Variable(x)),
        [looped(lambda x, i=i: slopes(x[None])[i], Variable(x)) for i in (0, 1)],
    )


def _pulled(f, x):
    y, pullback = vjp(f, x)
    return pullback(y)[0]


def _rows(f, x):
    y, pullback = vjp(f, x)
    return vmap(pullback)(F.stack([y, y * y]))[0]


COMPOSITIONS = {
    "vjp": lambda model, x: _pulled(model, x),
    "jvp": lambda model, x: jvp(model, x, x)[1],
    "hvp": lambda model, x: hvp(lambda x: F.sum(model(x)), x, x),
    "jacobian": lambda model, x: jacobian(model)(x),
    "by columns": lambda model, x: jacobian(lambda x: F.tile(model(x), 5))(x),
    "hessian": lambda model, x: hessian(model)(x),
    "vmap": lambda model, x: vmap(of_one(model))(x),
    "vmap of a pullback": _rows,
    "vmap of hessian": lambda model, x: vmap(hessian(of_one(model)))(x),
    "vmap of jvp": lambda model, x: vmap(lambda x: jvp(of_one(model), x, x)[1])(x),
    "jacobian of vmap": lambda model, x: jacobian(vmap(of_one(model)))(x),
    "per example": lambda model, x: next(iter(per_example_grads(lambda x: F.sum(model(x) ** 2), model, x).values())),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_results_are_differentiable(device, name):
    model, x = mlp(device), Variable(draw(device, 2, 3))
    W = model[0].W

    def loss(x):
        return F.sum(F.sin(COMPOSITIONS[name](model, x)))

    def at(weights):
        original = W.array.copy()
        W.array[...] = weights.array
        (gx,) = chainer.grad([value := loss(x)], [x])
        W.array[...] = original
        return F.stack([value, F.sum(gx)])

    expected = differences(at, W.array.copy())
    loss(x).backward()
    close(W.grad, expected[0], 1e-6)
    close(x.grad, differences(loss, x.array), 1e-6)
    (gx,) = chainer.grad([loss(x)], [x], enable_double_backprop=True)
    close(chainer.grad([F.sum(gx)], [W]), [expected[1]], 1e-6)


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_without_backprop_and_with_observers(device, name):
    model, x = mlp(device), draw(device, 2, 3)
    expected = COMPOSITIONS[name](model, x)
    with chainer.no_backprop_mode():
        found = COMPOSITIONS[name](model, x)
    close(found, expected)
    assert not found.requires_grad or found.creator is None
    with chainer.function_hooks.TimerHook(), chainer.using_config("debug", True):
        found = COMPOSITIONS[name](model, x)
        F.sum(found).backward()
    close(found, expected)
    close(model[0].W.grad, chainer.grad([F.sum(expected)], [model[0].W])[0])


class Static(chainer.Chain):
    def __init__(self, model, function):
        super().__init__()
        self.function = function
        with self.init_scope():
            self.model = model

    @chainer.static_graph
    def forward(self, x):
        return self.function(self.model, x)


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_inside_a_static_graph(device, name):
    model = mlp(device)
    static = Static(model, COMPOSITIONS[name])
    for _ in range(5):
        x = draw(device, 2, 3)
        model.cleargrads()
        F.sum((found := static(x)) ** 2).backward()
        expected = COMPOSITIONS[name](model, x)
        close([found, model[0].W.grad], [expected, *chainer.grad([F.sum(expected**2)], [model[0].W])])
        model[0].W.array[...] *= 0.9


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_around_a_static_graph(device, name):
    static, x = Static(mlp(device), lambda model, x: model(x)), draw(device, 2, 3)
    for _ in range(4):
        static(x), static(x[:1])
        close(COMPOSITIONS[name](static, x), COMPOSITIONS[name](static.model, x))


def test_noise_is_the_same_for_all_derivatives_of_one_call(device):
    x = draw(device, 50)
    y, tangent = jvp(F.dropout, x, x)
    close(tangent, y)
    found = host(jacobian(lambda x: F.forget(F.dropout, x) * F.sum(x * 0 + 1))(x))
    assert set(found.diagonal()) == {0, 100} and np.count_nonzero(found) == np.count_nonzero(found.diagonal())


def test_against_pytorch(device):
    torch = pytest.importorskip("torch")
    x, w, t = np.random.normal(size=(3, 2, 6, 6)), np.random.normal(size=(4, 2, 3, 3)), np.array([1, 35, 0])

    def ours(w, x, t):
        h = F.max_pooling_2d(F.tanh(F.convolution_2d(x[None], w, pad=1)), 2)
        return F.softmax_cross_entropy(h.reshape(1, -1), t[None])

    def theirs(w, x, t):
        h = torch.nn.functional.max_pool2d(torch.nn.functional.conv2d(x[None], w, padding=1).tanh(), 2)
        return torch.nn.functional.cross_entropy(h.reshape(1, -1), t[None])

    for mine, other in (jacobian, torch.func.grad), (hessian, lambda f: torch.func.jacrev(torch.func.grad(f))):
        with warnings.catch_warnings(action="ignore"):
            expected = torch.vmap(other(theirs), (None, 0, 0))(*map(torch.from_numpy, (w, x, t)))
        close(vmap(mine(ours), (None, 0, 0))(*device.send((w, x, t))), expected.numpy())


# Functions that are written in Python


def test_nodes_of_users(device):
    x, w = draw(device, 3), Variable(draw(device, 3))

    def f(x):
        return Product().apply((Product().apply((x, x))[0], w))[0]

    with pytest.warns(RuntimeWarning, match="Product has no batching rule"):
        close(jacobian(f)(x), np.diag(2 * host(x) * host(w)))
    close(jvp(f, x, x)[1], 2 * f(x))
    found = vmap(hessian(f))
    with pytest.warns(RuntimeWarning, match="Product"):
        F.sum(found(draw(device, 4, 3))).backward()
    close(w.grad, np.full(3, 8.0))


@pytest.mark.parametrize(
    "make", [lambda x: Cube().apply((x,))[0], lambda x: OnArrays().apply((x,))[0], lambda x: OldSine()(x)]
)
def test_a_node_without_a_rule_runs_in_a_loop_and_warns_once(device, make):
    def f(x):
        return F.sum(make(x * 2)) * 3

    x = draw(device, 4, 3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            close(vmap(f)(x), looped(f, x))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert "has no batching rule, so it runs in a loop" in str(caught[0].message)
    with warnings.catch_warnings(action="ignore"):
        close(vmap(jacobian(f))(x), np.stack([differences(f, x[i]) for i in range(4)]), 1e-7)
        close(jacobian(vmap(f))(x), differences(lambda x: looped(f, x), x), 1e-7)
        close(vmap(vmap(f))(x[..., None]), looped(lambda row: looped(f, row), x[..., None]))


def test_a_backward_that_works_on_arrays_has_no_jvp(device):
    x = draw(device, 3)
    with pytest.raises(RuntimeError, match="backward of OnArrays works on arrays"):
        jvp(lambda x: OnArrays().apply((x,))[0] + x, x, x)
    with pytest.raises(RuntimeError, match="OldSine"):
        jvp(lambda x: OldSine()(x), x, x)


def test_a_function_that_reads_the_host_runs_in_a_loop(device):
    x, ids = draw(device, 2, 3), device.send(np.array([[0, 1, 1], [1, 0, 1]]))
    with pytest.warns(RuntimeWarning, match="segment_sum has no batching rule"):
        close(vmap(lambda x, ids: F.segment_sum(x, ids))(x, ids), looped(F.segment_sum, x, ids))
    with pytest.raises(cx.TraceError, match="segment_sum gives results whose shapes differ"):
        vmap(F.segment_sum)(x, device.send(np.array([[0, 1, 1], [1, 0, 2]])))


def test_a_node_may_draw_noise_but_not_for_a_gradient(device):
    class Noisy(Cube):
        def forward(self, inputs):
            self.slope = np.random.normal(size=inputs[0].shape)
            return (inputs[0] * self.slope,)

    x = device.send(np.ones((3, 2)))
    with pytest.warns(RuntimeWarning, match="Noisy"):
        assert len(np.unique(host(vmap(lambda x: Noisy().apply((x,))[0])(x)))) == 6
    with pytest.raises(cx.TraceError, match="gradient of Noisy would not have the noise"):
        vmap(jacobian(lambda x: Noisy().apply((x,))[0]))(x)


def test_a_node_cannot_hide_an_example(device):
    class Scaled(chainer.FunctionNode):
        def __init__(self, factor):
            self.factor = factor

        def forward(self, inputs):
            return (inputs[0] * self.factor,)

    with pytest.raises(cx.TraceError, match="Scaled uses a value that differs between examples, but is not one of"):
        vmap(lambda x: Scaled((x + 1).array).apply((x,))[0])(draw(device, 3, 2))


# vmap


def test_axes(device):
    a, b, c = draw(device, 2, 5, 3), draw(device, 3, 4), draw(device, 4, 5)

    def f(p, c, *, power):
        return (p["a"] @ p["b"] + c) ** power, {"shared": p["b"] * 2, "repeated": p["b"]}

    y, rest = vmap(f, ({"b": None, "a": 1}, -1), (-1, {"shared": None, "repeated": 1}))({"a": a, "b": b}, c, power=2)
    a, b, c = map(host, (a, b, c))
    close(y, (np.einsum("inj,jk->ikn", a, b) + c) ** 2)
    close(rest, [2 * b, np.stack([b] * 5, 1)])


def test_the_function_runs_once_and_so_does_each_operation():
    calls = []
    program = cx.trace(lambda x: vmap(lambda x: calls.append(x.shape) or F.tanh(x).sum())(x), cx.ones((100, 3)))
    assert calls == [(3,)] and [op.name for op in program.operations if op.name != "view"] == ["tanh", "sum"]
    close(program(cx.zeros((100, 3))), np.zeros(100))


def test_nested_over_one_array(device):
    x = draw(device, 4, 3)
    found = vmap(lambda a: vmap(lambda b: F.sum((a - b) ** 2) + x[0, 0])(x))(x)
    close(found, np.square(host(x)[:, None] - host(x)).sum(2) + host(x)[0, 0])


def test_it_follows_what_the_function_closes_over(device):
    state, x = {"scale": 1.0, "w": draw(device, 3)}, draw(device, 2, 3)
    f = vmap(lambda x: x * state["w"] * state["scale"])
    for scale in (1.0, 2.0):
        state.update(scale=scale, w=draw(device, 3))
        close(f(x), x * state["w"] * scale)


def test_results_share_no_memory(device):
    x = draw(device, 2, 3)
    results = list(map(host, vmap(lambda x: (x, y := x + 1, y, y.array.copy(), x.array * 0 + 1))(x)))
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in [host(x), *results[:i]])


def test_stopped_gradients_stay_stopped(device):
    def f(x):
        with chainer.no_backprop_mode():
            y = F.exp(x)
        return x * y * Variable(x.array) * x.detach()

    x = Variable(draw(device, 2, 3))
    F.sum(vmap(f)(x)).backward()
    close(x.grad, np.exp(host(x)) * host(x) ** 2)


@pytest.mark.parametrize("count", [0, 1])
def test_small_batches(device, count):
    model, x = mlp(device), draw(device, count, 3)
    close(vmap(of_one(model))(x), model(x))
    assert vmap(jacobian(lambda x: F.dropout(of_one(model)(x))))(x).shape == (count, 2, 3)
    assert jacobian(model)(x).shape == (count, 2, count, 3)


@pytest.mark.parametrize(
    "noisy", [F.dropout, lambda x: F.gaussian(x, x), lambda x: F.scaled_dot_product_attention(x, x, x, dropout=0.5)]
)
def test_noise_differs_between_examples_and_reaches_the_gradient(device, noisy):
    shared, x = Variable(draw(device, 6, 8)), device.send(np.ones((3, 2)))
    y = host(vmap(vmap(lambda x: noisy(shared)))(x)).reshape(6, -1)
    assert len(np.unique(y, axis=0)) == 6

    def with_gradient(x):
        y, pullback = vjp(lambda x: F.sum(noisy(x)), x)
        return y, pullback(1.0)[0]

    xs = Variable(draw(device, 3, 6, 8))
    y, gradients = vmap(with_gradient)(xs)
    close(gradients, chainer.grad([y], [xs])[0])


def test_lazy_parameters_and_reports(device):
    model, x = L.Classifier(L.Linear(2)).to_device(device), draw(device, 4, 1, 3)
    t, reporter = device.send(np.array([[0], [1], [1], [0]])), chainer.Reporter()
    reporter.add_observer("main", model)
    with reporter:
        losses = vmap(model)(x, t)
    close(losses, F.softmax_cross_entropy(model.predictor(x[:, 0]), t[:, 0], reduce="no"))
    close(reporter.observation["main/loss"], F.mean(losses))


def test_indices_are_checked_for_each_example(device):
    x, indices = draw(device, 2, 3), device.send(np.array([[-1, 0], [2, 1]]))
    close(vmap(lambda x, i: x[i])(x, indices), np.take_along_axis(host(x), host(indices), 1))
    with pytest.raises(IndexError):
        vmap(lambda x, i: x[i])(draw(device, 3, 3), device.send(np.array([[0], [3], [0]])))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: F.lgamma(F.exp(x)),
        lambda x: F.polygamma(F.argmax(x).array % 3, F.exp(x)),
        lambda x: F.fft((x, x * 0 + 1))[1] + F.rfft(x)[0][:, :1],
        lambda x: F.solve(F.triu(F.exp(x)), F.sort(x)),
        lambda x: F.segment_softmax(x, F.argmax(x, 1), 3),
        lambda x: F.local_response_normalization(F.scaled_dot_product_attention(x, x, x, causal=True)),
    ],
)
def test_host_routines_and_fused_kernels_need_no_loop(device, f):
    x = Variable(draw(device, 2, 3, 3))
    close(vmap(f)(x), looped(f, x))
    close(vmap(jacobian(f))(x), looped(jacobian(f), x), 1e-7)
    close(*(chainer.grad([F.sum(y**2)], [x]) for y in (vmap(f)(x), looped(f, x))), 1e-7)


def test_recurrent_and_normalizing_links(device):
    lstm, norm, x = (
        L.NStepLSTM(1, 3, 4, 0).to_device(device),
        L.BatchNormalization(4).to_device(device),
        draw(device, 2, 5, 3),
    )

    def f(x):
        with chainer.using_config("train", False):
            return F.sum(norm(F.concat(lstm(None, None, [x, x[:2]])[2], 0)), 1)

    close(vmap(f)(x), looped(f, x))
    close(vmap(jacobian(f))(x), looped(jacobian(f), x))


@pytest.mark.parametrize("outside", [False, True])
def test_each_product_keeps_its_autocast(outside):
    x, w = np.random.default_rng(0).standard_normal((2, 64, 64), "float32")

    def f(x):
        with chainer.autocast(enabled=not outside):
            return F.linear(x, w)

    with bfloat16_mode("emulated"), chainer.autocast(enabled=outside):
        found, expected = vmap(f)(x[None])[0], f(x)
    close(found, expected, 1e-4)
    assert np.allclose(found.array, x @ w.T, atol=1e-4) == outside


def test_threads_do_not_meet(device):
    model, x, found = mlp(device), draw(device, 4, 3), []

    def f(x):
        thread = threading.Thread(target=lambda: found.append(F.exp(np.zeros(1)).array))
        thread.start(), thread.join()
        return of_one(model)(x)

    close(vmap(f)(x), model(x))
    assert type(found[0]) is np.ndarray


@pytest.mark.skipif("RLock" not in repr(np.random.get_bit_generator().lock), reason="NumPy's lock is not reentrant")
def test_another_thread_may_draw(device):
    threads = []

    def f(x):
        threads.append(threading.Thread(target=np.random.rand))
        threads[-1].start(), threads[-1].join(0.05)
        return x * 2

    x = draw(device, 2, 3)
    close(vmap(f)(x), 2 * x)
    for thread in threads:
        thread.join()


# Per-example gradients


class Convolutional(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv, self.norm = L.Convolution2D(2, 4, 3), L.GroupNormalization(2, 4)
            self.grouped, self.embed = L.Convolution2D(4, 4, 2, groups=2), L.EmbedID(5, 4)
            self.out, self.unused, self.never_made = L.Linear(3), L.Linear(2, 2), L.Linear(2)
            self.tied = self.embed

    def forward(self, x, ids, t):
        h = self.grouped(F.max_pooling_2d(F.relu(self.norm(self.conv(x))), 2))
        return F.softmax_cross_entropy(self.out(h.reshape(len(h), 4) * self.embed(ids) + self.tied(ids)), t)


def test_per_example_grads(device):
    model = Convolutional().to_device(device)
    batch = draw(device, 3, 2, 6, 6), *device.send((np.array([4, 0, 4]), np.array([2, -1, 0], "int32")))
    model.cleargrads()
    found = per_example_grads(model, model, *batch)
    params = dict(model.namedparams(False))
    assert list(found) == list(params) and all(param.grad is None for param in params.values())
    for i in range(3):
        expected = chainer.grad([model(*(a[i : i + 1] for a in batch))], list(params.values()))
        for (path, param), gradient in zip(params.items(), expected):
            close(found[path][i], np.zeros(param.shape) if gradient is None else gradient)
    assert found["/conv/W"].device == device


def test_frozen_parameters_have_zeros_that_take_no_memory(device):
    model, x = mlp(device), draw(device, 4, 3)
    expected = per_example_grads(lambda x: F.sum(model(x)), model, x)
    model[0].freeze()
    found = per_example_grads(lambda x: F.sum(model(x)), model, x)
    close(found["/1/W"], expected["/1/W"])
    close(found["/0/W"], np.zeros((4, 5, 3)))
    assert found["/0/W"].array.strides == (0, 0, 0)


def test_per_example_grads_checks_every_label(device):
    model = L.Classifier(mlp(device))
    with pytest.raises(ValueError, match="label"):
        per_example_grads(model, model, draw(device, 3, 3), device.send(np.array([0, 1, 2])))


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2, 2)])
@pytest.mark.parametrize("kind", [L.BatchNormalization, L.BatchRenormalization, L.DecorrelatedBatchNormalization, None])
def test_batch_statistics_are_refused(device, shape, kind):
    link = L.BatchNormalization(3) if kind is None else kind(3, groups=1) if "Dec" in kind.__name__ else kind(3)
    link.to_device(device)
    f = (lambda x: F.batch_normalization(x, link.gamma, link.beta)) if kind is None else link
    before = host(link.avg_mean).copy()
    with pytest.raises(cx.TraceError, match="batch statistics"):
        per_example_grads(lambda x: F.sum(f(x)), link, draw(device, *shape))
    close(link.avg_mean, before)


# Errors


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * float(F.sum(x)),
        lambda x: x if x.array[0] > 0 else -x,
        lambda x: x * np.asarray(x.array),
        lambda x: x * np.sin(x.array),
        lambda x: x[int(F.argmax(x).array)],
        lambda x: vmap(lambda y: y * x.array.tolist()[0])(np.ones(2)),
    ],
)
def test_a_value_on_the_host_is_refused(device, f):
    with pytest.raises(cx.TraceError, match=r"vmap: \w+( function)? uses a value on the host that differs"):
        vmap(f)(draw(device, 4, 3))
    assert type(F.exp(np.ones(1)).array) is np.ndarray and not cx._core.is_tracing()


def test_what_cannot_be_batched_is_refused(device):
    x, lstm, constant = draw(device, 4, 1, 3), L.LSTM(3, 2).to_device(device), cx.ones(3, "float64")

    def writes(x):
        x.array[0] = 1

    def overwrites(x):
        y = x * constant
        constant[0] = 2
        return y

    def refills(x):
        buffer = np.zeros(3)
        y = x * buffer
        buffer[0] = np.pi
        return y

    vmap(lstm)(x)
    for f, problem in [
        (writes, "writes in place"),
        (overwrites, "writes to an array that it has used"),
        (refills, "writes to an array that it has used"),
        (lambda x: x + np.random.normal(), "would give all examples the same noise"),
        (lstm, "a value that an earlier call kept"),
        (lambda x: F.sum(x).backward(), "use chainer.grad"),
    ]:
        for _ in range(2):
            with pytest.raises(RuntimeError, match=problem):
                vmap(f)(x)


def test_bad_arguments(device):
    x, y = draw(device, 4, 3), draw(device, 5, 3)
    for call, kind, problem in [
        (lambda: vmap(F.add)(x, y), ValueError, "must agree in size, but have 4, 5"),
        (lambda: per_example_grads(F.add, mlp(device), x, y), ValueError, "per_example_grads: .* but have 4, 5"),
        (lambda: vmap(F.add, (0,))(x, x), ValueError, "in_axes has"),
        (lambda: vmap(F.exp, 2)(x), ValueError, r"in_axes has axis 2 for an array of shape \(4, 3\)"),
        (lambda: vmap(F.exp, 0, 2)(x), ValueError, "out_axes has axis 2"),
        (lambda: vmap(F.exp, 0, None)(x), ValueError, "out_axes is None for a result that differs"),
        (lambda: vmap(F.exp, None)(x), ValueError, "no argument has an axis"),
        (lambda: vmap(F.exp, 0.0)(x), TypeError, "integers or None"),
        (lambda: vmap(F.exp)("text"), TypeError, "must be an array or a Variable, not str"),
        (lambda: vmap(lambda x: "text")(x), TypeError, "a result of the function must be"),
        (lambda: vmap(None), TypeError, "must be callable"),
        (lambda: jvp(F.exp, (x,), (y,)), ValueError, r"a tangent has shape \(5, 3\), but must have \(4, 3\)"),
        (lambda: jvp(F.add, (x, x), (x,)), ValueError, "the tangents are nested as"),
        (lambda: vjp(F.exp, x)[1](y), ValueError, "a cotangent has shape"),
        (lambda: jacobian(F.exp, 1)(x), ValueError, "argnums is 1"),
        (lambda: jacobian(F.exp)(x.astype("int32")), TypeError, "only floats"),
        (lambda: jacobian(F.argmax)(x), TypeError, "a result is int32"),
        (lambda: hvp(F.exp, x, x), ValueError, "must return one float"),
        (lambda: per_example_grads(F.exp, mlp(device), x), ValueError, r"it returns float64\(1, 3\)"),
    ]:
        with pytest.raises(kind, match=problem):
            call()


def test_a_model_on_another_kind_of_array_is_refused(device):
    other = chainer.get_device("native:0" if device.name == "@numpy" else "@numpy")
    with pytest.raises(TypeError, match="incompatible array types"):
        jacobian(mlp(other))(draw(device, 1, 3))


def test_a_gradient_through_what_was_computed_outside_is_right_or_refused(device):
    model, x = L.Linear(3, 1).to_device(device), draw(device, 4, 3)
    doubled = model.W * 2
    with pytest.raises(RuntimeError, match="computed outside") if device.xp is np else contextlib.nullcontext():
        close(per_example_grads(lambda x: F.sum(F.linear(x, doubled)), model, x)["/W"], 2 * x[:, None])
    model.cleargrads()
    F.sum(jacobian(lambda x: F.linear(x, doubled))(x)).backward()
    close(model.W.grad, np.full((1, 3), 8.0))


def test_a_variables_array_meets_numpy_constants(device):
    def f(x):
        return F.where(x.array > np.array([0.0, 5.0]), x * x, -x) + np.ones(2) * x.array

    x = device.send(np.array([3.0, 2.0]))
    assert np.array(jacobian(f)(x)).tolist() == [[6, 0], [0, -1]]
    with pytest.raises(TypeError, match="cannot be combined"):
        cx.ones(2) * np.ones(2)
