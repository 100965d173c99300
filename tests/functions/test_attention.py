"""Attention against NumPy, and the layers of a Transformer against PyTorch."""

import numpy as np
import pytest
from arrays import assert_close, differentiate, host
from bfloat16_modes import bfloat16_mode
from table import Op, floats, function_tests

import chainer
import chainer.functions as F
import chainerx as cx
from chainer.utils.type_check import InvalidType


def attention(q, k, v, mask=None, causal=False, scale=None):
    if min(q.ndim, k.ndim) > 2 and 1 < k.shape[-3] < q.shape[-3]:
        k, v = (a.repeat(q.shape[-3] // k.shape[-3], -3) for a in (k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5))
    if mask is not None:
        weights = weights * (mask if mask.dtype == bool else np.exp(mask))
    if causal:
        weights = np.tril(weights, k.shape[-2] - q.shape[-2] if causal == "end" else 0)
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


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
        Op(NAME, attention, [floats(shape=(3, 4)), *QKV[1:]], id="shared-queries"),
        Op(NAME, attention, [floats(shape=(2, 6, 3, 4)), *QKV[1:], None, "end"], id="grouped-end"),
        Op(NAME, attention, [floats(shape=(7, 4)), *QKV[1:], None, "end"], id="more-queries-than-keys"),
        Op(NAME, attention, [*QKV, ALLOWED[:, 1:2]], id="mask-of-queries"),
        Op(NAME, attention, [QKV[0], floats(shape=(0, 4)), floats(shape=(0, 3))], {"causal": True}, id="no-keys"),
        Op(NAME, attention, [floats(shape=(2, 2, 0, 4)), *QKV[1:]], id="no-queries"),
        Op(NAME, None, [floats(shape=(2, 4, 3, 4)), *QKV[1:]], {"dropout": 0.4, "causal": True}),
    ]
)


