"""What the recorded results do not cover: new links, state, corrected behaviour and errors."""

import importlib

import numpy as np
import pytest
from PIL import Image

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import link_hooks, serializers
from chainer.backends.cuda import to_cpu
from chainer.links.retired import CaffeFunction
from chainer.links.vision import googlenet, resnet, vgg


def randn(*shape):
    return np.random.randn(*shape).astype("f")


def close(actual, expected):
    np.testing.assert_allclose(to_cpu(chainer.as_array(actual)), to_cpu(chainer.as_array(expected)), 1e-4, 1e-5)


def randomized(link):
    for param in link.params():
        param.array[...] = randn(*param.shape)
    return link


@pytest.mark.parametrize("kind", ["self", "causal", "masked memory"])
def test_multi_head_attention(device, kind):
    x = randn(2, 3, 4)
    memory = randn(2, 5, 6) if kind == "masked memory" else x
    link = randomized(L.MultiHeadAttention(4, 2, memory.shape[2]))
    allowed = np.ones((2, 1, 3, memory.shape[1]), bool)
    options = {}
    if kind == "causal":
        allowed, options = np.tril(allowed), {"causal": True}
    elif kind == "masked memory":
        allowed[0, :, :, 3:] = False
        options = {"memory": device.send(memory), "mask": device.send(allowed[:, :, :1])}

    def project(layer, value):
        return value @ layer.W.array.T + layer.b.array

    q, k, v = (
        project(*pair).reshape(2, -1, 2, 2) for pair in [(link.query, x), (link.key, memory), (link.value, memory)]
    )
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k).astype("d") / np.sqrt(2)) * allowed
    attended = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)
    expected = project(link.output, attended.reshape(x.shape))
    close(link.to_device(device)(device.send(x), **options), expected)


@pytest.mark.parametrize(
    ("kind", "axes", "shape"),
    [
        (L.LayerNormalization, (3,), (5,)),
        (L.RMSNormalization, (3,), (5,)),
        (L.InstanceNormalization, (2, 3), (3, 1, 1)),
    ],
)
def test_normalizations_of_any_rank(device, kind, axes, shape):
    x, gamma = randn(2, 3, 4, 5), randn(*shape)
    centred = x if kind is L.RMSNormalization else x - x.mean(axes, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(axes, keepdims=True) + 0.1) * gamma
    close(kind(eps=0.1, initial_gamma=gamma.ravel()).to_device(device)(device.send(x)), expected)


@pytest.mark.parametrize("kind", [L.Convolution1D, L.Convolution2D, L.Convolution3D, L.DepthwiseConvolution2D])
def test_same_padding(kind):
    x = randn(1, 2, *(5, 6, 4)[: int(kind.__name__[-2])])
    link = kind(None, 2, 3, pad="same")
    y = link(x)
    link.pad = 1
    close(y, link(x))


def test_from_params():
    W, b = chainer.Variable(randn(4, 3, 2, 2)), randn(4)
    x = randn(1, 6, 3, 3)
    for kind in L.Convolution2D, L.ConvolutionND:
        close(kind.from_params(W, b, pad=1, groups=2)(x), F.convolution_2d(x, W, b, pad=1, groups=2))
    assert L.Convolution1D.from_params(W[..., 0], nobias=True).b is None
    close(L.Linear.from_params(W[:, :, 0, 0], b).b, b)
    close(L.EmbedID.from_params(W[:, :, 0, 0]).W, W[:, :, 0, 0])
    with pytest.raises(ValueError, match="4 outputs"):
        L.Convolution2D.from_params(W, b[:3])


def test_normalization_is_float32_under_mixed16(device):
    shared = chainer.initializers.One()
    with chainer.using_config("dtype", chainer.mixed16):
        model = chainer.Sequential(
            L.Linear(2, 2), L.BatchNormalization(2, initial_gamma=shared), L.GroupNormalization(1)
        )
    assert model.to_device(device)(device.send(randn(3, 2).astype("e"))).dtype == "e"
    assert [param.dtype.char for param in model.params()] == list("eeffff") and shared.dtype is None


