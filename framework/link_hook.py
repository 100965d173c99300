"""Callbacks around the calls of links."""

import dataclasses
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from chainer._graph import effects

if TYPE_CHECKING:
    from chainer.link import Link


class _ThreadHooks(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, LinkHook] = {}


thread_hooks = _ThreadHooks()


def _get_link_hooks() -> dict[str, "LinkHook"]:
    """The hooks whose ``with`` blocks this thread is in, by name."""
    return thread_hooks.by_name


@dataclasses.dataclass(eq=False)
class _ForwardPreprocessCallbackArgs:
    """A call that is about to be made. ``forward_name`` is the name of the method that will run."""

    link: "Link"
    forward_name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclasses.dataclass(eq=False)
class _ForwardPostprocessCallbackArgs(_ForwardPreprocessCallbackArgs):
    """A call that has returned ``out``."""

    out: Any


class LinkHook:
    """Sees every link called inside its ``with`` block, or the one link that it was given to by ``add_hook``."""

    name = "LinkHook"

    def __enter__(self) -> Self:
        if self.name in thread_hooks.by_name:
            raise KeyError(f"a hook named {self.name!r} already exists")
        effects.thread.listener.refuse("it turns on a link hook")
        thread_hooks.by_name[self.name] = self
        self.added(None)
        return self

    def __exit__(self, *_: object) -> None:
        thread_hooks.by_name.pop(self.name).deleted(None)

    def added(self, link: "Link | None") -> None:
        """Called when the hook is added to a link, or with None when its ``with`` block starts."""

    def deleted(self, link: "Link | None") -> None:
        """Called when the hook is taken from a link, or with None when its ``with`` block ends."""

    def forward_preprocess(self, args: _ForwardPreprocessCallbackArgs) -> None:
        """Called before each call of a link."""

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        """Called after each call of a link that returns."""

    def _expect_values_(self, link: "Link", is_offered: Callable[[str], bool]) -> None:
        """Called before values are loaded or copied into the link, to make members that are still to be made."""

    def _forward_failed_(self, args: _ForwardPreprocessCallbackArgs) -> None:
        """Called in place of ``forward_postprocess`` if the call raises, to undo what ``forward_preprocess`` did."""
