"""What a call must have, beyond its key, for a program to stand in for it."""

from typing import Any

import numpy

from chainer.graph_optimizations import _numbers
from chainer.graph_optimizations._gradients import BEHIND_INPUTS, EARLIER_GRADIENT
from chainer.graph_optimizations._recording import Recording
from chainer.graph_optimizations._segments import raw
from chainer.graph_optimizations._watch import is_large, sample
from chainerx import _core

HIDDEN_SOURCE = "no function reads one of its arrays, so the arrays that it makes with NumPy may come from that one"


class Guards:
    """Made from two recordings that agree. ``problem`` says why no guard can make them safe, if none can."""

    def __init__(self, recording: Recording, earlier: Recording, used: list[bool], has_constants: bool) -> None:
        self.leaves, self._cleared = tuple(recording.gradients.leaves), tuple(recording.gradients.cleared)
        self._steps = _float_steps(recording, earlier) if recording.inputs else None
        self.problem = recording.doubt
        if any(used[i] for i in recording.written_outside if i < len(used)):
            self.problem = "its static code writes to an array that it uses"

        # NumPy can read an array unseen, as in `table[labels]`, so none is trusted until it has varied.
        suspects = {i for i in recording.exposed if has_constants or not used[i]}
        same = {i for i, contents in recording.contents.items() if earlier.contents[i] == contents}
        arrays = [raw(x) for x in recording.state.arrays]
        large = [i for i in suspects if isinstance(arrays[i], numpy.ndarray) and is_large(arrays[i])]
        if not recording.assumed <= same or (has_constants and not all(used[i] for i in large)):
            self.problem = HIDDEN_SOURCE
        if not has_constants:
            suspects.difference_update(large)
        self.unvaried = {i: recording.contents[i] for i in (suspects | recording.assumed) & same}
        self.trust(set())

    def numbers(self, state: _core.State) -> list[Any] | None:
        """The call's floats and all that is computed from them, or None if they would take the code another way."""
        return [] if self._steps is None else _numbers.evaluate(self._steps, state.floats)

    def varied(self, state: _core.State) -> set[int]:
        """Which of the arrays that have never varied do so now."""
        return {i for i, contents in self.unvaried.items() if sample(raw(state.arrays[i])) != contents}

    def trust(self, varied: set[int]) -> None:
        self.unvaried = {i: contents for i, contents in self.unvaried.items() if i not in varied}
        self.are_light = not (self._steps is not None or self._cleared or self.unvaried)

    def obstacle(self, state: _core.State) -> str:
        """Why this call's gradients cannot be replayed, if they cannot."""
        if self.leaves and not _core.are_leaves(state, self.leaves):
            return BEHIND_INPUTS
        cleared = (state.arrays[index] for index in self._cleared)
        return EARLIER_GRADIENT if any(x._graph_.stored_grad(x) is not None for x in cleared) else ""


def _float_steps(recording: Recording, earlier: Recording) -> list[_numbers.Step]:
    """A float that a kernel takes is found by its value, so one that could be mistaken must keep its place."""
    arithmetic, given = recording.arithmetic.copy(), len(recording.state.floats)
    first: dict[tuple[float, float], int] = {}
    for index, pair in enumerate(zip(recording.doubles, earlier.doubles)):
        is_input = isinstance(arithmetic.values[index], _numbers.REALS) and (
            index >= given or index in recording.inputs
        )
        if is_input and recording.recorder.has_attribute(pair[0]):
            if pair[0] == pair[1]:
                arithmetic.pin(index)
            elif first.setdefault(pair, index) != index:
                arithmetic.tie(index, first[pair])
    return arithmetic.steps
