"""The operation table of chainerx."""

import functools

import numpy as np
import scipy.special
from table import Input, Op, bools, fixed, floats, ints, routine_tests

import chainerx as cx
from chainerx import _core

INF, NAN = np.inf, np.nan
EDGES = [0.0, -0.0, 1.0, -1.0, 1e-30, -1e-6, 20.0, -20.0, 100.0, -100.0, 1e4, -1e4, 1e30, INF, -INF, NAN]
PAIRS = [(a, b) for a in (0.0, 1.0, -2.0, 0.5, INF, -INF, NAN) for b in (0.0, 1.0, -2.0, 3.0, INF, -INF, NAN)]
LONG = (3, 13)  # long enough for both the vector loop and its tail
POSITIVE = floats(0.3, 3, LONG)
CUBE = floats(shape=(2, 3, 4))
LAPACK = ("float32", "float64")


def unary(name, low=-3, high=3, reference=None, avoid=(), **options):
    inputs = floats(low, high, LONG, avoid)
    return Op(name, reference or getattr(np, name), inputs, **{"edges": EDGES, **options})


def binary(name, second=None, first=None, **options):
    inputs = [first or floats(-3, 3, LONG), second or floats(-2, 2, LONG)]
    return Op(name, getattr(np, name), inputs, **{"edges": PAIRS, **options})


def same(name, *inputs, **kwargs):
    """A routine that NumPy has under the same name."""
    return Op(name, functools.reduce(getattr, name.split("."), np), list(inputs), kwargs)


def expression(text, *inputs, **options):
    """Python source that means the same for both kinds of array, with inputs a, b and c."""

    def function(*arrays):
        return eval(text, {"xp": cx if isinstance(arrays[0], cx.ndarray) else np, **dict(zip("abc", arrays))})

    return Op(function, function, list(inputs), **{"id": text.replace(" ", ""), **options})


ELEMENTWISE = [
    *(unary(name) for name in ["negative", "square", "exp", "exp2", "expm1", "arctan", "sinh", "cosh", "tanh"]),
    *(unary(name, 0.2, 4) for name in ["sqrt", "log", "log2", "log10", "log1p", "reciprocal"]),
    *(unary(name, avoid=[0]) for name in ["absolute", "fabs", "sign"]),
    *(unary(name, avoid=range(-3, 4)) for name in ["ceil", "floor", "trunc"]),
    unary("fix", avoid=range(-3, 4), reference=np.trunc),
    *(unary(name, -0.8, 0.8) for name in ["arcsin", "arccos", "arctanh"]),
    *(unary(name) for name in ["isnan", "isinf", "isfinite", "logical_not", "arcsinh", "sin", "cos"]),
    unary("rint", avoid=np.arange(-3.5, 4), edges=[0.5, 1.5, 2.5, -0.5, *EDGES]),
    unary("tan", -1.2, 1.2),
    unary("arccosh", 1.2, 4),
    unary("erf", reference=scipy.special.erf),
    unary("erfc", reference=scipy.special.erfc),
    unary("sigmoid", reference=scipy.special.expit),
    unary("relu", reference=lambda x: np.maximum(x, 0), avoid=[0]),
    unary("_core.strict_relu", reference=lambda x: np.maximum(x, 0), avoid=[0]),
    unary("leaky_relu", reference=lambda x, slope: np.where(x < 0, slope * x, x), avoid=[0], kwargs={"slope": 1.5}),
    unary("softplus", reference=lambda x, beta: np.logaddexp(0, beta * x) / beta, kwargs={"beta": 2.0}),
    unary("elu", reference=lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), avoid=[0], kwargs={"alpha": 0.5}),
    unary("clipped_relu", reference=lambda x, z: x.clip(0, z), avoid=[0, 2], kwargs={"z": 2.0}),
    unary("crelu", reference=lambda x: np.maximum(np.hstack([x, -x]), 0), avoid=[0]),
    unary(
        "clip", reference=lambda x, a_min, a_max: x.clip(a_min, a_max), avoid=[-1, 2], kwargs={"a_min": -1, "a_max": 2}
    ),
    *(binary(name) for name in ["add", "subtract", "multiply", "maximum", "minimum", "arctan2"]),
    *(binary(name, POSITIVE) for name in ["divide", "mod", "fmod"]),
    binary("floor_divide", POSITIVE, order=0),
    binary("power", first=POSITIVE),
    binary("copysign", first=floats(-3, 3, LONG, avoid=[0])),
    *(binary(name) for name in ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]),
    *(binary(name) for name in ["logical_and", "logical_or", "logical_xor"]),
    *(same(name, ints(-9, 9), ints(0, 5)) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]),
    *(same(name, ints(-9, 9), ints(0, 5)) for name in ["left_shift", "right_shift"]),
    *(expression(text, POSITIVE) for text in ["a + 2", "2 - a", "a * 0.5", "3 / a", "a / 3", "a ** 2.5", "2 ** a"]),
    *(expression(text, floats(avoid=[0]), edges=EDGES) for text in ["a ** 2", "a ** 3", "a ** 0", "abs(a)", "-a"]),
    expression("xp.maximum(a, 0.1), xp.minimum(0.1, a)", floats(avoid=[0.1])),
    expression("a * b + c", floats(shape=(2, 1, 3)), floats(shape=(4, 1)), floats(shape=())),
    expression("a * a * a", floats(), order=3),
    expression("~a", ints(-5, 5)),
    same("where", bools((2, 3)), floats(shape=(3,)), floats(shape=(2, 1))),
    expression("xp.where(a > 0, a, 2.0)", floats(avoid=[0])),
]

