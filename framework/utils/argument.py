"""Keyword arguments taken by hand, for functions that explain the ones they no longer accept."""

import sys
from typing import Any


def check_unexpected_kwargs(kwargs: dict[str, Any], **unexpected: str) -> None:
    """Raises ValueError with the given message if one of the named keywords is present."""
    for name, message in unexpected.items():
        if name in kwargs:
            raise ValueError(message)


def parse_kwargs(kwargs: dict[str, Any], *name_and_values: tuple[str, Any], **unexpected: str) -> tuple[Any, ...]:
    """Pops each ``(name, default)`` from kwargs and returns the values. Any keyword left over is an error."""
    values = tuple([kwargs.pop(name, default) for name, default in name_and_values])
    if kwargs:
        check_unexpected_kwargs(kwargs, **unexpected)
        raise _leftover(kwargs)
    return values


def assert_kwargs_empty(kwargs: dict[str, Any]) -> None:
    """Raises TypeError if there is any keyword."""
    if kwargs:
        raise _leftover(kwargs)


def _leftover(kwargs: dict[str, Any]) -> TypeError:
    caller = sys._getframe(2).f_code.co_name
    return TypeError(f"{caller}() got unexpected keyword argument(s) {', '.join(map(repr, sorted(kwargs)))}")
