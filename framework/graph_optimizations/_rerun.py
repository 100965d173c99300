"""Runs a replayed call again in Python, for a backward pass that must itself be differentiable."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import chainerx
from chainer import backend
from chainer.backends.gpu import copy_beside
from chainer.configuration import config, global_config, using_config
from chainer.graph_optimizations import _gradients, _places
from chainer.graph_optimizations._observation import Observation
from chainer.graph_optimizations._places import Values
from chainer.graph_optimizations._segments import Segment, raw
from chainer.variable import Variable, as_array
from chainerx import _core

if TYPE_CHECKING:
    from chainer.graph_optimizations._program import Program


class _Repetition(Observation):
    def run(self, function: Any, args: Any, kwargs: Any, keys: Sequence[Any]) -> list[Segment]:
        drawn, before = iter(keys), self._contents()
        with self._listening(lambda device: next(drawn)):
            result = function(*args, **kwargs)
        self._collect(result, before)
        self.divide()
        return self.segments


class Layout(NamedTuple):
    """Enough to stand in for an array or a Variable whose values are not used."""

    shape: tuple[int, ...]
    dtype: Any
    device: backend.Device
    requires_grad: bool | None  # None for a bare array.

    @classmethod
    def of(cls, value: Any) -> "Layout":
        array, requires_grad = raw(value), value.requires_grad if isinstance(value, Variable) else None
        return cls(array.shape, array.dtype, backend.get_device_from_array(array), requires_grad)

    def zeros(self) -> Any:
        with self.device.create_context():
            array = self.device.xp.zeros(self.shape, self.dtype)
        return array if self.requires_grad is None else Variable(array, requires_grad=self.requires_grad)


class Rerun:
    """It keeps the call's own arrays and objects. The rest of the state was as when the program was recorded."""

    __slots__ = ("_arrays", "_extras", "_numbers", "_objects", "_segments", "program")

    def __init__(self, program: "Program", state: _core.State, numbers: list[Any], extras: list[Any]) -> None:
        self.program, self._numbers, self._extras = program, numbers, extras
        self._arrays, self._objects = state.arrays, state.objects
        if program.unheld:
            self._arrays = [None if i in program.unheld else x for i, x in enumerate(self._arrays)]
        self._segments: list[Segment] | None = None

    def __call__(self, segment: int, gys: Sequence[Any]) -> list[Any]:
        return [raw(gx) for gx in self.gradients(segment, gys)]

    def gradients(self, segment: int, gys: Sequence[Any]) -> list[Any]:
        self.program.on_rerun()
        if self._segments is None:
            self._segments = self._run()
        return self._segments[segment].gradients(gys, True)

    def _run(self) -> list[Segment]:
        """Restores the settings, the state and the noise of the call, and afterwards undoes all that it did."""
        program = self.program
        arrays = [program.unheld[i].zeros() if x is None else x for i, x in enumerate(self._arrays)]
        values = Values(arrays=arrays, objects=self._objects, numbers=self._numbers)
        recording, scope = program.recording, program.recording.scope
        args, contents = recording.start
        with contextlib.ExitStack() as stack:
            for name, value in (program.settings | {"in_recomputing": True}).items():
                stack.enter_context(using_config(name, value))
            stack.enter_context(chainerx.force_backprop_mode())

            def restore(owner: object, wanted: _places.Contents) -> None:
                for place, value in _places.changes(_places.contents(owner, scope), wanted):
                    _places.put(owner, place, value)

            # The first objects are the keyword arguments and the two dictionaries of settings.
            for index, (owner, patterns) in enumerate(zip(self._objects, contents)):
                if index not in (1, 2):
                    stack.callback(restore, owner, _places.contents(owner, scope))
                    restore(owner, {place: values.fill(pattern) for place, pattern in patterns.items()})
            for x in arrays:
                if isinstance(x, Variable):
                    stack.callback(_gradients.store, x, _gradients.stored(x))
                    _gradients.store(x, None)
            for array in (as_array(arrays[i]) for i in program.written):
                stack.callback(backend.copyto, array, copy_beside(array))

            args, kwargs = values.fill(args), self._objects[0]
            state = scope.describe((kwargs, vars(config), vars(global_config), args, program.function))
            keys = [extra for extra, source in zip(self._extras, recording.extras) if type(source) is not int]
            return _Repetition(scope, state).run(program.function, args, kwargs, keys)
