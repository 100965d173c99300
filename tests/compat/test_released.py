"""The release's public names still take its arguments, and the files that it wrote still open and train on.

The release wrote everything in released/. Never write those files again: they stand for what users have stored.
"""

import collections
import importlib
import importlib.util
import inspect
import pathlib
import pickle
import pickletools
import sys

import numpy as np
import pytest
from arrays import weights

import chainer
from chainer import serializers, training

FOLDER = pathlib.Path(__file__).with_name("released")
NAMES = collections.defaultdict(dict)
for row in (FOLDER / "names.tsv").read_text().splitlines():
    package, path, listed = row.replace(":", "\t").split("\t")
    NAMES[package][path] = listed.split()


def parameters(value):
    """The names that a call may use, with * before those that are keyword-only."""
    try:
        listed = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    marks = {inspect.Parameter.POSITIONAL_OR_KEYWORD: "", inspect.Parameter.KEYWORD_ONLY: "*"}
    return [marks[p.kind] + p.name for p in listed if p.kind in marks and p.name != "self"]


@pytest.mark.parametrize("package", NAMES)
def test_names_take_the_same_arguments(package):
    for path, old in NAMES[package].items():
        value = importlib.import_module(package)
        for part in path.split("."):
            value = getattr(value, part)
        new, positional = parameters(value), [p for p in old if not p.startswith("*")]
        assert new[: len(positional)] == positional, path
        assert {p.lstrip("*") for p in old} <= {p.lstrip("*") for p in new}, path


@pytest.fixture(params=["mlp", "attentive"])
def stored(request, device, monkeypatch):
    """A model, its optimizer and data as the release built them, and the stem of their files."""
    spec = importlib.util.spec_from_file_location("models", FOLDER / "models.py")
    models = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "models", models)  # The pickles name it.
    spec.loader.exec_module(models)
    chainer.seed(0)
    return *models.MODELS[request.param](), f"{request.param}-{'numpy' if device.xp is np else 'native'}"


def assert_weights_as_released(model, name):
    with np.load(FOLDER / "expected.npz") as expected:
        np.testing.assert_allclose(weights(model), expected[name], 1e-3, 1e-4)


@pytest.mark.parametrize("kind", ["npz", "hdf5", "safetensors"])
def test_snapshot_resumes(stored, device, kind, tmp_path):
    model, optimizer, data, stem = stored
    model.to_device(device)
    updater = training.StandardUpdater(chainer.iterators.SerialIterator(data, 4), optimizer, device=device)
    trainer = training.Trainer(updater, (10, "iteration"), tmp_path)
    trainer.extend(training.extensions.LogReport(trigger=(4, "iteration")))
    getattr(serializers, f"load_{kind}")(FOLDER / f"{stem}.{kind}", trainer)
    assert updater.iteration == 6
    trainer.run()
    assert_weights_as_released(model, f"{stem}.{kind}")


def test_pickled_optimizer_takes_its_next_step(stored, device):
    _, _, data, stem = stored
    optimizer = pickle.loads((FOLDER / f"{stem}.pickle").read_bytes())
    optimizer.update(optimizer.target, *chainer.dataset.concat_examples(data[:4], device))
    assert_weights_as_released(optimizer.target, f"{stem}.pickle")


def test_new_pickles_name_only_public_modules(device):
    model = chainer.links.Classifier(chainer.Sequential(chainer.links.Linear(3, 2))).to_device(device)
    optimizer = chainer.optimizers.Adam().setup(model)
    optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(0.1))
    step = chainer.static_update(optimizer, model)
    step(*device.send((np.ones((2, 3), "f"), np.zeros(2, "i"))))
    iterator = chainer.iterators.SerialIterator([1, 2], 1)
    stored = pickle.dumps((model, optimizer, step, iterator), 2)
    modules = {name.split()[0] for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert [module for module in modules if module.startswith("chainer.") and "._" in module] == []
