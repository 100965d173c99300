"""In-place updates and the memory guard."""

import gc
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import chainerx as cx
import chainerx.tensor as mg

MASK = np.array([True, False, True])


def writeable(*arrays):
    return [mg.asarray(a).flags.writeable for a in arrays]


def assign(key):
    def program(y, z):
        y[key] = z[0] * z[1]

    return program


def through_views(y, z):
    row, column = y[0], y.T[1]
    row *= z[1]
    column += row[:2] ** 2
    y /= 2 + column[:, None]


def overlapping(y, z):
    y[:, 1:] = y[:, :-1]
    y[::-1] *= y


def diagonal(y, z):
    np.einsum("ii->i", y[:, 1:])[...] *= z[0, :2]


def masked(y, z):
    np.exp(z, out=y[::-1], where=MASK)
    np.multiply(y, z[0], y)


def reshaped(y, z):
    flat, row = y[...], y[1]
    flat.shape = (6,)
    flat[2:5] *= z[0]
    y.shape = (3, 2)
    row *= z[1]


def into_out(y, z):
    np.concatenate([z[1, :1], y[1, 1:] ** 2], out=y[0])
    np.add(z[0], y[0], out=y)


PROGRAMS = [through_views, overlapping, diagonal, masked, into_out]
PROGRAMS += [assign(key) for key in [0, ..., [1, 1], ([0, 1, 0], [2, 2, 2]), np.array([MASK, ~MASK])]]


@pytest.mark.filterwarnings("ignore:Setting the shape")
@pytest.mark.parametrize(("program", "order"), [(reshaped, "C"), *itertools.product(PROGRAMS, "CF")])
def test_updates_match_numpy_and_its_finite_differences(program, order):
    def loss(x, z):
        y = x * 1
        before = np.sin(y)
        program(y, z)
        return (y.reshape(6) * np.arange(1, 7)).sum() + (before**2).sum()

    points = [np.asarray(np.random.uniform(0.5, 1.5, (2, 3)), order=order) for _ in range(2)]
    tensors = [mg.tensor(point) for point in points]
    result = loss(*tensors)
    result.backward()
    assert_allclose(result.data, loss(*points))
    for i, t in enumerate(tensors):
        step = 1e-6 * np.random.randn(2, 3)
        up, down = (loss(*[p + sign * step * (j == i) for j, p in enumerate(points)]) for sign in (1, -1))
        assert_allclose(0 if t.grad is None else (t.grad * step).sum(), (up - down) / 2, atol=1e-11)


def test_an_update_leaves_the_old_array_alone_and_keeps_identity_dtype_and_constancy():
    array = np.ones(3, "float32")
    x = same = mg.astensor(array)
    constant, other = mg.ones(3, constant=True), mg.tensor([1.0, 2.0, 3.0])
    x += other
    constant += other
    assert x is same and x.dtype == "float32" and not x.constant and constant.constant
    assert_array_equal(array, 1)
    (x * constant).backward()
    assert_array_equal(other.grad, [2, 3, 4])


def test_elements_that_where_skips_get_no_gradient_not_even_nan():
    x = mg.tensor([1.0, 0.0, 2.0])
    y = mg.log(x, where=MASK, out=np.full(3, 7.0))
    (y * y).backward()
    assert_allclose(y.data, [0, 7, np.log(2)])
    assert_allclose(x.grad, [0, 0, np.log(2)])


def test_index_arrays_may_be_reused_before_backward():
    x, index = mg.tensor([1.0, 2.0, 3.0]), np.array([0])
    y = +x
    y[index] = 5 * x[index + 1]
    picked = y[index]
    index[0] = 2
    picked.backward()
    assert_array_equal(x.grad, [0, 5, 0])


@pytest.mark.parametrize(
    ("error", "update"),
    [
        (ValueError, lambda y: y.__iadd__(np.ones(2))),
        (ValueError, lambda y: y.__iadd__(np.ones((1, 3)))),
        (ValueError, lambda y: mg.broadcast_to(y, (2, 3)).__setitem__(0, 1)),
        (ValueError, lambda y: setattr(y, "shape", (2,))),
        (AttributeError, lambda y: setattr(mg.stack([y, y]).T, "shape", (6,))),
        (IndexError, lambda y: y.__setitem__(3, 1)),
        (TypeError, lambda y: mg.arange(3).__iadd__(y)),
    ],
)
def test_a_failed_update_changes_nothing(error, update):
    x = mg.tensor([1.0, 2.0, 3.0])
    y = 2 * x
    with pytest.raises(error):
        update(y)
    y.backward()
    assert_array_equal(y.data, [2, 4, 6])
    assert_array_equal(x.grad, 2)


@pytest.mark.parametrize("finish", [mg.Tensor.backward, mg.Tensor.clear_graph, lambda y: None])
def test_arrays_are_locked_until_the_graph_is_cleared_or_dropped(finish):
    gc.disable()
    try:
        x, owner = mg.ones(2), np.ones(3)
        part = owner[1:]
        y = x * part
        y[:1] *= x[1:]
        assert not any(writeable(x, owner, part, y))
        finish(y)
        del y
        assert all(writeable(x, owner, part))
    finally:
        gc.enable()


def test_an_array_stays_locked_while_any_graph_needs_it():
    owner = np.ones(3)
    first = mg.ones(3) * owner
    part = owner[1:]
    second = mg.ones(2) * part
    first.backward()
    assert writeable(owner, part, first) == [False, False, True]
    second.backward()
    assert all(writeable(owner, part))


def test_read_only_arrays_stay_read_only_and_borrowed_memory_stays_writeable():
    frozen, borrowed = np.ones(2), cx.to_numpy(cx.ones(2), copy=False)
    frozen.flags.writeable = False
    x = mg.ones(2)
    stretched = mg.broadcast_to(x, (3, 2))
    (stretched * frozen * borrowed).backward()
    assert writeable(frozen, stretched, borrowed, x) == [False, False, True, True]
    with pytest.raises(ValueError, match="read-only"):
        mg.astensor(frozen)[0] = 2


def test_a_graph_dropped_by_an_exception_unlocks_its_views():
    owner = np.ones(4)
    view = owner[1:]
    with pytest.raises(ZeroDivisionError):
        (mg.astensor(view) * 2, 1 / 0)
    assert owner.flags.writeable and view.flags.writeable


def test_guard_switches_nest():
    x = mg.ones(2)
    with mg.mem_guard_off:
        assert writeable(x * 2) == [True]
        assert writeable(mg.mem_guard_on(mg.exp)(x)) == [False]
        assert not mg.mem_guard_active()
    mg.turn_memory_guarding_off()
    try:
        assert not mg.mem_guard_active()
    finally:
        mg.turn_memory_guarding_on()
    assert mg.mem_guard_active()


def test_no_autodiff_records_nothing_and_writes_in_place():
    x = mg.tensor([1.0, 2.0])
    (x * x).backward()
    data = x.data
    with mg.no_autodiff:
        y, view = x * 2, x[:1]
        x -= x.grad / 4
    assert y.creator is None and view.base is None and x.data is data
    assert_array_equal(data, [0.5, 1])
    assert_array_equal(x.grad, [2, 4])
    assert type(mg.no_autodiff(mg.exp, to_numpy=True)(x)) is np.ndarray


def test_no_autodiff_holds_only_in_its_own_thread():
    x = mg.tensor(3.0)
    with mg.no_autodiff:
        thread = threading.Thread(target=lambda: (x * x).backward())
        thread.start()
        thread.join()
    assert x.grad == 6
