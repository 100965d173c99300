"""Files written by Chainer 7.8.1 load here, and give the same outputs and the same next steps."""

import json
import pathlib
import runpy
import tempfile
import types

import numpy as np
import pytest

import chainer
import chainer.functions as F
from chainer import serializers

FOLDER = pathlib.Path(__file__).with_name("checkpoints")
RTOL, ATOL = 1e-4, 2e-5
defs = types.SimpleNamespace(**runpy.run_path(str(FOLDER / "models.py")))


@pytest.fixture(params=["@numpy", "native:0"])
def device(request):
    with chainer.using_device(request.param):
        yield chainer.get_device(request.param)


def read(path):
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def saved_form(obj):
    """Returns the arrays that save_npz writes for obj."""
    with tempfile.TemporaryDirectory() as tmp:
        path = str(pathlib.Path(tmp, "saved.npz"))
        serializers.save_npz(path, obj)
        return read(path)


def assert_close(actual, expected, label):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise AssertionError(f"{label}: {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}")
    np.testing.assert_allclose(actual, expected, RTOL, ATOL, equal_nan=False, err_msg=label)


def assert_same_state(obj, path):
    actual, expected = saved_form(obj), read(path)
    if set(actual) != set(expected):
        raise AssertionError(f"keys differ: {sorted(set(actual) ^ set(expected))}")
    for key in expected:
        assert_close(actual[key], expected[key], key)


@pytest.mark.parametrize(
    ("name", "suffix"), [(name, suffix) for name in defs.MODELS for suffix in defs.MODELS[name][2]]
)
def test_model(device, name, suffix):
    model = defs.MODELS[name][0]()
    load = serializers.load_hdf5 if suffix == "h5" else serializers.load_npz
    load(str(FOLDER / f"{name}.{suffix}"), model)
    model.to_device(device)
    case = read(FOLDER / f"{name}_io.npz")
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        y = model(device.send(case["x"]))
    assert_close(chainer.get_device("@numpy").send(y.array), case["y"], "output")
    assert_same_state(model, FOLDER / f"{name}.npz")


@pytest.mark.parametrize("name", defs.OPTIMIZERS)
def test_optimizer(device, name):
    make_optimizer, model_name = defs.OPTIMIZERS[name]
    model = defs.MODELS[model_name][0]()
    serializers.load_npz(str(FOLDER / f"opt_{name}_model.npz"), model)
    model.to_device(device)
    optimizer = make_optimizer(model)
    serializers.load_npz(str(FOLDER / f"opt_{name}_state.npz"), optimizer)
    batch = read(FOLDER / f"opt_{name}_batch.npz")
    loss = F.softmax_cross_entropy(model(device.send(batch["x"])), device.send(batch["t"]))
    model.cleargrads()
    loss.backward()
    optimizer.update()
    assert_same_state(model, FOLDER / f"opt_{name}_model_after.npz")
    assert_same_state(optimizer, FOLDER / f"opt_{name}_state_after.npz")


def test_trainer(device):
    data = read(FOLDER / "trainer_data.npz")
    with tempfile.TemporaryDirectory() as out:
        trainer, model = defs.make_trainer(data["x"], data["t"], device, out, defs.TRAINER["stop"])
        serializers.load_npz(str(FOLDER / "trainer_snapshot.npz"), trainer)
        if trainer.updater.iteration != defs.TRAINER["snapshot_at"]:
            raise AssertionError(f"resumed at iteration {trainer.updater.iteration}")
        trainer.run()
        log = json.loads(pathlib.Path(out, "log").read_text())
    assert_same_state(model, FOLDER / "trainer_model_after.npz")
    expected = json.loads((FOLDER / "trainer_log_after.json").read_text())
    if [set(row) for row in log] != [set(row) for row in expected]:
        raise AssertionError(f"log has other rows or keys: {log}")
    for row, wanted in zip(log, expected):
        for key in set(wanted) - {"elapsed_time"}:
            np.testing.assert_allclose(row[key], wanted[key], RTOL, ATOL, err_msg=key)


def test_model_inside_snapshot(device):
    data = read(FOLDER / "trainer_data.npz")
    with tempfile.TemporaryDirectory() as out:
        _, model = defs.make_trainer(data["x"], data["t"], device, out, defs.TRAINER["stop"])
    serializers.load_npz(str(FOLDER / "trainer_snapshot.npz"), model, path="updater/model:main/")
    assert_same_state(model, FOLDER / "trainer_model_before.npz")
