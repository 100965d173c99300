"""``backward``, ``grad``, pullbacks and rules written in Python."""

import gc
import weakref

import numpy as np
import pytest
from samples import leaf

import chainer
import chainerx as cx
from chainerx import _core


def values(arrays):
    return [None if a is None else a.tolist() for a in arrays]


def watched(x, calls):
    """The identity, which notes each time that its gradient is taken."""

    def gradient(gys, saved):
        calls.append(x.shape)
        return gys

    return _core.define("Watched", [x], [x.as_grad_stopped()], gradient)[0]


def test_gradients_accumulate_over_paths_outputs_and_calls():
    x = leaf([1, 2])
    cx.backward([x * x + x, 3 * x])
    assert x.grad.tolist() == [6, 8]
    (2 * x).backward()
    assert x.grad.tolist() == [8, 10]


def test_an_outputs_own_gradient_is_the_seed():
    x = leaf([1, 2])
    y = x * x
    y.set_grad(cx.array([10.0, 0.5]))
    y.backward()
    assert x.grad.tolist() == [20, 2]


def test_only_arrays_that_require_a_gradient_keep_one():
    x = leaf([1, 2])
    h = x * 2
    kept = (h * 3).require_grad()
    (kept * kept).backward()
    assert (kept.grad.tolist(), x.grad.tolist()) == ([12, 24], [72, 144])
    assert (h.is_grad_required(), h.is_backprop_required()) == (False, True)
    with pytest.raises(cx.ChainerxError):
        h.get_grad()


def test_leaves_do_not_share_a_gradient_that_later_changes():
    a, b = leaf([1, 2]), leaf([3, 4])
    (a + b).backward()
    first = a.grad
    (a * 5).backward()
    assert values([first, a.grad, b.grad]) == [[1, 1], [6, 6], [1, 1]]


def test_backward_frees_the_graph_unless_it_is_differentiated_again():
    x = leaf(3)
    y = x * x
    assert y._is_chained()
    y.backward()
    assert not x.grad.is_backprop_required()
    with pytest.warns(RuntimeWarning, match="has freed"):
        y.backward()
    assert x.grad.item() == 6


def test_double_backprop():
    x = leaf([1, 2, 3])
    (x * x * x).backward(enable_double_backprop=True)
    gx = x.grad
    x.cleargrad()
    gx.backward()
    assert values([gx, x.grad]) == [[3, 12, 27], [6, 12, 18]]


def test_check_double_backward_accepts_a_square():
    x, gy, steps = leaf([1, 2, 3], dtype="float32"), leaf([1, 1, 1], dtype="float32"), cx.full(3, 1e-3)
    assert (
        cx.check_double_backward(lambda xs: (xs[0] * xs[0],), [x], [gy], [cx.ones(3)], [steps] * 2, 1e-4, 1e-3) is None
    )


def test_an_array_in_no_graph():
    a = cx.ones(2)
    assert a.backward() is None
    for access in (lambda: a.grad, a.cleargrad, lambda: a.set_grad(a)):
        with pytest.raises(cx.ChainerxError):
            access()


def test_which_results_stay_in_the_graph():
    x = leaf([1, 2])
    assert all(y.is_backprop_required() for y in (x.copy(), x.view(), x.astype("float16"), cx.array(x), x[[0]]))
    assert not any(y.is_backprop_required() for y in (x.astype("int32"), x > 0, x.argmax(), cx.zeros_like(x)))


def test_outputs_are_passed_by_position():
    with pytest.raises(TypeError, match="backward takes"):
        cx.backward(body=leaf(1))


@pytest.mark.parametrize(
    ("shape", "dtype", "device"), [((2,), "float64", None), ((2, 1), "float32", None), ((2, 1), "float64", "native:1")]
)
def test_a_gradient_must_match_its_array(shape, dtype, device):
    x, wrong = leaf([[1], [2]]), cx.ones(shape, dtype, device)
    for attempt in (
        lambda: x.set_grad(wrong),
        lambda: setattr(x, "grad", wrong),
        lambda: cx.grad([x * 2], [x], grad_outputs=[wrong]),
        lambda: cx.grad([x * 2], [x], grad_inputs=[wrong]),
    ):
        with pytest.raises(cx.GradientError):
            attempt()
    assert x.grad is None


