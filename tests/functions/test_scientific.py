"""Segments, decompositions, spectra, orderings and norms, against NumPy, SciPy and PyTorch."""

import numpy as np
import pytest
import scipy.fft
import scipy.spatial
from arrays import assert_close, differentiate, f32, host, i32
from scipy import special
from table import Input, Op, floats, function_tests, ints

import chainer
import chainer.functions as F
import chainerx as cx
from chainer.utils.type_check import InvalidType

IDS = i32([3, 0, 3, 1, 0, 3, 0])  # Segments 2 and 4 are empty.
x3, inf = floats(shape=(2, 3, 4), avoid=[0]), np.inf


def by_segment(reduce, empty):
    def reference(x, ids, count, fill_value=empty):
        rows = [reduce(x[ids == i], 0) if i in ids else np.full(x.shape[1:], fill_value) for i in range(count)]
        return np.array(rows, float).reshape(count, *x.shape[1:])

    return reference


def softmax_by_segment(x, ids, count):
    y = np.empty_like(x)
    for i in set(ids):
        y[ids == i] = special.softmax(x[ids == i], 0)
    return y


SEGMENTS = {
    "segment_sum": by_segment(np.sum, 0),
    "segment_mean": by_segment(np.mean, 0),
    "segment_max": by_segment(np.max, -inf),
    "segment_softmax": softmax_by_segment,
}


def spread(*shape):
    """Matrices whose eigenvalues and singular values are far apart, and whose first columns are independent."""
    return Input(lambda rng: rng.uniform(-0.2, 0.2, shape) + np.eye(*shape[-2:]) * np.arange(1.5, 1 + shape[-1]))


def symmetric(a):
    return a + a.transpose(0, 2, 1)


def signless(results):
    return [y * y for y in results]


def parts(z):
    return z.real, z.imag


def cosine(a, b, axis):
    a, b = (np.moveaxis(each, axis, -1) for each in np.broadcast_arrays(a, b))
    return 1 - np.vectorize(scipy.spatial.distance.cosine, signature="(n),(n)->()")(a, b)


