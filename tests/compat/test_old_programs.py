"""What programs written for Chainer do beyond its documented interface."""

import copy
import io

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import Variable, training
from chainer.training import extensions

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype("f")


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_numpy_sums_and_products_of_variables_stay_in_the_graph(device):
    x = Variable(chainer.get_device(device).send(np.float32([2, 3])))
    for reduce, value, gradient in [
        (lambda: np.sum([x[0] * 2, x[1]]), 7, [2, 1]),
        (lambda: np.prod([x[0], x[1]]), 6, [3, 2]),
        (lambda: np.sum([x, x * x]), 18, [5, 7]),
        (lambda: np.sum(x), 5, [1, 1]),
    ]:
        x.cleargrad()
        y = reduce()
        y.backward()
        assert (y.item(), x.grad.tolist()) == (value, gradient)
    assert np.asarray(x[0]).dtype == np.float32


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_a_subclass_of_a_built_in_node_runs_its_own_forward(device):
    class Doubled(F.activation.relu.ReLU):
        def forward_cpu(self, inputs):
            return (super().forward_cpu(inputs)[0] * 2,)

    class WithBackward(Doubled):
        def backward(self, indexes, gys):
            return (gys[0] * self.get_retained_outputs()[0],)

    x = Variable(chainer.get_device(device).send(np.float32([-1, 3])))
    (y,) = WithBackward().apply([x])
    F.sum(y).backward()
    assert y.array.tolist() == x.grad.tolist() == [0, 6]
    with pytest.raises(NotImplementedError, match="must define backward"):
        F.sum(Doubled().apply([x])[0]).backward()


def test_nodes_are_constructed_with_chainers_arguments():
    x, W, gamma = normal(2, 2, 6, 6), normal(2, 2, 3, 3), normal(2)
    pooling, connection = F.pooling, F.connection
    mean, expected_mean = np.zeros(2, "f"), np.zeros(2, "f")
    for node, inputs, expected in [
        (connection.convolution_nd.ConvolutionND(2, 1), [x, W], F.convolution_nd(x, W)),
        (connection.deconvolution_nd.DeconvolutionND(2, 3, pad=1), [x, W], F.deconvolution_nd(x, W, None, 3, 1)),
        (pooling.max_pooling_nd.MaxPoolingND(2, 3), [x], F.max_pooling_nd(x, 3)),
        (pooling.average_pooling_nd.AveragePoolingND(ndim=2, ksize=3), [x], F.average_pooling_nd(x, 3)),
        (pooling.average_pooling_2d.AveragePooling2D(3, 1, 0, False), [x], F.average_pooling_2d(x, 3, 1)),
        (pooling.unpooling_nd.UnpoolingND(2, 3), [x], F.unpooling_nd(x, 3)),
        (F.noise.dropout.Dropout(dropout_ratio=0.5, mask=x), [x], Variable(x * x)),
        (
            F.normalization.batch_normalization.BatchNormalization(0.1, mean, np.ones(2, "f"), 0.5),
            [x, gamma, gamma],
            F.batch_normalization(x, gamma, gamma, eps=0.1, running_mean=expected_mean, decay=0.5),
        ),
    ]:
        np.testing.assert_array_equal(node.apply(inputs)[0].array, expected.array, node.label)
    np.testing.assert_array_equal(mean, expected_mean)


