"""A static chain gives what the plain one gives. Each test checks that it was really replayed."""

import copy
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
from pairs import DEVICES, Pair, assert_same, floats, host, total

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import gradient_check
from chainer.graph_optimizations.static_graph import static_graph

pytestmark = [pytest.mark.parametrize("device", DEVICES), pytest.mark.filterwarnings("error:static_graph")]


def mlp(device, lazy=False, **options):
    def body(self, x):
        return F.relu(self.second(F.tanh(self.first(x))))

    return Pair(body, device, options, first=L.Linear(None if lazy else 3, 8), second=L.Linear(None if lazy else 8, 2))


class Picklable(chainer.Chain):
    def __init__(self, x_dtype=np.float32):
        super().__init__()
        with self.init_scope():
            self.layer = L.Linear(5, 6, initial_bias=chainer.initializers.Normal(1, x_dtype))

    def plain(self, x):
        return F.relu(self.layer(x))

    @static_graph(verbosity_level=2)
    def recorded(self, x):
        return F.relu(self.layer(x))

    __call__ = recorded


@pytest.mark.parametrize("variables", [True, False])
def test_training_runs_the_body_only_twice(device, variables):
    pair = mlp(device)
    for _ in range(6):
        pair.step(floats(4, 3), variables=variables)
    pair.assert_replayed(4)
    assert pair.static.runs == 2