test_function = function_tests(
    [
        *(
            Op(name, SEGMENTS[name], [floats(shape=(7, 2)), IDS.clip(0, 2), 3], edges=[1e3, -1e3, np.nan])
            for name in SEGMENTS
        ),
        *(
            Op(name, SEGMENTS[name], [floats(shape=(7, 1, 2)), IDS, 5], options, id=f"{name}-with-gaps")
            for name, options in ({name: {} for name in SEGMENTS} | {"segment_max": {"fill_value": -2.0}}).items()
        ),
        Op("one_hot", lambda t, n: np.eye(n + 1)[t, :n], [ints(-1, 3, (2, 4)), 3], result_dtype="float32"),
        Op("solve", np.linalg.solve, [spread(2, 1, 3, 3), floats(shape=(2, 3, 2))]),
        Op("solve", np.linalg.solve, [spread(2, 3, 3), floats(shape=(3,))], id="solve-one-vector"),
        Op(
            "solve",
            lambda a, b: np.linalg.solve(a, b[..., None])[..., 0],
            [spread(2, 3, 3), floats()],
            id="solve-vectors",
        ),
        Op("slogdet", np.linalg.slogdet, spread(2, 3, 3)),
        Op(lambda a: F.slogdet(-a), lambda a: np.linalg.slogdet(-a), spread(3, 3), id="slogdet-negative"),
        Op(
            lambda a: F.cholesky(symmetric(a)),
            lambda a: np.linalg.cholesky(symmetric(a)),
            spread(2, 3, 3),
            id="cholesky-batch",
        ),
        Op(
            lambda a: signless(F.eigh(symmetric(a))),
            lambda a: signless(np.linalg.eigh(symmetric(a))),
            spread(2, 3, 3),
            id="eigh",
        ),
        *(
            Op(
                lambda a: signless(F.svd(a, False)),
                lambda a: signless(np.linalg.svd(a, False)),
                spread(*shape),
                id=f"svd-{shape[1]}x{shape[2]}",
            )
            for shape in [(2, 3, 2), (1, 2, 3)]
        ),
        Op("svd", np.linalg.svd, spread(2, 3, 2), {"compute_uv": False}),
        Op("qr", np.linalg.qr, spread(2, 3, 2)),
        Op("qr", np.linalg.qr, spread(2, 2, 3), {"mode": "r"}),
        Op("tril", np.tril, x3, {"k": 1}),
        Op("triu", np.triu, x3),
        *(Op("rfft", lambda x, n: parts(scipy.fft.rfft(x, n)), x3, {"n": n}) for n in (None, 3, 7)),
        *(
            Op("irfft", lambda z, n: scipy.fft.irfft(z[0] + 1j * z[1], n), [[floats(), floats()]], {"n": n})
            for n in (None, 3, 8)
        ),
        Op("sort", np.sort, x3, {"axis": 1}, edges=[np.nan, inf, 0, -inf]),
        Op("sort", lambda x, axis, descending: -np.sort(-x, axis), x3, {"axis": None, "descending": True}),
        Op("argsort", np.argsort, x3),
        Op("roll", np.roll, x3, {"shift": 5}),
        Op("roll", np.roll, x3, {"shift": (-1, 4, 7), "axis": (1, -1, 1)}),
        Op("norm", np.linalg.norm, x3, edges=[0.0]),
        *(Op("norm", np.linalg.norm, x3, {"ord": p, "axis": 1}) for p in (0, 1, 2, 3, -1, inf, -inf)),
        *(
            Op("norm", np.linalg.norm, spread(2, 3, 3), {"ord": p, "axis": (2, 1), "keepdims": p == 2})
            for p in ("fro", "nuc", 1, 2, -2, inf)
        ),
        Op("std", np.std, x3, {"axis": (0, 2), "ddof": 1, "keepdims": True}),
        Op("cosine_similarity", cosine, [floats(shape=(2, 1, 4)), floats(shape=(3, 4))], {"axis": 2}),
        Op("log_sigmoid", special.log_expit, floats(-5, 5), edges=[0.0, 1e4, -1e4, inf, -inf, np.nan]),
        Op(
            "logaddexp",
            np.logaddexp,
            [floats(-5, 5), floats(-5, 5, (3,))],
            edges=[(1e4, 1e4), (-inf, -inf), (inf, inf), (inf, -inf), (-inf, 2), (np.nan, inf), (inf, np.nan)],
        ),
        Op("logsumexp", special.logsumexp, x3, {"axis": 1, "keepdims": True}),
    ]
)


@pytest.mark.parametrize("name", SEGMENTS)
@pytest.mark.parametrize(("shape", "count"), [((3000, 37), 200), ((50,), 64), ((0, 2), 3), ((0,), 0), ((4, 0), 2)])
def test_segments_of_any_size(name, shape, count, three_threads):
    x, ids = np.random.randn(*shape), np.random.randint(0, max(count, 1), shape[0])
    assert_close(getattr(F, name)(x, ids, count), SEGMENTS[name](x, ids, count), 1e-12, 1e-12)


@pytest.mark.parametrize("name", SEGMENTS)
def test_bad_segments_are_refused(name, device):
    function, x = getattr(F, name), device.send(f32([1, 2]))
    for ids in [0, 2], [0, -1]:
        with pytest.raises(IndexError, match="out of range for 2 segments"):
            function(x, device.send(i32(ids)), 2)
    for ids in i32([0]), i32([[0, 1]]), f32([0, 1]):
        with pytest.raises(InvalidType, match=name):
            function(x, device.send(ids), 2)
    with pytest.raises(ValueError, match="negative"):
        function(x, device.send(i32([0, 1])), -1)
    with pytest.raises((MemoryError, InvalidType)):
        function(x, device.send(i32([0, 1])), 2**62)


def test_counts_follow_from_the_labels(device):
    assert F.segment_sum(device.send(np.ones(7)), device.send(IDS)).shape == (4,)
    assert_close(F.one_hot(device.send(i32([1, 0]))), [[0, 1], [1, 0]])
    for label in -2, 2, 2**63 - 1:
        with pytest.raises(IndexError, match="from -1 to 1"):
            F.one_hot(device.send(np.array([label])), 2)