SHAPES = [
    same("reshape", CUBE, (4, -1)),
    same("reshape", CUBE, (-3, 2)),
    same("transpose", CUBE, (1, 2, 0)),
    same("swapaxes", CUBE, 0, -1),
    same("moveaxis", CUBE, (0, 1), (-1, 0)),
    same("rollaxis", CUBE, 2, 1),
    same("squeeze", floats(shape=(1, 3, 1))),
    same("expand_dims", CUBE, -2),
    same("broadcast_to", floats(shape=(3, 1)), (2, 3, 4)),
    same("broadcast_arrays", floats(shape=(3, 1)), floats(shape=(2,))),
    same("flip", CUBE, (0, 2)),
    *(same(name, CUBE) for name in ["ravel", "copy", "ascontiguousarray", "fliplr", "flipud", "tril", "triu"]),
    *(same(name, floats(shape=(3,))) for name in ["atleast_1d", "atleast_2d", "atleast_3d", "diag"]),
    same("diag", floats(shape=(3, 4)), k=1),
    same("diagflat", floats(), k=-1),
    same("diagonal", CUBE, offset=-1, axis1=2, axis2=0),
    same("meshgrid", floats(shape=(2,)), floats(shape=(3,)), floats(shape=(4,))),
    same("concatenate", [floats(), floats(shape=(2, 1)), floats(shape=(2, 0))], axis=1),
    same("concatenate", [floats(), CUBE], axis=None),
    *(same(name, [floats(), floats()]) for name in ["stack", "hstack", "vstack", "dstack"]),
    same("split", CUBE, [1, 3], axis=2),
    same("split", CUBE, [3, -3, 9], axis=-1),
    *(same(name, floats(shape=(2, 4, 2)), 2) for name in ["hsplit", "vsplit", "dsplit"]),
    expression("xp.split(a, 3, 1)[1]", CUBE),
    Op("_core.unstack", lambda a, axis: list(np.moveaxis(a, axis, 0)), CUBE, {"axis": 1}),
    same("repeat", floats(), repeats=2, axis=1),
    same("repeat", floats(), repeats=(2, 0, 3), axis=-1),
    same("tile", floats(), (2, 1, 3)),
    expression("a.flatten(), a.T, a.view()", floats()),
    Op(lambda a: a.to_device("native:1").to_device(a.device), np.copy, id="to_device"),
    Op(lambda a: a.astype("float64"), np.copy, result_dtype="float64", id="astype"),
    *(
        same("pad", floats(shape=(3, 4)), ((1, 5), (6, 0)), mode=mode)
        for mode in ["constant", "edge", "wrap", "reflect", "symmetric", "mean", "median", "maximum", "minimum"]
    ),
    same("pad", floats(), 2, mode="constant", constant_values=(1, 2)),
    same("pad", floats(), (2, 3), mode="linear_ramp", end_values=(1, -2)),
    same("pad", floats(), 4, mode="reflect", reflect_type="odd"),
    same("pad", floats(), 1, mode="mean", stat_length=(1, 2)),
]


