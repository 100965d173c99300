"""Files as disks and other programs present them, and loads that fail half way."""

import collections
import io
import json
import os
import random
import resource
import signal
import stat
import struct
import tempfile
import types

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from arrays import host, link_of
from isolated import isolated

import chainer
import chainer.links as L
from chainer import serializers


@pytest.fixture(params=["npz", "hdf5", "safetensors"])
def save_and_load(request):
    return getattr(serializers, f"save_{request.param}"), getattr(serializers, f"load_{request.param}")


def test_a_read_only_array_undoes_the_load(tmp_path, save_and_load, device):
    save, load = save_and_load
    source, model = (chainer.ChainList(L.Linear(3, 3), L.EmbedID(5, 3)) for _ in range(2))
    save(tmp_path / "f", source)
    model[1].W.array.flags.writeable = False
    before = host(model.to_device(device)[0].W)
    with pytest.raises(ValueError, match=r"'1/W' cannot be written .* nothing was loaded"):
        load(tmp_path / "f", model)
    np.testing.assert_array_equal(host(model[0].W), before)


class Slotted:
    __slots__ = "count", "history", "holder", "late", "rng"

    def __init__(self):
        self.count, self.history, self.rng = 0, collections.deque([0]), random.Random(0)
        self.holder = types.SimpleNamespace(count=0)

    def serialize(self, serializer):
        self.late = self.count = self.holder.count = serializer("count", self.count)
        self.history.append(self.count)
        self.rng.seed(self.count)
        raise KeyboardInterrupt


def test_state_outside_a_dict_is_undone(tmp_path):
    serializers.save_npz(tmp_path / "f", {"count": 5})
    target = Slotted()
    with pytest.raises(KeyboardInterrupt):
        serializers.load_npz(tmp_path / "f", target)
    assert (target.count, target.holder.count, list(target.history), hasattr(target, "late")) == (0, 0, [0], False)
    assert target.rng.random() == random.Random(0).random()


@isolated
def test_hdf5_on_a_full_disk(tmp_path):
    model = chainer.Sequential(L.Linear(3, 300), L.BatchNormalization(300), L.Linear(300, 2))
    serializers.save_hdf5(tmp_path / "f", model)
    saved = (tmp_path / "f").read_bytes()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for tenths in range(9, 0, -1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) * tenths // 10,) * 2)
        with pytest.raises(OSError, match="too large"):
            serializers.save_hdf5(tmp_path / "f", model)
        with tempfile.TemporaryFile(buffering=0) as file, pytest.raises(OSError, match="too large"):
            serializers.save_hdf5(file, model)
    assert (tmp_path / "f").read_bytes() == saved and os.listdir(tmp_path) == ["f"]


def test_hdf5_replaces_the_contents_of_an_open_file():
    file, link = io.BytesIO(bytes(100_000)), link_of(w=np.zeros(2))
    serializers.save_hdf5(file, {"w": np.ones(2)})
    serializers.load_hdf5(file, link)
    assert link.w.array.tolist() == [1, 1] and len(file.getvalue()) < 100_000


@pytest.mark.parametrize("name", ["best", "latest"])
@isolated
def test_a_read_only_file_is_spared(tmp_path, save_and_load, name):
    save, _ = save_and_load
    os.chdir(tmp_path)
    save("best", L.Linear(3, 3))
    os.chmod("best", 0o444)
    os.chmod(".", 0o777)
    os.symlink("best", "latest")
    if os.getuid() == 0:  # Permissions do not bind root.
        os.setuid(65534)
    with pytest.raises(PermissionError):
        save(name, L.Linear(3, 3))


@isolated
def test_a_new_file_follows_the_umask(tmp_path, save_and_load):
    os.umask(0o027)
    save_and_load[0](tmp_path / "f", L.Linear(3, 3))
    assert stat.S_IMODE((tmp_path / "f").stat().st_mode) == 0o640


def test_a_path_of_bytes(tmp_path, save_and_load):
    save, load = save_and_load
    save(bytes(tmp_path / "f"), {"w": np.ones(2)})
    load(bytes(tmp_path / "f"), link := link_of(w=np.zeros(2)))
    assert link.w.array.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("inputs", [2, None])
def test_bfloat16_loads_into_any_float(tmp_path, save_and_load, device, dtype, inputs):
    save, load = save_and_load
    save(tmp_path / "f", {"W": np.array([[1, -2.5]], ml_dtypes.bfloat16)})
    with chainer.using_config("dtype", dtype):
        link = L.Linear(inputs, 1, nobias=True).to_device(device)
        load(tmp_path / "f", link)
    np.testing.assert_array_equal(host(link.W), np.array([[1, -2.5]], dtype), strict=True)


def test_quantized_safetensors_are_not_called_damaged(tmp_path):
    header = json.dumps({"w": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}).encode()
    (tmp_path / "f").write_bytes(struct.pack("<Q", len(header)) + header + bytes(2))
    with pytest.raises(TypeError, match="F8_E4M3"):
        serializers.load_safetensors(tmp_path / "f", link_of(w=np.zeros(2)))


def test_a_sharded_checkpoint(tmp_path):
    index, link = tmp_path / "model.safetensors.index.json", link_of(a=np.zeros(1), b=np.zeros(1))
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}), "utf-8-sig")
    safetensors.numpy.save_file({"a": np.ones(1)}, tmp_path / "1.safetensors")
    with pytest.raises(FileNotFoundError, match=r"2\.safetensors"):
        serializers.load_safetensors(index, link)
    safetensors.numpy.save_file({"b": np.full(1, 2.0)}, tmp_path / "2.safetensors")
    serializers.load_safetensors(index, link)
    assert (link.a.item(), link.b.item()) == (1, 2)
    index.write_text(json.dumps({"weight_map": {"a": "../1.safetensors"}}))
    with pytest.raises(serializers.DamagedFileError, match="outside its folder"):
        serializers.load_safetensors(index, link)


@pytest.mark.parametrize("inputs", [1000, None])
def test_an_hdf5_dataset_of_its_fill_value(tmp_path, inputs):
    with h5py.File(tmp_path / "f", "w") as file:
        file.create_dataset("W", (1000, 1000), "f", fillvalue=3)
    serializers.load_hdf5(tmp_path / "f", link := L.Linear(inputs, 1000, nobias=True))
    assert (link.W.array == 3).all()


@pytest.mark.parametrize("kind", ["npz", "safetensors"])
@pytest.mark.filterwarnings("error")
def test_a_lenient_load_that_matches_nothing_warns(tmp_path, kind):
    getattr(serializers, f"save_{kind}")(tmp_path / "f", {"model/b": np.ones(2, "f")})
    load = getattr(serializers, f"load_{kind}")
    load(tmp_path / "f", L.Linear(2, 2), "model/", strict=False)
    with pytest.warns(UserWarning, match=r"nothing was loaded.*'W'.*'model/b'"):
        load(tmp_path / "f", link := L.Linear(2, 2), strict=False)
    assert not link.b.array.any()
