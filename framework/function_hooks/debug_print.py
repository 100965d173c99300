"""Printing what functions are given."""

import sys
import warnings
from typing import IO, Any

from chainer import backend
from chainer.function_hook import FunctionHook
from chainer.variable import Variable


class PrintHook(FunctionHook):
    """Prints the shape and statistics of each function's inputs and, in backward, of its output gradients.

    ``end``, ``file`` and ``flush`` are as for ``print``. ``sep`` is deprecated and changes nothing.
    """

    name = "PrintHook"

    def __init__(
        self, sep: str | None = None, end: str = "\n", file: IO[str] | None = None, flush: bool = True
    ) -> None:
        if sep is not None:
            warnings.warn("PrintHook's sep is deprecated and changes nothing", DeprecationWarning, stacklevel=2)
        self.sep = sep
        self.end = end
        self.file = file or sys.stdout
        self.flush = flush

    def forward_preprocess(self, function: Any, in_data: tuple[Any, ...]) -> None:
        self._print_(_describe_call(function, in_data))

    def backward_preprocess(self, function: Any, in_data: tuple[Any, ...], out_grad: tuple[Any, ...]) -> None:
        self._print_([*_describe_call(function, in_data), "output gradient", *map(_describe_gradient, out_grad)])

    def _print_(self, lines: list[str]) -> None:
        for line in lines:
            self.file.write(line + self.end)
        if self.flush and hasattr(self.file, "flush"):
            self.file.flush()


def _describe_call(function: Any, in_data: tuple[Any, ...]) -> list[str]:
    inputs = ["(removed)" if x is None else Variable(backend.from_chx(x)).debug_print() for x in in_data]
    return [f"function\t{function.label}", "input data", *inputs]


def _describe_gradient(grad: Any) -> str:
    if grad is None:
        return Variable().debug_print()
    grad = backend.from_chx(grad)
    return Variable(backend.get_array_module(grad).zeros_like(grad), grad=grad).debug_print()