def added_at(a, key, b):
    a = a.copy()
    np.add.at(a, key, b)
    return a


def assigned(a, key, b):
    a = a.copy()
    a[key] = b
    return a


INDEXING = [
    *(expression(text, CUBE) for text in ["a[1]", "a[..., ::-2]", "a[None, :, 1:, -1]", "a[:, 5:]", "a[[1, 1, 0]]"]),
    *(expression(text, CUBE) for text in ["a[:, [0, 0], [-1, 3]]", "a[0, :, [1, 1]]", "a[a > 0]", "a[True]"]),
    expression("a[b, ::-1, c]", CUBE, ints(-2, 2, (5, 1)), ints(0, 4, (2,))),
    same("take", CUBE, ints(-3, 3), axis=1),
    *(same("take", CUBE, ints(-9, 9), axis=-1, mode=mode) for mode in ["wrap", "clip"]),
    same("take_along_axis", CUBE, ints(0, 3, (2, 5, 1)), axis=1),
    same("sort", CUBE, axis=1),
    same("argsort", CUBE, axis=None),
    same("nonzero", ints(0, 2)),
    Op(
        lambda a, i, b: _core.add_at(a, i, 0, b),
        added_at,
        [floats(), ints(0, 2, (4,)), floats(shape=(4, 3))],
        id="add_at",
    ),
    Op("add_at_index", added_at, [CUBE, np.s_[[0, 0, 1], 1:, [2, 2, 3]], floats(shape=(3, 1))]),
    Op("add_at_index", added_at, [CUBE, np.s_[1, ::2], floats(shape=(4,))]),
    Op("_core.replace", assigned, [CUBE, np.s_[:, 1, ::-2], floats(shape=(2,))]),
    Op("_core.embed", lambda b, shape, key: assigned(np.zeros(shape), key, b), [floats(), (4, 5), np.s_[::2, 1:4]]),
]

WITH_ZEROS = np.array([[0, 2, 3, -1, 0.5], [0, 0, 1.5, 2, 1], [1, 2, 0, -2, 1], [1, -1, 2, 0.5, 1.5]])
AXES = [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}]

REDUCTIONS = [
    *(same(name, CUBE, **axes) for name in ["sum", "mean", "var", "amax", "amin", "prod", "nansum"] for axes in AXES),
    *(same(name, bools((2, 3, 2)), **axes) for name in ["all", "any"] for axes in AXES),
    *(same(name, CUBE, axis=axis) for name in ["argmax", "argmin", "cumsum", "cumprod"] for axis in [None, 0, -1]),
    *(
        Op(name, getattr(np, name), CUBE, {"axis": -1}, edges=[1, NAN, 2, INF, 0, -INF, 3, 1, 1])
        for name in ["sum", "amax", "amin", "argmax", "argmin", "nansum", "nanargmax", "nanargmin", "cumsum"]
    ),
    same("count_nonzero", ints(0, 2), axis=1),
    *(
        Op(name, getattr(np, name), WITH_ZEROS, {"axis": 1}, order=3, id=f"{name}-zeros")
        for name in ["prod", "cumprod"]
    ),
    Op("sum_to", lambda a, shape: a.sum((0, 2))[:, None], [CUBE, (3, 1)]),
    *(
        Op(
            name,
            getattr(scipy.special, name),
            floats(-4, 4, (2, 3, 11)),
            {"axis": axis},
            edges=[1e4, -1e4, 0, -INF, 9999],
        )
        for name in ["logsumexp", "softmax", "log_softmax"]
        for axis in [1, -1, (0, 2)]
    ),
]


