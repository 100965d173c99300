"""Timing functions."""

from typing import Any

from chainer._support.timing import CallTimer
from chainer.backend import get_device_from_array
from chainer.function_hooks._span import SpanHook, name_of


class TimerHook(CallTimer, SpanHook):
    """Measures the forward and backward calls of functions, by class name. See ``print_report``."""

    name = "TimerHook"
    _heading_ = "FunctionName"

    def added(self, function: Any = None) -> None:
        if function is None:
            self._running_.clear()  # a call that raised in an earlier block never ended

    def _begin_(self, function: Any, direction: str, arrays: tuple[Any, ...]) -> None:
        self._start_(get_device_from_array(*arrays))

    def _end_(self, function: Any, arrays: tuple[Any, ...]) -> None:
        self._stop_(get_device_from_array(*arrays), name_of(function))
