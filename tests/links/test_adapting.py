"""LoRA, replacing links, and the layers of published transformers."""

import copy

import numpy as np
import pytest
from safetensors.numpy import load_file

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import link_hooks, optimizers, serializers


def normal(*shape):
    return np.random.randn(*shape).astype("f")


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), atol=2e-5)


@pytest.mark.parametrize("inputs", [4, None])
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 4), 1), ((2, 2, 2), 1), ((2, 3, 4), -1), ((4,), -1), ((3, 1, 2, 2), -2)]
)
def test_lora_trains_its_correction_and_merges(device, inputs, shape, axis):
    base, x = L.Linear(inputs, 5, initial_bias=1, axis=axis).to_device(device), normal(*shape)
    layer, given = L.LoRA(base, 2, alpha=6), device.send(x)
    assert_close(layer(given), base(given))
    W = np.array(base.W)
    optimizer = optimizers.SGD(0.01).setup(layer)
    for _ in range(2):
        optimizer.update(lambda: F.sum(layer(given) ** 2))
    correction = 3 * np.array(layer.B) @ np.array(layer.A)
    assert correction.all() and base.W.grad is None and base.b.grad is None
    expected = x.reshape(*shape[:axis], 4) @ (W + correction).T + 1
    assert_close(layer(given), expected)
    for _ in range(2):
        assert layer.merge() is base
        assert_close(base(given), expected)
        assert_close(layer(given), expected)


def test_merging_leaves_a_tied_weight_alone():
    embed, head = L.EmbedID(3, 2), L.Linear(2, 3)
    head.W = embed.W
    before, layer = np.array(embed.W), L.LoRA(head, 1)
    layer.B.array[...] = 1
    assert (layer.merge().W.array != before).all() and (embed.W.array == before).all()
    with pytest.raises(ValueError, match="hook"):
        L.LoRA(L.Linear(2, 2).add_hook(link_hooks.SpectralNormalization()), 1).merge()
    with pytest.raises(ValueError, match="rank"):
        L.LoRA(head, 0)


def blocks():
    return chainer.Sequential(*(L.MultiHeadAttention(4, 2) for _ in range(2)), F.relu, L.Linear(4, 2, axis=-1))


def test_adapters_are_saved_alone_and_the_base_keeps_its_keys(device, tmp_path):
    models, x = [blocks().to_device(device).freeze() for _ in range(2)], device.send(normal(1, 3, 4))
    serializers.save_pretrained(tmp_path / "base", models[0])
    for model in models:
        assert model.replace_links(["*/query", "1"], lambda link: L.LoRA(link, 2)) == ["/0/query", "/1", "/2/query"]
    optimizers.SGD(1).setup(models[0]).update(lambda: F.sum(models[0](x)))
    serializers.save_pretrained(tmp_path / "adapters", models[0], only_trainable=True)
    keys = [f"{layer}.lora_{factor}.weight" for layer in ("0.query", "1.query", "3") for factor in "AB"]
    assert sorted(load_file(tmp_path / "adapters/model.safetensors")) == keys

    assert serializers.load_pretrained(tmp_path / "base", models[1], strict=False).missing == keys
    serializers.load_pretrained(tmp_path / "adapters", models[1], only_trainable=True)
    assert_close(models[1](x), models[0](x))
    models[1].replace_links(L.LoRA, L.LoRA.merge)
    assert_close(models[1](x), models[0](x))
    assert [(path, link.name) for path, link in models[1].namedlinks()] == [
        (path, link.name) for path, link in blocks().namedlinks()
    ]


def test_replacing_is_all_or_nothing_and_keeps_ties():
    shared = L.Linear(2, 2)
    model = chainer.Chain(a=shared, b=chainer.ChainList(shared), c=L.EmbedID(2, 2))
    name = shared.name
    with pytest.raises(TypeError, match="not a EmbedID"):
        model.replace_links(["a", "c"], lambda link: L.LoRA(link, 1))
    with pytest.raises(ValueError, match="matches 'd'"):
        model.replace_links(["a", "d"], lambda link: L.LoRA(link, 1))
    assert model.a is shared and shared.W.requires_grad and shared.name == name
    model.replace_links(L.Linear, lambda link: L.LoRA(link, 1))
    assert model.a is model.b[0] and model.a.base is shared


