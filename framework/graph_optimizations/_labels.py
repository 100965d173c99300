"""Says which link and function each kernel of a recording belongs to, for ``chainer.profile``."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from chainer import builtin
from chainer._graph import strategies
from chainer.link import Link


class Label(NamedTuple):
    links: tuple[int, ...]  # Those being called, outermost first, by their places among the state's objects.
    operation: str  # Empty outside any function.
    is_in_pass: bool


class Labels:
    """Hooks would change the kernels, so it reads the stack."""

    def __init__(self, objects: Sequence[object]) -> None:
        self.numbers: dict[Label, int] = {}
        self._places = {id(x): i for i, x in enumerate(objects) if isinstance(x, Link)}
        self._top = sys._getframe(1).f_code

    def __call__(self) -> int:
        links: list[int] = []
        operation, is_in_pass = "", False
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not self._top:
            if frame.f_code is Link.__call__.__code__ and id(frame.f_locals["self"]) in self._places:
                links.append(self._places[id(frame.f_locals["self"])])
            elif frame.f_globals is vars(builtin) and "node_type" in frame.f_locals:
                operation = frame.f_locals["node_type"].__name__
            is_in_pass |= frame.f_globals is vars(strategies)
            frame = frame.f_back
        return self.numbers.setdefault(Label(tuple(links[::-1]), operation, is_in_pass), len(self.numbers))
