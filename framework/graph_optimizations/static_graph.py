"""The ``static_graph`` decorator."""

import functools
from collections.abc import Callable
from typing import Any

from chainer.configuration import config
from chainer.graph_optimizations._manager import ScheduleManager
from chainer.graph_optimizations._watch import recordings
from chainer.link import Link
from chainerx import _core

__all__ = ["ScheduleManager", "static_graph"]


def static_graph(
    method: Callable[..., Any] | None = None,
    /,
    *,
    force_test_define_by_run: bool = False,
    minimize_cache_size: bool = True,
    verbosity_level: int = 0,
    enable_double_backprop: bool = False,
) -> Any:
    """Makes a method of a link record its work, and from the third call of a kind on replay it in C++.

    The outputs, gradients and state are those of the plain method. Where a recording cannot promise that, a warning
    gives the reason and the method runs as written. ``print(link.schedule_manager)`` shows what has happened.

    ``force_test_define_by_run`` leaves test mode unrecorded. ``minimize_cache_size`` keeps 16 programs and not 256.
    A ``verbosity_level`` above 0 prints a line for each new program. Double backprop works whatever
    ``enable_double_backprop`` says.
    """
    capacity = 16 if minimize_cache_size else 256

    def decorate(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(link: Link, *args: Any, **kwargs: Any) -> Any:
            try:
                manager = vars(link)["schedule_manager"]
            except KeyError:
                if not isinstance(link, Link):
                    raise TypeError(f"static_graph decorates a method of a Link, not of {type(link)}") from None
                manager = vars(link)["schedule_manager"] = ScheduleManager()
            # Inside another recording, this method's work is simply part of that one.
            if recordings.current is not None or _core.is_tracing() or (force_test_define_by_run and not config.train):
                return method(link, *args, **kwargs)
            return manager.call(method, link, args, kwargs, capacity, verbosity_level)

        return call

    return decorate if method is None else decorate(method)
