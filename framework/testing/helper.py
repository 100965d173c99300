"""Small conveniences for tests."""

import contextlib
import pkgutil
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from chainer._support.extras import require
from chainer.testing import attr


def is_installed(*requirements: str) -> bool:
    """Whether every requirement, such as ``"scipy>=1.1"``, is met."""
    from importlib import metadata

    for requirement in map(require("packaging.requirements", "test").Requirement, requirements):
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            return False
        if not requirement.specifier.contains(version, prereleases=True):
            return False
    return True


def with_requires(*requirements: str) -> Callable[[Any], Any]:
    """Skips a test or a class unless every requirement, such as ``"scipy>=1.1"``, is met."""
    return attr.marking(None, None if is_installed(*requirements) else f"requires: {', '.join(requirements)}")


def without_requires(*requirements: str) -> Callable[[Any], Any]:
    """Skips a test or a class if every requirement is met."""
    return attr.marking(None, f"conflicts with: {', '.join(requirements)}" if is_installed(*requirements) else None)


@contextlib.contextmanager
def assert_warns(expected: type[Warning] | tuple[type[Warning], ...]) -> Iterator[None]:
    """Raises AssertionError unless the block issues a warning of the expected category."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if not any(issubclass(warning.category, expected) for warning in caught):
        raise AssertionError(f"{getattr(expected, '__name__', expected)} was not issued")


def patch(target: str, *args: Any, **kwargs: Any) -> Any:
    """``unittest.mock.patch`` with a mock that still calls the original, or ``wraps`` if that is given."""
    from unittest import mock

    if "wraps" not in kwargs:
        kwargs["wraps"] = pkgutil.resolve_name(target)
    return mock.patch(target, *args, **kwargs)


def run_module(name: str, file: str) -> None:
    """Runs a file's tests if it is the main script: end it with ``run_module(__name__, __file__)``."""
    if name == "__main__":
        raise SystemExit(require("pytest", "test").main([file, "-vv", "-s", "-x"]))
