"""Fixed seeds for tests."""

import functools
import os
import random
from collections.abc import Callable
from typing import Any

import numpy

from chainer.backends import cuda
from chainer.testing import _bundle, attr

_saved_states: list[tuple[Any, Any]] = []
_depth = 0


def do_setup(deterministic: bool = True) -> None:
    """Seeds Python, NumPy and CuPy: with fixed numbers if ``deterministic``, or else from the system."""
    _saved_states.append((random.getstate(), numpy.random.get_state()))
    random.seed(99 if deterministic else None)
    numpy.random.seed(100 if deterministic else None)
    if attr.gpu_count():
        cuda.cupy.random.seed(101 if deterministic else None)


def do_teardown() -> None:
    """Puts back the states of Python and NumPy from before ``do_setup``."""
    python_state, numpy_state = _saved_states.pop()
    random.setstate(python_state)
    numpy.random.set_state(numpy_state)


def _setup_random() -> None:
    # Only the outermost level seeds, so that a retried test sees new numbers.
    global _depth
    if _depth == 0:
        do_setup(not int(os.environ.get("CHAINER_TEST_RANDOM_NONDETERMINISTIC", "0")))
    _depth += 1


def _teardown_random() -> None:
    global _depth
    _depth -= 1
    if _depth == 0:
        do_teardown()


def generate_seed() -> int:
    """A seed for a generator of the test's own. It must be called under ``fix_random``."""
    if _depth == 0:
        raise AssertionError("generate_seed must be called in a test decorated with fix_random")
    return int(numpy.random.randint(0xFFFFFFFF, dtype=numpy.int64))


def _around(method: Callable[..., Any], *, enter: bool, leave: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def seeded(*args: Any, **kwargs: Any) -> Any:
        if enter:
            _setup_random()
        must_leave = True  # no teardown follows a setup that fails or skips
        try:
            result = method(*args, **kwargs)
            must_leave = leave
            return result
        finally:
            if must_leave:
                _teardown_random()

    return seeded


def fix_random(*, setup_method: str = "setUp", teardown_method: str = "tearDown") -> Callable[[Any], Any]:
    """Makes a test function, or a class from its setup to its teardown, see the same random numbers in every run.

    ``CHAINER_TEST_RANDOM_NONDETERMINISTIC=1`` turns this off. ``setup_method`` and ``teardown_method`` name the class's
    two methods.
    """

    def decorate(target: Any) -> Any:
        if callable(target) and not isinstance(target, type):
            return _around(target, enter=True, leave=True)
        for klass in _bundle.classes_of(target):
            if not isinstance(klass, type):
                raise TypeError(f"fix_random decorates a test function or class, not {target!r}")
            setattr(klass, setup_method, _around(getattr(klass, setup_method), enter=True, leave=False))
            setattr(klass, teardown_method, _around(getattr(klass, teardown_method), enter=False, leave=True))
        return target

    return decorate
