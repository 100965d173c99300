import pathlib
import runpy
import sys

import pytest

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"


@pytest.fixture
def load_example(tmp_path, monkeypatch):
    """Gives the globals of a script under examples/. The current folder is an empty one."""
    monkeypatch.chdir(tmp_path)

    def load(script, run_name=None):
        monkeypatch.setattr(sys, "path", [str((EXAMPLES / script).parent), *sys.path])
        return runpy.run_path(str(EXAMPLES / script), run_name=run_name)

    yield load
    for script in EXAMPLES.glob("*/*.py"):
        if getattr(sys.modules.get(script.stem), "__file__", None) == str(script):
            del sys.modules[script.stem]


@pytest.fixture
def example(load_example, monkeypatch, capsys):
    """Runs a script under examples/ with these arguments, and returns what it printed."""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        load_example(script, "__main__")
        return capsys.readouterr().out

    return run