def test_a_link_may_replace_none():
    model = chainer.Chain()
    model.first = model.second = None
    with model.init_scope():
        model.first = L.Linear(1, 1)
        with pytest.raises(AttributeError, match="already has"):
            model.first = L.Linear(1, 1)
    model.add_link("second", L.Linear(1, 1))
    assert [child.name for child in model.children()] == ["first", "second"]


def test_a_weight_hook_sizes_a_linear_by_its_axis():
    link = L.Linear(2, axis=-1).add_hook(link_hooks.SpectralNormalization())
    assert link(normal(2, 3, 4)).shape == (2, 3, 2)


@pytest.mark.parametrize(("gamma", "beta"), [(False, False), (False, True), (True, False)])
def test_normalization_without_gamma_or_beta(device, gamma, beta):
    x, options = normal(2, 4, 3), {"eps": 1e-9, "initial_gamma": 2, "use_gamma": gamma}
    shift = {"initial_beta": 1, "use_beta": beta}
    for link, axes in [
        (L.LayerNormalization(**options, **shift), 2),
        (L.InstanceNormalization(**options, **shift), 2),
        (L.GroupNormalization(1, **options, **shift), (1, 2)),
    ]:
        standard = (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)
        assert_close(link.to_device(device)(device.send(x)), standard * (1 + gamma) + beta)
        assert len(list(link.params())) == gamma + beta
    link = L.RMSNormalization(**options).to_device(device)
    assert_close(link(device.send(x)), x / np.sqrt((x * x).mean(2, keepdims=True)) * (1 + gamma))


def test_grouped_heads_are_repeated_heads(device):
    grouped, plain = (
        L.MultiHeadAttention(8, 4, nobias=True, n_kv_heads=2, dropout=0.5),
        L.MultiHeadAttention(8, 4, nobias=True),
    )
    for name in "query", "key", "value", "output":
        W = grouped[name].W.array
        plain[name].W.array[...] = W if len(W) == 8 else W.reshape(2, 2, 8).repeat(2, 0).reshape(8, 8)
    x = device.send(normal(2, 5, 8))
    expected = plain.to_device(device)(x)
    assert abs(np.asarray(grouped.to_device(device)(x) - expected)).max() > 0.1
    with chainer.using_config("train", False):
        assert_close(grouped(x), expected)


@pytest.mark.parametrize("backprop", [False, True])
def test_a_cache_gives_the_outputs_and_gradients_of_one_call(device, backprop):
    link, x = L.MultiHeadAttention(8, 4, n_kv_heads=2).to_device(device), device.send(normal(2, 12, 8))
    whole, cache = link(x, causal=True), L.KeyValueCache(1)
    with chainer.using_config("enable_backprop", backprop):
        pieces = F.concat([link(x[:, a:b], causal=True, cache=cache) for a, b in [(0, 2), (2, 3), (3, 11), (11, 12)]])
    assert_close(pieces, whole)
    if backprop:
        assert_close(*(chainer.grad([F.sum(y**2)], [link.key.W])[0] / 10 for y in (pieces, whole)))


def test_a_cache_keeps_a_memory(device):
    link, cache = L.MultiHeadAttention(4, 2).to_device(device), L.KeyValueCache()
    x, memory = device.send([normal(1, 2, 4), normal(1, 5, 4)])
    assert_close(F.concat([link(x[:, i : i + 1], memory, cache=cache) for i in range(2)]), link(x, memory))
    assert len(cache) == 5


def test_a_cache_grows_in_place_and_copies_part_ways():
    cache, token = L.KeyValueCache(), np.ones((1, 1, 2), "f")
    first, _ = cache.append(token, token)
    other = copy.copy(cache)
    second, _ = cache.append(2 * token, token)
    other.append(3 * token, token)
    assert np.shares_memory(first.array, second.array)
    assert (second.array[0, :, 0].tolist(), other.keys.array[0, :, 0].tolist()) == ([1, 2], [1, 3])
    with pytest.raises(ValueError, match="cannot be followed"):
        cache.append(token, np.ones((1, 1, 1), "f"))
    assert len(cache) == 2
