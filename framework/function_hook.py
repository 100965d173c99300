"""Callbacks around the forward and backward computation of functions."""

import collections
import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Self

from chainer._graph import effects
from chainer.configuration import using_config


class _HookState(threading.local):
    def __init__(self) -> None:
        self.hooks: collections.OrderedDict[str, FunctionHook] = collections.OrderedDict()
        # Sees only nodes that are written in Python, and so leaves built-in functions on their fast path.
        self.python_only: list[FunctionHook] = []


hook_state = _HookState()


@contextlib.contextmanager
def _unobserved() -> Iterator[None]:
    """Suspends function hooks and debug mode, which would read the values of an example that is being traced."""
    hooks, hook_state.hooks = hook_state.hooks, collections.OrderedDict()
    try:
        with using_config("debug", False):
            yield
    finally:
        hook_state.hooks = hooks


def get_function_hooks() -> "collections.OrderedDict[str, FunctionHook]":
    """The hooks that apply to every function in this thread, by name."""
    return hook_state.hooks


class FunctionHook:
    """Override the callbacks, then use it in a ``with`` block for all functions, or pass it to one's ``add_hook``."""

    name = "FunctionHook"

    def __enter__(self) -> Self:
        if self.name in hook_state.hooks:
            raise KeyError(f"a hook named {self.name!r} is already in use")
        effects.thread.listener.refuse("it turns on a function hook")
        hook_state.hooks[self.name] = self
        self.added(None)
        return self

    def __exit__(self, *_: object) -> None:
        hook_state.hooks[self.name].deleted(None)
        del hook_state.hooks[self.name]

    def added(self, function: Any) -> None:
        """Called on being added to ``function``, or with None on entering a ``with`` block."""

    def deleted(self, function: Any) -> None:
        """Called on being removed from ``function``, or with None on leaving a ``with`` block."""

    def forward_preprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        """Called before a function's forward computation."""

    def forward_postprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        """Called after a function's forward computation."""

    def backward_preprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        """Called before a function's backward computation. An input that was not retained is None."""

    def backward_postprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        """Called after a function's backward computation."""

    def _see_results_(self, function: Any, given: Sequence[Any], results: Sequence[Any]) -> None:
        """Called before either ``postprocess``, with the arrays or Variables that went in and came out."""
