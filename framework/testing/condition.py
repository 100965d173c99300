"""Running a test several times, for those that depend on chance."""

import functools
import traceback
import unittest
from collections.abc import Callable
from typing import Any

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _run_afresh(test: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Runs a TestCase's method on a new instance, so that ``setUp`` draws new data."""
    if not (args and isinstance(args[0], unittest.TestCase)):
        test(*args, **kwargs)
        return
    case = type(args[0])(args[0]._testMethodName)
    try:
        case.setUp()
        try:
            test(case, *args[1:], **kwargs)
        finally:
            case.tearDown()
    finally:
        case.doCleanups()


def repeat_with_success_at_least(times: int, min_success: int) -> _Decorator:
    """The test passes if ``min_success`` of up to ``times`` runs do. It stops once the outcome is certain."""
    if min_success > times:
        raise AssertionError(f"{min_success} successes cannot come from {times} runs")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def repeated(*args: Any, **kwargs: Any) -> None:
            successes = 0
            failures: list[str] = []
            while successes < min_success:
                try:
                    _run_afresh(test, args, kwargs)
                    successes += 1
                except unittest.SkipTest:
                    raise
                except Exception:
                    failures.append(traceback.format_exc())
                if len(failures) > times - min_success:
                    counts = f"Fail: {len(failures)}, Success: {successes}"
                    raise AssertionError(f"{counts}\n\nThe first error message:\n{failures[0]}")

        return repeated

    return decorate


def repeat(times: int) -> _Decorator:
    """The test passes if it does so ``times`` times in a row."""
    return repeat_with_success_at_least(times, times)


def retry(times: int) -> _Decorator:
    """The test passes if one of ``times`` runs does."""
    return repeat_with_success_at_least(times, 1)
