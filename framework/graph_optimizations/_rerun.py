"""Runs a replayed call again in Python, for a backward pass that must itself be differentiable."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import chainerx
from chainer import backend
from chainer.configuration import config, global_config, using_config
from chainer.graph_optimizations import _gradients, _places
from chainer.graph_optimizations._observation import Observation
from chainer.graph_optimizations._places import Values
from chainer.graph_optimizations._segments import Segment
from chainer.variable import Variable, as_array

if TYPE_CHECKING:
    from chainer.graph_optimizations._program import Program


class _Repetition(Observation):
    def run(self, function: Any, args: Any, kwargs: Any, keys: Sequence[Any]) -> list[Segment]:
        drawn, before = iter(keys), self._contents()
        with self._listening(lambda device: next(drawn)):
            result = function(*args, **kwargs)
        self._collect(result, before)
        self._divide()
        return self.segments


class Rerun:
    """It keeps the call's own arrays and objects. The rest of the state was as when the program was recorded."""

    __slots__ = ("_arrays", "_extras", "_numbers", "_objects", "_program", "_segments")

    def __init__(self, program: "Program", values: Values, extras: list[Any]) -> None:
        arrays = values["arrays"]
        self._program, self._extras, self._objects, self._numbers = (
            program,
            extras,
            values["objects"],
            values["numbers"],
        )
        self._arrays = [arrays[i] for i in program.held]
        self._segments: list[Segment] | None = None

    def gradients(self, segment: int, gys: Sequence[Any]) -> list[Any]:
        self._program.on_rerun()
        if self._segments is None:
            self._segments = self._run()
        return self._segments[segment].gradients(gys, True)

    def _values(self) -> Values:
        held = dict(zip(self._program.held, self._arrays))
        arrays = []
        for index, (requires_grad, is_variable, shape, dtype, device) in enumerate(self._program.layouts):
            if index not in held:
                with device.create_context():
                    zeros = device.xp.zeros(shape, dtype)
                held[index] = Variable(zeros, requires_grad=requires_grad) if is_variable else zeros
            arrays.append(held[index])
        return Values(arrays=arrays, objects=self._objects, numbers=self._numbers)

    def _run(self) -> list[Segment]:
        """Restores the settings, the state and the noise of the call, and afterwards undoes all that it did."""
        program, values = self._program, self._values()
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
            for x in values["arrays"]:
                if isinstance(x, Variable):
                    stack.callback(_gradients.store, x, _gradients.stored(x))
                    _gradients.store(x, None)
            for array in (as_array(values["arrays"][i]) for i in program.written):
                stack.callback(backend.copyto, array, array.copy())

            args, kwargs = values.fill(args), self._objects[0]
            state = scope.describe((kwargs, vars(config), vars(global_config), args, program.function))
            keys = [extra for extra, source in zip(self._extras, recording.extras) if type(source) is not int]
            return _Repetition(scope, state).run(program.function, args, kwargs, keys)
