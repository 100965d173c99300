"""The array type: its attributes, text form, writes and numerical care."""

import operator

import numpy as np
import pytest
from samples import assert_same, leaf

import chainerx as cx


@pytest.fixture
def a():
    return cx.arange(6, dtype="float32").reshape(2, 3)


def test_attributes(a):
    assert (a.shape, a.ndim, a.size, a.itemsize, a.nbytes, a.data_size, len(a)) == ((2, 3), 2, 6, 4, 24, 24, 2)
    assert (a.offset, a[1].offset, a.is_contiguous, a.T.is_contiguous) == (0, 12, True, False)
    assert a.T._debug_flat_data == [0, 3, 1, 4, 2, 5]
    assert [row.tolist() for row in a] == [[0, 1, 2], [3, 4, 5]]


def test_strides(a):
    arrays = [cx.zeros((2, 0, 3), "float32"), a.T, a.T + 1, a.T.copy(), a[:, None]]
    assert [each.strides for each in arrays] == [(12, 12, 4), (4, 12), (8, 4), (8, 4), (12, 0, 4)]


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_one_element_converts_to_a_scalar(shape):
    x = cx.full(shape, -2.5)
    assert (float(x), int(x), bool(x), x.item()) == (-2.5, -2, True, -2.5)
    assert (f"{x:.2f}", f"{x}") == ("-2.50", str(x))
    assert [type(x.astype(dtype).item()) for dtype in ("bool", "int8", "float16")] == [bool, int, float]


@pytest.mark.parametrize("shape", [(0,), (1, 0), (2,), (1, 2)])
@pytest.mark.parametrize("convert", [float, int, bool, cx.ndarray.item])
def test_other_sizes_do_not(shape, convert):
    with pytest.raises(cx.DimensionError):
        convert(cx.ones(shape))


@pytest.mark.parametrize(
    ("values", "dtype", "text"),
    [
        ([[0, 1, 2], [3, 4, 5]], "float32", "[[0., 1., 2.],\n       [3., 4., 5.]]"),
        ([1.5, -20.25, 1e-3], "float64", "[  1.5       , -20.25      ,   0.00100000]"),
        ([1e10, 1], "float32", "[1.00000000e+10, 1.00000000e+00]"),
        ([1e-12, -1], "float64", "[ 1.00000000e-12, -1.00000000e+00]"),
        ([np.nan, np.inf, 3], "float32", "[ nan,  inf,   3.]"),
        ([[True, False]], "bool", "[[ True, False]]"),
        (3, "int64", "3"),
        (np.zeros((0, 2)), "int8", "[]"),
        (np.arange(8).reshape(2, 2, 2), "int16", "[[[0, 1],\n        [2, 3]],\n\n       [[4, 5],\n        [6, 7]]]"),
        (np.arange(12), "uint8", "[ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,\n       10, 11]"),
        (np.arange(2000), "int32", "[   0,    1,    2, ..., 1997, 1998, 1999]"),
        (
            np.arange(1001)[:, None] % 9,
            "int8",
            "[[0],\n       [1],\n       [2],\n       ...,\n       [8],\n       [0],\n       [1]]",
        ),
    ],
)
def test_repr(values, dtype, text):
    x = cx.array(values, dtype)
    assert repr(x) == str(x) == f"array({text}, shape={np.shape(values)}, dtype={dtype}, device='native:0')"


def test_repr_names_the_graphs():
    assert repr(leaf(1)) == "array(1., shape=(), dtype=float64, device='native:0', backprop_ids=['<default>'])"


def test_array_copies_only_when_asked_or_needed(a):
    assert cx.asarray(a) is cx.array(a, copy=False) is cx.ascontiguousarray(a) is a.astype("float32", copy=False) is a
    for copied in (cx.array(a), cx.copy(a), a.flatten(), cx.asarray(a, "int32"), cx.ascontiguousarray(a.T)):
        assert copied.data_ptr != a.data_ptr
    assert a.ravel().data_ptr == a.view().data_ptr == a.data_ptr


@pytest.mark.parametrize("name", ["iadd", "isub", "imul"])
@pytest.mark.parametrize("views", ["x[1:], x[:-1]", "x, x[::-1]", "x, x.T", "x, x[0]", "x[:, ::2], x[:, :20]"])
def test_in_place_arithmetic_on_overlapping_views_acts_on_a_copy(name, views):
    host = np.arange(1600.0).reshape(40, 40)
    x = cx.array(host)
    for array in (host, x):
        getattr(operator, name)(*eval(views, {"x": array}))
    assert_same(x, host)