def test_finetuning_averages_the_batches(device):
    link, batches = L.BatchNormalization(2).to_device(device), randn(3, 4, 2)
    link(device.send(batches[0] + 9), finetune=True)
    link.start_finetuning()
    for batch in batches:
        link(device.send(batch), finetune=True)
    close(link.avg_mean, batches.mean((0, 1)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: L.BatchNormalization(2),
        lambda: L.BatchRenormalization(2, 3, 5),
        lambda: L.DecorrelatedBatchNormalization(2, 1),
        lambda: L.Linear(2, 2).add_hook(link_hooks.SpectralNormalization()),
    ],
)
def test_recomputing_repeats_the_call_exactly(make):
    plain, data, weights = make(), randn(5, 2) + 2, randn(5, 2)
    forgetful = plain.copy("copy")
    x1, x2 = chainer.Variable(data), chainer.Variable(data)
    for link, y in (plain, plain(x1)), (forgetful, F.forget(forgetful, x2)):
        link.cleargrads()
        F.sum(y**2 * weights).backward()
    close(x2.grad, x1.grad)
    for name in plain._persistent:
        np.testing.assert_allclose(getattr(forgetful, name), getattr(plain, name), 1e-6)


def test_decorrelation_loads_the_format_of_chainer_6(device, tmp_path):
    np.savez(tmp_path / "old.npz", avg_mean=np.array([1, 2], "f"), avg_projection=np.ones((2, 2), "f"), N=3)
    link = L.DecorrelatedBatchNormalization(4, 2).to_device(device)
    with pytest.warns(UserWarning, match="all groups"):
        serializers.load_npz(tmp_path / "old.npz", link)
    assert (link.avg_mean.tolist(), link.avg_projection.shape, link.N) == ([[1, 2], [1, 2]], (2, 2, 2), 3)


@pytest.mark.parametrize("kind", [L.LSTM, L.GRU, L.StatefulMGU, L.StatefulPeepholeLSTM, L.StatefulZoneoutLSTM])
def test_state_moves_resets_and_can_be_set(device, kind):
    link, x = kind(2, 3), randn(4, 2)
    with chainer.no_backprop_mode(), chainer.using_config("train", False):
        first = link(x).array
        state = [chainer.Variable(getattr(link, name).array) for name in link._state_names_]
        second = link.copy("copy")(x)
        close(link.to_device(device)(device.send(x)), second)
        link.reset_state()
        close(link(device.send(x)), first)
        link.set_state(*state)
        close(link(device.send(x)), second)


def test_a_repeated_lstm_is_initialized_like_the_first():
    for lstm in L.LSTM(2, 3).repeat(2):
        assert lstm.lateral.W.array.all() and lstm.upward.b.array.tolist() == [0, 0, 1, 0] * 3


@pytest.mark.parametrize("mode", ["share", "copy"])
def test_a_copied_stack_uses_its_own_parameters(mode):
    original = L.NStepGRU(1, None, 2, 0)
    original(None, [randn(2, 3)])
    original.cleargrads()
    other = original.copy(mode)
    F.sum(other(None, [randn(2, 3)])[0]).backward()
    assert other[0].w0.grad.any() and original[0].w0.grad is None


def test_crf_answers_in_the_callers_order(device):
    link = randomized(L.CRF1d(3)).to_device(device)
    xs = [device.send(randn(n, 3)) for n in (1, 3, 2)]
    ys = [device.send(np.random.randint(0, 3, n).astype("i")) for n in (1, 3, 2)]
    close(link(xs, ys, "no", transpose=True), F.stack([link([x], [y], transpose=True) for x, y in zip(xs, ys)]))
    close(link.argmax(xs, transpose=True)[0], F.concat([link.argmax([x], transpose=True)[0] for x in xs], 0))


def test_hierarchical_softmax_is_a_distribution(device):
    tree = L.BinaryHierarchicalSoftmax.create_huffman_tree({0: 8, 1: 6, 2: 5, 3: 4, 4: 3})
    assert tree == ((2, 1), ((4, 3), 0))
    link, x = L.BinaryHierarchicalSoftmax(2, tree).to_device(device), device.send(randn(1, 2))
    assert sum(np.exp(-link(x, device.send(np.array([t], "i"))).item()) for t in range(5)) == pytest.approx(1)


