"""The base of hooks that treat a forward call and a backward call alike."""

from typing import Any

from chainer.function_hook import FunctionHook


def name_of(function: Any) -> str:
    """The class name of a node, or of the old-style Function that it stands for."""
    return getattr(function, "_impl_name", type(function).__name__)


class SpanHook(FunctionHook):
    """Calls ``_begin_(function, direction, arrays)`` before each call, and ``_end_(function, arrays)`` after it."""

    def _begin_(self, function: Any, direction: str, arrays: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def _end_(self, function: Any, arrays: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def forward_preprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        self._begin_(function, "forward", in_data)

    def forward_postprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        self._end_(function, in_data)

    def backward_preprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        self._begin_(function, "backward", (*in_data, *out_grad))

    def backward_postprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        self._end_(function, (*in_data, *out_grad))
