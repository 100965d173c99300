"""Trading time for memory."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

import chainer
import chainerx as cx
from chainer import backend
from chainer.builtin import function
from chainer.configuration import config, using_config
from chainer.function_node import FunctionNode
from chainer.functions._precision import widen
from chainer.variable import Variable, as_variable
from chainerx import ndarray as Array

__all__ = ["forget"]


def _ordinal(n: int) -> str:
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n}{suffix}"


def _variable(array: Any) -> Variable:
    return Variable(array, requires_grad=array.dtype.kind == "f")


def in_double_backprop(node: FunctionNode) -> bool:
    """Whether the backward pass that has called this node is itself being recorded."""
    return bool(config.enable_backprop if node.chainerx_device is None else cx.is_backprop_required())


@function("ForgetSeed", "ys", "gys")
def _surrogate(ys: Sequence[Array], gys: Sequence[Array], scale: float) -> Array:
    """A scalar whose gradient for each y, times the scale, is gy."""
    return cx.stack([(widen(y) * gy).sum().astype("float64") for y, gy in zip(ys, gys)]).sum() / scale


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
        if in_double_backprop(self):
            raise RuntimeError("forget does not support double backprop: call func directly where that is needed")
        xs = [_variable(x.array) for x in self.get_retained_inputs()]
        scale = getattr(config, "_loss_scale", None)
        with self._as_in_forward():
            pairs = [(y, gy.array) for y, gy in zip(self._call(xs), grad_outputs) if gy is not None]
            loss = _surrogate(*zip(*pairs), scale or 1)
        if loss.requires_grad:
            loss.backward(loss_scale=scale)
        gxs = [xs[i].grad if i < len(xs) else None for i in target_input_indexes]
        if scale is not None and self.chainerx_device is not None:
            # The core has divided by the scale, as it does at every leaf.
            return [None if gx is None else as_variable(gx * scale) for gx in gxs]
        return [None if gx is None else as_variable(gx) for gx in gxs]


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
