"""Runs the cuda backend in processes of its own, since chainer looks for CuPy when it is imported."""

import ast
import importlib.util
import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import chainer
import chainerx

HERE = Path(__file__).parent
STAND_IN = HERE / "stand_in"
PACKAGES = [Path(chainer.__file__).parent, Path(chainerx.__file__).parent]
KERNELS = PACKAGES[1] / "cuda" / "kernels"
SUITES = {
    "scenarios": [HERE / "on_device.py"],
    "routines": ["-m", "table", HERE.parent, "--ignore", HERE],
    "functions": ["-m", "table", HERE.parents[1] / "functions"],
}


def python(*args, path=(), **variables):
    search = os.pathsep.join(map(str, [*path, *filter(None, [os.environ.get("PYTHONPATH")])]))
    environment = os.environ | {"PYTHONPATH": search, "TABLE_DEVICES": "cuda:0 @cupy:0"} | variables
    environment = {name: value for name, value in environment.items() if not name.startswith("PYTEST_")}
    result = subprocess.run([sys.executable, *map(str, args)], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
    return result.stdout


def run_suite(name, *options, **settings):
    python("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *options, *SUITES[name], **settings)


@pytest.fixture(scope="module")
def calls_of(tmp_path_factory):
    """Runs a suite on the stand-in, once, and gives the calls that it made to CuPy."""
    folder = tmp_path_factory.mktemp("stand_in")

    def run(name):
        if not (calls := folder / f"{name}.json").exists():
            run_suite(name, "-p", "note_calls", path=[STAND_IN], CUPY_CACHE_DIR=str(folder), CUPY_CALLS=str(calls))
        return json.loads(calls.read_text())

    return run


@pytest.mark.parametrize("suite", SUITES)
def test_on_the_stand_in(suite, calls_of):
    assert "RawKernel.__call__" in {name for name, *_ in calls_of(suite)}


@pytest.mark.gpu
@pytest.mark.parametrize("suite", SUITES)
def test_on_a_gpu(suite):
    run_suite(suite)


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


def written_calls():
    """Each use of a name within cupy in our source, in the form of the stand-in's notes; no count if not called."""
    folders = [*PACKAGES, Path(importlib.util.find_spec("chainermn").origin).parent]
    for root, _, files in (entry for folder in folders for entry in os.walk(folder, followlinks=True)):
        for text in (Path(root, name).read_text() for name in files if name.endswith(".py")):
            for node in ast.walk(ast.parse(text)) if "cupy." in text else ():
                target = node.func if isinstance(node, ast.Call) else node
                name = ast.unparse(target) if isinstance(target, ast.Attribute) else ""
                if found := re.fullmatch(r"(?:\w+\.)*cupy\.([\w.]+)", name):
                    is_call = node is not target and not any(isinstance(arg, ast.Starred) for arg in node.args)
                    keywords = [keyword.arg for keyword in node.keywords if keyword.arg] if is_call else []
                    yield found[1], len(node.args) if is_call else None, keywords


def signature_of(function):
    """CuPy's compiled functions give theirs in the docstring's first line, with C types."""
    if hasattr(function, "nin"):
        return inspect.signature(eval(f"lambda {', '.join('abc'[: function.nin])}, out=None, **options: 0"))
    text = (function.__doc__ or "").replace("\\", "")
    found = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", text, re.MULTILINE)
    if inspect.isfunction(function) or not found:
        return inspect.signature(function)
    parameters = []
    for text in filter(None, re.split(r",\s*", re.sub(r"\([^()]*\)|\[[^][]*\]", "", found[1]))):
        name = re.split("[=:]", text)[0].split()[-1]
        parameters += [] if name == "self" else [f"{name}=0" if "=" in text else name]
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: 0"))


def test_calls_fit_the_installed_cupy(calls_of):
    pytest.importorskip("cupy")
    calls = [*written_calls(), *(call for suite in SUITES for call in calls_of(suite))]
    assert len(calls) > 50
    problems = set()
    for name, count, keywords in calls:
        try:
            function = pkgutil.resolve_name(f"cupy.{name}")
            if count is not None:
                signature_of(function).bind(*range(count), **dict.fromkeys(keywords))
        except (AttributeError, TypeError, ValueError) as error:
            problems.add(f"cupy.{name} with {count} arguments and {keywords}: {error}")
    assert not problems, "\n".join(sorted(problems))


def test_the_kernels_compile(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    script = f"""if True:
        from chainerx.cuda import _launch
        for name in {[path.stem for path in KERNELS.glob("*.cu")]}:
            for code in "fdq" if name in ("elementwise", "moves") else "fd":
                with open(f"{tmp_path}/{{name}}_{{code}}.cu", "w") as file:
                    file.write(_launch.source(name, _launch.numpy.dtype(code)))
    """
    python("-c", script, path=[STAND_IN])
    sources = sorted(tmp_path.glob("*.cu"))
    assert len(sources) >= 10
    command = ["nvcc", "--std=c++17", "--ptx", "--Werror=all-warnings", *sources]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
