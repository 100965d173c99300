"""compile_inference on whole models, against the models themselves."""

import concurrent.futures
import pickle
import sys

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from chainer import transforms
from chainer.inference import _packing
from chainerx._nesting import leaves


def noise(*shape):
    return np.random.standard_normal(shape).astype("f")


def host(value):
    return chainer.backend.CpuDevice().send(chainer.as_array(value))


def eager(model, *args, **kwargs):
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        return model(*args, **kwargs)


def assert_agrees(predict, model, *args, tolerance=2e-5, **kwargs):
    expected, actual = (list(leaves([y])) for y in (eager(model, *args, **kwargs), predict(*args, **kwargs)))
    assert len(actual) == len(expected)
    for a, e in zip(map(host, actual), map(host, expected)):
        assert (a.shape, a.dtype) == (e.shape, e.dtype) and a.flags.c_contiguous
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * np.nanmax(abs(e), initial=0))


def operations(predict, *args):
    lines = predict.explain(*args).splitlines()
    return [line.split(" = ")[1].split("(")[0] for line in lines if " = " in line and not line.endswith("constant")]


def trained(link):
    """Gives every array an unusual value."""
    for child in link.links():
        if isinstance(child, L.BatchNormalization):
            child.avg_mean[...], child.avg_var[...] = noise(len(child.avg_mean)), 0.5 + noise(len(child.avg_mean)) ** 2
    for param in link.params():
        param.array += 0.2 * noise(*param.shape) * (param.ndim == 1)
    return link


class ConvNet(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.stem, self.bn0 = L.Convolution2D(3, 32, 5, 2, 2), L.BatchNormalization(32)
            self.wide, self.bn1 = L.Convolution2D(32, 32, 3, 1, 1, nobias=True), L.BatchNormalization(32)
            self.each, self.bn2 = L.Convolution2D(32, 32, 3, 1, 1, groups=32), L.BatchNormalization(32)
            self.point, self.out = L.Convolution2D(32, 32, 1), L.Linear(32, 10)

    def forward(self, x):
        x = F.max_pooling_2d(F.relu(self.bn0(self.stem(x))), 3, 2)
        x = F.relu(self.bn1(self.wide(x)) + x)
        x = x + self.point(F.relu6(self.bn2(self.each(x))))
        return self.out(F.dropout(F.mean(x, (2, 3))))


class Transformer(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.words, self.places = L.EmbedID(50, 32), L.EmbedID(100, 32)
            self.attention, self.norm = L.MultiHeadAttention(32, 4), L.LayerNormalization(32)
            self.widen, self.narrow = L.Linear(32, 64), L.Linear(64, 32)

    def forward(self, ids):
        x = self.words(ids) + self.places(self.xp.arange(ids.shape[1]))
        x = self.norm(x + self.attention(x, causal=True))
        x = x + self.narrow(F.gelu(self.widen(x, 2)), 2)
        return F.linear(x, self.words.W, n_batch_axes=2)


def mlp():
    return trained(chainer.Sequential(L.Linear(6, 20), L.BatchNormalization(20), F.relu, F.dropout, L.Linear(20, 3)))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("bfloat16", 1e-2), ("int8", 4e-2)])
def test_models_at_other_shapes(precision, tolerance, device):
    network, transformer = trained(ConvNet()).to_device(device), trained(Transformer()).to_device(device)
    for model, inputs in [
        (network, [noise(1, 3, 20, 20), noise(3, 3, 64, 57), noise(1, 3, 9, 8)]),
        (transformer, [np.random.randint(50, size=shape) for shape in [(1, 1), (3, 17), (2, 32)]]),
    ]:
        inputs = device.send(inputs)
        predict = chainer.compile_inference(model, inputs[0], precision=precision)
        for x in inputs:
            assert_agrees(predict, model, x, tolerance=tolerance)
            assert_agrees(predict, model, x[::-1], tolerance=tolerance)
            assert type(predict(x)) is type(x)


def test_a_network_is_one_operation_for_each_layer():
    x = noise(2, 3, 64, 64)
    expected = "packed_conv max_pool packed_winograd packed_depthwise packed_conv mean packed_linear"
    assert [o for o in operations(chainer.compile_inference(ConvNet(), x), x) if o != "view"] == expected.split()


