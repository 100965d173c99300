"""Runs each case from users' bug reports in a process of its own, since a faulty one may crash, hang or leak."""

import multiprocessing
import warnings

import numerics
import pytest
import replay
import resources
import saving

CASES = {
    name.removeprefix("case_"): case
    for module in (numerics, replay, resources, saving)
    for name, case in vars(module).items()
    if name.startswith("case_")
}


def run(name):
    # A static chain must hold by being replayed, and not by falling back.
    warnings.filterwarnings("error", "static_graph")
    CASES[name]()


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = multiprocessing.get_context("fork").Process(target=run, args=(name,))
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0
