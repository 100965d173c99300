"""What code does to gradients and graphs, which no kernel shows. static_graph listens here while it records."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, SupportsFloat

if TYPE_CHECKING:
    from chainer.variable import Variable


class Listener(Protocol):
    """Each method is called before the effect."""

    def read_gradient(self, variable: "Variable") -> None: ...

    def set_gradient(self, variable: "Variable") -> None: ...

    def use_node(self, variable: "Variable") -> None: ...

    def run_pass(
        self, outputs: Sequence["Variable"], targets: Sequence["Variable"] | None, frees: bool, scale: float | None
    ) -> None:
        """A backward pass to ``targets``, or with None, into the gradients of all leaves."""

    def refuse(self, problem: str) -> None:
        """An effect that cannot be repeated."""


class _Deaf:
    def read_gradient(self, *args: object) -> None:
        pass

    set_gradient = use_node = run_pass = refuse = read_gradient


DEAF = _Deaf()


class _Thread(threading.local):
    listener: Listener = DEAF


thread = _Thread()
# Not empty while any thread listens. Hot paths test this, as it is cheaper than a thread's own attribute.
listening: list[None] = []


def as_float(value: SupportsFloat) -> float:
    """``float(value)``, unless the value is one that a recording follows through arithmetic."""
    return value.as_float() if hasattr(value, "as_float") else float(value)