@pytest.mark.parametrize(
    ("function", "points", "expected"),
    [
        (cx.relu, [-1, 0, 1], [0, 1, 1]),
        (_core.strict_relu, [-1, 0, 1], [0, 0, 1]),
        (cx.abs, [-1, 0, 1], [-1, 0, 1]),
        (cx.amax, [2, 2, 1], [1, 1, 0]),
        (lambda x: cx.maximum(x[0], x[1]), [2, 2], [1, 0]),
        (lambda x: cx.minimum(x[0], x[1]), [2, 2], [1, 0]),
        (lambda x: cx.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x**2, [0, -3], [0, -6]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
        (cx.sigmoid, [-1e4, 1e4], [0, 0]),
        (cx.softplus, [-1e4, 0, 1e4], [0, 0.5, 1]),
        (cx.elu, [-1e4, 0, 1e4], [0, 1, 1]),
        (cx.nansum, [1, np.nan], [1, 0]),
        (lambda x: cx.where(x > 0, x, 0) * np.inf, [1, -1], [np.inf, 0]),
    ],
)
def test_gradients_at_awkward_points(function, points, expected):
    x = leaf(points)
    assert cx.grad([function(x)], [x])[0].tolist() == expected


def test_a_gradient_has_its_inputs_dtype():
    a, b = leaf([1, 2], dtype="float16"), leaf([3, 4])
    for y in (a * b, cx.concatenate([a, b]), cx.dot(a, b), cx.where(a > 1, a, b), cx.stack([a, b]), a**b):
        assert [g.dtype for g in cx.grad([y], [a, b])] == ["float16", "float64"]


def test_grad_leaves_stored_gradients_alone_unless_asked():
    a, b, stored = leaf([1, 2]), leaf([3, 4]), cx.array([9.0, 9.0])
    a.set_grad(stored)
    assert values(cx.grad([a * b], [a])) == [[3, 4]]
    assert values([a.grad, b.grad]) == [[9, 9], None]
    cx.grad([a * b], [a], set_grad=True)
    assert values([a.grad, b.grad]) == [[3, 4], None]


def test_grad_of_inputs_that_are_unreached_repeated_inner_or_outputs():
    x, unused = leaf(3), leaf(1)
    h = x * 2
    y = h * h
    assert values(cx.grad([y], [unused, x, h, x, y])) == [None, 24, 12, 24, 1]
    assert cx.grad([], [x]) == [None]
    assert cx.grad([x * 2], []) == []


def test_grad_visits_only_the_nodes_it_needs():
    a, b, calls = leaf([1]), leaf([1, 2]), []
    h = watched(a, calls)
    assert values(cx.grad([h * watched(b, calls)], [h])) == [[3]]
    assert calls == []
    cx.grad([watched(a, calls) * watched(b, calls)], [b])
    assert calls == [(2,)]


def test_grad_outputs_and_grad_inputs():
    x, gy, start = leaf([1, 2]), cx.array([1.0, 10.0]), cx.array([100.0, 200.0])
    assert values(cx.grad([x * x, x * 3], [x], grad_outputs=[gy, gy])) == [[5, 70]]
    assert values(cx.grad([x * x], [x], grad_outputs=[gy], grad_inputs=[start])) == [[102, 240]]
    assert values([gy, start]) == [[1, 10], [100, 200]]
    for keyword in ("grad_outputs", "grad_inputs"):
        with pytest.raises(cx.GradientError):
            cx.grad([x * x], [x], **{keyword: [gy, gy]})


def test_retain_grad_keeps_the_gradients_in_between():
    x = leaf(3)
    h = x * 2
    cx.grad([h * h], [x], retain_grad=True)
    assert h.is_grad_required()
    assert h.grad.item() == 12


def test_loss_scale_saves_a_gradient_that_would_underflow():
    for scale, expected in [(None, 0), (2.0**12, 2.0**-16)]:
        x = leaf(1, dtype="float16")
        (x * 2.0**12 * 2.0**-14 * 2.0**-14).backward(loss_scale=scale)
        assert x.grad.item() == expected


@pytest.mark.parametrize("options", [{}, {"set_grad": True}, {"retain_grad": True}, {"enable_double_backprop": True}])
def test_chainer_grad_agrees_for_both_kinds_of_variable(options):
    def run(xp):
        a, b, gy, start = (chainer.Variable(xp.array([v, 2 * v])) for v in (1.0, 3.0, 0.5, 7.0))
        h = a * b
        ga, gb = chainer.grad([h * a], [a, b], [gy], [start, start], **options)
        found = [ga.array, gb.array]
        found += [a.grad] if "set_grad" in options else []
        found += [h.grad] if "retain_grad" in options else []
        found += [chainer.grad([ga], [b], [gy])[0].array] if "enable_double_backprop" in options else []
        return values(found)

    assert run(cx) == run(np)
    assert run(cx)[:2] == [[10, 38], [7.5, 18]]


def test_chainer_grad_refuses_a_mixture():
    a, b = chainer.Variable(cx.ones(1)), chainer.Variable(np.ones(1, "float32"))
    with pytest.raises(TypeError):
        chainer.grad([a * 2], [a, b])


def test_a_pullback_can_be_called_again_with_a_mask_and_absent_gradients():
    a, b, one = cx.array(3.0), cx.array(5.0), cx.array(1.0)
    outputs, pullback = _core.call(lambda a, b: (a * a * b, a + b), [a, b])
    assert values(outputs) == [45, 8]
    assert not outputs[0].is_backprop_required(cx.anygraph)
    assert values(pullback([one, one])) == [31, 10]
    assert values(pullback([one, None], [False, True])) == [None, 9]
    gradients, second = pullback.differentiate([one, None])
    assert values(gradients) == [30, 9]
    assert values(second([one, None]))[:3] == [10, 6, 30]


@pytest.mark.parametrize("gradients", [[], [cx.ones(3)], [cx.ones(2, device="native:1")]])
def test_a_rule_must_return_gradients_that_fit(gradients):
    x = leaf([1, 2])
    (y,) = _core.define("Wrong", [x], [x.as_grad_stopped()], lambda gys, saved: gradients)
    with pytest.raises(cx.GradientError):
        y.backward()


def test_an_error_in_a_rule_reaches_the_caller_and_breaks_nothing():
    x = leaf(2)
    (y,) = _core.define("Faulty", [x], [x.as_grad_stopped()], lambda gys, saved: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.backward()
    assert values(cx.grad([x * x], [x])) == [4]


def test_a_rule_may_run_a_backward_pass_of_its_own():
    def gradient(gys, saved):
        with cx.force_backprop_mode():
            again = saved.inputs[0].as_grad_stopped().require_grad()
            return cx.grad([again * again], [again], grad_outputs=gys)

    x = leaf(3)
    _core.define("Recomputed", [x], [cx.array(9.0)], gradient)[0].backward()
    assert x.grad.item() == 6


def test_a_graph_is_freed_without_the_collector():
    gc.disable()
    try:
        host = np.ones(3)
        alive = weakref.ref(host)
        x = cx.asarray(host).require_grad()
        gx = cx.grad([cx.exp(x * x)], [x], enable_double_backprop=True)
        del host, x
        assert alive() is not None
        del gx
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("differentiate", [False, True])
def test_a_long_chain_does_not_overflow_the_stack(differentiate):
    x = y = leaf([0])
    one = cx.array([1.0])
    for _ in range(100_000):
        y = y * one + 1
    assert y.item() == 100_000
    if differentiate:
        y.backward()
        assert x.grad.item() == 1
    del y


def test_grad_starts_from_an_outputs_stored_gradient():
    x = cx.full((2,), 3.0).require_grad()
    y = x * x
    y.set_grad(cx.full((2,), 5.0))
    assert cx.grad([y], [x])[0].tolist() == [30, 30]
    assert x.grad is None and y.grad.tolist() == [5, 5]


def spare_gradient_cases():
    """Functions of x and w, with the gradient of their sum for x. Each passes on a gradient that it might overwrite."""
    yield lambda x, w: cx.tanh(x * w) * 2, lambda x, w: 2 * w / np.cosh(x * w) ** 2
    yield lambda x, w: (cx.relu(x) + x * w) * 2, lambda x, w: 2 * ((x > 0) + w)
    yield lambda x, w: (x * cx.exp(x)) * 2, lambda x, w: 2 * (1 + x) * np.exp(x)
    yield lambda x, w: (x * x) * 2, lambda x, w: 4 * x
    yield lambda x, w: (x / cx.exp(x)) * 2, lambda x, w: 2 * (1 - x) * np.exp(-x)
    yield lambda x, w: (cx.exp(x).T + (x * w).T) * 2, lambda x, w: 2 * (np.exp(x) + w)
    yield lambda x, w: (x * w.astype("float64")) * 2, lambda x, w: 2 * w
    yield lambda x, w: (x[:1] * w) * 2, lambda x, w: np.pad(2 * w.sum(0, keepdims=True), [(0, 69), (0, 0)])


@pytest.mark.parametrize(("function", "gradient"), list(spare_gradient_cases()))
def test_a_gradient_is_overwritten_only_where_nothing_else_reads_it(function, gradient):
    x, w = np.random.default_rng(0).uniform(-1, 1, (2, 70, 70)).astype("float32")
    inputs = [cx.array(x).require_grad(), cx.array(w)]
    y = function(*inputs)
    seed = cx.ones_like(y)
    (gx,) = cx.grad([y], inputs[:1], grad_outputs=[seed])
    np.testing.assert_allclose(cx.to_numpy(gx), gradient(x, w), rtol=1e-5, atol=1e-5)
    assert (seed == 1).all()


def test_retained_watched_and_differentiated_gradients_are_not_overwritten():
    class Watch(chainer.FunctionHook):
        def backward_postprocess(self, function, in_data, out_grad):
            seen.append(float(out_grad[0].max()))

    x, seen = chainer.Variable(cx.ones(5000, "float32")), []
    h = x * 3
    chainer.functions.sum(h * 5).backward(retain_grad=True)
    assert (h.grad == 5).all() and (x.grad == 15).all()
    with Watch():
        chainer.functions.sum(x * 3 * 5 * 7).backward()
    assert seen[1:] == [1, 7, 35]
    (gx,) = chainer.grad([chainer.functions.sum(x * x * x * 2)], [x], enable_double_backprop=True)
    assert (chainer.grad([chainer.functions.sum(gx)], [x])[0].array == 12).all()