def test_fused_functions_are_packed_too():
    x = noise(2, 8, 8, 8)

    def model(x):
        return F.fused_convolution(x, FILTERS, pad=1, residual=x, activation="relu")

    predict = chainer.compile_inference(model, x)
    assert operations(predict, x) == ["packed_conv"]
    assert_agrees(predict, model, x)


W, B, COLUMN = (np.random.default_rng(0).standard_normal(shape, "f") for shape in [(8, 8), 8, (8, 1)])
AFTER_A_PRODUCT = {
    "affine": lambda y, x: (2 * (y - B) / 3 + 1) * B,
    "reversed": lambda y, x: (1 - y, 2 / (y * y + 1)),
    "from a number": lambda y, x: 1 - y,
    "by row": lambda y, x: y * COLUMN + COLUMN,
    "enlarged": lambda y, x: y + np.ones((2, 1, 1), "f"),
    "reshaped": lambda y, x: F.relu(y.reshape(4, 2, 8) * B + x.reshape(4, 2, 8)),
    "regrouped": lambda y, x: y.reshape(8, 4, 2) * B.reshape(4, 2),
    "flattened": lambda y, x: y.reshape(8, 8, 1) + COLUMN,
    "scaled residual": lambda y, x: (y + x) * 2,
    "two residuals": lambda y, x: y + x + x,
    "residual after relu": lambda y, x: F.relu(y) + x,
    "shift after relu": lambda y, x: F.relu(y) - 1,
    "clipped": lambda y, x: F.clip(y, -1.0, 2.0),
    "crossed bounds": lambda y, x: F.relu(F.clip(y, -3.0, -1.0)),
    "two activations": lambda y, x: F.relu(F.tanh(F.silu(y))),
    "used twice": lambda y, x: (y + y, F.gelu(y)),
    "returned": lambda y, x: (y, F.relu(y)),
    "two products": lambda y, x: y + F.matmul(x, W),
    "transposed residual": lambda y, x: y + x.T,
    "normalized by row": lambda y, x: F.fixed_batch_normalization(y, B, B, B, B * B + 1, axis=1),
    "fused already": lambda y, x: F.fused_linear(y, W, B, residual=x, activation="gelu"),
    "cast": lambda y, x: F.relu(F.cast(y, "d")),
}


@pytest.mark.parametrize("name", AFTER_A_PRODUCT)
def test_what_follows_a_product(name):
    def model(x):
        return AFTER_A_PRODUCT[name](F.linear(x, W, B), x)

    assert_agrees(chainer.compile_inference(model, noise(8, 8)), model, noise(8, 8))


FILTERS = np.random.default_rng(1).standard_normal((8, 8, 3, 3), "f") / 8
AFTER_A_CONVOLUTION = {
    "by channel": lambda y, x: y * B[:, None, None] + B[:, None, None],
    "by column": lambda y, x: y * B + COLUMN,
    "gated": lambda y, x: y * F.sigmoid(F.mean(y, (2, 3), keepdims=True)),
    "mixed layouts": lambda y, x: F.leaky_relu(y) * x,
    "joined": lambda y, x: [F.concat([y, x, F.relu(y)], axis) for axis in range(4)],
    "split": lambda y, x: F.split_axis(y, 2, 1),
    "reduced": lambda y, x: [F.max(y, 1), F.sum(y, (0, 3)), F.sum(y), F.argmax(y, 1), F.logsumexp(y, 2)],
    "pooled": lambda y, x: [F.average_pooling_2d(y, 3, 2, 1), F.average_pooling_2d(y, 8), F.max_pooling_2d(y, 3)],
    "indices": lambda y, x: F.max_pooling_2d(y, 2, return_indices=True),
    "normalized": lambda y, x: [F.fixed_batch_normalization(a, B, B, B, B * B + 1) for a in (F.relu(y), x)],
    "grouped": lambda y, x: F.convolution_2d(F.group_normalization(y, 2, B, B), FILTERS[:, :4], groups=2),
    "enlarged": lambda y, x: [
        F.deconvolution_2d(y, FILTERS, stride=2),
        F.unpooling_2d(y, 2),
        F.resize_images(y, (5, 9)),
    ],
    "flattened": lambda y, x: F.linear(y, np.ones((3, 512), "f")) + F.softmax(y).reshape(2, -1)[:, :3],
    "channels last": lambda y, x: F.linear(y.transpose(0, 2, 3, 1), W, n_batch_axes=3).transpose(0, 3, 1, 2) + y,
    "padded": lambda y, x: F.pad(y, 1, "constant"),
    "strided": lambda y, x: F.as_strided(F.relu(y), (5, 3), (7, 2)),
    "on the host": lambda y, x: F.local_response_normalization(y),
    "constant filters": lambda y, x: F.convolution_2d(y, F.tanh(FILTERS) * 2),
    "computed filters": lambda y, x: F.convolution_2d(y, x),
}


