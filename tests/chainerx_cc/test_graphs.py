"""Several graphs at once: backprop scopes, modes, and the gradients that each graph stores."""

import threading

import pytest
from samples import leaf

import chainerx as cx


@pytest.fixture
def outer():
    with cx.backprop_scope("outer") as graph:
        yield graph


@pytest.fixture
def inner(outer):
    with cx.backprop_scope("inner") as graph:
        yield graph


def by_backward(y, x, graph):
    cx.backward(y, backprop_id=graph)
    return x.get_grad(graph)


def by_grad(y, x, graph):
    return cx.grad([y], [x], backprop_id=graph)[0]


both_ways = pytest.mark.parametrize("differentiate", [by_backward, by_grad])


def test_an_id_knows_its_name_and_context(outer, inner):
    assert (outer.name, outer.context) == ("outer", cx.get_default_context())
    assert outer == outer
    assert outer != inner
    assert len({outer, inner, outer}) == 2


def test_require_grad_marks_one_graph_and_may_be_repeated(outer, inner):
    x = cx.ones(2)
    assert x.require_grad(inner) is x.require_grad(backprop_id=inner) is x
    assert [x.is_grad_required(graph) for graph in (None, outer, inner)] == [False, False, True]
    assert [x.is_backprop_required(backprop_id=graph) for graph in (None, outer, inner)] == [False, False, True]
    assert x.is_backprop_required(cx.anygraph)
    assert not cx.ones(2).is_backprop_required(cx.anygraph)


def test_a_result_joins_the_graphs_of_all_its_inputs_and_stores_no_gradient(outer, inner):
    y = leaf(1, outer) + leaf(2, inner)
    assert [y.is_backprop_required(graph) for graph in (None, outer, inner)] == [False, True, True]
    assert not y.is_grad_required(outer)
    assert not y.is_grad_required(inner)


def test_each_graph_stores_its_own_gradient(outer, inner):
    x, value = cx.zeros(2), cx.ones(2)
    for access in (x.get_grad, x.cleargrad, lambda backprop_id: x.set_grad(value, backprop_id=backprop_id)):
        with pytest.raises(cx.ChainerxError):
            access(backprop_id=inner)
    x.require_grad(inner).require_grad(outer).set_grad(value, inner)
    assert x.get_grad(inner) is value
    assert x.get_grad(outer) is None
    x.cleargrad(inner)
    assert x.get_grad(inner) is None
    assert x.is_grad_required(inner)


@both_ways
def test_backprop_touches_only_its_graph(outer, inner, differentiate):
    a, b = leaf(3, inner), leaf(7, outer)
    assert differentiate(a * b, a, inner).item() == 7
    assert b.get_grad(outer) is None
    with pytest.raises(cx.ChainerxError):
        b.get_grad(inner)


@both_ways
def test_leaves_can_be_used_again_and_join_more_graphs(outer, inner, differentiate):
    a, b = leaf(3, inner), leaf(7, outer)
    assert differentiate(a * b, a, inner).item() == 7
    assert differentiate(a * b, b, outer).item() == 3
    a.cleargrad(inner)
    a.require_grad(outer)
    b.require_grad(inner)
    assert differentiate(a * b, a, outer).item() == 7
    assert a.get_grad(inner) is b.get_grad(inner) is None


@both_ways
def test_backprop_on_a_graph_that_the_output_is_not_in_is_refused(outer, inner, differentiate):
    x = leaf(3, outer).require_grad(inner)
    y = x.as_grad_stopped([inner]) * 2
    with pytest.raises(cx.ChainerxError):
        differentiate(y, x, inner)
    assert x.get_grad(outer) is x.get_grad(inner) is None


@both_ways
@pytest.mark.parametrize("again", [by_backward, by_grad])
def test_an_inner_gradient_is_differentiable_on_the_outer_graph(outer, inner, differentiate, again):
    x, w = leaf(3, inner), leaf(5, outer)
    gx = differentiate(cx.tanh(x * w), x, inner)
    assert not gx.is_backprop_required(inner)
    assert gx.is_backprop_required(outer)
    x, w = leaf(3, inner), leaf(5, outer)
    gx = differentiate(x * x * w * w, x, inner)
    assert (gx.item(), again(gx, w, outer).item()) == (2 * 3 * 25, 4 * 3 * 5)


def test_a_rule_that_uses_its_output_is_differentiable_on_the_outer_graph(outer, inner):
    x, w = leaf(0.5, inner), leaf(2, outer)
    gx = by_grad(cx.exp(x * w), x, inner)  # the output itself is already gone
    assert by_grad(gx, w, outer).item() == pytest.approx(2 * cx.e)


