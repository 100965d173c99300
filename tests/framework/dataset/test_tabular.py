"""Views of tables, against the same operations on a NumPy matrix."""

import itertools

import numpy as np
import pytest

from chainer.dataset import tabular

MATRIX = np.arange(21).reshape(7, 3)
ROWS = [slice(None), slice(1, 6, 2), slice(None, None, -1), slice(5, 0, -3), slice(4, 2), [6, 0, -2, 0], []]


def table(rows=slice(None), keys="abc"):
    return tabular.from_data(tuple((key, MATRIX[rows, "abc".index(key)]) for key in keys))


VIEWS = {
    "plain": table,
    "concat": lambda: table(slice(3)).concat(table(slice(3, 3)), table(slice(3, 5)).asdict(), table(slice(5, 7))),
    "join": lambda: table(keys="a").join(table(keys="bc")),
    "slice": lambda: table(slice(None, None, -1), "cba").slice[::-1, ("a", 1, -3)],
    "transform": lambda: table(keys="a").transform(tuple("abc"), lambda a: (a, a + 1, a + 2)),
    "batch": lambda: table().asdict().transform_batch(tuple("abc"), lambda c, b, a: (c - 2, b, a + 2)),
    "function": lambda: tabular.from_data(((("a", "b"), lambda i: (3 * i, 3 * i + 1)), ("c", list(MATRIX[:, 2])))),
    "delegate": lambda: tabular.DelegateDataset(table()),
}


@pytest.mark.parametrize("name", VIEWS)
def test_rows_and_columns(name):
    view = VIEWS[name]()
    assert (view.keys, view.mode, len(view)) == (("a", "b", "c"), tuple, 7)
    assert list(view) == view[:] == list(map(tuple, MATRIX))
    for rows, columns in itertools.product(ROWS, [(0, 1, 2), (2, 0, 2), (1,)]):
        expected = MATRIX[rows][:, columns].T.tolist()
        assert list(map(list, view.get_examples(rows, columns))) == expected
        assert list(map(list, view.slice[rows, columns].fetch())) == expected
        assert list(map(list, view.slice[rows].slice[::-2, columns].fetch())) == [c[::-2] for c in expected]


def test_modes():
    assert table().asdict()[1] == {"a": 3, "b": 4, "c": 5}
    assert table().slice[:, "b"][1] == 4 and table().slice[:, "b"].astuple()[1] == (4,)
    assert table().slice[MATRIX[:, 0] > 15][:] == [(18, 19, 20)]
    assert table().transform("s", lambda a, b, c: {"s": a + b})[1] == {"s": 7}
    assert tabular.from_data([5, 6])[1] == 6
    assert tabular.from_data({"i": lambda i: -i}, size=2)[:] == [{"i": 0}, {"i": -1}]


def test_convert():
    view = table().transform(("x",), lambda *row: (np.array(row),))
    np.testing.assert_array_equal(view.convert(view.fetch())[0], MATRIX)
    view = table().asdict().with_converter(lambda a, b, c: sum(b)).slice[:2]
    assert view.convert(view.fetch()) == 5


@pytest.mark.parametrize(
    ("error", "action"),
    [
        (IndexError, lambda t: t.slice[[7]]),
        (IndexError, lambda t: t.slice[:, 3]),
        (KeyError, lambda t: t.slice[:, "z"]),
        (ValueError, lambda t: t.slice[[True]]),
        (ValueError, lambda t: t.join(t)),
        (ValueError, lambda t: t.join(tabular.from_data([1]))),
        (ValueError, lambda t: t.concat(t.slice[:, "a"])),
        (ValueError, lambda t: t.transform("x", lambda a, b, c: (a,) if a else a).fetch()),
        (ValueError, lambda t: t.transform_batch("x", lambda a, b, c: a[:1]).fetch()),
        (ValueError, lambda t: tabular.from_data({"a": abs})),
        (ValueError, lambda t: tabular.from_data(abs, size=1)),
    ],
)
def test_errors(error, action):
    with pytest.raises(error):
        action(table())
