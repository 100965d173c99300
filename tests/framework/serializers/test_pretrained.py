"""Files with PyTorch's names."""

import contextlib
import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import chainer
import chainer.functions as F
import chainer.links as L
from chainer.serializers import DamagedFileError, load_pretrained, pretrained, save_pretrained
from chainer.serializers.npz import serialize
from chainer.serializers.safetensors import Entries


def network(lazy=False):
    def size(n):
        return None if lazy else n

    return chainer.Sequential(
        L.Convolution2D(size(2), 4, 3, groups=2),
        L.BatchNormalization(size(4), eps=1e-5, axis=(0, 2, 3)),
        F.relu,
        L.Deconvolution2D(size(4), 2, 2, groups=2),
        F.tanh,
        L.Linear(size(4), 4, axis=-1),
        L.LayerNormalization(size(4), 1e-5),
        L.Linear(4, 4, axis=-1),
    )


def state(model):
    return {key: array.tolist() for key, array in serialize(model).items()}


@pytest.fixture
def arrays(tmp_path):
    save_pretrained(tmp_path / "source.safetensors", network())
    return load_file(tmp_path / "source.safetensors")


def write_shards(folder, arrays):
    folder.mkdir()
    places = {key: f"part-{i % 2}.safetensors" for i, key in enumerate(arrays)}
    for name in set(places.values()):
        save_file({key: array for key, array in arrays.items() if places[key] == name}, folder / name)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}, indent=1), "utf-8-sig", newline="\r\n")
    return index


@pytest.mark.parametrize("lazy", [False, True])
def test_both_ways_with_pytorch(device, tmp_path, lazy):
    torch = pytest.importorskip("torch")
    from safetensors import torch as files

    def peer():
        nn = torch.nn
        first = nn.Conv2d(2, 4, 3, groups=2), nn.BatchNorm2d(4), nn.ReLU(), nn.ConvTranspose2d(4, 2, 2, groups=2)
        return nn.Sequential(*first, nn.Tanh(), nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4))

    torch.manual_seed(0)
    theirs, x = peer(), torch.randn(3, 2, 5, 5)
    theirs(x)  # Moves the running statistics.
    expected = theirs.eval()(x).detach().numpy()
    files.save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    with chainer.no_init():
        model = network(lazy).to_device(device)
    report = load_pretrained(tmp_path, model)
    assert (report.missing, report.unused) == ([], [])
    with chainer.using_config("train", False):
        np.testing.assert_allclose(np.asarray(model(device.send(x.numpy()))), expected, atol=1e-4)

    save_pretrained(tmp_path / "new" / "folder", model)
    again = peer()
    again.load_state_dict(files.load_file(tmp_path / "new/folder/model.safetensors"))
    np.testing.assert_array_equal(again.eval()(x).detach().numpy(), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_shards_in_any_float_dtype(device, tmp_path, arrays, dtype):
    stored = {key: array.astype(dtype) for key, array in arrays.items() if array.ndim}
    index = write_shards(tmp_path / "shards", stored)
    for path in index, index.parent:
        model = network(lazy=True).to_device(device)
        load_pretrained(path, model)
        assert model[1].avg_var.dtype == model[5].W.dtype == np.float32
        np.testing.assert_array_equal(np.asarray(model[5].W), stored["5.weight"].astype("f"))


def test_renaming_and_the_report(tmp_path, arrays):
    arrays = {f"net.{key}": array for key, array in arrays.items()} | {"extra": np.ones(1), "mask": np.ones(1, bool)}
    save_file(arrays, path := tmp_path / "file")
    with pytest.raises(KeyError, match=r"'0.weight' is missing.*nearest unused key is 'net.0.weight'"):
        load_pretrained(path, network())
    with pytest.warns(UserWarning, match="nothing was loaded"):
        load_pretrained(path, network(), strict=False)

    def rename(key):
        return None if key.startswith(("net.7", "mask")) else key.removeprefix("net.")

    for how in rename, {key: rename(key) for key in arrays if key != "extra"}:
        model = network()
        head = state(model[7])
        report = load_pretrained(path, model, how, strict=False)
        assert (report.missing, report.unused) == (["7.weight", "7.bias"], ["extra"])
        assert state(model[7]) == head
    with pytest.raises(ValueError, match=r"both 'extra' and 'mask' the name 'same'"):
        load_pretrained(path, model, lambda key: "same")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"7.bias": np.ones(1, "f")}, ValueError, r"'7.bias' has shape \(1,\), but the model's has \(4,\)"),
        ({"5.weight": np.ones((3, 4), "f")}, ValueError, r"'5.weight' has shape \(3, 4\)"),
        ({"3.weight": np.ones((4, 1, 3, 3), "f")}, ValueError, "'3.weight' has shape"),
        ({"0.weight": np.ones((), "f")}, ValueError, "'0.weight' has shape"),
        ({"7.weight": np.ones((4, 4), "i1")}, TypeError, "'7.weight' has dtype I8"),
        ({"7.bias": np.full(4, 1e300)}, ValueError, "'7.bias' holds numbers that are too large for float32"),
        ({"7.bias": None}, KeyError, "'7.bias' is missing"),
    ],
)
def test_a_bad_tensor_changes_nothing(device, tmp_path, arrays, lazy, change, error, message):
    save_file({key: array for key, array in (arrays | change).items() if array is not None}, tmp_path / "bad")
    model = network(lazy).to_device(device)
    before = state(model)
    with pytest.raises(error, match=f"bad: {message}.*nothing was loaded"):
        load_pretrained(tmp_path / "bad", model)
    assert state(model) == before


