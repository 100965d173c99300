"""Runs the cuda backend in processes of its own, since chainer looks for CuPy when it is imported."""

import importlib.util
import json
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import filelock
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
STAND_IN = HERE / "stand_in"
REAL_CUPY = Path(sys.prefix, "cupy")  # where `make peers` puts it
CHECK = runpy.run_path(str(ROOT / "tools" / "gpu_check.py"))
SUITES = CHECK["SUITES"]


def python(*args, path=(), **variables):
    search = os.pathsep.join(map(str, [*path, HERE, *filter(None, [os.environ.get("PYTHONPATH")])]))
    environment = os.environ | {"PYTHONPATH": search} | variables
    environment = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, *map(str, args)]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
    return result.stdout


@pytest.fixture(scope="module")
def calls_of(tmp_path_factory):
    """Runs a suite on the stand-in, once among all of xdist's workers. Gives the file of its calls to CuPy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "stand_in"
    folder.mkdir(exist_ok=True)

    def run(name):
        calls = folder / f"{name}.json"
        with filelock.FileLock(folder / f"{name}.lock"):
            if not calls.exists():
                variables = {"CUPY_CACHE_DIR": str(folder), "CUPY_CALLS": f"{calls}.new"}
                python(*CHECK["PYTEST"], "-p", "note_calls", *SUITES[name], path=[STAND_IN], **variables)
                os.replace(variables["CUPY_CALLS"], calls)
        return calls

    return run


@pytest.mark.parametrize("suite", SUITES)
def test_on_the_stand_in(suite, calls_of):
    assert "RawKernel.__call__" in {name for name, *_ in json.loads(calls_of(suite).read_text())}


@pytest.mark.gpu
@pytest.mark.parametrize("suite", SUITES)
def test_on_a_gpu(suite):
    python(*CHECK["PYTEST"], *SUITES[suite])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("sys.modules['cupy'] = None", "CuPy is not installed"),
        ("sys.modules['cupy.machine'] = None", "CuPy is installed but cannot be imported"),
        ("fail_with(35)", "the NVIDIA driver is missing"),
        ("fail_with(100)", "the driver found no GPU"),
    ],
)
def test_the_error_says_what_is_missing(fault, message):
    script = f"""if True:
        import sys, chainerx
        assert "cupy" not in sys.modules

        def fail_with(status):
            def count():
                raise type("CUDARuntimeError", (RuntimeError,), dict(status=status))
            __import__("cupy").cuda.runtime.getDeviceCount = count

        {fault}
        try:
            chainerx.get_device("cuda:0")
        except chainerx.BackendError as error:
            print(error)
    """
    assert message in python("-c", script, path=[STAND_IN])


@pytest.mark.parametrize("check", ["kernels_compile", "not kernels_compile"])
def test_with_the_real_cupy(check, calls_of, monkeypatch):
    monkeypatch.syspath_prepend(REAL_CUPY)
    # This package of CuPy's is empty. With cupy itself imported, other tests would no longer find it missing.
    pytest.importorskip("cupy_backends", reason="CuPy is not installed: make peers")
    notes = [] if check == "kernels_compile" else list(map(calls_of, SUITES))
    variables = {"CUPY_CALLS": str(notes[0].parent)} if notes else {}
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", check]
    python("-m", "pytest", *options, HERE / "real_cupy.py", path=[REAL_CUPY], **variables)


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_extras_bring_the_toolkit(extra):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras[extra] == [f"cupy-{extra}x[ctk]>=14"]


def test_the_first_run_goes_on_after_a_failure(tmp_path):
    report = CHECK["Report"](tmp_path / "report.md", seconds=60)
    report.run(0.01, {"stuck": ["-c", "import time; time.sleep(60)"]})
    report.run(0.5, {"broken": ["-c", "raise SystemExit('no luck')"], "sound": ["-c", "print('``` 6 * 7 =', 42)"]})
    assert [result.outcome for result in report.results] == ["out of time", "failed (1)", "passed"]
    text = report.path.read_text()
    assert "| broken | failed (1) |" in text and "    no luck" in text and "    ``` 6 * 7 = 42" in text


def test_the_first_run_can_do_without_scipy_openblas32(tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "scipy_openblas32" else find(name))
    CHECK["borrow_openblas"](tmp_path)
    script = "import chainerx as x; a = x.ones((99, 99), float); print(x._blas.library_path(), (a @ a).max().item())"
    path, largest = python("-c", script, path=[tmp_path]).split()
    assert path.startswith(str(tmp_path)) and largest == "99.0"