@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_what_follows_a_convolution(name):
    def model(x):
        return AFTER_A_CONVOLUTION[name](F.convolution_2d(x, FILTERS, pad=1), x)

    assert_agrees(chainer.compile_inference(model, noise(2, 8, 8, 8)), model, noise(2, 8, 8, 8))


def test_writes_keep_their_order_and_spare_the_input():
    w, filters = cx.array(W), cx.array(FILTERS)

    def model(x, images):
        y, total = cx.linear(x, w), cx.zeros((8, 8))
        x *= 2
        total[1:] += cx.relu(y)[1:]
        maps = cx.conv(images, filters)
        maps.reshape(-1)[5] = 0
        return total + x, maps

    predict = chainer.compile_inference(model, cx.zeros((8, 8)), cx.zeros((1, 8, 5, 5)))
    for _ in range(2):
        x, images = noise(8, 8), noise(1, 8, 5, 5)
        expected, before = model(cx.array(x), cx.array(images)), x.copy()
        for actual, wanted in zip(predict(x, images), expected):
            np.testing.assert_allclose(actual, host(wanted), atol=1e-5)
        np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize("wrap", [lambda link: link, lambda link: link.forward, lambda link: lambda x: link(x)])
def test_later_training_changes_nothing(wrap, device):
    model = mlp().to_device(device)
    predict, original = chainer.compile_inference(wrap(model), device.send(noise(2, 6))), model.copy("copy")
    optimizer = chainer.optimizers.SGD(1).setup(model)
    optimizer.update(lambda: F.sum(model(device.send(noise(9, 6))) ** 2))
    for rows in 2, 5:
        assert_agrees(predict, original, device.send(noise(rows, 6)))


@pytest.mark.parametrize("transform", [transforms.jacobian, transforms.hessian, transforms.vmap])
def test_a_model_that_is_a_transform_has_its_weights_copied(transform, device):
    def made_from(energy):
        return transform(lambda x: F.sum(energy(x.reshape(-1, 3))))

    energy = chainer.Sequential(L.Linear(3, 6), F.tanh, L.Linear(6, 1)).to_device(device)
    predict, original = chainer.compile_inference(made_from(energy), device.send(noise(2, 3))), energy.copy("copy")
    energy[0].W.array[...] = 0
    for rows in 2, 5:
        assert_agrees(predict, made_from(original), device.send(noise(rows, 3)))


def test_a_transform_may_use_numpy_arrays_and_links_that_are_not_copied():
    outside = L.Linear(3, 2)

    class Model(chainer.Link):
        def forward(self, x):
            return transforms.jvp(lambda x: F.tanh(outside(x)), x, np.ones(x.shape, "f"))

    assert_agrees(chainer.compile_inference(Model(), noise(2, 3)), Model(), noise(5, 3))


def test_weights_that_cannot_be_copied_must_not_change(device):
    outside = L.Linear(3, 2).to_device(device)

    class Model(chainer.Link):
        def forward(self, x):
            return outside(x)

    x = device.send(noise(4, 3))
    predict = chainer.compile_inference(Model(), x)
    assert_agrees(predict, outside, x[:3])
    original = outside.copy("copy")
    outside.W.array[...] = 0
    assert_agrees(predict, original, x)
    with pytest.raises(cx.TraceError, match="not its own"):
        predict(x[:2])