def test_helpers_of_the_old_function_modules():
    from chainer.functions.activation.log_softmax import _log_softmax
    from chainer.functions.evaluation.classification_summary import fbeta_score
    from chainer.functions.math import basic_math
    from chainer.functions.math.matmul import _matmul
    from chainer.functions.rnn.lstm import _extract_gates, _sigmoid

    a = normal(2, 8)
    np.testing.assert_allclose(np.exp(_log_softmax(a)), np.exp(a) / np.exp(a).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(_sigmoid(a), 1 / (1 + np.exp(-a)), 1e-5)
    np.testing.assert_allclose(_matmul(a, a[:1], transb=True, transout=True), a[:1] @ a.T, 1e-5)
    _extract_gates(a)[1][...] = 0
    assert np.flatnonzero(a[0] == 0).tolist() == [1, 5]

    x = Variable(np.array(3.0))
    results = {"sub": 1, "rsub": -1, "mul": 6, "div": 1.5, "rdiv": 2 / 3, "floordiv": 1, "pow": 9, "rpow": 8}
    assert {name: getattr(basic_math, name)(x, 2).item() for name in results} == pytest.approx(results)
    score, support = fbeta_score(np.float32([[1, 0], [1, 0], [0, 1]]), np.int32([0, 1, 1]), beta=2)
    np.testing.assert_allclose(score.array, [5 / 6, 5 / 9])
    assert support.array.tolist() == [1, 2]


def test_helpers_of_the_other_old_modules(tmp_path):
    from PIL import Image

    from chainer.datasets.image_dataset import _postprocess_image, _read_image_as_array
    from chainer.links.connection.convolution_2d import _pair
    from chainer.links.rnn.n_step_rnn import argsort_list_descent, permutate_list
    from chainer.training.updater import ParallelUpdater

    assert ParallelUpdater is chainer.training.updaters.ParallelUpdater
    assert (_pair(2), _pair(np.int64(2)), _pair((1, 2))) == ((2, 2), (2, 2), (1, 2))
    words = ["a", "bbb", "cc", "ddd"]
    order = argsort_list_descent(words)
    assert permutate_list(words, order, inv=False) == ["bbb", "ddd", "cc", "a"]
    assert permutate_list(["bbb", "ddd", "cc", "a"], order, inv=True) == words

    Image.new("RGB", (4, 2), (1, 2, 3)).save(tmp_path / "a.png")
    pixels = _read_image_as_array(tmp_path / "a.png", np.float32)
    assert pixels.shape == (2, 4, 3)
    assert _postprocess_image(pixels)[:, 0, 0].tolist() == [1, 2, 3]


def test_replacing_the_weights_of_a_recurrent_stack():
    """As weight dropout does."""
    link, xs = L.NStepRNNTanh(1, 3, 2, 0), [normal(1, 3)]
    w = link[0].w0

    link.ws[0][0] = w * 2
    np.testing.assert_allclose(link(None, xs)[1][0].array, np.tanh(2 * xs[0] @ w.array.T), 1e-5)
    link.ws = [[w * 3, link[0].w1]]
    link.cleargrads()
    y = link(None, xs)[1][0]
    F.sum(y).backward()
    np.testing.assert_allclose(w.grad, 3 * (1 - y.array.T**2) * xs[0], 1e-4)

    link[0].w0 = chainer.Parameter(normal(2, 3))
    for other in link, link.copy(), link.copy("copy"), copy.deepcopy(link):
        assert other.ws[0][0] is other[0].w0


def test_subclasses_of_extensions_use_their_old_private_methods(tmp_path):
    class Harmonic(extensions.ExponentialShift):
        def __call__(self, trainer):
            self._t += 1
            self._update_value(self._get_optimizer(trainer), self._init / (1 + self._t))

    class Terse(extensions.PrintReport):
        def _print(self, observation):
            self._out.write(f"[{observation['lr']}]")

    class Never(training.triggers.MinValueTrigger):
        def __call__(self, trainer):
            self._init_summary()
            return False

    link, out = L.Linear(2, 1), io.StringIO()
    iterator = chainer.iterators.SerialIterator(normal(2, 2), 2)
    updater = training.StandardUpdater(
        iterator, chainer.optimizers.SGD(6).setup(link), loss_func=lambda x: link(x).sum()
    )
    trainer = training.Trainer(updater, (3, "epoch"), tmp_path)
    for extension in extensions.observe_lr(), Harmonic("lr", 1), extensions.LogReport(), Terse(["lr"], out=out):
        trainer.extend(extension)
    trainer.extend(extensions.snapshot(), trigger=Never("lr"))
    trainer.run()
    assert out.getvalue().split() == ["lr", "[6.0][3.0][2.0]"]
