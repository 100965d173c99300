"""Running a test class once for each set of attributes."""

import functools
import itertools
import unittest
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from chainer.testing import _bundle

_Params = dict[str, Any]


def _shorten(text: str, limit: int) -> str:
    head = (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:head]}...{text[head + 3 - limit :]}"


def _show(value: Any) -> str:
    name = getattr(value, "__name__", None)
    return _shorten(name if isinstance(name, str) else repr(value), 100)


def _noting(method: Callable[..., Any], params: _Params) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return method(*args, **kwargs)
        except unittest.SkipTest:
            raise
        except Exception as error:
            error.add_note("Test parameters:" + "".join(f"\n  {name}: {params[name]}" for name in sorted(params)))
            raise

    return noted


def parameterize(*params: _Params) -> Callable[[Any], Any]:
    """Replaces a test class by one subclass for each dict, whose items become its attributes."""

    def variants(base: type) -> Iterator[tuple[str, dict[str, Any]]]:
        methods = _bundle.find_tests(base)
        for i, param in enumerate(params):
            summary = _shorten(", ".join(f"{name}={_show(param[name])}" for name in sorted(param)), 5000)
            members = {name: _noting(method, param) for name, method in methods.items()}
            members |= {name: staticmethod(value) if callable(value) else value for name, value in param.items()}
            yield f"{base.__name__}_param_{i}_{{{summary}}}", members

    return _bundle.expand(variants)


def from_pytest_parameterize(names: str, values: Iterable[Any]) -> list[_Params]:
    """The dicts for pytest's notation: ``"a,b"`` with a list of pairs, or ``"a"`` with a list of values."""
    keys = [name.strip() for name in names.split(",")]
    rows = [(value,) for value in values] if len(keys) == 1 else list(values)
    for row in rows:
        if len(row) != len(keys):
            raise AssertionError(f"{names!r} needs {len(keys)} values, but got {row!r}")
    return [dict(zip(keys, row)) for row in rows]


def parameterize_pytest(names: str, values: Iterable[Any]) -> Callable[[Any], Any]:
    """``parameterize`` in the notation of ``pytest.mark.parametrize``."""
    return parameterize(*from_pytest_parameterize(names, values))


def product_dict(*parameters: Iterable[_Params]) -> list[_Params]:
    """Every way to merge one dict from each list."""
    return [{k: v for part in parts for k, v in part.items()} for parts in itertools.product(*parameters)]


def product(parameter: dict[str, Iterable[Any]] | Sequence[list[_Params]]) -> list[_Params]:
    """Every combination of a dict's lists of values. A list of lists of dicts goes to ``product_dict``."""
    if isinstance(parameter, dict):
        return product_dict(*(from_pytest_parameterize(names, parameter[names]) for names in sorted(parameter)))
    if isinstance(parameter, list) and all(
        isinstance(group, list) and all(isinstance(item, dict) for item in group) for group in parameter
    ):
        return product_dict(*parameter)
    raise TypeError(f"product takes a dict of lists, or a list of lists of dicts, not {parameter!r}")
