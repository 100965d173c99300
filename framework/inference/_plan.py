"""Runs a rewritten program: as recorded kernels if it can, and otherwise operation by operation."""

from typing import Any

import numpy

from chainer import backend
from chainer.configuration import autocast
from chainer.inference._steps import Routine
from chainerx import _core, ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Program, Value

_HOST = backend.CpuDevice()


class Plan:
    """The program for arrays with the shapes and dtypes of ``examples``."""

    def __init__(self, program: Program, examples: list[Any]) -> None:
        self.program = program
        self._writes = any("dst" in operation.arguments for operation in program.operations)
        self._constants = list({id(a): a for value in program.constants if (a := value.constant) is not None}.values())
        inputs = [numpy.array(_HOST.send(example), order="C") for example in examples]
        self._strides = [x.strides for x in inputs]
        self._indices = tuple(range(len(inputs) + len(self._constants)))
        # An operation that is written in Python may work on the host, as drawing a random key does.
        is_all_kernels = all(isinstance(operation.op, _core.Op | Routine) for operation in program.operations)
        self._replayer = self._record(inputs) if is_all_kernels else None

    def run(self, arrays: list[Any]) -> object:
        """The results are on the device of the first array."""
        inputs = list(map(_as_recorded, arrays, self._strides))
        if self._replayer is None:
            with autocast(enabled=False):
                results: list[Any] = self._interpret(inputs)
        else:
            results = self._replayer.run(self._indices, inputs + self._constants)
        if not arrays or isinstance(arrays[0], numpy.ndarray):
            results = [_core.to_numpy(y, False) for y in results]
        else:
            results = backend.get_device_from_array(arrays[0]).send(results)
        if isinstance(self.program.outputs, Value):
            return results[0]
        remaining = iter(results)
        return map_leaves(lambda item: next(remaining) if isinstance(item, Value) else item, self.program.outputs)

    def _interpret(self, inputs: list[numpy.ndarray]) -> list[ndarray]:
        """The results, each in C order and in memory of its own."""
        arrays = [_core.from_numpy(x, "native:0") for x in inputs]
        taken = {array.data_ptr for array in (*arrays, *self._constants)}
        outputs = self.program(*(array.copy() if self._writes else array for array in arrays))
        results = []
        for y in (item for item in leaves([outputs]) if isinstance(item, ndarray)):
            results.append(y if y.is_contiguous and y.data_ptr not in taken else y.copy())
            taken.add(y.data_ptr)
        return results

    def _record(self, inputs: list[numpy.ndarray]) -> Any:
        recorder = _core.Recorder()
        recorder.add_externals(inputs + self._constants)
        results = _core.observe(recorder, lambda: self._interpret(inputs))
        recorder.end_forward(results)
        return None if recorder.problem else recorder.compile()


def _as_recorded(array: Any, strides: tuple[int, ...]) -> numpy.ndarray:
    host = array if type(array) is numpy.ndarray else numpy.asarray(_HOST.send(array))
    return host if host.strides == strides and host.flags.aligned else host.copy()
