"""A private copy of a model, which can be traced for any shapes."""

import dataclasses
import functools
import threading
import types
from collections.abc import Callable
from typing import Any, cast

from chainer._support.core_twin import CoreTwin, is_array
from chainer._support.model_trace import ModelTrace, arrays_in, trace_model, with_arrays
from chainer.configuration import using_config
from chainer.inference._weights import Weights
from chainer.link import Link
from chainer.variable import Parameter, Variable
from chainerx import ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Program, TraceError, Value
from chainerx._tracing import draws

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class _Copier(CoreTwin):
    """Makes a twin that shares no memory with the model."""

    def __init__(self) -> None:
        super().__init__()
        self.parameters: list[ndarray] = []
        self.has_lazy_parameters = False

    def _variable(self, variable: Variable) -> Variable:
        twin = super()._variable(variable)
        if twin.array is None:
            self.has_lazy_parameters = True
        elif isinstance(twin, Parameter):
            twin.array = twin.array.copy()
            self.parameters.append(twin.array)
        return twin

    def _outside(self, value: Any, function: types.FunctionType) -> Any:
        return value.copy() if is_array(value) else super()._outside(value, function)


class Snapshot:
    """The model as it is now. ``example`` sizes its lazy parameters."""

    def __init__(self, model: Callable[..., object], example: Arguments) -> None:
        copier = _Copier()
        self._model = copier(model)
        if copier.has_lazy_parameters:
            _trace(model, example)
            copier = _Copier()
            self._model = copier(model)
        self._links = [twin for _, twin in copier.links]
        self._takes_variables = any(isinstance(item, Variable) for item in leaves(example))
        self._witness: tuple[Arguments, object] | None = None
        self.weights = Weights(copier.parameters)

    def trace_example(self, example: Arguments) -> Program:
        """It also checks that a call does not depend on the one before."""
        example = self._as_example(example)
        traced = _trace(self._model, example)
        program, other = traced.program, with_arrays(example, [array.copy() for array in arrays_in(example)])
        second = _trace(functools.partial(_call_twice, self._model, self._links), ((example, other), {})).program
        second.outputs, changes = cast("tuple[object, str]", second.outputs)
        if self._describe(program, second.inputs) != self._describe(second):
            raise TraceError(
                f"compile_inference: the model carries state from one call to the next{changes}; "
                "reset it at the start of each call, or take it as an argument and return it"
            )
        # An array that is not one of the copy's weights may be something that could not be copied, such as a global.
        if any(traced.path_of(value) is None for value in program.constants):
            self._witness = other, self._describe(program)
        return program

    def trace(self, arguments: Arguments) -> Program:
        """After ``trace_example``, so a draw from ``numpy.random`` is taken to be another thread's."""
        draws.are_ignored = threading.active_count() > 1
        try:
            self._check_outside_weights()
            return _trace(self._model, self._as_example(arguments)).program
        finally:
            draws.are_ignored = False

    def _check_outside_weights(self) -> None:
        if self._witness and self._describe(_trace(self._model, self._witness[0]).program) != self._witness[1]:
            raise TraceError(
                "compile_inference: the model reads weights that are not its own, such as globals, and they have "
                "changed, so it cannot be planned for new shapes; make them its attributes, or compile it again"
            )

    def _as_example(self, arguments: Arguments) -> Arguments:
        if not self._takes_variables:
            return arguments
        return map_leaves(lambda item: Variable(item, requires_grad=False) if is_array(item) else item, arguments)

    def _describe(self, program: Program, inputs: list[Value] | None = None) -> object:
        """What leads to the results. Further ``inputs`` go unused."""
        pure = [dataclasses.replace(operation, has_effects=False) for operation in program.operations]
        program = Program(program.inputs + (inputs or [])[len(program.inputs) :], program.outputs, pure)
        return repr(program), [self.weights.key(v.constant) for v in program.constants if v.constant is not None]


def _trace(function: Callable[..., object], arguments: Arguments) -> ModelTrace:
    with using_config("use_static_graph", False):
        return trace_model(function, *arguments)


def _contents(value: object) -> list[object]:
    return [item._stored_array_ if isinstance(item, Variable) else item for item in leaves([value])]


def _call_twice(
    model: Callable[..., object], links: list[Link], second: Arguments, first: Arguments
) -> tuple[object, str]:
    """The result of the second call, and words that name the attributes which the first one changed."""
    before = [{name: _contents(value) for name, value in vars(link).items()} for link in links]
    model(*first[0], **first[1])
    changes = {
        f"{type(link).__name__}.{name}"
        for link, old in zip(links, before)
        for name, value in vars(link).items()
        if list(map(id, old.get(name, []))) != list(map(id, _contents(value)))
    }
    return model(*second[0], **second[1]), f", in {', '.join(sorted(changes))}" if changes else ""
