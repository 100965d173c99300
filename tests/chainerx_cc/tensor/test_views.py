"""Views: their base, their gradient, and what clearing a graph does to them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import chainerx.tensor as mg

VIEWS = ["head", "head_again", "tail", "tail_again"]


def family(constant=False):
    """A base, two views of it, and a view of each."""
    base = mg.arange(4.0, constant=constant)
    head, tail = base[:2], base[2:]
    return {"base": base, "head": head, "head_again": head[...], "tail": tail, "tail_again": tail[...]}


@pytest.mark.parametrize("constant", [False, True])
def test_views_have_the_owner_as_base_and_share_its_constancy(constant):
    tensors = family(constant)
    base = tensors["base"]
    assert base.base is None and (base + 1).base is None
    for name in VIEWS:
        assert tensors[name].base is base
        assert tensors[name].data.base is base.data
        assert tensors[name].constant is constant


@pytest.mark.parametrize(
    "take",
    [
        lambda a: a[0],
        lambda a: a[0, 0],
        lambda a: a[0, 0, ...],
        lambda a: a[:0][()][()],
        lambda a: a[[0]],
        lambda a: a.T,
        lambda a: a.T.reshape(6),
        lambda a: a.reshape(6),
        lambda a: a.ravel(),
        lambda a: a[:, 0].ravel(),
        lambda a: a.flatten(),
        lambda a: np.broadcast_to(a, (2, 2, 3)),
        lambda a: np.einsum("ij->ji", a),
        lambda a: np.einsum("ij->j", a),
    ],
)
@pytest.mark.parametrize(
    "make", [lambda a: a, lambda a: a * 2, lambda a: a.T.copy().T * 2], ids=["leaf", "result", "F"]
)
def test_a_result_is_a_view_exactly_when_numpys_shares_memory(make, take):
    array = np.arange(6.0).reshape(2, 3)
    source = make(array)
    x = mg.tensor(source / 2) * 2 if source is not array else mg.tensor(array)
    expected = take(source)
    is_view = np.shares_memory(expected, source) or expected.size == 0
    assert (take(x).base is not None) == is_view
    assert_array_equal(take(x).data, expected)


def test_a_view_of_something_that_is_not_an_array_has_no_base():
    assert mg.reshape(2.0, (1,)).base is None
    assert mg.reshape([1.0, 2.0], (2, 1), constant=False).base is None


@pytest.mark.parametrize("taken_before", [True, False])
@pytest.mark.parametrize("drop", [mg.Tensor.null_grad, mg.positive])
def test_a_views_gradient_follows_its_bases(taken_before, drop):
    base = mg.tensor([1.0, 2.0, 3.0])
    view = base[...][1:] if taken_before else None
    (base**2).backward()
    view = view if taken_before else base[...][1:]
    assert_array_equal(view.grad, [4, 6])
    assert view.grad.base is base.grad
    drop(base)
    assert base.grad is None and view.grad is None and view.base is base


@pytest.mark.parametrize("end", ["base", "head", "head_again"])
def test_every_views_gradient_is_a_view_wherever_backward_starts(end):
    tensors = family()
    tensors[end].backward()
    assert tensors["base"].grad.base is None
    assert all(tensors[name].grad.base is tensors["base"].grad for name in VIEWS)


def test_overlapping_views_see_the_whole_gradient():
    base = mg.ones((3, 2))
    top, bottom, turned, apart = base[:2], base[1:], base.T, +base
    assert all(t.grad is None for t in (base, top, bottom, turned))
    (2 * top + 3 * bottom).backward()
    assert_array_equal(turned.grad, [[2, 5, 3]] * 2)
    assert_array_equal(top.grad[:, 0], [2, 5])
    assert_array_equal(bottom.grad[:, 0], [5, 3])
    assert apart.grad is None


def test_the_gradient_is_laid_out_as_the_data_is():
    base = mg.tensor(np.ones((2, 3), order="F"))
    flat = base.T.reshape(6)
    (base * np.arange(3)).backward()
    assert flat.grad.base is base.grad
    assert_array_equal(flat.grad, [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize("read_only", [False, True])
def test_a_cleared_view_keeps_its_base_until_it_is_used_again(read_only):
    tensors = family()
    base, views = tensors["base"], [tensors[name] for name in VIEWS]
    base.data.flags.writeable = False if read_only else base.data.flags.writeable
    mg.add_sequence(*views).backward()
    for view in views:
        assert view.base is base and view.grad is not None
        mg.positive(view)
        assert view.base is None and view.grad is None


def test_a_cleared_view_does_not_see_its_bases_next_gradient():
    base = mg.tensor([1.0, 2.0])
    view = base[:1]
    (view**2).backward()
    (base**3).backward()
    assert view.base is base and view.grad is None


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("resumed", ["base", *VIEWS])
@pytest.mark.parametrize("end", ["base", "head", "head_again"])
def test_only_what_backward_cleared_can_start_a_new_graph(end, resumed, in_place):
    tensors = family()
    tensors[end].backward()
    t = tensors[resumed]
    if in_place:
        t *= 1
    else:
        t = t * 1
    assert t.base is None and t.grad is None
    path = ["base", "head", "head_again"]
    if resumed in path[: path.index(end) + 1]:
        t.backward()
        assert_array_equal(t.grad, 1)
    else:
        with pytest.raises(mg.InvalidBackprop):
            t.backward()


def test_a_cleared_view_and_its_base_are_updated_apart():
    base = mg.arange(4.0)
    view = base[2:]
    (view * view[...]).backward()
    view *= 3
    view.backward()
    assert_array_equal(base.grad, [0, 0, 4, 6])
    base *= 2
    base.backward()
    assert_array_equal(base.data, [0, 2, 4, 6])
    assert_array_equal(view.data, [6, 9])
    assert_array_equal(base.grad, 1)
    assert_array_equal(view.grad, 1)


def test_taking_a_view_keeps_the_gradient_and_backward_through_it_replaces_it():
    base = mg.arange(3.0)[...]
    base.backward([1, 2, 3])
    view = base[1:][...]
    assert_array_equal(view.grad, [2, 3])
    (2 * base).backward(-1)
    assert_array_equal(view.grad, [-2, -2])
    view = base[1:]
    assert_array_equal(base.grad, -2)
    view.backward([5, 6])
    assert_array_equal(base.grad, [0, 5, 6])
    assert view.grad.base is base.grad
    mg.positive(base)
    (2 * view).backward()
    assert view.base is None and base.grad is None
    assert_array_equal(view.grad, 2)


def test_views_nest_to_any_depth():
    x = mg.tensor([1.0, 2.0])
    view = base = x * 1
    for _ in range(2001):
        view = view[::-1]
    view[:1] = x[:1] * 5
    (base * np.array([1.0, 10.0])).backward()
    assert x.grad.tolist() == [51, 0] and view.grad.tolist() == [10, 1]
