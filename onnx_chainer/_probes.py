"""Chooses the sizes at which a model with dynamic axes is traced."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy

from chainer._support.model_trace import ModelTrace
from chainerx import TraceError
from onnx_chainer._graph import ExportError
from onnx_chainer._lowering import Lowering

Sizes: TypeAlias = dict[str, int]
Declared: TypeAlias = tuple[int | str, ...]

_LEAST = 4  # Sizes of each axis, for a formula that fits them not to be an accident.
_ENOUGH = 7
_LARGEST = 4100
_BUDGET = 2**27  # The cost of a trace beyond which no larger one is made.


def example_sizes(shapes: Sequence[Declared], arrays: Sequence[numpy.ndarray], names: Sequence[str]) -> Sizes:
    """What each name of an axis stands for in the example, which must match the declared shapes."""
    sizes: Sizes = {}
    for shape, array, name in zip(shapes, arrays, names):
        if not all(isinstance(size, numbers.Integral) or (isinstance(size, str) and size) for size in shape):
            raise TypeError(f"input_shapes must hold integers and names, but has {shape} for {name}")
        meant = [sizes.setdefault(s, n) if isinstance(s, str) else s for s, n in zip(shape, array.shape)]
        if len(shape) != array.ndim or tuple(meant) != array.shape:
            known = f", with {describe(sizes)}" if sizes else ""
            raise ValueError(f"input_shapes has {shape} for {name}{known}, but its shape is {array.shape}")
    if 0 in sizes.values():
        raise ValueError(f"a dynamic axis must not be empty in the example, but that has {describe(sizes)}")
    return sizes


def describe(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _resized(array: numpy.ndarray, shape: Declared, sizes: Sizes) -> numpy.ndarray:
    """Items are repeated, so that labels and indices stay in range."""
    for axis, name in enumerate(shape):
        if isinstance(name, str):
            array = array.take(range(sizes[name]), axis, mode="wrap")
    return array


class Probes:
    """``found`` has each set of sizes at which the model ran, and its graph there. The example comes first."""

    def __init__(
        self,
        trace: Callable[[Sequence[numpy.ndarray]], ModelTrace],
        lower: Callable[[ModelTrace], Lowering],
        arrays: Sequence[numpy.ndarray],
        shapes: Sequence[Declared],
        example: tuple[Sizes, Lowering],
    ) -> None:
        self._trace, self._lower = trace, lower
        self._arrays, self._shapes, self._centre = arrays, shapes, example[0]
        self.found = [example]
        self._failures: list[tuple[Sizes, Exception]] = []

    def _try(self, sizes: Sizes) -> Lowering | None:
        if any(sizes == tried for tried, _ in (*self.found, *self._failures)):
            return next((graph for tried, graph in self.found if tried == sizes), None)
        try:
            traced = self._trace([_resized(array, shape, sizes) for array, shape in zip(self._arrays, self._shapes)])
        except TraceError as error:
            error.add_note(f"This was with {describe(sizes)}.")
            raise
        except Exception as error:  # The graph need not work where the model does not.
            self._failures.append((sizes, error))
            return None
        self.found.append((sizes, graph := self._lower(traced)))
        return graph

    def _seen(self, name: str) -> list[int]:
        return sorted({sizes[name] for sizes, _ in self.found})

    def _has_enough(self, name: str) -> bool:
        """Sizes must lie far enough apart to change those behind a stride, too."""
        seen, is_costly = self._seen(name), 2 * self.found[-1][1].cost > _BUDGET
        return len(seen) >= (_LEAST + 1 if is_costly else _ENOUGH) and seen[-1] >= 2 * seen[0]

    def _shrink(self) -> None:
        """Moves from a costly example, such as a whole batch, to a cheaper one."""
        cost = self.found[0][1].cost
        for name in self._centre:
            if cost > _BUDGET and (graph := self._try(self._centre | {name: 2})):
                self._centre, cost = self._centre | {name: 2}, graph.cost

    def vary_nearby(self) -> None:
        """Each axis alone, at sizes with various remainders, and then all together."""
        self._shrink()
        for name, size in self._centre.items():
            steps = [size + step for step in (1, 2, 3, 4, 5, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128)]
            for other in [1, 2, size - 1, size // 2, *steps, 2 * size, 3 * size, 4 * size]:
                if other > 0 and not self._has_enough(name):
                    self._try(self._centre | {name: other})
            if len(self._seen(name)) < _LEAST:
                sizes, error = next(failure for failure in self._failures if failure[0][name] > size)
                raise ExportError(
                    f"export: the axis {name} cannot be dynamic, because the model runs only where it is "
                    f"{' or '.join(map(str, self._seen(name)))}. At {describe(sizes)}: {type(error).__name__}: {error}"
                ) from error
        seen = {name: self._seen(name) for name in self._centre}
        for turn in range(1, 4) if len(seen) > 1 else ():
            self._try({name: seen[name][(2 * turn + turn * i + i) % len(seen[name])] for i, name in enumerate(seen)})

    def vary_widely(self) -> None:
        """Ever larger sizes, while they are cheap, to find a branch or a limit that lies far from the example."""
        least = {name: self._seen(name)[0] for name in self._centre}
        for name in self._centre:
            seen = self._seen(name)
            others = least if self._try(least | {name: seen[-1]}) else self._centre
            size, cost = seen[-1], min(graph.cost for sizes, graph in self.found if sizes[name] == seen[-1])
            step = math.gcd(*(other - size for other in seen))
            limit = math.inf  # The least size at which the model has failed.
            while size < _LARGEST and 3 * cost < _BUDGET and limit - size > step:
                larger = size + int(min(2 * size + step, (limit - size) / 2) // step) * step
                if larger == size or (graph := self._try(others | {name: larger})) is None:
                    limit = larger
                else:
                    size, cost = larger, graph.cost * max(graph.cost // (3 * cost + 1), 1)
