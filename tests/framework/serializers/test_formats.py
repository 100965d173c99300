"""What every format guarantees, and what is particular to each."""

import io
import json
import os
import resource
import signal
import stat
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.numpy
from toy_runs import DEVICES, assert_same_state, make_trainer, mlp, model_of, state_of

import chainer
import chainer.links as L
from chainer import serializers
from chainer.serializers import DamagedFileError, NpzDeserializer, load_npz, save_npz
from chainer.training import extensions


@pytest.fixture(params=["npz", "hdf5", "safetensors"])
def save_and_load(request):
    return getattr(serializers, f"save_{request.param}"), getattr(serializers, f"load_{request.param}")


class Values:
    def __init__(self, **values):
        vars(self).update(values)

    def serialize(self, serializer):
        for key, value in vars(self).items():
            setattr(self, key, serializer(key, value))


def test_every_kind_of_value_comes_back(tmp_path, save_and_load):
    save, load = save_and_load
    matrix = np.arange(6, dtype="e").reshape(2, 3).T
    save(tmp_path / "f", Values(i=3, x=0.1, flag=True, text="ü", nothing=None, a=matrix, file=np.zeros((0, 2)), s=2.5))
    target = np.zeros((3, 2), "f")
    loaded = Values(i=0, x=0.0, flag=False, text="", nothing=1, a=target, file=None, s=None)
    load(tmp_path / "f", loaded)
    assert [(v, type(v)) for v in (loaded.i, loaded.x, loaded.flag, loaded.text)] == [
        (3, int),
        (0.1, float),
        (True, bool),
        ("ü", str),
    ]
    assert loaded.nothing is None and loaded.a is target and loaded.file.shape == (0, 2) and loaded.s.shape == ()
    np.testing.assert_array_equal(target, matrix)
    assert os.listdir(tmp_path) == ["f"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_lazy_model_takes_its_shapes_from_the_file(tmp_path, save_and_load, device):
    save, load = save_and_load
    save(tmp_path / "f", mlp(0, device))
    model = chainer.Sequential(L.Linear(None, 5), L.Linear(None, 2)).to_device(device)
    load(tmp_path / "f", model)
    assert_same_state(model, mlp(0))
    assert model[0].W.device.name == device


@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_file_names_itself_and_changes_nothing(tmp_path, save_and_load, device):
    save, load = save_and_load
    good = state_of(mlp(0, n_out=4))
    cases = {
        "broadcastable": (state_of(mlp(0, n_out=1)), ValueError, r"'1/W' has shape \(1, 5\).*\(4, 5\)"),
        "missing": ({key: good[key] for key in good if key != "1/b"}, KeyError, "'1/b' is missing"),
        "complex": (good | {"1/b": np.zeros(4, "complex64")}, TypeError, "'1/b' has dtype complex64"),
        "truncated": (good, DamagedFileError, "cannot be read"),
    }
    for name, (arrays, error, message) in cases.items():
        path = tmp_path / name
        save(path, arrays)
        if name == "truncated":
            os.truncate(path, path.stat().st_size // 2)
        model = mlp(1, device, n_out=4)
        with pytest.raises(error, match=f"{name}: .*{message}.*nothing was loaded"):
            load(path, model)
        assert_same_state(model, mlp(1, n_out=4))
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent", model)


@pytest.mark.parametrize("device", DEVICES)
def test_a_late_failure_leaves_a_whole_trainer_as_it_was(tmp_path, device):
    def build():
        model = chainer.Sequential(L.Linear(None, 4), L.BatchNormalization(axis=0), L.Linear(None, 2))
        trainer = make_trainer(tmp_path, (4, "iteration"), model.to_device(device), chainer.optimizers.Adam())
        trainer.extend(extensions.ExponentialShift("alpha", 0.5))
        trainer.extend(extensions.LogReport())
        return trainer

    np.random.seed(1)
    whole = build()
    whole.run()
    save_npz(tmp_path / "f", {key: value for key, value in state_of(whole).items() if key != "_snapshot_elapsed_time"})
    np.random.seed(1)
    fresh = build()
    before = state_of(fresh)
    with pytest.raises(KeyError, match="_snapshot_elapsed_time"):
        load_npz(tmp_path / "f", fresh)
    assert_same_state(fresh, before)
    fresh.run()
    assert_same_state(model_of(fresh), model_of(whole))


def test_a_failed_save_keeps_the_old_file(tmp_path, save_and_load):
    class Broken:
        def serialize(self, serializer):
            serializer("first", np.zeros(3))
            raise RuntimeError("cannot be saved")

    save, _ = save_and_load
    path = tmp_path / "f"
    save(path, mlp())
    old = path.read_bytes()
    with pytest.raises(RuntimeError):
        save(path, Broken())
    assert path.read_bytes() == old and os.listdir(tmp_path) == ["f"]


def test_a_full_disk_keeps_the_old_file(tmp_path):
    path = tmp_path / "f"
    save_npz(path, mlp())
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError):
            save_npz(path, {"a": np.random.rand(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == old and os.listdir(tmp_path) == ["f"]


def test_saving_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o640)
    link.symlink_to(real)
    save_npz(link, {"a": 1})
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640 and real.stat().st_size
    with pytest.raises(FileNotFoundError, match="nowhere/f'"):
        save_npz(tmp_path / "nowhere" / "f", {})


def test_npz_options_and_open_files():
    file = io.BytesIO()
    save_npz(file, {"outer/" + key: value for key, value in state_of(mlp(0)).items()}, compression=False)
    for options, loaded in [
        ({"path": "outer/"}, {"0/W", "0/b", "1/W", "1/b"}),
        ({"path": "outer/", "ignore_names": "outer/0/W"}, {"0/b", "1/W", "1/b"}),
        ({"path": "outer/", "ignore_names": ["outer/0/W", lambda key: key.endswith("b")]}, {"1/W"}),
        ({"path": "outer/", "strict": False}, {"0/W", "0/b", "1/W", "1/b"}),
    ]:
        model = mlp(1)
        load_npz(file, model, **options)
        assert {key for key, value in state_of(model).items() if (value == state_of(mlp(0))[key]).all()} == loaded
    assert not file.closed


@pytest.mark.parametrize(("stored", "value"), [(3.5, 1), (3, True), (0.1, np.float32(1))])
def test_a_number_is_never_silently_narrowed(stored, value):
    with pytest.raises(TypeError, match="'a' has dtype"):
        NpzDeserializer({"a": np.asarray(stored)})("a", value)


class Tattler:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickled_code_is_never_run(tmp_path):
    path, trace = tmp_path / "f.npz", tmp_path / "trace"
    with pytest.warns(UserWarning, match="load_npz will refuse 'a'"):
        save_npz(path, Values(a=Tattler(trace)))
    with pytest.raises(ValueError, match="pickled code is never run"):
        load_npz(path, Values(a=None))
    with np.load(path, allow_pickle=True) as opened, pytest.raises(ValueError, match="never run"):
        NpzDeserializer(opened).load(Values(a=None))
    assert not trace.exists()


def test_pickled_plain_data_loads(tmp_path):
    np.savez(tmp_path / "f.npz", W=np.asarray(None), b=np.array([1, 2], "f"), words={"a": [1, 2.5]})
    layer, other = L.Linear(None, 2), Values(words={})
    load_npz(tmp_path / "f.npz", layer)
    load_npz(tmp_path / "f.npz", other)
    assert layer.W.array is None and layer.b.array.tolist() == [1, 2] and other.words == {"a": [1, 2.5]}


def test_impossible_sizes_are_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**45,)})
    with zipfile.ZipFile(tmp_path / "header", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with zipfile.ZipFile(tmp_path / "directory", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
        archive.getinfo("a.npy").file_size += 8 * 2**45
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_dataset("a", (2**45,), "f", chunks=(1024,))
    for name, load in [("header", load_npz), ("directory", load_npz), ("hdf5", serializers.load_hdf5)]:
        with pytest.raises(DamagedFileError, match=r"'a' cannot be read \(it declares"):
            load(tmp_path / name, Values(a=None))


def test_any_flipped_byte_is_noticed_or_harmless():
    file = io.BytesIO()
    save_npz(file, Values(a=np.arange(5.0), n=None))
    data = file.getvalue()
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 0x55
        target = Values(a=np.zeros(5), n=None)
        try:
            load_npz(io.BytesIO(damaged), target)
        except (DamagedFileError, KeyError):
            assert not target.a.any()
        else:
            assert target.a.tolist() == [0, 1, 2, 3, 4]


def test_other_libraries_read_our_files(tmp_path):
    model = mlp()
    save_npz(tmp_path / "n", model)
    serializers.save_hdf5(tmp_path / "h", model)
    serializers.save_safetensors(tmp_path / "s", model)
    with np.load(tmp_path / "n") as npz, h5py.File(tmp_path / "h") as hdf5:
        for arrays in (npz, hdf5, safetensors.numpy.load_file(tmp_path / "s")):
            np.testing.assert_array_equal(arrays["1/W"], model[2].W.array)


def test_a_snapshot_in_every_format_resumes(tmp_path, save_and_load):
    save, _ = save_and_load
    for stop in (4, 6):
        trainer = make_trainer(tmp_path, (stop, "iteration"), mlp(stop))
        trainer.extend(extensions.LogReport(trigger=(1, "iteration")))
        trainer.extend(extensions.snapshot(save, autoload=True), trigger=(2, "iteration"))
        trainer.run()
    whole = make_trainer(tmp_path / "whole", (6, "iteration"), mlp(4))
    whole.run()
    assert_same_state(model_of(trainer), model_of(whole))
    assert [entry["iteration"] for entry in json.loads((tmp_path / "log").read_text())] == [1, 2, 3, 4, 5, 6]


def test_hdf5_can_pass_over_what_is_missing(tmp_path):
    serializers.save_hdf5(tmp_path / "f", {"0/b": np.ones(5, "f")})
    model = mlp()
    with h5py.File(tmp_path / "f") as file:
        serializers.HDF5Deserializer(file, strict=False).load(model)
        with pytest.raises(ValueError, match="'1/W' is missing"):
            serializers.HDF5Deserializer(file)["1"]("W", None)
    assert_same_state(model, state_of(mlp()) | {"0/b": np.ones(5, "f")})
