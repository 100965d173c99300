"""The ``static_graph`` decorator."""

import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from chainer.configuration import config
from chainer.link import Link

if TYPE_CHECKING:
    from chainer.graph_optimizations.schedule_manager import ScheduleManager

__all__ = ["ScheduleManager", "static_graph"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def __getattr__(name: str) -> "type[ScheduleManager]":
    if name != "ScheduleManager":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from chainer.graph_optimizations.schedule_manager import ScheduleManager

    return ScheduleManager


@overload
def static_graph(method: _Function, /, **options: int) -> _Function: ...
@overload
def static_graph(
    *,
    force_test_define_by_run: bool = False,
    minimize_cache_size: bool = True,
    verbosity_level: int = 0,
    enable_double_backprop: bool = False,
) -> Callable[[_Function], _Function]: ...
def static_graph(  # type: ignore[misc]
    method: Callable[..., Any] | None = None,
    /,
    *,
    force_test_define_by_run: bool = False,
    minimize_cache_size: bool = True,
    verbosity_level: int = 0,
    enable_double_backprop: bool = False,
) -> Any:
    """Makes a method or a function record its work, and from the third call of a kind on replay it in C++.

    The outputs, gradients and state are those of the plain one. Where a recording cannot promise that, a warning gives
    the reason and it runs as written. ``schedule_manager``, an attribute of the method's link or of the function, shows
    what has happened.

    ``force_test_define_by_run`` leaves test mode unrecorded. ``minimize_cache_size`` keeps 16 programs and not 256.
    A ``verbosity_level`` above 0 prints a line for each new program. Double backprop works whatever
    ``enable_double_backprop`` says. With no ``method``, the result is a decorator that has these options.

    >>> layer = L.Linear(3, 2)
    >>> predict = chainer.static_graph(lambda x: F.relu(layer(x)))
    >>> ys = [predict(np.ones((4, 3), np.float32)) for _ in range(5)]
    >>> predict.schedule_manager.replays
    3
    """
    # The recorder is loaded on first use: it would make `import chainer` a sixth slower.
    from chainer.graph_optimizations.schedule_manager import Options, ScheduleManager

    def decorate(method: _Function) -> _Function:
        if not callable(method):
            raise TypeError(f"static_graph decorates a function or a method of a Link, not {type(method)}")
        if isinstance(method, types.MethodType):
            # It stays a method, so that a copy of an object that holds it is bound to that copy.
            return cast(_Function, types.MethodType(wrap(method.__func__, True), method.__self__))
        return wrap(method, False)

    def wrap(method: Any, is_bound: bool) -> Any:
        own = ScheduleManager()
        is_function = isinstance(method, types.FunctionType)
        is_method = is_bound or (is_function and "." in method.__qualname__.rpartition("<locals>.")[2])
        options = Options(16 if minimize_cache_size else 256, verbosity_level, is_method)

        @functools.wraps(method, updated=("__dict__",) if is_function else ())
        def call(*args: Any, **kwargs: Any) -> Any:
            manager, link = own, args[0] if args else None
            if isinstance(link, Link) and not is_bound:
                if (manager := vars(link).get("schedule_manager")) is None:  # type: ignore[assignment]
                    manager = vars(link).setdefault("schedule_manager", ScheduleManager())
                if not options.is_method:
                    vars(call)["schedule_manager"] = manager
            if force_test_define_by_run and not config.train:
                return method(*args, **kwargs)
            return manager.call(method, args, kwargs, options, [])

        vars(call)["schedule_manager"] = own
        return call

    return decorate if method is None else decorate(method)
