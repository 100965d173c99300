"""Rearranging, joining and indexing, against NumPy."""

import numpy as np
import pytest
from table import Op, bools, floats, function_tests, ints

import chainer
import chainer.functions as F
import chainerx as cx
from chainer.utils.type_check import InvalidType

x3 = floats(shape=(2, 3, 4))
x, i = np.ones((2, 3), "float32"), np.array([1, 0], "int32")
PAD_MODES = ["constant", "edge", "linear_ramp", "maximum", "mean", "median", "minimum", "reflect", "symmetric", "wrap"]


def shaped(*shapes):
    return [floats(shape=shape) for shape in shapes]


def like_numpy(name, *inputs, id=None, **kwargs):
    return Op(name, getattr(np, name), list(inputs), kwargs, id=id)


def depth2space(x, r):
    n, depth, h, w = x.shape
    y = np.empty((n, depth // r**2, h * r, w * r))
    for block, part in enumerate(np.split(x, r * r, 1)):
        y[:, :, block // r :: r, block % r :: r] = part
    return y


def space2depth(x, r):
    return np.concatenate([x[:, :, a::r, b::r] for a in range(r) for b in range(r)], 1)


def pad_sequence(xs, length, padding):
    return np.stack([np.pad(x, [(0, length - len(x)), (0, 0)], constant_values=padding) for x in xs])


def scatter_add(a, key, b):
    np.add.at(a, key, b)
    return a


test_shape = function_tests(
    [
        like_numpy("reshape", x3, (4, -1)),
        like_numpy("expand_dims", x3, -2),
        like_numpy("squeeze", floats(shape=(1, 3, 1))),
        like_numpy("squeeze", floats(shape=(1, 3, 1)), axis=-1),
        like_numpy("transpose", x3),
        like_numpy("transpose", x3, axes=(1, -1, 0)),
        like_numpy("swapaxes", x3, 0, -1),
        like_numpy("moveaxis", x3, (0, 1), [-1, 0]),
        like_numpy("rollaxis", x3, 0, 3),
        like_numpy("rollaxis", x3, -1, start=-2),
        like_numpy("flip", x3, -1),
        like_numpy("fliplr", x3),
        like_numpy("flipud", x3),
        like_numpy("broadcast_to", floats(shape=(3, 1)), (2, 3, 4)),
        like_numpy("repeat", floats(), 2),
        like_numpy("repeat", floats(), (2, 0, 1), axis=1),
        like_numpy("tile", floats(), (2, 1, 2)),
        *[like_numpy("pad", floats(shape=(3, 3)), ((1, 2), (4, 0)), mode=mode) for mode in PAD_MODES],
        like_numpy("pad", floats(), 1, "constant", constant_values=2),
        Op("flatten", np.ravel, x3),
        Op("broadcast", np.broadcast_arrays, shaped((3, 1), (2,))),
        Op("depth2space", depth2space, [floats(shape=(2, 8, 1, 3)), 2]),
        Op("space2depth", space2depth, [floats(shape=(1, 2, 2, 4)), 2]),
        Op("identity", lambda *xs: xs, shaped((2,), ())),
        Op("cast", lambda x, typ: x, [floats(), "float64"], result_dtype="float64"),
        Op("cast", lambda x, typ: x.astype(typ), [floats(-9, 9), "int32"], order=0, id="cast-to-int"),
        Op(lambda x: F.copy(x, x.device), lambda x: x, id="copy"),
    ]
)

test_joining = function_tests(
    [
        Op("concat", lambda xs: np.concatenate(xs, 1), [shaped((2, 1), (2, 0), (2, 3))]),
        Op(lambda *xs: F.concat(iter(xs), 0), lambda *xs: np.concatenate(xs), shaped((1,), (2,)), id="concat-iterator"),
        like_numpy("stack", shaped((2, 3), (2, 3)), axis=-1),
        *[
            like_numpy(name, shaped(shape, shape), id=f"{name}-{len(shape)}d")
            for name in ["hstack", "vstack", "dstack"]
            for shape in [(), (2,), (2, 1, 2)]
        ],
        Op("pad_sequence", pad_sequence, [shaped((1, 2), (3, 2), (0, 2)), 4, -1]),
        Op(
            "transpose_sequence",
            lambda xs: [np.stack([x[t] for x in xs if len(x) > t]) for t in range(3)],
            [shaped((3, 2), (2, 2), (2, 2), (0, 2))],
        ),
        Op("separate", lambda x, axis: list(x.swapaxes(0, axis)), [x3, 1]),
        Op("split_axis", np.split, [x3, 2, -1]),
        Op("split_axis", np.split, [x3, [1, 1, -1], 2], id="split_axis-indices"),
        Op("split_axis", np.split, [x3, [3, 1], 2], id="split_axis-overlapping"),
        Op(lambda x: F.split_axis(x, 3, 1)[1], lambda x: x[:, 1:2], id="split_axis-one-output"),
    ]
)

test_indexing = function_tests(
    [
        *[
            Op("get_item", lambda x, key: x[key], [x3, key], id=f"get_item-{n}")
            for n, key in enumerate(
                [-1, (..., None, slice(3, 0, -2)), [1, 1, 0], (0, [2, 2], slice(2)), [], [True, False]]
            )
        ],
        Op("get_item", lambda x, key: x[key], [x3, bools()], id="get_item-mask"),
        Op("get_item", lambda x, key: x[tuple(key)], [x3, [[0, 1], slice(None), [3, 3]]], id="get_item-list-as-tuple"),
        Op("scatter_add", scatter_add, [floats(), (slice(None), [2, 2]), floats(shape=(2, 2))]),
        Op("select_item", lambda x, t: x[[0, 1], t], [floats(), ints(-3, 3, (2,))]),
        like_numpy("take_along_axis", x3, ints(0, 3, (2, 5, 4)), 1),
        Op("permutate", np.take, [x3, np.array([2, 0, 1]), 1]),
        Op("permutate", lambda x, *_, inv: x[:, [1, 2, 0]], [x3, np.array([2, 0, 1]), 1], {"inv": True}),
        like_numpy("diagonal", x3, 1, -1, 1),
        like_numpy("where", bools((2, 1)), floats(), floats(shape=(3,))),
        like_numpy("where", bools(), -1.5, floats(), id="where-scalar"),
        Op(
            lambda x: F.as_strided(x * 1, (2, 3), (-1, 2), 1),
            lambda x: x[[[1, 3, 5], [0, 2, 4]]],
            floats(shape=(6,)),
            id="as_strided",
        ),
    ]
)


@pytest.mark.parametrize("send", [np.asarray, cx.array])
def test_as_strided_reads_the_whole_buffer(send):
    tail = chainer.Variable(send(np.arange(6.0))[:2:-1])
    assert F.as_strided(tail, (2,), (-1,)).array.tolist() == [5, 4]
    y = F.as_strided(tail, (2, 2), (1, 1), 2)
    assert y.array.tolist() == [[2, 3], [3, 4]]
    F.sum(y).backward()
    assert tail.grad.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="buffer of 6"):
        F.as_strided(tail, (2,), (1,))


def test_as_strided_shares_the_gradient_among_broadcast_elements():
    v = chainer.Variable(np.broadcast_to(np.arange(2.0), (2, 2)))
    F.sum(F.as_strided(v, (2,), (1,))).backward()
    np.testing.assert_array_equal(v.grad, 0.5)


def test_calls_that_change_nothing_make_no_copy():
    v = chainer.Variable(x)
    assert F.reshape(v, (2, 3)) is F.broadcast_to(v, (2, 3)) is F.sum_to(v, (2, 3)) is F.broadcast(v) is v
    assert F.cast(v, "float32").array is F.identity(v).array is F.copy(v, -1).array is x


def test_results_that_are_tuples():
    assert F.transpose_sequence([]) == F.separate(x[:0]) == F.identity() == ()
    assert isinstance(F.split_axis(x, 1, 0), tuple)
    assert F.split_axis(x, 1, 0, force_tuple=False).shape == x.shape


@pytest.mark.parametrize(
    "key", [list(i), chainer.Variable(i), (chainer.Variable(i), ...)], ids=["list", "Variable", "tuple"]
)
def test_other_spellings_of_an_index_array(key):
    assert F.get_item(np.array([[1.0], [2.0]]), key).array.tolist() == [[2], [1]]


@pytest.mark.parametrize("dtype", ["uint16", "uint64", "bool"])
def test_cast_to_and_from_any_dtype(dtype):
    y = F.cast(x, dtype)
    np.testing.assert_array_equal(y.array, x.astype(dtype), strict=True)
    np.testing.assert_array_equal(F.cast(y, "int32").array, x.astype("int32"), strict=True)


def test_where_of_two_scalars_has_the_configured_dtype():
    np.testing.assert_array_equal(F.where(i > 0, 1, -np.inf).array, np.array([1, -np.inf], "float32"), strict=True)


def test_copy_moves_between_core_devices_and_back():
    v = chainer.Variable(cx.array(x))
    y = F.copy(v, "native:1")
    F.sum(y).backward()
    assert (y.array.device.name, v.grad.device.name) == ("native:1", "native:0")


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (InvalidType, lambda: F.reshape(x, (4,))),
        (InvalidType, lambda: F.expand_dims(x, 3)),
        (InvalidType, lambda: F.rollaxis(x, 0, 3)),
        (InvalidType, lambda: F.fliplr(x[0])),
        (InvalidType, lambda: F.depth2space(x[None, None], 2)),
        (InvalidType, lambda: F.space2depth(x[None, None], 2)),
        (InvalidType, lambda: F.broadcast()),
        (InvalidType, lambda: F.broadcast(x, x.T)),
        (InvalidType, lambda: F.broadcast_to(x, (3,))),
        (InvalidType, lambda: F.concat([])),
        (InvalidType, lambda: F.concat([x, x.astype("float64")])),
        (InvalidType, lambda: F.concat([x, x.T])),
        (InvalidType, lambda: F.vstack([x, x[0]])),
        (InvalidType, lambda: F.pad_sequence([x, x.T])),
        (InvalidType, lambda: F.pad_sequence([x], 1)),
        (InvalidType, lambda: F.transpose_sequence([x[:1], x])),
        (InvalidType, lambda: F.split_axis(x, 2, 1)),
        (InvalidType, lambda: F.split_axis(x, [4], 1)),
        (InvalidType, lambda: F.select_item(x, i[:1])),
        (InvalidType, lambda: F.scatter_add(x, (0, 0, 0), x)),
        (InvalidType, lambda: F.where(x, x, x)),
        (InvalidType, lambda: F.where(x > 0, x, x.astype("float64"))),
        (IndexError, lambda: F.get_item(x, 2)),
        (IndexError, lambda: F.get_item(x, (0, 0, 0))),
        (IndexError, lambda: F.select_item(x, i + 2)),
        (ValueError, lambda: F.squeeze(x, 0)),
        (ValueError, lambda: F.moveaxis(x, (0, 1), (1,))),
        (ValueError, lambda: F.repeat(x, -1)),
        (ValueError, lambda: F.repeat(x, (1, 2), 1)),
        (ValueError, lambda: F.pad(x, 1, "mirror")),
        (ValueError, lambda: F.split_axis(x, 0, 1)),
        (ValueError, lambda: F.scatter_add(x, slice(None), x[0])),
        (ValueError, lambda: F.permutate(x, i * 0, inv=True)),
        (ValueError, lambda: F.diagonal(x, 0, 0, -2)),
        (TypeError, lambda: F.concat([x], 1.0)),
        (TypeError, lambda: F.tile(x, "2")),
        (TypeError, lambda: F.split_axis(x, [1.0], 1)),
        (RuntimeError, lambda: F.copy(chainer.Variable(x), "native:0")),
    ],
)
def test_bad_arguments(error, call):
    with pytest.raises(error):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.select_item(x, i - 1),
        lambda: F.permutate(x, i * 0),
        lambda: F.split_axis(x, [2, 1], 1),
    ],
)
def test_doubtful_indices_are_refused_in_debug_mode(call):
    call()
    with chainer.using_config("debug", True), pytest.raises(ValueError):
        call()