def test_bad_shards_are_named(tmp_path, arrays):
    index, model = write_shards(tmp_path / "shards", arrays), network()
    before, shard = state(model), index.parent / "part-1.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(DamagedFileError, match=r"part-1\.safetensors"):
        load_pretrained(index, model)
    shard.unlink()
    with pytest.raises(FileNotFoundError, match=r"part-1\.safetensors"):
        load_pretrained(index.parent, model)
    for outside in "../source.safetensors", str(tmp_path / "source.safetensors"):
        index.write_text(json.dumps({"weight_map": dict.fromkeys(arrays, outside)}))
        with pytest.raises(ValueError, match=r"source\.safetensors', which is outside its folder"):
            load_pretrained(index, model)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="no safetensors file"):
        load_pretrained(tmp_path / "empty", model)
    model[7].b.array.flags.writeable = False
    with pytest.raises(ValueError, match=r"'7\.bias' is read-only"):
        load_pretrained(tmp_path / "source.safetensors", model)
    assert state(model) == before


@pytest.mark.parametrize("inputs", [2, None])
def test_tied_weights_need_one_key(device, tmp_path, inputs):
    model = chainer.ChainList(L.Linear(inputs, 2, nobias=True), L.Linear(inputs, 2, nobias=True))
    model[1].W = model[0].W
    model.to_device(device)
    W, path = np.eye(2, dtype="f"), tmp_path / "tied.safetensors"
    save_file({"0.weight": W, "1.weight": 2 * W}, path)
    with pytest.raises(ValueError, match=r"'0\.weight' and '1\.weight' differ"):
        load_pretrained(path, model)
    save_file({"1.weight": W}, path)
    assert load_pretrained(path, model).missing == []
    assert model[0].W is model[1].W
    save_pretrained(path, model)
    assert {key: array.tolist() for key, array in load_file(path).items()} == dict.fromkeys(
        ["0.weight", "1.weight"], W.tolist()
    )
    assert load_pretrained(path, model).unused == []


def test_a_gamma_of_its_own_keeps_its_name(tmp_path):
    block = chainer.Chain(norm=L.LayerNormalization(2))
    block.add_param("gamma", 2, initializer=3)
    save_pretrained(tmp_path, block)
    assert sorted(load_file(tmp_path / "model.safetensors")) == ["gamma", "norm.bias", "norm.weight"]
    save_file({key: np.full(2, 7.0) for key in ("gamma", "norm.gamma", "norm.beta")}, tmp_path / "old")
    load_pretrained(tmp_path / "old", block)
    assert all(param.array.tolist() == [7, 7] for param in block.params())
    with pytest.raises(ValueError, match="'weight' has no values yet"):
        save_pretrained(tmp_path, L.Linear(3))


