"""A dynamic axis is followed, or refused."""

import numpy as np
import onnx
import pytest
from onnx_runs import agree, floats, operators, session

import chainer
import chainer.functions as F
import chainer.links as L
from onnx_chainer import MAXIMUM_OPSET_VERSION, MINIMUM_OPSET_VERSION, ExportError, _probes, export

each_end = pytest.mark.parametrize("opset", [MINIMUM_OPSET_VERSION, MAXIMUM_OPSET_VERSION])


@pytest.fixture(autouse=True)
def small_probes(monkeypatch):
    monkeypatch.setattr(_probes, "_BUDGET", 2**22)


def follows(model, declared, example, *others, make=floats, **options):
    proto = export(model, make(*example), input_shapes=declared, **options)
    onnx.checker.check_model(proto, full_check=True)
    opened = session(proto)
    for shape in (example, *others):
        agree(opened, model, make(*shape))
    return proto


class Block(chainer.Chain):
    def __init__(self, channels, stride):
        super().__init__()
        with self.init_scope():
            self.body = chainer.Sequential(*normalized(channels, 3, stride), F.relu, *normalized(channels, 3, 1))
            self.shortcut = chainer.Sequential(*normalized(channels, 1, 2)) if stride > 1 else F.identity

    def forward(self, x):
        return F.relu(self.body(x) + self.shortcut(x))