def padding(rng, heads, queries, keys):
    return np.arange(keys) < np.array([keys, keys // 3])[:, None, None, None]


def window(rng, heads, queries, keys):
    return abs(np.arange(queries)[:, None] - np.arange(keys)) < 20


def addends(rng, heads, queries, keys):
    return np.where(rng.random((heads, queries, keys)) < 0.2, -np.inf, rng.standard_normal((heads, queries, keys)))


@pytest.mark.parametrize(
    ("heads", "key_heads", "queries", "keys", "depth", "width", "masking", "options"),
    [
        (1, 1, 300, 300, 16, 16, None, {"causal": True}),
        (2, 2, 131, 205, 7, 21, None, {}),
        (6, 2, 50, 200, 20, 8, padding, {"causal": "end"}),
        (1, 1, 270, 250, 8, 3, window, {"causal": "end"}),
        (4, 1, 37, 101, 5, 33, addends, {"causal": True, "dropout": 0.3}),
        (4, 4, 1, 230, 32, 16, None, {"causal": "end"}),
        (6, 2, 1, 230, 16, 32, padding, {}),
        (4, 2, 3, 99, 9, 5, addends, {"causal": "end"}),
    ],
)
def test_blocks_agree_with_the_composite(
    instruction_set, three_threads, heads, key_heads, queries, keys, depth, width, masking, options
):
    """Heads are split from rows of features, and the keys are the filled part of a cache."""
    rng = np.random.default_rng(0)
    shapes = [(queries, heads, depth), (keys + 5, key_heads, depth), (keys + 5, key_heads, width)]
    arrays = [rng.standard_normal((2, *shape)) for shape in shapes]
    mask = masking and masking(rng, heads, queries, keys)
    gy = rng.standard_normal((2, heads, queries, width))

    def run(dtype, composite):
        q, k, v = (a.astype(dtype).swapaxes(1, 2) for a in arrays)
        inputs = [chainer.Variable(a) for a in (q, k[:, :, :keys], v[:, :, :keys])]
        given = chainer.Variable(mask.astype(dtype)) if masking is addends else mask
        np.random.seed(0)
        y = F.scaled_dot_product_attention(*inputs, given, **options)
        if "dropout" not in options:
            assert_close(y, attention(*(x.array for x in inputs), mask, **options), 0, 1e-5)
        sources = inputs + [given] * (masking is addends)
        return [y, *chainer.grad([y], sources, [chainer.Variable(gy.astype(dtype))], enable_double_backprop=composite)]

    expected = run("float64", True)
    for dtype, tolerance in [("float32", 3e-6), ("float64", 1e-13)]:
        for actual, wanted in zip(run(dtype, False), expected, strict=True):
            assert_close(actual, wanted, 0, tolerance * abs(wanted.array).max())


@pytest.fixture
def emulated():
    with bfloat16_mode("emulated"):
        yield


@pytest.mark.parametrize(("queries", "keys", "depth", "width"), [(64, 64, 32, 32), (131, 205, 7, 21), (45, 33, 17, 1)])
@pytest.mark.parametrize("options", [{}, {"causal": "end", "dropout": 0.2}, {"causal": True}], ids=str)
def test_autocast_rounds_the_factors(instruction_set, emulated, queries, keys, depth, width, options):
    arrays = [np.random.randn(2, *shape).astype("f") for shape in [(queries, depth), (keys, depth), (keys, width)]]

    def run(enabled):
        def attend(*a):
            np.random.seed(0)
            with chainer.autocast(enabled=enabled):
                return F.scaled_dot_product_attention(*a, **options)

        return differentiate(chainer.get_device("native:0"), attend, *arrays)

    for rounded, exact in zip(run(True), run(False)):
        assert rounded.dtype == "float32"
        assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 1e-2


def test_autocast_gives_no_gradient_to_the_score_of_a_lone_key(instruction_set, emulated):
    q, k, v = (chainer.Variable(np.random.randn(n, 32).astype("f")) for n in (64, 1, 1))
    with chainer.autocast():
        y = F.scaled_dot_product_attention(q, k, v)
    y.grad = np.random.randn(*y.shape).astype("f")
    y.backward()
    assert abs(k.grad).max() < 1e-4


@pytest.mark.parametrize("junk", [(np.inf, np.nan), (3e38, 3e38)])
@pytest.mark.parametrize("queries", [1, 151])
@pytest.mark.parametrize("autocast", [False, True])
def test_junk_in_the_unfilled_part_of_a_cache_is_not_seen(device, emulated, autocast, queries, junk):
    q, k, v = (np.random.randn(2, n, 16).astype("f") for n in (queries, 250, 250))

    def attend(*a):
        with chainer.autocast(enabled=autocast):
            return F.scaled_dot_product_attention(*a, device.send(np.arange(250) < 120))

    expected = differentiate(device, attend, q, k, v)
    k[:, 120:], v[:, 120:] = junk
    for actual, same in zip(differentiate(device, attend, q, k, v), expected):
        np.testing.assert_array_equal(actual, same)


@pytest.mark.parametrize("queries", [1, 20])
def test_a_row_of_huge_negative_addends_weighs_all_keys_alike(queries):
    q, k, v = (np.random.randn(n, 8).astype("f") for n in (queries, 200, 200))
    mask = np.full(200, np.finfo("f").min)
    y, _, _, gv = differentiate(
        chainer.get_device("@numpy"), lambda *a: F.scaled_dot_product_attention(*a, mask), q, k, v
    )
    assert_close(y, np.tile(v.mean(0), (queries, 1)))
    assert_close(gv, queries / 200)


def test_dropout_zeroes_weights_only_in_training():
    q, v = np.zeros((200, 4), "f"), np.eye(200, dtype="f")
    weights = F.scaled_dot_product_attention(q, q, v, dropout=0.25).array * 200
    assert_close(np.unique(weights.round(4)), [0, 1.3333], 1e-4)
    assert abs((weights == 0).mean() - 0.25) < 0.01
    with chainer.using_config("train", False):
        assert_close(F.scaled_dot_product_attention(q, q, v, dropout=0.25), 1 / 200)


@pytest.mark.parametrize("wrap", ["forget", "static_graph"])
def test_dropout_is_the_same_forward_and_backward_and_new_in_each_call(device, wrap):
    class Attend(chainer.Chain):
        def forward(self, q, v):
            return F.scaled_dot_product_attention(q, q, v, dropout=0.5)

    if wrap == "static_graph":
        Attend.forward = chainer.static_graph(Attend.forward)
    attend, seen = Attend(), set()
    call = attend if wrap == "static_graph" else lambda *a: F.forget(attend, *a)
    for _ in range(5):
        weights, _, gv = differentiate(device, call, np.ones((12, 4), "f"), np.eye(12, dtype="f"))
        assert_close(gv[:, 0], weights.sum(0))
        seen.add(weights.tobytes())
    assert len(seen) == 5


def test_bfloat16_is_summed_in_float32():
    q, k, v = (cx.array(np.random.randn(2, n, 24)).astype("bfloat16") for n in (40, 300, 300))
    y = F.scaled_dot_product_attention(q, k, v, causal="end").array
    assert y.dtype == q.dtype
    expected = attention(*(host(a.astype("float64")) for a in (q, k, v)), causal="end")
    assert_close(y.astype("float64"), expected, 2**-8, 1e-6)


def test_an_array_as_the_scale_gets_its_gradient():
    q, scale = cx.array(np.random.randn(3, 4)), cx.array(0.7).require_grad()
    F.sum(F.scaled_dot_product_attention(q, q, q, scale=scale)).backward()
    up, down = (attention(*[host(q)] * 3, scale=0.7 + step).sum() for step in (1e-6, -1e-6))
    assert_close(scale.grad, (up - down) / 2e-6)


def test_endless_work_is_refused():
    k = cx.broadcast_to(cx.ones(4, "float32"), (2**40, 4))
    with pytest.raises(InvalidType, match="too many"):
        F.scaled_dot_product_attention(k[:1], k, k)


def test_a_trace_shows_it_whole():
    x = cx.ones((2, 3, 4), "float32")
    program = cx.trace(lambda x: F.scaled_dot_product_attention(x, x, x, causal="end").array, x)
    assert [op.arguments["causal"] for op in program.operations if op.name == "attention"] == ["end"]


@pytest.mark.parametrize(
    ("shapes", "options", "error", "message"),
    [
        ([(3, 2, 4), (2, 5, 4), (2, 5, 4)], {}, InvalidType, "3 heads of queries cannot share 2"),
        ([(2, 4), (5, 3), (5, 4)], {}, InvalidType, "4 features, but keys 3"),
        ([(2, 4), (5, 4), (6, 4)], {}, InvalidType, "5 keys, but 6 values"),
        (SHAPES, {"causal": "last"}, ValueError, "causal"),
        (SHAPES, {"dropout": 1}, ValueError, "dropout"),
    ],
)
def test_bad_arguments_are_refused(shapes, options, error, message):
    with pytest.raises(error, match=message):
        F.scaled_dot_product_attention(*map(np.ones, shapes), **options)


@pytest.mark.parametrize("mask", [np.ones((3, 5), "int32"), np.ones((3, 4), bool), np.ones((2, 2, 2, 3, 5))])
def test_bad_masks_are_refused(mask):
    with pytest.raises(InvalidType):
        F.scaled_dot_product_attention(*map(np.ones, SHAPES), mask)


def test_values_and_gradients_match_pytorch():
    torch = pytest.importorskip("torch")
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