def matrices(*shapes):
    return [floats(shape=shape) for shape in shapes]


PRODUCTS = [
    *(
        same("dot", *matrices(*shapes))
        for shapes in [[(3,), (3,)], [(2, 3), (3, 4)], [(2, 2, 3), (4, 3, 2)], [(), (2,)]]
    ),
    *(
        same("matmul", *matrices(*shapes))
        for shapes in [
            [(2, 3), (3, 4)],
            [(3,), (2, 3, 4)],
            [(2, 1, 2, 3), (3, 3, 2)],
            [(2, 2, 3), (3,)],
            [(2, 0), (0, 3)],
        ]
    ),
    Op("linear", lambda x, w, b: x.reshape(2, 12) @ w.T + b, matrices((2, 3, 4), (5, 12), (5,))),
    Op("linear", lambda x, w, n_batch_axes: x @ w.T, matrices((2, 3, 4), (5, 4)), {"n_batch_axes": 2}),
    same("tensordot", *matrices((2, 3, 4), (3, 4, 2))),
    same("tensordot", *matrices((2, 3, 4), (4, 5, 2)), axes=((0, 2), (2, 0))),
    same("einsum", "bij,bjk->bik", *matrices((2, 3, 4), (2, 4, 2))),
    same("einsum", "iij,...j,k", *matrices((3, 3, 2), (4, 2), (2,))),
    same("einsum", "ij,ij->j", *matrices((1, 3), (2, 3))),
    same("einsum", floats(shape=(3, 3)), [0, 0], floats(shape=(3,)), [0], [0]),
]


def huber(x, t, delta):
    return scipy.special.huber(delta, x - t)


def sigmoid_cross_entropy(x, t):
    return np.where(t == -1, 0, np.logaddexp(0, x) - x * t)


def cross_entropy(x, t):
    return np.where(t == -1, 0, -scipy.special.log_softmax(x, 1)[np.arange(len(t)), t])


def hinge(x, t, norm):
    return np.maximum(0, 1 + np.where(t[:, None] == np.arange(x.shape[1]), -x, x)) ** norm


LABELS = np.array([2, 0, -1, 2], "int32")
SCORES = floats(-3, 3, (4, 3), avoid=[-1, 1])

LOSSES = [
    Op("absolute_error", lambda x, t: abs(x - t), [floats(), floats()]),
    Op("squared_error", lambda x, t: (x - t) ** 2, [floats(), floats()]),
    Op("huber_loss", huber, [floats(-2, 2, LONG), floats(shape=LONG), 0.75]),
    Op("gaussian_kl_divergence", lambda m, v: (m * m + np.exp(v) - v - 1) / 2, [floats(), floats()]),
    Op("sigmoid_cross_entropy", sigmoid_cross_entropy, [SCORES, ints(-1, 2, (4, 3))], edges=[0, 1e4, -1e4]),
    Op("sigmoid_cross_entropy", sigmoid_cross_entropy, [np.zeros((2, 3)), floats(0, 1)]),
    Op("softmax_cross_entropy", cross_entropy, [SCORES, LABELS], edges=[0, 1e4, -1e4, 5]),
    Op("_core.cross_entropy", lambda x, t, *_: cross_entropy(x, t).sum() / 3, [SCORES, LABELS, -1, True]),
    *(Op("hinge", hinge, [SCORES, ints(0, 3, (4,))], {"norm": norm}) for norm in [1.0, 2.0]),
    Op("accuracy", lambda y, t: (y.argmax(1) == t).mean(), [fixed(floats(shape=(9, 2))), ints(0, 2, (9,))]),
    Op("accuracy", lambda y, t, _: (y.argmax(1) == t)[t != 0].mean(), [floats(shape=(9, 3)), ints(0, 3, (9,)), 0]),
]