def normalized(channels, ksize, stride):
    norm = L.BatchNormalization(channels, initial_avg_mean=floats(channels), initial_avg_var=1 + floats(channels) ** 2)
    return L.Convolution2D(None, channels, ksize, stride, ksize // 2, nobias=True), norm


def test_resnet_18():
    model = chainer.Sequential(*normalized(4, 7, 2), F.relu, lambda x: F.max_pooling_2d(x, 3, 2))
    model.extend(Block(4 * 2 ** (i // 2), 2 if i in (2, 4, 6) else 1) for i in range(8))
    model.extend([lambda x: F.average_pooling_2d(x, x.shape[2:]), L.Linear(10)])
    proto = follows(model, ("N", 3, "H", "W"), (1, 3, 64, 64), (3, 3, 47, 90), (2, 3, 133, 32))
    assert operators(proto) >= {"Conv", "BatchNormalization", "MaxPool", "GlobalAveragePool", "Gemm"}
    assert [d.dim_param or d.dim_value for d in proto.graph.output[0].type.tensor_type.shape.dim] == ["N", 10]


class Encoder(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed, self.position = L.EmbedID(20, 8), L.EmbedID(64, 8)
            self.attention, self.norm = L.MultiHeadAttention(8, 2), L.LayerNormalization(8)
            self.up, self.down = L.Linear(8, 16), L.Linear(16, 8)

    def forward(self, ids):
        h = self.embed(ids) + self.position(self.xp.arange(ids.shape[1]))
        h = self.norm(h + self.attention(h, mask=(ids != 0)[:, None, None, :]))
        h = h + self.attention(h, causal=True)
        return h + self.down(F.gelu(self.up(h.reshape(-1, 8)))).reshape(h.shape)


def words(*shape):
    return np.random.randint(0, 4, shape).astype("int32")


@each_end
def test_a_transformer_encoder(opset):
    proto = follows(Encoder(), ("N", "T"), (2, 2), (1, 1), (9, 1), (5, 33), make=words, opset_version=opset)
    assert (operators(proto) >= {"Attention", "LayerNormalization", "Gelu"}) == (opset == MAXIMUM_OPSET_VERSION)


@pytest.mark.parametrize(
    ("kind", "operator"),
    [(L.NStepLSTM, "LSTM"), (L.NStepBiLSTM, "LSTM"), (L.NStepBiGRU, "GRU"), (L.NStepRNNReLU, "RNN")],
)
def test_recurrent_links(kind, operator):
    rnn = kind(2, 3, 4, 0.5)

    def model(x):
        *states, ys = rnn(*[None] * (1 + (operator == "LSTM")), list(x))
        return *states, F.stack(ys), F.concat(ys, 0), F.stack([y[-1] for y in ys])

    assert operator in operators(follows(model, ("N", "T", 3), (2, 5, 3), (1, 1, 3), (7, 23, 3)))


def test_steps_and_embedded_rows():
    rnn, embed = L.NStepLSTM(1, 3, 4, 0), L.EmbedID(4, 3)

    def by_step(x):
        zeros = np.zeros((1, x.shape[1], 4), "float32")
        _, _, ys = F.n_step_lstm(1, 0, zeros, zeros, rnn.ws, rnn.bs, F.separate(x))
        return F.stack(ys, 1), ys[-1]

    follows(by_step, ("T", "N", 3), (4, 1, 3), (1, 3, 3), (19, 6, 3))
    follows(lambda x: rnn(None, None, [embed(row) for row in x])[0], ("N", "T"), (2, 3), (5, 9), make=words)
    follows(lambda x: rnn(None, None, [x, 2 * x])[2], ("T", 3), (4, 3), (11, 3))


def test_sequences_of_different_lengths():
    rnn = L.NStepBiGRU(1, 3, 4, 0)
    example = [floats(2, 2, 4), [floats(2, 3), floats(5, 3)]]
    agree(export(rnn, example), lambda h, *xs: rnn(h, xs), floats(2, 2, 4), floats(2, 3), floats(5, 3))
    proto = export(rnn, example, input_shapes=[(2, 2, 4), [("A", 3), ("B", 3)]])
    agree(proto, lambda h, *xs: rnn(h, xs), floats(2, 2, 4), floats(17, 3), floats(1, 3))


class Positions(chainer.Link):
    def __init__(self):
        super().__init__()
        self.table = floats(50, 4)

    def forward(self, x):
        return x + self.table[: x.shape[1]]


FOLLOWED = {
    "flatten": lambda x: x.reshape(x.shape[0], -1),
    "product": lambda x: x.reshape(len(x) * x.shape[1] * 2, 2),
    "half": lambda x: x[:, : (x.shape[1] + 1) // 2],
    "last": lambda x: (x[:, x.shape[1] - 1], x[:, -1], x[::-1]),
    "mean": lambda x: (F.sum(x, 0) / len(x), F.mean(x, 1), x * x.shape[1] ** -0.5),
    "zeros": lambda x: F.concat([x, np.zeros((len(x), 1, 4), "float32")], 1),
    "arange": lambda x: x * np.arange(1, x.shape[1] + 1, dtype="float32")[:, None],
    "mask": lambda x: F.softmax(x @ F.swapaxes(x, 1, 2) + np.triu(np.full((x.shape[1],) * 2, -np.inf), 1), 2),
    "eye": lambda x: F.tril(x @ F.swapaxes(x, 1, 2)) + np.eye(x.shape[1]),
    "pad": lambda x: F.pad(x, [(0, 0), (1, -x.shape[1] % 4), (0, 0)], "constant"),
    "mirror": lambda x: [F.pad(x, [(0, 1), (3, 2), (0, 0)], mode) for mode in ("reflect", "symmetric", "edge", "wrap")],
    "table": Positions(),
    "broadcast": lambda x: F.broadcast_to(x[:1], x.shape) + F.tile(x[:, :1], (1, x.shape[1], 1)),
    "select": lambda x: F.select_item(x[:, 0], F.argmax(x[:, 0], 1)),
    "prod": lambda x: F.prod(F.tanh(x) + 1, 1),
    "unbiased": lambda x: F.std(x, (0, 2), ddof=1),
    "sort": lambda x: F.sort(x, 1),
    "cached": lambda x: F.scaled_dot_product_attention(x[:, -1:], x, x, causal="end"),
    "rotary": F.rotary_embedding,
    "split": lambda x: F.concat(F.split_axis(F.concat([x, -x], 1), 2, 1)[::-1], 2),
    "pair": lambda x: F.stack([x[0], x[-1]]),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_sizes_are_followed(name):
    follows(FOLLOWED[name], ("N", "T", 4), (2, 4, 4), (1, 1, 4), (13, 10, 4), (4, 43, 4))


WINDOWS = {
    "cover_all": lambda x: F.max_pooling_2d(F.max_pooling_2d(x, 2), 3, 2, 1),
    "same": lambda x: F.convolution_2d(x, np.ones((1, 2, 4, 3), "float32"), stride=2, pad="same"),
    "average": lambda x: F.average_pooling_nd(x, 3, 2, 1, pad_value=None),
    "adaptive": lambda x: F.adaptive_average_pooling_2d(x, 1),
    "deconvolution": lambda x: F.deconvolution_2d(x, np.ones((2, 1, 4, 4), "float32"), stride=2, pad=1),
    "unpooling": lambda x: F.unpooling_2d(F.max_pooling_2d(x, 2), 2, outsize=x.shape[2:]),
    "resize": lambda x: F.resize_images(F.max_pooling_2d(x, 2), (2 * x.shape[2], x.shape[3])),
    "nearest": lambda x: F.resize_images(x, (2 * x.shape[2], 3 * x.shape[3]), mode="nearest"),
    "groups": lambda x: F.group_normalization(x, 1, np.float32([1, 2]), np.float32([3, 4])),
    "im2col": lambda x: F.im2col(x, 3, 2, 1),
}


@each_end
@pytest.mark.parametrize("name", WINDOWS)
def test_images_of_other_sizes(name, opset):
    follows(WINDOWS[name], ("N", 2, "H", "W"), (1, 2, 8, 8), (2, 2, 21, 6), (1, 2, 18, 27), opset_version=opset)


def test_nearest_pixels_are_ours_at_every_size():
    def model(x):
        return F.resize_images(x, (1, 42), mode="nearest")

    follows(model, (1, 1, 1, "W"), (1, 1, 1, 8), *((1, 1, 1, width) for width in range(1, 99)))
    fixed = [follows(model, None, (1, 1, 1, width)) for width in range(1, 60)]
    assert {"Resize" in operators(proto) for proto in fixed} == {False, True}


REFUSED = {
    "loop": (lambda x: sum(F.separate(x, 1)), "other steps"),
    "steps": (lambda x: F.stack([F.tanh(row) for row in x]), r"stack \(Concat\) is not the same"),
    "outputs": (F.separate, "returns 2 arrays"),
    "branch": (lambda x: F.relu(x) if x.shape[1] > 100 else x, "other steps"),
    "one": (lambda x: x if len(x) > 1 else -x, "other steps"),
    "limit": (lambda x: x * min(x.shape[1], 50), "multiply_constant is given"),
    "limit-of-table": (lambda x: FOLLOWED["table"](x) * min(x.shape[1], 47), "multiply_constant is given"),
    "sine": (lambda x: x + np.sin(np.arange(x.shape[1]))[:, None], "add is given"),
    "fixed": (lambda x: x.reshape(2, -1, 2) + x.reshape(2, x.shape[1] * 2, 2), "N cannot be dynamic"),
    "weights": (lambda x: F.linear(x, np.ones((3, 16), "float32")), "T cannot be dynamic"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_sizes_are_never_frozen(name):
    model, message = REFUSED[name]
    with pytest.raises(ExportError, match=message):
        export(model, floats(2, 4, 4), input_shapes=("N", "T", 4))


def test_axes_of_one_size_and_two_names():
    def model(a, b):
        return F.broadcast_to(F.sum(a) + b[None], (len(a), len(b))).reshape(len(b), len(a))

    agree(export(model, [floats(3), floats(3)], input_shapes=[("A",), ("B",)]), model, floats(20), floats(11))


@pytest.mark.parametrize("shapes", [("N", 4), ("N",), ("N", "N"), [("N", 3), ("N", 3)], {"x": ("N", 3)}, (None, 3)])
def test_shapes_that_do_not_match(shapes):
    with pytest.raises((ValueError, TypeError), match="input_shapes"):
        export(F.relu, floats(2, 3), input_shapes=shapes)


def test_an_ensemble():
    follows(L.Ensemble(chainer.Sequential(L.Linear(4), F.tanh, L.Linear(2)), 3), ("N", 5), (2, 5), (1, 5), (40, 5))


@pytest.mark.parametrize(
    "activation",
    [
        *(F.tanh, F.sigmoid, F.relu, F.leaky_relu, F.elu, F.silu, F.gelu, F.softplus, F.softmax, F.layer_normalization),
        lambda x: F.clipped_relu(x, 0.5),
        lambda x: F.gelu(x, "tanh"),
    ],
)
def test_a_model_that_differentiates_itself(activation):
    energy = chainer.Sequential(L.Linear(3, 6), activation, L.Linear(6, 1))
    follows(chainer.transforms.jacobian(lambda x: F.sum(energy(x))), ("N", 3), (2, 3), (30, 3))