def test_the_model_is_left_as_it_was_but_for_lazy_parameters():
    model = chainer.Sequential(L.Linear(4), L.BatchNormalization(axis=0), F.dropout)
    predict = chainer.compile_inference(model, noise(3, 6))
    assert chainer.config.train and not model[1].avg_mean.any() and type(model[0].W.array) is np.ndarray
    assert_agrees(predict, model, noise(7, 6))


def test_results_are_arrays_of_their_own():
    link = L.Linear(3, 3)
    x = noise(2, 3)
    predict = chainer.compile_inference(lambda x: (x, link.W, y := link(x), y, F.exp(link.b)), x)
    first = predict(x)
    expected = [y.copy() for y in first]
    for y, wanted in zip(first, expected):
        np.testing.assert_array_equal(y, wanted)
        y[...] = 7
    for y, wanted in zip(predict(x), expected):
        np.testing.assert_array_equal(y, wanted)
    assert all((y == 7).all() for y in first)


def test_containers_and_settings():
    link = L.Linear(3, 3)

    def model(batch, factor=1, extra=None):
        y = link(batch["x"][0]) * factor
        return {"y": [y if extra is None else y + extra], "rest": (batch["x"][1] * 2, None, "text")}

    batch = {"x": [noise(2, 3), noise(4)]}
    predict = chainer.compile_inference(model, batch, 2)
    for args, kwargs in [((2,), {}), ((3.5,), {}), ((), {"extra": noise(2, 3)}), ((), {"factor": -1})]:
        result = predict(batch, *args, **kwargs)
        np.testing.assert_allclose(result["y"][0], model(batch, *args, **kwargs)["y"][0].array, atol=1e-5)
        assert result["rest"][1:] == (None, "text")


def test_any_layout_of_an_input():
    model = mlp()
    predict = chainer.compile_inference(model, chainer.Variable(noise(4, 6)))
    unaligned = np.frombuffer(b"\0" + noise(4, 6).tobytes(), "f", offset=1).reshape(4, 6)
    for x in (
        noise(6, 4).T,
        noise(4, 12)[:, ::2],
        np.broadcast_to(noise(6), (4, 6)),
        unaligned,
        noise(6)[None],
        noise(0, 6),
    ):
        assert_agrees(predict, model, x)
    assert_agrees(predict, model, chainer.Variable(noise(4, 6)))
    assert not predict(cx.array(noise(4, 6)).require_grad()).is_backprop_required()


@pytest.mark.parametrize(
    ("dtype", "precision", "tolerance"), [("d", "float32", 1e-14), ("d", "int8", 0.05), ("e", "float32", 5e-3)]
)
def test_other_dtypes(dtype, precision, tolerance):
    with chainer.using_config("dtype", np.dtype(dtype)):
        model = trained(ConvNet())
    x = noise(2, 3, 16, 16).astype(dtype)
    assert_agrees(chainer.compile_inference(model, x, precision=precision), model, x, tolerance=tolerance)


