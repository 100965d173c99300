"""The switches for recording and for the memory guard."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy


class _Modes(threading.local):
    # A scope overrides these defaults in its own thread.
    autodiff = True
    guard = True

    def __init__(self) -> None:
        self.outer: list[dict[str, bool]] = []


modes = _Modes()


class _Scope:
    """Sets a mode inside a ``with`` block or a decorated function."""

    def __init__(self, mode: str, value: bool, doc: str) -> None:
        self._mode, self._value, self.__doc__ = mode, value, doc

    def __enter__(self) -> None:
        modes.outer.append({self._mode: vars(modes)[self._mode]} if self._mode in vars(modes) else {})
        setattr(modes, self._mode, self._value)

    def __exit__(self, *_: object) -> None:
        delattr(modes, self._mode)
        vars(modes).update(modes.outer.pop())

    def __call__(self, func: Callable[..., Any], to_numpy: bool = False) -> Callable[..., Any]:
        @functools.wraps(func)
        def scoped(*args: Any, **kwargs: Any) -> Any:
            with self:
                result = func(*args, **kwargs)
            return numpy.asarray(result) if to_numpy else result

        return scoped


no_autodiff = _Scope("autodiff", False, "A scope or decorator in which tensors record nothing and change in place.")
mem_guard_off = _Scope("guard", False, "A scope or decorator in which new operations leave their arrays writeable.")
mem_guard_on = _Scope("guard", True, "A scope or decorator in which new operations make their arrays read-only.")


def mem_guard_active() -> bool:
    """Whether new operations make their arrays read-only."""
    return modes.guard


def _set_guard(active: bool) -> None:
    if "guard" in vars(modes):
        modes.guard = active
    else:
        _Modes.guard = active


def turn_memory_guarding_off() -> None:
    """Turns the guard off for the process, or until the end of the enclosing guard scope."""
    _set_guard(False)


def turn_memory_guarding_on() -> None:
    """Turns the guard on for the process, or until the end of the enclosing guard scope."""
    _set_guard(True)
