import os

import numpy
import pytest

import chainer
from chainerx import _core

pytest.register_assert_rewrite("table")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            _core.get_default_context().get_backend("cuda")
        except _core.BackendError as error:
            pytest.skip(str(error))


def refuse_skip(report, node):
    """CI sets RECHAIN_NO_SKIPS. It has every package, so a test may skip only for what its machine cannot give."""
    excused = node.get_closest_marker("gpu") or node.get_closest_marker("namespaces")
    if report.skipped and os.environ.get("RECHAIN_NO_SKIPS") and not excused:
        report.outcome, report.longrepr = "failed", f"RECHAIN_NO_SKIPS is set, but this skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return refuse_skip((yield), collector)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return refuse_skip((yield), item)


@pytest.fixture(autouse=True)
def seeded():
    """Every test starts from the same global random state, whatever ran before it."""
    numpy.random.seed(0)


@pytest.fixture(params=["@numpy", "native:0"])
def device(request):
    return chainer.get_device(request.param)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    """Runs a test with each variant of the kernels that this processor can run."""
    previous = _core.get_instruction_set()
    _core.set_instruction_set(request.param)
    yield
    _core.set_instruction_set(previous)


@pytest.fixture
def three_threads():
    """An odd count, so that work divides unevenly on any machine."""
    previous = _core.get_num_threads()
    _core.set_num_threads(3)
    yield
    _core.set_num_threads(previous)
