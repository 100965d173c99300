"""Where converters are registered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy

from chainerx._program import Operation, Value
from onnx_chainer._graph import Shape

# It takes a Call and then the operation's arguments, with Tensors for arrays. Results get the traced dtypes.
Converter: TypeAlias = Callable[..., Any]
Condition: TypeAlias = Callable[[dict[str, Any]], bool]
_C = TypeVar("_C", bound=Converter)

_CONVERTERS: dict[str, tuple[Converter, Condition | None]] = {}
# Built-in functions that have converters, but whose own parts work on the host and cannot be traced.
ON_HOST = ("fft", "roi_average_align_2d")


@dataclass
class Call:
    operation: Operation
    options: dict[str, object]  # The arguments of the built-in function that the operation is a part of.

    @property
    def _result(self) -> Value:
        return next(filter(None, self.operation.results))

    @property
    def shape(self) -> Shape:
        return self._result.shape

    @property
    def dtype(self) -> numpy.dtype:
        return self._result.dtype


def converts(*names: str, when: Condition | None = None) -> Callable[[_C], _C]:
    """Registers a converter of the core's operations, or with "F." of built-in functions.

    ``when`` is given the operation's arguments by name, and says whether the converter takes them.
    """

    def register(converter: _C) -> _C:
        _CONVERTERS.update(dict.fromkeys(names, (converter, when)))
        return converter

    return register


def converter_for(operation: Operation) -> Converter | None:
    is_function = operation.is_function or "function" in operation.op.tags
    converter, when = _CONVERTERS.get(f"F.{operation.name}" if is_function else operation.name, (None, None))
    return converter if when is None or when(operation.arguments) else None
