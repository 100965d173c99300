"""What recurrent links share."""

from collections.abc import Sequence
from typing import Any

import numpy

from chainer import functions as F
from chainer.device_resident import DeviceResidentsVisitor
from chainer.link import Chain, Link
from chainer.serializer import AbstractSerializer, Deserializer, optional
from chainer.types import DTypeSpec, Shape
from chainer.variable import Variable, as_array, as_variable


def zeros(link: Link, shape: Shape, dtype: DTypeSpec) -> Variable:
    with link.device.create_context():
        return Variable(link.xp.zeros(shape, dtype), requires_grad=False)


class Stateful(Chain):
    """A cell that keeps its state between calls. The state moves with it, and is saved only with a trainer."""

    _state_names_: tuple[str, ...] = ("h",)
    h: Any = None

    def reset_state(self) -> None:
        """Forgets the state, as at the start of a sequence."""
        for name in self._state_names_:
            setattr(self, name, None)

    def _set_state_(self, **state: Any) -> None:
        for name, value in state.items():
            variable = None if value is None else as_variable(value)
            if variable is not None and variable.device != self.device:
                variable.to_device(self.device)
            setattr(self, name, variable)

    def _serialize_state_(self, serializer: AbstractSerializer) -> None:
        for name in self._state_names_:
            if isinstance(serializer, Deserializer):
                if (array := optional(serializer, name, None)) is not None:
                    self._set_state_(**{name: array})
            elif (state := getattr(self, name)) is not None:
                serializer(name, as_array(state))

    def device_resident_accept(self, visitor: DeviceResidentsVisitor) -> None:
        super().device_resident_accept(visitor)
        for name in self._state_names_:
            if (variable := getattr(self, name)) is not None:
                visitor.visit_variable(variable)


class StatefulWithOutput(Stateful):
    def set_state(self, h: Any) -> None:
        """Replaces the state, moving it to the link's device."""
        self._set_state_(h=h)


class StatefulWithCell(Stateful):
    _state_names_ = ("c", "h")
    c: Any = None

    def set_state(self, c: Any, h: Any) -> None:
        """Replaces the cell and the output, moving them to the link's device."""
        self._set_state_(c=c, h=h)


class LongestFirst:
    """Puts a batch of sequences in the order that stepwise functions need, and their results back."""

    def __init__(self, sequences: Sequence[Any]) -> None:
        lengths = [len(sequence) for sequence in sequences]
        self._order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        self._inverse = sorted(range(len(lengths)), key=self._order.__getitem__)
        self._in_order = self._order == list(range(len(lengths)))

    def to_steps(self, sequences: Sequence[Any]) -> Sequence[Variable]:
        return F.transpose_sequence([sequences[index] for index in self._order])

    def from_steps(self, steps: Sequence[Any]) -> list[Variable]:
        sequences = F.transpose_sequence(steps)
        if len(sequences) < len(self._order):
            raise ValueError("every sequence must have at least one step")
        return [sequences[index] for index in self._inverse]

    def sort(self, x: Any, axis: int) -> Any:
        return self._take(x, self._order, axis)

    def unsort(self, x: Any, axis: int) -> Any:
        return self._take(x, self._inverse, axis)

    def _take(self, x: Any, indices: list[int], axis: int) -> Any:
        return x if self._in_order else F.permutate(x, numpy.array(indices, numpy.int32), axis)
