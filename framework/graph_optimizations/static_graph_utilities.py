"""The ``static_code`` decorator."""

import functools
from collections.abc import Callable
from typing import Any

from chainer.graph_optimizations._watch import recordings

__all__ = ["static_code"]


def static_code(function: Callable[..., Any] | None = None, /, *, func_name: str | None = None) -> Any:
    """Marks a function with side effects, such as logging, that a static chain must call every time.

    A replay calls it after its kernels, with that call's arrays and Variables as arguments. If it returns a value or
    writes to an argument, the chain depends on it and runs eagerly. ``func_name`` is its name in that warning.
    With no ``function``, the result is a decorator that gives that name.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if recordings.current is None:
                return function(*args, **kwargs)
            return recordings.current.run_static_code(func_name or function.__name__, function, args, kwargs)

        vars(call)["is_static_code"] = True
        return call

    return decorate if function is None else decorate(function)
