"""Outputs are separate results, and backward passes inside a static method are replayed."""

import functools

import pytest
from pairs import DEVICES, Pair, floats, total

import chainer
import chainer.functions as F
import chainer.links as L

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def check(body, device, use, replays=4):
    """`use(model, x)` makes one step, after which the gradients are compared too."""
    pair = Pair(body, device, a=L.Linear(3, 3), b=L.Linear(3, 3), c=L.Linear(3, 3))
    for model in pair.models:
        model.cleargrads()

    def step(model):
        result = use(model, chainer.Variable(pair.device.send(floats(4, 3))))
        return result, [param.grad for param in model.params()]

    for _ in range(6):
        pair.both(step)
    assert pair.manager.replays == replays, pair.manager


def heads(self, x):
    h = F.tanh(self.a(x))
    return F.sum(self.b(h) ** 2), F.sum(self.c(h) ** 2)


def features(self, x):
    h = F.tanh(self.a(x))
    return h, F.sum(self.b(h) ** 2)


def test_each_loss_has_its_own_pass(device):
    def use(model, x):
        for loss in model(x):
            loss.backward()

    check(lambda c, x: (F.sum(c.a(x) ** 2), F.sum(c.b(x) ** 2)), device, use)


def test_heads_on_one_trunk(device):
    check(heads, device, lambda model, x: total(model(x)).backward())
    check(heads, device, lambda model, x: [chainer.grad([y], [x, model.c.W]) for y in model(x)])


def test_a_gradient_between_outputs(device):
    def use(model, x):
        h, score = model(x)
        (slope,) = chainer.grad([score], [h])
        score.backward(retain_grad=True)
        return slope, h.grad, x.grad

    check(features, device, use)


def test_a_leaf_that_is_made_inside_and_returned(device):
    def body(self, x):
        leaf = chainer.Variable(x.array)
        return leaf, F.sum(self.a(leaf) ** 2)

    def use(model, x):
        leaf, y = model(x)
        y.backward()
        return leaf.grad, x.grad

    check(body, device, use)


def test_double_backprop_through_heads_uses_the_state_of_the_call(device):
    def use(model, x):
        model.gains = [2]
        first, second = model(x)
        model.gains[0] = 5
        (slope,) = chainer.grad([first * second], [x], enable_double_backprop=True)
        F.sum(slope**2).backward()
        assert model.gains == [5]
        return slope

    check(lambda c, x: heads(c, x * c.gains[0]), device, use)


def test_double_backprop_through_linked_outputs_falls_back(device):
    def use(model, x):
        (slope,) = chainer.grad([model(x)[1]], [x], enable_double_backprop=True)
        F.sum(slope**2).backward()

    with pytest.warns(RuntimeWarning, match="from one of its outputs to another"):
        check(features, device, use, replays=1)


def test_a_physics_informed_loss(device):
    def body(self, x):
        u = self.b(F.tanh(self.a(x)))
        (slope,) = chainer.grad([u], [x], enable_double_backprop=True)
        (bend,) = chainer.grad([slope[:, 0]], [x], enable_double_backprop=True)
        return F.mean((slope + u * bend) ** 2)

    check(body, device, lambda model, x: (model(x).backward(), x.grad))


def test_a_penalty_on_an_input_that_has_a_graph(device):
    def body(self, x):
        (slope,) = chainer.grad([F.tanh(self.a(x))], [x], enable_double_backprop=True)
        return F.sum(slope**2)

    check(body, device, lambda model, x: model(model.b(x)).backward())


@pytest.mark.parametrize("clears", ["before", "after", "never"])
def test_backward_inside(device, clears):
    def body(self, x):
        if clears == "before":
            self.cleargrads()
        losses = F.sum(self.a(x) ** 2), F.sum(self.a(self.b(x)))
        for loss in losses:
            loss.backward()
        if clears == "after":
            self.b.cleargrads()
        return losses[0] * 2

    check(body, device, lambda model, x: (model(x), x.grad))


def test_cleargrads_inside_while_there_is_nothing_to_clear(device):
    def body(self, x):
        self.cleargrads()
        return F.sum(self.a(x) ** 2)

    def use(model, x):
        type(model).steps = getattr(model, "steps", 0) + 1
        y = model(x)
        if model.steps > 3:
            y.backward()

    check(body, device, use)


def test_gradients_are_read_inside(device):
    def body(self, x):
        self.cleargrads()
        leaf = chainer.Variable(x.array)
        F.sum(F.tanh(self.a(leaf))).backward(enable_double_backprop=True)
        return F.sum(leaf.grad_var**2) + F.sum(self.a.W.grad), leaf.grad

    check(body, device, lambda model, x: (ys := model(x), ys[0].backward()))


def test_a_gradient_left_by_an_earlier_call_is_not_frozen(device):
    def body(self, x):
        F.sum(self.a(x) ** 2).backward()
        return F.sum(self.a.W.grad)

    def use(model, x):
        type(model).steps = getattr(model, "steps", 0) + 1
        if model.steps < 5:
            model.cleargrads()
        return model(x)

    with pytest.warns(RuntimeWarning, match="an earlier call has left"):
        check(body, device, use, replays=2)


def test_a_pass_that_goes_on_behind_an_input(device):
    def use(model, x):
        type(model).steps = getattr(model, "steps", 0) + 1
        return model(x if model.steps < 5 else model.b(x))

    with pytest.warns(RuntimeWarning, match="behind its inputs"):
        check(lambda c, x: F.sum(c.a(x) ** 2).backward(), device, use, replays=2)


@pytest.mark.parametrize("optimizer", [chainer.optimizers.SGD, chainer.optimizers.Adam])
def test_an_optimizer_step_inside_falls_back(device, optimizer):
    def body(self, x):
        self.cleargrads()
        F.sum(self.a(x) ** 2).backward()
        self.step(object())

    def use(model, x):
        if not hasattr(model, "step"):
            update = optimizer().setup(model).update
            model.step = functools.lru_cache(lambda _: update())  # The description cannot see into this.
        model(x)
        return model.a.W

    with pytest.warns(RuntimeWarning, match="updates a parameter"):
        check(body, device, use, replays=0)
