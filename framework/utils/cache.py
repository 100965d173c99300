"""A cached property whose value may be part of a graph."""

from collections.abc import Callable
from typing import Any

from chainer.configuration import config


class cached_property:
    """A read-only property that is computed once.

    A value computed under ``no_backprop_mode`` has no graph, so it is computed again when one is wanted.
    """

    def __init__(self, func: Callable[[Any], Any]) -> None:
        self.func = func
        self.__doc__ = func.__doc__

    def __get__(self, obj: Any, cls: type | None = None) -> Any:
        if obj is None:
            return self
        # As a data descriptor, this object is found before the entry of the same name.
        values = vars(obj).setdefault(self.func.__name__, {})
        with_graph = bool(config.enable_backprop)
        if with_graph not in values:
            values[with_graph] = self.func(obj)
        return values[with_graph]

    def __set__(self, obj: Any, value: Any) -> None:
        raise AttributeError(f"{self.func.__name__!r} of {type(obj).__name__} is read-only")
