"""Decorators that run a pytest test with NumPy and with chainerx, and compare what it returns."""

import functools
import unittest
import warnings
from collections.abc import Callable
from typing import Any

import numpy

import chainerx
from chainerx.testing.array import assert_allclose_ex, assert_array_equal_ex

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_IGNORED = object()
# Not None: that comes from a test that forgot to return its result.
_PLAIN = (int, float, complex, str, bytes, dict, set, frozenset, range, slice, type, numpy.dtype, numpy.generic)


def ignore() -> object:
    """What a decorated test returns, for both modules, when there is nothing to compare."""
    return _IGNORED


def _compare(ours: Any, theirs: Any, check: Callable[[Any, Any], None]) -> None:
    if ours is _IGNORED and theirs is _IGNORED:
        return
    if isinstance(ours, tuple | list) and isinstance(theirs, tuple | list):
        if len(ours) != len(theirs):
            raise AssertionError(f"chainerx gave {len(ours)} results, but NumPy gave {len(theirs)}")
        for our_item, their_item in zip(ours, theirs):
            _compare(our_item, their_item, check)
        return
    if type(ours) is type(theirs) and isinstance(ours, _PLAIN):
        if ours != theirs:
            raise AssertionError(f"chainerx gave {ours!r}, but NumPy gave {theirs!r}")
        return
    if not (isinstance(ours, chainerx.ndarray) and isinstance(theirs, numpy.ndarray | numpy.generic)):
        raise AssertionError(
            f"the test must return xp's arrays, plain values or ignore(), not {type(ours)} and {type(theirs)}"
        )
    if ours.shape != theirs.shape:
        raise AssertionError(f"Shape mismatch: chainerx gave {ours.shape}, but NumPy gave {theirs.shape}")
    if ours.device is not chainerx.get_default_device():
        raise AssertionError(f"the result is on {ours.device}, not on the default {chainerx.get_default_device()}")
    check(ours, numpy.asarray(theirs))


def _outcome(test: Callable[[], Any]) -> Any:
    try:
        return test()
    except unittest.SkipTest:
        raise
    except Exception as error:
        return error


def _comparing(assertion: Callable[..., None], name: str = "xp", accept_error: Any = (), **options: Any) -> _Decorator:
    import pytest

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def compared(*args: Any, **kwargs: Any) -> None:
            ours = _outcome(lambda: test(*args, **kwargs | {name: chainerx}))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's remarks on NaN and infinity
                theirs = _outcome(lambda: test(*args, **kwargs | {name: numpy}))
            errors = [outcome for outcome in (ours, theirs) if isinstance(outcome, Exception)]
            if not errors:
                _compare(ours, theirs, functools.partial(assertion, **options))
            elif len(errors) == 1 or not all(isinstance(error, accept_error) for error in errors):
                message = f"chainerx gave {ours!r} and NumPy gave {theirs!r}; accept_error is {accept_error}"
                raise AssertionError(message) from errors[0]

        # pytest would otherwise look for a fixture of that name.
        return pytest.mark.parametrize(name, [None])(compared)

    return decorate


def numpy_chainerx_allclose(**kwargs: Any) -> _Decorator:
    """Calls the test with its argument ``xp`` (or ``name=``) set to each module; the results must be close.

    If both calls raise one of ``accept_error``, the test passes. Other keywords go to ``assert_allclose_ex``.
    """
    return _comparing(assert_allclose_ex, **kwargs)


def numpy_chainerx_array_equal(**kwargs: Any) -> _Decorator:
    """``numpy_chainerx_allclose`` for results that must be equal."""
    return _comparing(assert_array_equal_ex, **kwargs)