def test_no_init_draws_nothing_until_a_file_lacks_it(tmp_path, arrays):
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2]
    with chainer.no_init():
        model, given = network(), L.Linear.from_params(np.ones((1, 1)))
    assert (np.random.get_state()[1].tolist(), np.random.get_state()[2]) == before
    assert not model[7].W.array.any() and model[6].gamma.array.all() and given.W.item() == 1
    model[0].W.array[...] = 3
    load_pretrained(tmp_path / "source.safetensors", model, {"0.weight": None, "7.weight": None}, strict=False)
    assert model[7].W.array.all() and (model[0].W.array == 3).all()
    assert L.Linear(2, 2).W.array.all()


def test_it_holds_one_tensor_at_a_time(tmp_path):
    model = chainer.ChainList(*(L.Linear(512, 512, initialW=i) for i in range(8)))
    save_pretrained(tmp_path, model)
    tracemalloc.start()
    load_pretrained(tmp_path, model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * model[0].W.array.nbytes
    assert model[7].W.array.min() == 7


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("kind", ["drawn", "lazy", "undrawn", "bfloat16"])
def test_a_read_that_fails_part_way_changes_nothing(device, tmp_path, arrays, monkeypatch, kind, failure):
    with chainer.no_init() if kind == "undrawn" else contextlib.nullcontext():
        model = network(kind == "lazy").astype("bfloat16" if kind == "bfloat16" else "float32").to_device(device)
    before, read = state(model), Entries.__getitem__

    def failing(entries, key):
        if key == "7.bias":
            raise failure
        return read(entries, key)

    with monkeypatch.context() as patch:
        patch.setattr(Entries, "__getitem__", failing)
        patch.setattr(pretrained, "_KEPT_IN_MEMORY", 100)
        with pytest.raises(failure):
            load_pretrained(tmp_path / "source.safetensors", model)
    assert state(model) == before
    load_pretrained(tmp_path / "source.safetensors", model, {"0.weight": None}, strict=False)
    assert kind == "lazy" or np.array(model[0].W).any()


@pytest.mark.parametrize("use_gamma", [False, True])
def test_what_a_hook_adds_to_a_lazy_link(device, tmp_path, use_gamma):
    def make():
        link = L.Linear(4).add_hook(chainer.link_hooks.SpectralNormalization(use_gamma=use_gamma))
        return chainer.Sequential(link).to_device(device)

    source, model = make(), make()
    source(device.send(np.ones((2, 3), "f")))
    save_pretrained(tmp_path / "good", source)
    arrays = load_file(tmp_path / "good/model.safetensors")
    save_file(arrays | {"0.W_u": np.ones(5, "f")}, tmp_path / "bad.safetensors")
    with pytest.raises(ValueError, match=r"'0.W_u' has shape \(5,\).*nothing was loaded"):
        load_pretrained(tmp_path / "bad.safetensors", model)
    assert state(model) == state(make())
    assert load_pretrained(tmp_path / "good", model).unused == []
    assert state(model) == state(source)


@pytest.mark.parametrize("inputs", [3, None])
def test_an_lstm_under_no_init(device, tmp_path, inputs):
    source = L.LSTM(3, 50)
    save_pretrained(tmp_path, source)
    position = np.random.get_state()[2]
    with chainer.no_init():
        model = L.LSTM(inputs, 50).to_device(device)
    assert np.random.get_state()[2] == position and not np.array(model.lateral.W).any()
    load_pretrained(tmp_path, model, {"lateral.weight": None, "upward.bias": None}, strict=False)
    assert state(model.upward) == state(source.upward)
    assert abs(np.array(model.lateral.W).std() * 50**0.5 - 1) < 0.05


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (lambda: L.Linear(2), ["bias", "weight"]),
        (lambda: chainer.Sequential(F.relu, L.Linear(2, nobias=True)), ["1.weight"]),
        (lambda: L.LoRA(L.Linear(2, nobias=True), 1), ["lora_A.weight", "lora_B.weight", "weight"]),
    ],
)
def test_an_ensemble_has_the_keys_of_its_link(device, tmp_path, make, keys):
    source, model = (L.Ensemble(make(), 4).to_device(device) for _ in range(2))
    source(device.send(np.ones((5, 3), "f")))
    save_pretrained(tmp_path, source)
    assert sorted(load_file(tmp_path / "model.safetensors")) == keys
    load_pretrained(tmp_path, model)
    assert state(model) == state(source)