def test_classifier_finds_its_labels_and_reports():
    x, t = randn(4, 3), np.array([0, 1, 2, 0], "i")
    link, reporter, observation = L.Classifier(F.identity, label_key="t"), chainer.Reporter(), {}
    reporter.add_observer("main", link)
    with reporter.scope(observation):
        close(link(x, t=t), F.softmax_cross_entropy(x, t))
    assert observation["main/accuracy"].item() == link.accuracy.item() == np.mean(x.argmax(1) == t)
    link.label_key, link.compute_accuracy = 0, False
    close(link(t, x), observation["main/loss"])
    assert link.accuracy is None


def test_spectral_normalization_converges(device):
    hook = link_hooks.SpectralNormalization(50, use_gamma=True)
    link = L.Linear(None, 3, nobias=True).to_device(device).add_hook(hook)
    y = link(device.send(np.eye(4, dtype="f").reshape(4, 2, 2)))
    close(y, link.W.T)
    assert link.gamma.item() == pytest.approx(np.linalg.norm(to_cpu(link.W.array), 2))
    link.delete_hook(hook.name)
    assert (link._params, link._persistent) == ({"W"}, set())


def test_weight_hooks_stack_and_put_the_parameter_back():
    link = L.Linear(4, 3, nobias=True)
    W = link.W
    link.add_hook(link_hooks.WeightStandardization()).add_hook(link_hooks.SpectralNormalization(50))
    used = link(np.eye(4, dtype="f")).array
    assert link.W is W and abs(used.mean(0)).max() < 1e-6 and np.linalg.norm(used, 2) == pytest.approx(1, 1e-4)
    with pytest.raises(chainer.utils.type_check.InvalidType):
        link(randn(1, 5))
    assert link.W is W


def test_the_timer_counts_nested_calls_once(monkeypatch, capsys):
    monkeypatch.setattr("time.perf_counter", iter(np.arange(99) * 0.002).__next__)
    with link_hooks.TimerHook() as hook:
        L.Linear(1, 1).repeat(2)(randn(1, 1))
    hook.print_report()
    assert hook.total_time() == pytest.approx(0.01)
    assert capsys.readouterr().out.splitlines() == [
        "  LinkName  ElapsedTime  Occurrence",
        "    Linear       4.00ms           2",
        "Sequential      10.00ms           1",
    ]


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: L.Convolution2D(3, 4, 1, groups=2), ValueError),
        (lambda: L.Convolution2D(1, 1, 1, deterministic=True), ValueError),
        (lambda: L.Convolution2D(1, 1, 1, unknown=True), TypeError),
        (lambda: L.Convolution2D(1, 1)(randn(3, 5, 5)), chainer.utils.type_check.InvalidType),
        (lambda: L.BatchNormalization(), RuntimeError),
        (lambda: L.BatchNormalization(1)(randn(2, 1), test=True), ValueError),
        (lambda: L.GroupNormalization(1)(randn(2)), ValueError),
        (lambda: L.MultiHeadAttention(5, 2), ValueError),
        (lambda: L.MultiHeadAttention(4, 2)(randn(3, 4)), ValueError),
        (lambda: L.Bias()(randn(1, 1)), ValueError),
        (lambda: L.Scale(bias_term=True), ValueError),
        (lambda: L.Bilinear(1, 2, 3, initialW=randn(2, 3)), AssertionError),
        (lambda: L.Maxout(1, 2, 3, initialW=randn(6, 1)), ValueError),
        (lambda: L.GRU(1, 1)(randn(1, 1), randn(1, 1)), ValueError),
        (lambda: list(map(L.LSTM(1, 1), [randn(1, 1), randn(2, 1)])), TypeError),
        (lambda: L.ChildSumTreeLSTM(1, 1)(None, None, None), ValueError),
        (lambda: L.NStepGRU(1, 1, 1, 0)(None, randn(2, 2, 1)), TypeError),
        (lambda: L.NStepGRU(1, 1, 1, 0)(None, [randn(2, 1), randn(0, 1)]), ValueError),
        (lambda: L.BinaryHierarchicalSoftmax(1, (0, 1, 2)), ValueError),
        (lambda: L.BinaryHierarchicalSoftmax(1, (0, 2))(randn(1, 1), np.ones(1, "i")), ValueError),
        (lambda: L.Classifier(abs, label_key=2)(1, 2), ValueError),
        (lambda: L.Linear(1, 1).add_hook(link_hooks.WeightStandardization(weight_name="V")), ValueError),
        (lambda: link_hooks.SpectralNormalization().__enter__(), NotImplementedError),
    ],
)
def test_misuse(misuse, error):
    with pytest.raises(error):
        misuse()