def test_lazy_parameters(device):
    pair = mlp(device, lazy=True)
    for _ in range(6):
        pair.step(floats(4, 3))
    pair.assert_replayed(3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("setting", ["enable_backprop", "train"])
def test_any_method_in_any_mode_and_dtype(device, dtype, setting, capsys):
    chain = Picklable(dtype).to_device(device)
    with chainer.using_config(setting, False):
        for _ in range(4):
            x = chain.device.send(floats(4, 5).astype(dtype))
            np.testing.assert_array_equal(host(chain.recorded(x)), host(chain.plain(x)))
    assert chain.schedule_manager.replays == 2
    assert "recorded(" in capsys.readouterr().out
    assert "1 programs, 2 replays" in str(chain.schedule_manager)


def test_gradient_check(device):
    chain = Picklable().to_device(device)
    x, gy = chain.device.send((floats(4, 5), floats(4, 6)))
    for _ in range(3):
        gradient_check.check_backward(chain, x, gy, tuple(chain.params()), dtype="d", atol=1e-3, rtol=1e-3)
    assert chain.schedule_manager.replays > 0


def test_parameters_rebound_and_written_between_calls(device):
    pair = mlp(device)
    for step in range(7):
        new = floats(8, 3)
        for model in pair.models:
            if step % 2:
                model.first.W.array = pair.device.send(new.copy())
            else:
                model.first.W.array[...] = pair.device.send(new)
            if step == 5:
                model.second.b = chainer.Parameter(pair.device.send(np.ones(2, "f")), name="b")
        pair.step(floats(4, 3))
    pair.assert_replayed(5)


def test_modes_and_batch_sizes_each_have_a_program(device):
    pair = Pair(lambda c, x: F.dropout(c.norm(c.layer(x))), device, layer=L.Linear(3, 4), norm=L.BatchNormalization(4))
    for _ in range(4):
        for size in 5, 2:
            pair.step(floats(size, 3))
        x = pair.device.send(floats(5, 3))
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            pair.both(lambda model, x=x: model(x))
    pair.assert_replayed(6)


def test_dropout_draws_a_new_mask(device):
    pair = Pair(lambda c, x: F.dropout(x), device)
    masks = {host(pair.step(np.ones((2, 50), "f"))).tobytes() for _ in range(6)}
    assert len(masks) == 6
    pair.assert_replayed(4)


def test_two_calls_before_backward_and_accumulated_gradients(device):
    pair = Pair(lambda c, x: F.tanh(c.layer(x)), device, layer=L.Linear(3, 3))
    for model in pair.models:
        model.cleargrads()
    for _ in range(3):
        x = pair.device.send(floats(4, 3))

        def run(model, x=x):
            first = model(chainer.Variable(x))
            second = model(first)
            total([first, second]).backward()
            return first, second, model.layer.W.grad

        pair.both(run)
    assert pair.manager.replays >= 2


def test_nested_inputs_and_outputs(device):
    def body(self, xs, scale, *, extra):
        h = self.layer(xs[0] + xs[1][0] * scale + extra["x"])
        return [h, (F.exp(h), F.argmax(h, 1), None, "text"), {"input": xs[0], "view": xs[0].T}], h

    pair = Pair(body, device, layer=L.Linear(3, 3))
    for _ in range(4):
        arrays = pair.device.send([floats(2, 3) for _ in range(3)])

        def run(model, arrays=arrays):
            a, b, c = map(chainer.Variable, arrays)
            model.cleargrads()
            result = model([a, (b,)], 0.5, extra={"x": c})
            assert result[0][0] is result[1] and result[0][2]["input"] is a
            total(result).backward()
            return result, [x.grad for x in (a, b, c, *model.params())]

        pair.both(run)
    pair.assert_replayed(2)


@pytest.mark.parametrize("used", [0, 1])
def test_an_unused_output_gives_no_gradient(device, used):
    def body(self, x):
        h = self.shared(x)
        return self.left(h), self.right(h)

    pair = Pair(body, device, shared=L.Linear(3, 3), left=L.Linear(3, 2), right=L.Linear(3, 2))
    for _ in range(4):
        pair.step(floats(4, 3), loss=lambda ys: total(ys[used]))
    pair.assert_replayed(2)


def test_one_variable_given_twice_and_tied_weights(device):
    layer = L.Linear(3, 3)
    pair = Pair(lambda c, a, b: c.first(a) * c.second(b), device, first=layer, second=layer)
    for step in range(8):
        arrays = pair.device.send([floats(2, 3), floats(2, 3)])

        def run(model, arrays=arrays, step=step):
            a, b = map(chainer.Variable, arrays)
            model.cleargrads()
            total(model(a, a if step < 4 else b)).backward()
            return a.grad, b.grad, model.first.W.grad

        pair.both(run)
    pair.assert_replayed(4)


def test_slices_of_one_array_as_inputs(device):
    pair = Pair(lambda c, a, b: c.layer(a) - b, device, layer=L.Linear(3, 1))
    data = pair.device.send(floats(20, 4))
    for start in range(0, 20, 4):
        rows = data[start : start + 4]
        pair.both(lambda model, rows=rows: model(rows[:, :3], rows[:, 3:]))
    pair.assert_replayed(3)


def test_a_loss_inside_is_kept_and_reported(device):
    pair = Pair(lambda c, x, t: c.head(x, t), device, head=L.Classifier(L.Linear(3, 4)))
    for _ in range(6):
        x, t = pair.device.send((floats(5, 3), np.random.randint(4, size=5).astype("i")))

        def run(model, x=x, t=t):
            reporter = chainer.Reporter()
            reporter.add_observer("main", model.head)
            model.cleargrads()
            with reporter:
                loss = model(x, t)
            assert loss is model.head.loss and sorted(reporter.observation) == ["main/accuracy", "main/loss"]
            loss.backward()
            return reporter.observation, model.head.predictor.W.grad

        pair.both(run)
    pair.assert_replayed(3)


def test_recurrent_state_flows_between_calls(device):
    pair = Pair(lambda c, x: c.out(c.lstm(x)), device, lstm=L.LSTM(3, 4), out=L.Linear(4, 2))
    for _ in range(3):
        xs = pair.device.send([floats(2, 3) for _ in range(4)])

        def run(model, xs=xs):
            model.lstm.reset_state()
            model.cleargrads()
            ys = [model(x) for x in xs]
            total(ys).backward()
            return ys, [param.grad for param in model.params()]

        pair.both(run)
    pair.assert_replayed(8)


def test_double_backprop_repeats_the_noise_and_not_the_statistics(device):
    def body(self, x):
        return F.tanh(F.dropout(self.norm(self.layer(x))))

    pair = Pair(body, device, layer=L.Linear(3, 4), norm=L.BatchNormalization(4))
    for _ in range(5):
        array = pair.device.send(floats(6, 3))

        def run(model, array=array):
            x = chainer.Variable(array)
            model.cleargrads()
            (gx,) = chainer.grad([total(model(x * 2))], [x], enable_double_backprop=True)
            total(gx).backward()
            return gx, x.grad, model.layer.W.grad, model.norm.gamma.grad

        pair.both(run)
    pair.assert_replayed(3)


def test_nested_static_chains(device):
    pair = Pair(lambda c, x: F.sigmoid(c.inner(x)), device, inner=Picklable())
    for _ in range(5):
        pair.step(floats(4, 5))
    assert pair.manager.replays >= 2 and not pair.manager.fallbacks
    assert pair.static.inner.schedule_manager.replays == 0


def test_a_changed_attribute_or_setting_gets_a_new_program(device):
    pair = Pair(lambda c, x: x * c.factor * getattr(chainer.config, "gain", 1), device, factor=2)
    for factor, gain in (2, 1), (3, 1), (3, 5):
        pair.static.factor = pair.plain.factor = factor
        with chainer.using_config("gain", gain):
            for _ in range(3):
                pair.step(floats(3))
    pair.assert_replayed(3)


def test_an_array_from_outside_is_read_afresh(device):
    offset = chainer.get_device(device).send(floats(3))
    pair = Pair(lambda c, x: x + offset, device)
    for _ in range(4):
        pair.step(floats(3))
        offset += 1
    pair.assert_replayed(2)


def test_static_code_runs_in_every_call(device):
    seen = []

    @chainer.static_code
    def log(chain, h, tag):
        chain.count += 1
        seen.append((host(h), tag))

    def body(self, x):
        h = self.layer(x)
        log(self, h, tag="hidden")
        return F.tanh(h)

    pair = Pair(body, device, layer=L.Linear(3, 2), count=0)
    for _ in range(6):
        pair.step(floats(4, 3))
        assert_same(seen[-2][0], seen[-1][0])
    assert pair.static.count == 6 and {tag for _, tag in seen} == {"hidden"}
    pair.assert_replayed(3)


def test_it_can_be_turned_off(device):
    pair = mlp(device, force_test_define_by_run=True)
    for setting in "use_static_graph", "train":
        with chainer.using_config(setting, False):
            for _ in range(4):
                pair.step(floats(4, 3))
    assert pair.static.runs == 8


def test_copies_replay_with_their_own_parameters(device):
    chain = Picklable().to_device(device)
    x = chain.device.send(floats(4, 5))
    for _ in range(3):
        chain(x)
    for other in copy.deepcopy(chain), pickle.loads(pickle.dumps(chain)), chain.copy("init"), chain.copy("share"):
        other.layer.W = chainer.Parameter(other.layer.W.array * 2, name="W")
        for _ in range(3):
            assert_same(other(x), other.plain(x))
        assert other.schedule_manager.replays > 0


def test_dead_work_is_dropped_and_elementwise_work_is_fused(device):
    def body(self, x):
        F.exp(self.unused(x))
        return F.tanh(F.sigmoid(x * 2 + self.bias) * x - 1)

    pair = Pair(body, device, unused=L.Linear(40, 3), bias=chainer.Parameter(floats(40)))
    x = chainer.Variable(pair.device.send(floats(3000, 40)))
    with chainer.no_backprop_mode():
        for _ in range(3):
            pair.both(lambda model: model(x))
    assert "6 kernels in 1 passes" in str(pair.manager)
    for _ in range(3):
        pair.step(floats(3000, 40), loss=F.mean)
    pair.assert_replayed(2)


def test_bad_labels_are_refused_in_a_replay(device):
    pair = Pair(lambda c, x, t: F.softmax_cross_entropy(x, t), device)
    for _ in range(3):
        pair.step(floats(2, 3), np.array([0, 2], "i"))
    with pytest.raises(ValueError, match="label 7"):
        pair.step(floats(2, 3), np.array([0, 7], "i"))
    pair.step(floats(2, 3), np.array([1, 2], "i"))
    pair.assert_replayed(3)


def test_graphs_of_earlier_calls_are_freed(device):
    pair = Pair(lambda c, x, t: c.head(x, t), device, head=L.Classifier(L.Linear(3, 4)))
    t, inputs = pair.device.send(np.zeros(5, "i")), []
    gc.disable()
    try:
        for _ in range(8):
            x = chainer.Variable(pair.device.send(floats(5, 3)))
            inputs.append(weakref.ref(x))
            pair.static(x, t)
        assert [reference() for reference in inputs[:-1]] == [None] * 7
    finally:
        gc.enable()
    pair.assert_replayed(5)


def test_threads_share_a_program(device):
    chain = Picklable().to_device(device)
    xs = chain.device.send([floats(8000, 5) for _ in range(3)])
    for x in xs:
        chain(x)
    results = {}

    def work(i):
        results[i] = [host(chain(xs[i])) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i, x in enumerate(xs):
        assert all(np.array_equal(y, host(chain.plain(x))) for y in results[i])
    assert chain.schedule_manager.replays >= 25
