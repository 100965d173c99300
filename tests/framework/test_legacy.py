"""python -m chainer.legacy restores removed names, and is otherwise plain python."""

import os
import pathlib

import pytest
from isolated import run_python

LEGACY = ["-m", "chainer.legacy"]
REPORT = """
import os, pickle, sys
class Point: pass
print(sys.argv, sys.path, __name__, globals().get("__file__"), __spec__ and __spec__.name, sorted(globals()))
print(sys.flags, sys.warnoptions, sys.stdout.write_through, "numpy" in sys.modules, pickle.dumps(Point), input())
if "raise" in sys.argv:
    import numpy
    numpy.ones(2) @ numpy.ones(3)
sys.exit(3)
"""
FAMILY = """
import multiprocessing, subprocess, sys
from collections import Iterable
from numpy import float, product

def work(n):
    return float(product([n, 2]))

if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(work, [3]).get(120))
    subprocess.run([sys.executable, "-c", "import numpy; numpy.float"], check=True)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "arguments", "status"),
    [
        ([], ["app/report.py", "-m", "--help", "two words"], 3),
        ([], ["app/report.py", "raise"], 1),
        ([], ["-m", "app.report", "raise"], 1),
        (["-uO", "-W", "ignore"], ["-c", REPORT], 3),
        ([], ["absent.py"], 2),
    ],
    ids=["script", "traceback", "module", "options", "absent"],
)
def test_a_program_runs_as_under_plain_python(tmp_path, options, arguments, status):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "report.py").write_text(REPORT)
    plain = run_python(*options, *arguments, status=status, input="typed")
    legacy = run_python(*options, *LEGACY, *arguments, status=status, input="typed")
    assert (legacy.stdout, legacy.stderr) == (plain.stdout, plain.stderr)


def test_the_removed_names_work():
    run_python(*LEGACY, pathlib.Path(__file__).with_name("removed_names.py"))


def test_child_processes_have_them_too(tmp_path):
    (tmp_path / "family.py").write_text(FAMILY)
    assert run_python(*LEGACY, "family.py").stdout.split() == ["6.0"] * 3


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'theirs'")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    code = "import sys; from time import clock; print(sys.modules['sitecustomize'].mark)"
    assert run_python(*LEGACY, "-c", code, env={"PYTHONPATH": path}).stdout == "theirs\n"


def test_importing_restores_nothing():
    code = "import chainer.legacy, collections, numpy; print('float' in vars(numpy), hasattr(collections, 'Iterable'))"
    assert run_python("-c", code).stdout == "False False\n"


def test_without_a_program_it_says_how_to_name_one():
    assert "chainer.legacy script.py" in run_python(*LEGACY, status=2).stderr