def test_assignment_from_an_overlapping_view():
    x = cx.arange(40)
    x[1:] = x[:-1]
    x[[0, 1, 2]] = x[1:4]
    assert x.tolist() == [0, 1, 2, *range(2, 39)]


def test_copyto(a):
    cx.copyto(a, cx.full(3, 9.0), where=cx.array([[True], [False]]))
    assert a.tolist() == [[9, 9, 9], [3, 4, 5]]
    with pytest.raises(cx.DtypeError):
        cx.copyto(a, cx.arange(3))
    with pytest.raises(ValueError, match="casting"):
        cx.copyto(a, a, casting="sometimes")
    cx.copyto(a, cx.arange(3), casting="same_kind")
    assert a.tolist() == [[0, 1, 2]] * 2


def test_an_array_in_a_graph_is_not_written_in_place(a):
    g = a.copy().require_grad()
    for write in (lambda: g.__iadd__(1), lambda: g.fill(0), lambda: a.__imul__(g), lambda: cx.copyto(g, a)):
        with pytest.raises(cx.ChainerxError):
            write()
    for target, key, value in [(g, 0, 1), (g, [0], 1), (a, ..., g)]:
        with pytest.raises(RuntimeError):
            target[key] = value
    assert g.tolist() == a.tolist() == [[0, 1, 2], [3, 4, 5]]
    g.as_grad_stopped()[0] = 7
    with cx.no_backprop_mode():
        g[1] = g[0]
    assert g.tolist() == [[7, 7, 7]] * 2


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_division_is_defined_everywhere(dtype):
    low = np.iinfo(dtype).min
    x, y = cx.array([7, -7, 7, low], dtype), cx.array([2, 2, 0, -1], dtype)
    assert [(x // y).tolist(), (x % y).tolist(), cx.fmod(x, y).tolist()] == [
        [3, -4, 0, low],
        [1, 1, 0, 0],
        [1, -1, 0, 0],
    ]
    assert (x // 0).tolist() == (x % 0).tolist() == [0] * 4


def test_shifts_past_the_width():
    x, by = cx.array([5, -5], "int32"), cx.array([40, 40], "int32")
    assert [(x << by).tolist(), (x >> by).tolist()] == [[0, 0], [0, -1]]


def test_int64_keeps_all_its_bits():
    big = 2**62 + 1
    x = cx.full(2, big, "int64")
    results = [x + 0, x * 1, x // 1, cx.maximum(x, 1), cx.where(x > 0, big, x), x.max(keepdims=True).repeat(2)]
    assert [each.tolist() for each in results] == [[big, big]] * 6
    assert not (x == big - 1).any()


def test_scalars_outside_the_dtypes_range_compare_truly():
    x = cx.array([0, 200], "uint8")
    assert [(x > -1).tolist(), (x < 300).tolist(), (x == 456).tolist()] == [[True, True], [True, True], [False, False]]


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_stay_accurate(axis):
    x = cx.moveaxis(cx.full((2**21, 2), 0.1, "float32"), 0, axis).copy()
    np.testing.assert_allclose(x.mean(axis), 0.1, rtol=2e-6)
    np.testing.assert_allclose((x + 1000).var(axis), 0, atol=1e-5)


def test_float16_is_summed_in_float32():
    ones = cx.ones(5000, "float16")
    assert ones.sum().item() == cx.cumsum(ones)[-1].item() == cx.dot(ones, ones).item() == 5000
    assert (ones * 1000).mean().item() == 1000


@pytest.mark.parametrize("position", [0, 5, 16, 36])
def test_nan_is_passed_on_from_any_position(position):
    x = cx.arange(37.0)
    x[position] = np.nan
    for y in (x.max(), x.min(), cx.logsumexp(x), *(z[position] for z in (cx.relu(x), cx.maximum(1, x), x.clip(0, 1)))):
        assert np.isnan(y.item())
    assert x.argmax().item() == x.argmin().item() == position


def test_accuracy_with_every_label_ignored_is_zero():
    assert cx.accuracy(cx.ones((2, 3)), cx.array([-1, -1]), -1).item() == 0


def test_large_arrays_that_come_and_go_never_overlap():
    rng, live = np.random.default_rng(0), {}
    for step in range(400):
        live[step] = cx.full(int(2 ** rng.uniform(14, 21)), step, "int32")
        if len(live) > 12:
            gone = rng.choice(list(live))
            values = live.pop(gone)
            assert values.min().item() == values.max().item() == gone
