"""Classes that users extend leave plain private names to them.

A private member is spelled ``_name_`` unless Chainer had it too, as a subclass written for Chainer may use any other.
"""

from collections.abc import Callable, Iterable
from typing import Any


def respelled(state: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """A pickled state, in which those of the names that still have their plain spelling get the present one."""
    old = {name for name in names if f"{name}_" not in state}
    return {f"{name}_" if name in old else name: value for name, value in state.items()}


def respelling(*names: str) -> Callable[[Any, dict[str, Any]], None]:
    """A ``__setstate__`` for a class whose instances once had attributes of these names."""
    return lambda self, state: vars(self).update(respelled(state, names))
