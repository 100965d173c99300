"""Checks against the real CuPy that need no GPU. test_backend.py runs them, with the stand-in's notes in CUPY_CALLS."""

import ast
import importlib.util
import inspect
import io
import json
import os
import pkgutil
import re
import site
import subprocess
import sys
from pathlib import Path

import cupy
import pytest
from cupy.cuda import compiler

from chainerx.cuda import _launch

KERNELS = Path(_launch.__file__).with_name("kernels")
INTEGRAL = ("elementwise", "moves", "reductions", "windows")


def written_calls():
    """Each use of a name within cupy in our source, in the form of the stand-in's notes; no count if not called."""
    folders = [Path(importlib.util.find_spec(name).origin).parent for name in ("chainer", "chainerx", "chainermn")]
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


def test_calls_fit_the_signatures():
    notes = [path.read_text() for path in Path(os.environ["CUPY_CALLS"]).glob("*.json")]
    calls = [*written_calls(), *(call for text in notes for call in json.loads(text))]
    assert notes and len(calls) > 50
    problems = set()
    for name, count, keywords in calls:
        try:
            function = pkgutil.resolve_name(f"cupy.{name}")
            if count is not None:
                signature_of(function).bind(*range(count), **dict.fromkeys(keywords))
        except (AttributeError, TypeError, ValueError) as error:
            problems.add(f"cupy.{name} with {count} arguments and {keywords}: {error}")
    assert not problems, "\n".join(sorted(problems))


def test_a_seed_needs_no_gpu():
    subprocess.run([sys.executable, "-c", "import chainer; assert chainer.cuda.available; chainer.seed(1)"], check=True)


@pytest.mark.parametrize(
    ("file", "compute"),
    [
        (path.stem, compute)
        for path in sorted(KERNELS.glob("*.cu"))
        for compute in (_launch.FLOAT32, _launch.FLOAT64, _launch.INT64)[: 3 if path.stem in INTEGRAL else 2]
    ],
    ids=str,
)
def test_the_kernels_compile(file, compute, monkeypatch):
    """With the options of a RawModule, to the machine code of an H100."""
    # The function itself needs no device, but its cache asks for the current one.
    name = "_get_arch_for_options_for_nvrtc"
    monkeypatch.setattr(compiler, name, getattr(compiler, name).__wrapped__)
    # NVRTC and its headers are looked for only in site-packages, and `make peers` puts them beside CuPy.
    folders = [str(Path(cupy.__file__).parents[1]), *site.getsitepackages()]
    monkeypatch.setattr(site, "getsitepackages", lambda: folders)
    options = (*cupy._core.core.assemble_cupy_compiler_options(_launch.OPTIONS), "-ftz=true")
    log = io.StringIO()
    binary, _ = compiler.compile_using_nvrtc(_launch.source(file, compute), options, "90", log_stream=log)
    assert binary.startswith(b"\x7fELF") and "warning" not in log.getvalue(), log.getvalue()
