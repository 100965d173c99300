"""Trading time for memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy

import chainerx as cx
from chainer import backend
from chainer._graph import effects
from chainer._graph.core_nodes import in_double_backprop
from chainer.configuration import config
from chainer.function_node import FunctionNode
from chainer.functions._circumstances import Circumstances
from chainer.functions._subgraphs import CoreSubgraph, PythonSubgraph
from chainer.variable import Variable
from chainerx import _core
from chainerx._dtypes import is_float

__all__ = ["forget"]

_DIFFERS = (
    "forget: func {} when it ran again for backward, so its gradient would be wrong. It must not depend on anything "
    "that has changed since, such as weights, a global or a random generator of its own; pass such values as "
    "arguments, or call func directly"
)


def _ordinal(n: int) -> str:
    suffix = "th" if n % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(n % 10, "th")
    return f"{n}{suffix}"


def _fingerprint(y: Variable) -> numpy.ndarray:
    """A few numbers by which to tell the array from another."""
    items = backend.CpuDevice().send(y.array).ravel()
    return numpy.append(items[:: items.size // 256 | 1], abs(items).mean(dtype="float64") if items.size else 0)


class Forget(FunctionNode):
    """Keeps only the inputs of ``func``, and runs it again when their gradients are wanted.

    Its inputs in the graph are the arguments, and then the parameters and other Variables that ``func`` has used.
    """

    def __init__(self, func: Callable[..., Any], device: object = None) -> None:
        self.func = func

    def _call(self) -> tuple[Variable, ...]:
        result = self.func(*self._xs)
        if isinstance(result, Variable):
            return (result,)
        if not isinstance(result, tuple):
            raise RuntimeError(f"func must return a Variable or a tuple of them, not {type(result)}")
        for position, y in enumerate(result, 1):
            if not isinstance(y, Variable):
                raise RuntimeError(f"the {_ordinal(position)} result of func must be a Variable, not {type(y)}")
        return result

    def apply(self, inputs: Iterable[Any]) -> tuple[Variable, ...]:
        self._xs = [x if isinstance(x, Variable) else Variable(x, requires_grad=is_float(x.dtype)) for x in inputs]
        if not config.enable_backprop or _core.lifted() is not None:  # A transform needs the whole graph.
            return self._call()
        effects.thread.listener.refuse("it applies Forget, a function written in Python")
        # The first run makes a graph, which shows what func has used. Where the run cannot be repeated, it is kept.
        self._circumstances = Circumstances(self.func)
        in_core, in_python = CoreSubgraph(), PythonSubgraph()
        with self._circumstances.noted(), in_python.noted(not any(x._has_chainerx_array for x in self._xs)):
            ys = self._call()
        kinds = {y._has_chainerx_array for y in (*ys, *self._xs)}
        if len(kinds) != 1 or self._circumstances.keeps_state or len({str(y.device) for y in ys}) != 1:
            return ys
        self._subgraph = in_core if True in kinds else in_python
        sources = self._subgraph.cut(self._xs, ys)
        if not sources or sources[0].device != ys[0].device:
            return ys
        self._circumstances.detach_all_but(self._subgraph.on_edge)
        self._results = ys
        outputs = super().apply(sources)
        return ys if self._circumstances.initialized and not self._repeats(self._rerun()) else outputs

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        ys, self._results = self._results, ()
        self._fingerprints = [(y.shape, _fingerprint(y)) for y in ys]
        return tuple(backend.from_chx(y.array) for y in ys)

    def _rerun(self) -> tuple[Variable, ...]:
        with self._circumstances.restored(), cx.force_backprop_mode():
            return self._call()

    def _repeats(self, ys: Sequence[Variable]) -> bool:
        if [y.shape for y in ys] != [shape for shape, _ in self._fingerprints]:
            return False
        for y, (_, before) in zip(ys, self._fingerprints):
            # A GPU may add in another order.
            rounding = float(ml_dtypes.finfo(y.dtype).eps) ** 0.75 if is_float(y.dtype) else 0
            size = numpy.nan_to_num(before[-1], posinf=0)
            if not numpy.allclose(_fingerprint(y), before, rounding, rounding * size, equal_nan=True):
                return False
        return True

    def backward(self, target_input_indexes: Sequence[int], grad_outputs: Sequence[Any]) -> list[Variable | None]:
        if in_double_backprop(self):
            raise RuntimeError("forget does not support double backprop: call func directly where that is needed")
        ys = self._rerun()
        if not self._repeats(ys):
            raise RuntimeError(_DIFFERS.format("gave other results"))
        if self._subgraph.leaks(ys):
            raise RuntimeError(_DIFFERS.format("used other Variables"))
        return self._subgraph.gradients(
            [(y, gy) for y, gy in zip(ys, grad_outputs) if gy is not None], target_input_indexes
        )


def forget(func: Callable[..., Any], *xs: Any) -> Any:
    """``func(*xs)``, without keeping its intermediate results: the backward pass computes them again.

    Parameters and other Variables that ``func`` uses get their gradients as usual. The second run has the noise, the
    settings and the links' state of the first, and changes no running statistic or report. If it gives other results
    all the same, backward raises RuntimeError. A call that leaves a Variable on a link, as a stateful LSTM does, keeps
    its graph. There is no double backprop through it.
    """
    if not callable(func):
        raise TypeError(f"func must be callable, not {type(func).__name__}")
    ys = Forget(func).apply(xs)
    return ys[0] if len(ys) == 1 else ys