def well_conditioned(*shape):
    """Matrices whose singular values lie near 2, 4, 6 and so on."""
    rank = min(shape[-2:])
    diagonal = np.eye(*shape[-2:]) * 2 * np.minimum(np.arange(shape[-1]) + 1, rank)
    return Input(lambda rng: diagonal + rng.uniform(-0.4, 0.4, shape))


def lapack(text, *inputs):
    source = text.replace("la.", "xp.linalg.").replace("(s", "((a + a.swapaxes(-1, -2)) / 2")  # s is a made symmetric
    return expression(source, *inputs, dtypes=LAPACK, id=text.replace(" ", ""))


SQUARES = [well_conditioned(3, 3), well_conditioned(2, 4, 4)]
ANY_SHAPE = [*SQUARES, well_conditioned(4, 2), well_conditioned(2, 3, 5)]

LINEAR_ALGEBRA = [
    *(
        lapack(text, a)
        for text in ["la.inv(a)", "la.cholesky(s)", "la.eigh(s)", "la.eigvalsh(s, 'U')"]
        for a in SQUARES
    ),
    *(
        lapack(text, a)
        for text in [
            "la.pinv(a)",
            "la.svd(a, False)",
            "la.svd(a)[1]",
            "la.svd(a, compute_uv=False)",
            "la.qr(a)",
            "la.qr(a, 'r')",
            "la.qr(a, 'complete')[1]",
        ]
        for a in ANY_SHAPE
    ),
    lapack("la.svd(a)[0][:, :2], la.qr(a, 'complete')[0][:, :2]", ANY_SHAPE[2]),
    lapack("la.eigh(s)[1]", SQUARES[0]),
    lapack("la.svd(a, False)[2]", ANY_SHAPE[3]),
    lapack("la.solve(a, b)", SQUARES[0], floats(shape=(3,))),
    lapack("la.solve(a, b)", SQUARES[0], floats(shape=(2, 3, 2))),
    lapack("la.solve(a, b)", SQUARES[1], floats(shape=(1, 4, 2))),
]

# Arrays with no axes or no elements must get through the backward passes too.
DEGENERATE = [
    expression(text, floats(0.5, 2, shape), floats(0.5, 2, shape), id=f"{text}-{shape}".replace(" ", ""))
    for text, shapes in {
        "a * b / (a + b) ** b, xp.tanh(a), xp.maximum(a, b), xp.where(a > b, a, b)": [(), (0,), (2, 0)],
        "(a * b).sum(), xp.prod(a), xp.cumsum(a), xp.cumprod(b), a.dot(b.T)": [(), (0,), (2, 0), (0, 2)],
        "xp.stack([a, b]), xp.hstack([a, b]), xp.tile(a, 2), a.repeat(2), a[None], a[a > 1]": [(), (0,), (2, 0)],
        "a.max(1), a.var(1), a.mean(1), xp.sort(a), a[:, [1, 1]], xp.diag(a), xp.tril(b)": [(0, 2), (1, 2)],
    }.items()
    for shape in shapes
]

test_degenerate_shapes = routine_tests(DEGENERATE)
test_elementwise = routine_tests(ELEMENTWISE)
test_shapes = routine_tests(SHAPES)
test_indexing = routine_tests(INDEXING)
test_reductions = routine_tests(REDUCTIONS)
test_products = routine_tests(PRODUCTS)
test_losses = routine_tests(LOSSES)
test_linear_algebra = routine_tests(LINEAR_ALGEBRA)