def test_segments_replay_with_other_ids(device):
    class Attend(chainer.Chain):
        @chainer.static_graph
        def forward(self, x, ids):
            return F.segment_max(F.segment_softmax(x, ids, 4) + F.segment_mean(x, ids, 4)[:1], ids, 4, fill_value=0)

    model = Attend()
    for _ in range(5):
        x, ids = np.random.randn(7, 2), np.random.randint(0, 4, 7)
        plain = differentiate(device, lambda *args: Attend.forward.__wrapped__(model, *args), x, ids)
        for actual, expected in zip(differentiate(device, model, x, ids), plain, strict=True):
            assert_close(actual, expected)


def test_ties_keep_their_order(device):
    x = device.send(f32([1, np.nan, 0, 1, 0]))
    assert host(F.argsort(x)).tolist() == [2, 4, 0, 3, 1]
    assert host(F.argsort(x, descending=True)).tolist() == [1, 0, 3, 2, 4]


def test_gradients_at_ties_and_zeros_are_pytorchs(device):
    torch = pytest.importorskip("torch")
    x, ids = np.array([[0.0, 0, 0], [2, -2, 1], [2, 2, 2]]), np.array([0, 1, 1])
    index = torch.tensor(ids)[:, None].expand(3, 3)
    cases = [
        *((lambda x, p=p: F.norm(x, p, 1), lambda x, p=p: torch.linalg.norm(x, p, 1)) for p in (0.5, 1, 2, 3, inf)),
        (lambda x: F.std(x, 1, 1), lambda x: x.std(1)),
        (lambda x: F.logaddexp(x, x[::-1]), lambda x: torch.logaddexp(x, x.flip(0))),
        (lambda x: F.cosine_similarity(x, x[::-1] + 1), lambda x: torch.cosine_similarity(x, x.flip(0) + 1)),
        (
            lambda x: F.segment_max(x, device.send(ids), 2),
            lambda x: x.new_full((2, 3), -inf).scatter_reduce(0, index, x, "amax"),
        ),
    ]
    for ours, theirs in cases:
        tensor = torch.tensor(x, requires_grad=True)
        expected = theirs(tensor)
        expected.sum().backward()
        y, gx = differentiate(device, ours, x)
        assert_close(y, expected.detach().numpy())
        assert_close(gx, tensor.grad.numpy())


@pytest.mark.parametrize(
    "function",
    [F.cholesky, F.eigh, F.svd, F.qr, F.slogdet, F.inv, F.det, F.sort, F.rfft, lambda a: F.solve(a, a[0]), F.irfft],
)
def test_host_routines_can_be_traced(function):
    def gradient(a):
        a = a[:2] if function is F.irfft else a
        a = a.as_grad_stopped().require_grad()
        ys = function(chainer.as_variable(a))
        y = ys[-1] if isinstance(ys, tuple) else ys
        return cx.grad([(y.chx_array**3).sum()], [a])[0]

    first, second = (cx.array(a @ a.T + np.eye(3)) for a in np.random.randn(2, 3, 3))
    assert_close(cx.trace(gradient, first)(second), gradient(second))


def test_decompositions_on_a_device_that_is_not_the_default():
    for function in F.eigh, F.svd, F.qr:
        _, gx = differentiate(chainer.get_device("native:1"), lambda a, f=function: f(a)[0], np.diag([1.0, 2.0]))
        assert np.isfinite(gx).all()


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (InvalidType, "square", lambda x: F.eigh(x)),
        (InvalidType, "does not fit", lambda x: F.solve(x[:, :2], x[0])),
        (np.linalg.LinAlgError, "Singular", lambda x: F.solve(x[:, :2], x)),
        (ValueError, "mode", lambda x: F.qr(x, "raw")),
        (ValueError, "at least 1", lambda x: F.rfft(x, 0)),
        (ValueError, "one length", lambda x: F.roll(x, (1, 2), (0, 1, 0))),
        (InvalidType, "axis is 2", lambda x: F.sort(x, 2)),
        (InvalidType, "two axes", lambda x: F.norm(x, "fro", 0)),
        (ValueError, "matrix norm", lambda x: F.norm(x, 3)),
        (InvalidType, "integers", lambda x: F.one_hot(x, 3)),
    ],
)
def test_errors_name_the_cause(error, message, call):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3), "float32"))
