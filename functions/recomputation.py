"""Trading time for memory."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

import chainer
from chainer import backend
from chainer.configuration import config, using_config
from chainer.function_node import FunctionNode
from chainer.variable import Variable

__all__ = ["forget"]


def _ordinal(n: int) -> str:
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n}{suffix}"


def _variable(array: Any) -> Variable:
    return Variable(array, requires_grad=array.dtype.kind == "f")


class Forget(FunctionNode):
    """Keeps only the inputs of ``func``, and runs it again when their gradients are wanted.

    The last input is not passed on. It asks for a gradient, so that the parameters inside ``func`` get theirs even if
    no other input needs one.
    """

    def __init__(self, func: Callable[..., Any], device: backend.Device) -> None:
        self.func = func
        self._device = device

    def _call(self, xs: Sequence[Variable]) -> tuple[Variable, ...]:
        result = self.func(*xs)
        if isinstance(result, Variable):
            return (result,)
        if not isinstance(result, tuple):
            raise RuntimeError(f"func must return a Variable or a tuple of them, not {type(result)}")
        for position, y in enumerate(result, 1):
            if not isinstance(y, Variable):
                raise RuntimeError(f"the {_ordinal(position)} result of func must be a Variable, not {type(y)}")
        return result

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        self.retain_inputs(tuple(range(len(inputs) - 1)))
        self._random_state, self._train = numpy.random.get_state(), config.train
        # A node on core arrays is handed NumPy or CuPy views, but func must see what its parameters are.
        with using_config("enable_backprop", False):
            ys = self._call([_variable(self._device.send(x)) for x in inputs[:-1]])
        return tuple(backend.from_chx(y.array) for y in ys)

    @contextlib.contextmanager
    def _as_in_forward(self) -> Iterator[None]:
        later = numpy.random.get_state()
        numpy.random.set_state(self._random_state)
        try:
            with (
                chainer.force_backprop_mode(),
                using_config("train", self._train),
                using_config("in_recomputing", True),
            ):
                yield
        finally:
            numpy.random.set_state(later)

    def backward(self, target_input_indexes: Sequence[int], grad_outputs: Sequence[Any]) -> list[Variable | None]:
        if config.enable_backprop:
            raise RuntimeError("forget does not support double backprop: call func directly where that is needed")
        xs = [_variable(x.array) for x in self.get_retained_inputs()]
        with self._as_in_forward():
            # The copies are roots of their own even if an output repeats, or is one of the inputs.
            pairs = [(y, gy) for y, gy in zip(self._call(xs), grad_outputs) if gy is not None and y.requires_grad]
            ys = [y * 1 for y, _ in pairs]
        chainer.backward(ys, [gy for _, gy in pairs])
        return [xs[i].grad_var if i < len(xs) else None for i in target_input_indexes]


def forget(func: Callable[..., Any], *xs: Any) -> Any:
    """``func(*xs)``, without keeping its intermediate results: the backward pass computes them again.

    That second run draws the same noise from ``numpy.random`` and leaves running statistics alone. Parameters that
    ``func`` uses get their gradients as usual. There is no double backprop through it.
    """
    if not callable(func):
        raise TypeError(f"func must be callable, not {type(func).__name__}")
    inputs = [x if isinstance(x, Variable) else _variable(x) for x in xs]
    device = inputs[0].device if inputs else backend.CpuDevice()
    ys = Forget(func, device).apply([*inputs, Variable(device.send(numpy.zeros((), "float32")))])
    return ys[0] if len(ys) == 1 else ys
