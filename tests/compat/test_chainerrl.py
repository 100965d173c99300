"""The manual's recipe for ChainerRL, in a new environment. It installs from the package registry."""

import importlib
import json
import os
import pathlib
import shutil
import subprocess
import sysconfig
import tomllib
import venv

import pytest
from isolated import run_python

HERE = pathlib.Path(__file__).parent
PROJECT = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]


def install_without_compiling(site):
    """Leaves what `pip install --no-deps .` would, from the packages under test."""
    for name in ("chainerx", "chainer", "chainer.functions", "chainer.links"):
        source = importlib.import_module(name).__path__[0]
        shutil.copytree(source, site.joinpath(*name.split(".")), dirs_exist_ok=True)
    lines = ["Metadata-Version: 2.1", "Name: chainer", f"Version: {PROJECT['version']}"]
    lines += [f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]]
    folder = site / f"chainer-{PROJECT['version']}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("\n".join(lines))


def test_an_agent_learns(tmp_path, monkeypatch):
    root = tmp_path / "venv"
    venv.create(root, symlinks=True)
    install_without_compiling(pathlib.Path(sysconfig.get_path("purelib", "venv", {"base": os.fspath(root)})))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    python = root / "bin" / "python"
    wanted = [f"chainer=={PROJECT['version']}", "chainerrl==0.8.0", "gym==0.22.0"]
    run_python("-m", "pip", "--python", python, "install", "--no-compile", *wanted, timeout=900)

    output = subprocess.check_output([python, "-m", "chainer.legacy", HERE / "train_chainerrl.py"], timeout=600)
    scores = json.loads(output.splitlines()[-1])
    assert scores["before"] < scores["after"] == scores["loaded"] == 6
    assert scores["value"] == pytest.approx(sum(0.9**step for step in range(6)), rel=0.05)
    shutil.rmtree(root)
