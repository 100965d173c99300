"""Result dtypes follow the tables recorded from ChainerX."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from samples import DTYPES, assert_same

import chainerx as cx

NAMES = dict(zip(["b", "i8", "i16", "i32", "i64", "u8", "f16", "f32", "f64"], DTYPES))
_, UNARY, BINARY, SCALAR = Path(__file__).with_name("dtype_rules.md").read_text().split("\n## ")


def rows(table):
    lines = [line for line in table.splitlines() if line.startswith("|")][2:]
    return [(cells[0], cells[1:]) for cells in ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)]


def outcome(function, *args):
    try:
        return function(*args).dtype.name
    except cx.DtypeError:
        return None


def ones(dtype):
    return cx.ones((2, 2), dtype)


@pytest.mark.parametrize(("name", "row"), [(name, row) for names, row in rows(UNARY) for name in names.split(", ")])
def test_one_array(name, row):
    assert [outcome(getattr(cx, name), ones(dtype)) for dtype in DTYPES] == [NAMES.get(cell) for cell in row]


TWO_ARRAYS = {
    name: [row for _, row in rows(table)]
    for names, table in re.findall(r"^(.+):\n\n((?:\|.*\n?)+)", BINARY, re.MULTILINE)
    for name in re.split(", | and ", names)
}
CALLS = {"concatenate": lambda a, b: cx.concatenate([a, b]), "where": lambda a, b: cx.where(ones("bool"), a, b)}


@pytest.mark.parametrize("name", TWO_ARRAYS)
def test_two_arrays(name):
    function = CALLS.get(name) or getattr(cx, name)
    found = [[outcome(function, ones(first), ones(second)) for second in DTYPES] for first in DTYPES]
    assert found == [[NAMES.get(cell) for cell in row] for row in TWO_ARRAYS[name]]


@pytest.mark.parametrize(
    ("expression", "row"), [(text, row) for texts, row in rows(SCALAR) for text in re.findall("`(.+?)`", texts)]
)
def test_array_and_scalar(expression, row):
    found = [outcome(eval, expression, {"cx": cx, "a": ones(dtype)}) for dtype in DTYPES]
    assert found == [NAMES.get(cell) for cell in row]


def test_the_tables_were_read():
    assert (len(rows(UNARY)), len(TWO_ARRAYS), len(rows(SCALAR))) == (7, 23, 7)


def test_default_dtypes():
    defaults = {
        "float32": [cx.zeros(2), cx.ones(2), cx.empty(2), cx.identity(2), cx.linspace(0, 1, 2), cx.tri(2)],
        "float64": [cx.eye(2), cx.array([1.0]), cx.random.normal(size=2), cx.random.uniform()],
        "int32": [cx.full(2, 1), cx.arange(2)],
        "int64": [cx.array([1]), cx.full(2, 2**40), cx.arange(2**40, 2**40 + 2)],
        "bool": [cx.full(2, True)],
    }
    defaults["float32"] += [cx.full(2, 1.0), cx.full(2, np.array(1.0)), cx.arange(2.0)]
    for dtype, arrays in defaults.items():
        assert [a.dtype for a in arrays] == [dtype] * len(arrays)


@pytest.mark.parametrize("spec", ["int16", "h", np.int16, np.dtype("int16"), cx.int16, bool, int, float])
def test_ways_to_name_a_dtype(spec):
    for made in (cx.zeros(1, spec), cx.array([1], spec), cx.ones(1).astype(spec), cx.ndarray((1,), spec)):
        assert made.dtype == np.dtype(spec)


@pytest.mark.parametrize("dtype", ["uint16", "uint64", "complex64", "object", "U3", "no such dtype"])
def test_unsupported_dtypes(dtype):
    for make in (lambda: cx.ones(2, dtype), lambda: cx.array([1], dtype), lambda: cx.ones(2).astype(dtype)):
        with pytest.raises(cx.DtypeError):
            make()


def test_casts_match_numpy():
    for source, target in itertools.product(DTYPES, DTYPES):
        host = np.array([0, 1, 2.75, 100, 0.25] * 7).astype(source)
        assert_same(cx.array(host).astype(target), host.astype(target))


def test_every_float16_converts_exactly():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    assert_same(cx.array(halves).astype("float32"), halves.astype("float32"))
    finite = np.sort(halves[np.isfinite(halves)]).astype("float64")
    ties = (finite[1:] + finite[:-1]) / 2
    for dtype in ("float32", "float64"):
        middle = ties.astype(dtype)
        wide = np.concatenate([middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)])
        assert_same(cx.array(wide).astype("float16"), wide.astype("float16"))


def test_numpy_scalars_act_as_python_scalars():
    a = cx.ones(2, "float16")
    for result in (a * np.float64(2), np.float64(2) * a, np.int64(1) + a, a / np.float32(0.5)):
        assert_same(result, np.full(2, 2, "float16"))