def test_recurrent_layers():
    class Tagger(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.layers, self.cell = L.NStepBiLSTM(2, 3, 4, 0.5), L.LSTM(8, 5)

        def forward(self, xs):
            self.cell.reset_state()
            return [self.cell(y[:2]) for y in self.layers(None, None, xs)[2]]

    model = Tagger()
    predict = chainer.compile_inference(model, [noise(4, 3), noise(2, 3)])
    assert_agrees(predict, model, [noise(2, 3), noise(5, 3), noise(3, 3)])


@pytest.mark.filterwarnings("ignore:static_graph")
def test_hooks_and_static_graphs():
    class Model(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.first = L.Linear(6, 5).add_hook(chainer.link_hooks.SpectralNormalization())
                self.second = L.Linear(5, 4).add_hook(chainer.link_hooks.WeightStandardization())

        @chainer.static_graph
        def forward(self, x):
            return self.second(F.relu(self.first(x)))

    model = Model()
    model(noise(2, 6))
    predict = chainer.compile_inference(model, noise(2, 6))
    assert_agrees(predict, model, noise(3, 6))
    assert operations(predict, noise(3, 6)) == ["packed_linear"] * 2


def test_noise_is_fresh_in_each_call():
    link = L.Linear(3, 3)
    predict = chainer.compile_inference(lambda x: F.gaussian(link(x), x), x := noise(2, 3))
    assert (predict(x) != predict(x)).all()


def test_many_threads_at_once(three_threads):
    model = trained(ConvNet())
    inputs = [noise(1 + i % 3, 3, 40, 40) for i in range(12)]
    alone = list(map(chainer.compile_inference(model, inputs[0]), inputs))
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        together = list(pool.map(chainer.compile_inference(model, inputs[0]), inputs * 8))
    for actual, expected in zip(together, alone * 8):
        np.testing.assert_array_equal(actual, expected)


def test_other_threads_may_draw_while_a_shape_is_planned():
    model = mlp()

    def forward(x):
        if len(x) > 1:
            pool.submit(np.random.rand).result()
        return model(x)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert_agrees(chainer.compile_inference(forward, noise(1, 6)), model, noise(2, 6))


def test_plans_are_bounded_and_share_their_weights(monkeypatch):
    packings, pack = [], _packing.pack_dense
    monkeypatch.setattr(_packing, "pack_dense", lambda *args: packings.append(0) or pack(*args))
    model, traced = mlp(), []
    predict = chainer.compile_inference(lambda x: traced.append(len(x)) or model(x), noise(1, 6))
    traced.clear()
    for rows in [*range(1, 65), 1, 65, 1, 3, 2]:
        predict(noise(rows, 6))
    assert traced == [*range(2, 66), 2] and len(packings) == 2


class Cube(chainer.FunctionNode):
    def forward(self, inputs):
        return (inputs[0] ** 3,)


def difference():
    previous = np.zeros((2, 3), "f")

    def forward(x):
        nonlocal previous
        y, previous = F.identity(x) - previous, x
        return y

    return forward


def decoder():
    attention, cache = L.MultiHeadAttention(3, 1), L.KeyValueCache()
    return lambda x: attention(x[None], cache=cache)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: lambda x: Cube().apply((x,))[0], "Cube"),
        (lambda: lambda x: x if F.sum(x).item() > 0 else -x, "reads values"),
        (lambda: lambda x: x + np.random.rand(), "numpy.random"),
        (lambda: L.LSTM(3, 2), r"state.*LSTM\.[hc]"),
        (difference, "carries state"),
        (decoder, "carries state|writes to"),
        (lambda: chainer.using_config("train", True)(L.BatchNormalization(3)), "batch_normalization"),
    ],
)
def test_refusals_name_the_cause(make, name):
    with pytest.raises(cx.TraceError, match=name):
        chainer.compile_inference(make(), np.zeros((2, 3), "f"))


def test_function_hooks_see_nothing_and_a_profile_sees_one_row(capsys):
    model = mlp()
    with chainer.function_hooks.PrintHook(file=sys.stdout):
        predict = chainer.compile_inference(model, noise(2, 6))
        predict(noise(3, 6))
    assert not capsys.readouterr().out
    with chainer.profile() as profile:
        predict(noise(3, 6))
        predict(noise(4, 6))
    assert [(row.operation, row.calls) for row in profile.rows()] == [("compiled model", 2)]


def test_it_says_what_cannot_be_returned_or_pickled():
    with pytest.raises(cx.TraceError, match=r"must return Variables or arrays.*not Normal"):
        chainer.compile_inference(lambda x: chainer.distributions.Normal(x, x), noise(2))
    with pytest.raises(TypeError, match="save the model"):
        pickle.dumps(chainer.compile_inference(mlp(), noise(2, 6)))


def test_bad_arguments_leave_it_working():
    model, ids = Transformer(), np.ones((2, 3), "i")
    with pytest.raises(ValueError, match=r"precision.*int8.*'int4'"):
        chainer.compile_inference(model, ids, precision="int4")
    with pytest.raises(TypeError, match="must be a link"):
        chainer.compile_inference(ids, ids)
    predict = chainer.compile_inference(model, ids)
    for error, arguments in [
        (IndexError, [50 * ids]),
        (TypeError, [object()]),
        (TypeError, [ids, ids]),
        (TypeError, []),
    ]:
        with pytest.raises(error):
            predict(*arguments)
    with pytest.raises(chainer.utils.type_check.InvalidType):
        predict(noise(2, 3))
    assert_agrees(predict, model, ids)
