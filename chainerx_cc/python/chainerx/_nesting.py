"""Walking nested lists, tuples and dictionaries."""

import copy
from collections.abc import Callable, Iterator
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    """Everything inside that is not a container."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with each leaf converted."""
    if isinstance(value, dict):
        result = copy.copy(value)
        result.update((key, map_leaves(convert, item)) for key, item in value.items())
        return result
    if isinstance(value, list | tuple):
        items = [map_leaves(convert, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return convert(value)