@pytest.mark.parametrize("use", [L.TheanoFunction, CaffeFunction, L.GoogLeNet.convert_caffemodel_to_npz])
def test_retired(use):
    with pytest.raises(RuntimeError, match="retired"):
        use("model")


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (L.ResNet50Layers, 25_557_096),
        (L.ResNet101Layers, 44_549_224),
        (L.VGG16Layers, 138_357_544),
        (L.VGG19Layers, 143_667_240),
        (L.GoogLeNet, 13_378_280),
    ],
)
def test_the_size_of_each_image_classifier(monkeypatch, kind, count):
    # Untouched memory costs nothing, and filling it would take seconds.
    monkeypatch.setattr(chainer.Initializer, "_fill", lambda *_: None)
    monkeypatch.setattr(np.random, "normal", lambda **_: 0)
    assert kind(None).count_params() == count


def test_googlenet_loads_from_the_cache_and_predicts(tmp_path, monkeypatch):
    monkeypatch.setattr("chainer.links.vision._base.get_dataset_root", lambda: tmp_path)
    with pytest.raises(FileNotFoundError, match="retired"):
        L.GoogLeNet()
    original = L.GoogLeNet(None)
    (tmp_path / "pfnet/chainer/models").mkdir(parents=True)
    serializers.save_npz(tmp_path / "pfnet/chainer/models/bvlc_googlenet.npz", original, compression=False)
    model, image = L.GoogLeNet(), np.random.randint(0, 256, (256, 256, 3))
    with chainer.using_config("train", False):
        outputs = original.extract([image[16:240, 16:240]], ["prob", "loss1_fc2", "pool5"])
    assert {name: y.shape for name, y in outputs.items()} == {
        "pool5": (1, 1024, 1, 1), "prob": (1, 1000), "loss1_fc2": (1, 1000)
    }  # fmt: skip
    close(model.predict([image], oversample=False), outputs["prob"])
    with pytest.raises(ValueError, match="inception_3a"):
        model(randn(1, 3, 8, 8), layers=["typo"])


def test_a_residual_block_halves_the_image():
    block = resnet.BuildingBlock(3, 4, 2, 8, stride=2)
    assert block(randn(2, 4, 6, 6)).shape == (2, 8, 3, 3) and block._children == {"a", "b1", "b2"}


@pytest.mark.parametrize(("module", "mean"), [(resnet, 103.063), (vgg, 103.939), (googlenet, 104)])
def test_preparing_images(module, mean):
    pixels = np.full((4, 5, 3), [10, 20, 30], np.uint8)
    for image in pixels, pixels.transpose(2, 0, 1), Image.fromarray(pixels), pixels[:, :, 2]:
        prepared = module.prepare(image, (7, 6))
        assert prepared.shape == (3, 6, 7) and prepared.dtype == "f"
        np.testing.assert_allclose(prepared[0], 30 - mean, 1e-6)


@pytest.mark.parametrize("in_size", [2, None])
def test_maxout_shows_plain_functions_the_pool_axis(in_size):
    def by_pool(array):
        array.swapaxes(1, -1)[...] = np.arange(4)

    link = L.Maxout(in_size, 3, 4, initialW=by_pool, initial_bias=by_pool)
    assert link(np.ones((1, 2), "f")).array.tolist() == [[9, 9, 9]]
    assert link.linear.b.array.tolist() == [0, 1, 2, 3] * 3


def test_a_links_dtype_is_not_written_into_a_plain_initializer():
    def fill(array):
        array[...] = 2

    assert L.BatchNormalization(2, initial_gamma=fill, dtype="e").gamma.dtype == "e" and not hasattr(fill, "dtype")


@pytest.mark.parametrize("name", ["resnet", "vgg", "googlenet"])
def test_vision_modules_say_whether_pillow_is_there(name):
    assert importlib.import_module(f"chainer.links.model.vision.{name}").available is True