def test_three_graphs_give_a_third_derivative(outer, inner):
    x = leaf(2).require_grad(outer).require_grad(inner)
    y = x**4
    for graph in (inner, outer, None):
        y = by_grad(y, x, graph)
    assert y.item() == 48


def test_backprop_on_an_outer_graph_prohibits_the_inner_ones(outer, inner):
    y = leaf(3, inner) * leaf(7, outer)
    y.backward(outer)
    with pytest.raises(cx.ChainerxError, match=r"'inner'.*'outer'|'outer'.*'inner'"):
        y.backward(inner)


def test_double_backprop_on_a_named_graph(inner):
    a, b = leaf([1, 2], inner), leaf([3, 4], inner)
    (a * b).backward(backprop_id=inner, enable_double_backprop=True)
    ga = a.get_grad(inner)
    b.set_grad(None, inner)
    ga.backward(inner)
    assert b.get_grad(inner).tolist() == [1, 1]
    with pytest.raises(cx.ChainerxError):
        ga.get_grad(inner)


def test_an_id_expires_with_its_scope():
    with cx.backprop_scope("brief") as graph:
        x = leaf([3], graph, "float32")
        assert repr(x).endswith("backprop_ids=['brief'])")
    assert str(x) == "array([3.], shape=(1,), dtype=float32, device='native:0', backprop_ids=['<expired>'])"
    for use in (x.require_grad, x.get_grad, x.backward, graph.context._check_valid_backprop_id):
        with pytest.raises(cx.ChainerxError):
            use(graph)
    assert (x * 2).tolist() == [6]


def test_ids_can_be_made_and_released_by_hand():
    context = cx.Context()
    graph = context.make_backprop_id("manual")
    context._check_valid_backprop_id(graph)
    with pytest.raises(cx.ChainerxError):
        cx.ones(1).require_grad(graph)  # an array of another context
    context.release_backprop_id(graph)
    with pytest.raises(cx.ChainerxError):
        context._check_valid_backprop_id(graph)


@pytest.mark.parametrize("copy", [False, True])
def test_as_grad_stopped(outer, inner, copy):
    base = cx.arange(6.0).reshape(2, 3).T
    x = base.require_grad().require_grad(outer).require_grad(inner)
    graphs = (None, outer, inner)
    for stopped, remaining in [
        (x.as_grad_stopped(copy=copy), [False, False, False]),
        (x.as_grad_stopped([outer], copy=copy), [True, False, True]),
    ]:
        assert (stopped.tolist(), stopped.device) == (x.tolist(), x.device)
        assert stopped.is_contiguous == (stopped._debug_data_memory_address != x._debug_data_memory_address) == copy
        assert [stopped.is_backprop_required(graph) for graph in graphs] == remaining
        assert not any(map(stopped.is_grad_required, graphs))
    assert all(map(x.is_grad_required, graphs))
    assert by_grad(stopped.sum(), x, inner).tolist() == [[1, 1]] * 3


def recording(*graphs):
    return [cx.is_backprop_required(), *map(cx.is_backprop_required, graphs)]


def test_modes_nest_and_name_contexts_or_ids(outer, inner):
    cases = [
        ((), [True, True, True]),
        ((cx.get_default_context(),), [True, True, True]),
        ((cx.Context(),), [False, False, False]),
        ((inner,), [False, False, True]),
        (((outer, inner),), [False, True, True]),
    ]
    for arguments, named in cases:
        with cx.no_backprop_mode(*arguments):
            assert recording(outer, inner) == [not each for each in named]
        with cx.no_backprop_mode():
            with cx.force_backprop_mode(*arguments):
                assert recording(outer, inner) == named
            assert recording(outer, inner) == [False] * 3
        assert recording(outer, inner) == [True] * 3


def test_a_mode_belongs_to_one_context():
    with cx.no_backprop_mode():
        assert not cx.is_backprop_required(context=cx.get_default_context())
        assert cx.is_backprop_required(context=cx.Context())
    with pytest.raises(TypeError):
        cx.is_backprop_required(context="native")
    with pytest.raises(TypeError):
        cx.no_backprop_mode("outer")
    with cx.backprop_scope("a") as a, cx.backprop_scope("b", cx.Context()) as b, pytest.raises(cx.ContextError):
        cx.no_backprop_mode([a, b])


def test_a_mode_decides_which_graphs_a_result_joins(inner):
    x = leaf(1).require_grad(inner)
    with cx.no_backprop_mode(inner):
        y = x * 2
    assert (y.is_backprop_required(), y.is_backprop_required(inner)) == (True, False)


def test_a_mode_belongs_to_one_thread():
    x, results = leaf(1), []
    with cx.no_backprop_mode():
        thread = threading.Thread(target=lambda: results.append(x * 2))
        thread.start()
        thread.join()
    assert results[0].is_backprop_required()
