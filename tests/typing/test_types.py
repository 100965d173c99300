"""What checkers, editors and `inspect` see."""

import importlib.util
import inspect
import json
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer.types import VariableLike

ROOT = Path(__file__).parents[2]
USAGE = Path(__file__).with_name("usage.py")
FOLDERS = {
    "chainer": "framework",
    "chainer/functions": "functions",
    "chainer/links": "links",
    "chainerx": "chainerx_cc/python/chainerx",
    "chainermn": "chainermn",
    "onnx_chainer": "onnx_chainer",
}


def test_the_stubs_are_current():
    for path, write in runpy.run_path(str(ROOT / "tools" / "stubs.py"))["STUBS"].items():
        assert path.read_text() == write(), f"{path} is out of date: run `make format`"


def test_pyright_passes_the_examples_and_flags_each_mistake(tmp_path):
    pytest.importorskip("pyright")
    # In site-packages, as a wheel leaves it, pyright takes only what a package exports.
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    for name, folder in FOLDERS.items():
        shutil.copytree(ROOT / folder, packages / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    (packages / "others.pth").write_text(sysconfig.get_path("purelib"))
    work = shutil.copytree(ROOT / "examples", tmp_path / "work")
    shutil.copy(USAGE, work)

    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", tmp_path / "env/bin/python", "."]
    report = json.loads(subprocess.run(command, cwd=work, env={"PATH": ""}, capture_output=True).stdout)
    assert report["summary"]["filesAnalyzed"] == len(list(work.rglob("*.py")))
    found = {
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1): each["message"]
        for each in report["generalDiagnostics"]
        if importlib.util.find_spec("torch") or not each["message"].startswith('Import "torch')
    }
    planted = {(USAGE.name, n) for n, line in enumerate(USAGE.read_text().splitlines(), 1) if "# wrong:" in line}
    assert {place: message for place, message in found.items() if place not in planted} == {}
    assert planted - found.keys() == set()


def test_functions_show_variables_and_not_the_arrays_of_their_bodies():
    signature = inspect.signature(F.linear)
    assert [p.annotation for p in signature.parameters.values()] == [VariableLike] * 2 + [VariableLike | None, int]
    assert signature.return_annotation is chainer.Variable
    assert inspect.signature(F.lstm).return_annotation == tuple[chainer.Variable, chainer.Variable]
    for name, function in inspect.getmembers(F, inspect.isfunction):
        assert "ndarray" not in str(inspect.signature(function)), name


def test_a_link_shows_the_signature_of_forward():
    class OldStyle(L.Linear):
        def __call__(self, x, t):
            pass

    assert list(inspect.signature(L.Linear(3, 2)).parameters) == ["x", "n_batch_axes"]
    assert list(inspect.signature(L.Linear).parameters)[:2] == ["in_size", "out_size"]
    assert list(inspect.signature(OldStyle(3, 2)).parameters) == ["x", "t"]
    assert list(inspect.signature(chainer.Link()).parameters) == ["args", "kwargs"]


@pytest.mark.parametrize("kind", [kind for kind in vars(chainer.optimizers).values() if hasattr(kind, "_rule_")])
def test_each_hyperparameter_is_declared(kind):
    declared = {name for base in kind.__mro__ for name in inspect.get_annotations(base)}
    assert kind._rule_._defaults_.get_dict().keys() <= declared
