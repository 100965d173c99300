"""Marks for tests, to select them with ``pytest -m``. A test whose hardware is absent is also skipped."""

import functools
import os
from collections.abc import Callable
from typing import Any

from chainer._support.extras import require
from chainer.backends import cuda
from chainer.testing._bundle import classes_of

_Decorator = Callable[[Any], Any]


def get_error() -> ImportError | None:
    """Why pytest cannot be imported, or None if it can."""
    try:
        check_available()
    except ImportError as error:
        return error
    return None


def is_available() -> bool:
    """Whether pytest is installed. Without it, tests are skipped as usual but carry no marks."""
    return get_error() is None


def check_available() -> None:
    """Raises ImportError unless pytest is installed."""
    require("pytest", "test")


def marking(name: str | None, skip_reason: str | None = None) -> _Decorator:
    """A decorator that marks a test, a class or a bundle of classes, and skips it if there is a ``skip_reason``."""

    def decorate(target: Any) -> Any:
        marks = require("pytest", "test").mark if is_available() else None
        for test in classes_of(target):
            if marks and name:
                getattr(marks, name).with_args()(test)
            if skip_reason:
                # Not unittest.skip, whose wrapper would also stop a marked helper from being called.
                test.__unittest_skip__, test.__unittest_skip_why__ = True, skip_reason
                if marks:
                    marks.skipif(True, reason=skip_reason)(test)
        return target

    return decorate


@functools.cache
def gpu_count() -> int:
    """The GPUs that tests may use: those present, but at most ``CHAINER_TEST_GPU_LIMIT``."""
    try:
        present = cuda.cupy.cuda.runtime.getDeviceCount() if cuda.available else 0
    except RuntimeError:  # CuPy without a driver
        present = 0
    limit = int(os.environ.get("CHAINER_TEST_GPU_LIMIT", "-1"))
    return present if limit < 0 else min(present, limit)


def multi_gpu(gpu_num: int) -> _Decorator:
    """Marks a test that needs this many GPUs."""
    return marking("gpu", None if gpu_count() >= gpu_num else f"needs {gpu_num} GPU(s)")


def gpu(f: Any) -> Any:
    """Marks a test that needs a GPU."""
    return multi_gpu(1)(f)


def _optionally_called(name: str, skip_reason: str | None = None) -> Callable[..., Any]:
    decorate = marking(name, skip_reason)

    def mark(f: Any = None) -> Any:
        return decorate if f is None else decorate(f)

    mark.__doc__ = f"Marks the test ``f`` as ``{name}``" + (f", and skips it: {skip_reason}." if skip_reason else ".")
    return mark


slow = _optionally_called("slow")
chainerx = _optionally_called("chainerx")
cudnn = _optionally_called("cudnn", "cuDNN is not used")
ideep = _optionally_called("ideep", "iDeep is retired")
