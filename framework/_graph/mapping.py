"""The part of ``vmap`` that concerns Variables: their axes, their nesting, and what the function reports."""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chainerx
from chainer import reporter
from chainer._graph.lifting import Transform
from chainer.configuration import config
from chainer.function_hook import _unobserved, hook_state
from chainer.variable import Variable, _is_variable_or_array, as_variable
from chainerx import ndarray
from chainerx._batching import Batcher
from chainerx._nesting import leaves, map_leaves


def axes_of(name: str, axes: Any, tree: Any) -> list[int | None]:
    """The axis of each leaf of the tree. One axis serves for all that is nested at its place."""
    if not isinstance(axes, list | tuple | dict):
        if isinstance(axes, bool) or not (axes is None or hasattr(axes, "__index__")):
            raise TypeError(f"{name} must hold integers or None, not {axes!r}")
        return [None if axes is None else operator.index(axes) for _ in leaves(tree)]
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        pairs: Any = ((axes[key], item) for key, item in tree.items())
    elif not isinstance(axes, dict) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        pairs = zip(axes, tree)
    else:
        raise ValueError(f"{name} has {axes} for {map_leaves(lambda leaf: getattr(leaf, 'shape', leaf), tree)}")
    return [axis for pair in pairs for axis in axes_of(name, *pair)]


def _checked_axis(name: str, axis: int, shape: tuple[int, ...]) -> int:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"{name} has axis {axis} for an array of shape {shape}")
    return axis % len(shape)


class _Reports(reporter.Reporter):
    """Holds back what the function reports, which is of one example."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[dict[str, Any], object]] = []

    def report(self, values: Mapping[str, Any], observer: object = None) -> None:
        self.calls.append((dict(values), observer))

    def arrays(self) -> list[Any]:
        return [item for values, _ in self.calls for item in leaves(values) if _is_variable_or_array(item)]

    def pass_on(self, means: Sequence[Variable], aliases: Mapping[int, object]) -> None:
        remaining = iter(means)
        for values, observer in self.calls:
            averaged = map_leaves(lambda item: next(remaining) if _is_variable_or_array(item) else item, values)
            reporter.report(averaged, aliases.get(id(observer), observer))


def mapped(
    call: Transform,
    f: Callable[..., Any],
    args: Sequence[Any],
    in_axes: Any,
    out_axes: Any,
    *,
    statistics: bool = True,
    aliases: Mapping[int, object] | None = None,
) -> Any:
    """``vmap(f, in_axes, out_axes)(*args)``. ``aliases`` has, by id, the observers that report as others."""
    name, items = call.name, list(leaves(args))
    axes = axes_of(f"{name}: in_axes", in_axes, args)
    places = [i for i, axis in enumerate(axes) if axis is not None and items[i] is not None]
    reports = _Reports() if reporter._active.reporters else None
    result: Any = None
    targets: list[int | None] = []
    shared: list[int] = []

    def of_example(*arrays: ndarray) -> list[ndarray]:
        nonlocal result
        for i, array in zip(places, arrays):
            items[i] = as_variable(array)
        remaining = iter(items)
        if reports is not None:
            reports.calls.clear()
        with reports or contextlib.nullcontext():
            result = f(*map_leaves(lambda _: next(remaining), args))
        pairs = [
            pair for pair in zip(leaves(result), axes_of(f"{name}: out_axes", out_axes, result)) if pair[0] is not None
        ]
        targets[:] = [axis for _, axis in pairs]
        shared[:] = [i for i, axis in enumerate(targets) if axis is None]
        reported = [call.lifted(item).as_grad_stopped() for item in reports.arrays()] if reports else []
        return [call.lifted(y) for y, _ in pairs] + reported

    with call, _unobserved() if hook_state.hooks or config.debug else contextlib.nullcontext():
        batches = []
        for i, (item, axis) in enumerate(zip(items, axes)):
            if axis is not None and item is not None:
                array = call.take(item, "an argument that is mapped")
                axis = _checked_axis(f"{name}: in_axes", axis, array.shape)
                batches.append(chainerx.moveaxis(array, axis, 0) if axis else array)
            elif _is_variable_or_array(item) and not isinstance(item, Variable):
                items[i] = as_variable(call.take(item))
        batcher = Batcher(name, _common_size(name, batches), statistics=statistics)
        with contextlib.nullcontext() if config.enable_backprop else chainerx.no_backprop_mode():
            arrays = batcher.run(of_example, batches, shared)
        call.scope.looped |= batcher.looped
        for i, axis in enumerate(targets):
            if axis:
                arrays[i] = chainerx.moveaxis(arrays[i], 0, _checked_axis(f"{name}: out_axes", axis, arrays[i].shape))
        arrays[len(targets) :] = [array.mean(0) for array in arrays[len(targets) :]]
    variables = call.give(arrays)
    if reports is not None:
        reports.pass_on(variables[len(targets) :], aliases or {})
    remaining = iter(variables)
    return map_leaves(lambda y: None if y is None else next(remaining), result)


def _common_size(name: str, batches: Sequence[ndarray]) -> int:
    sizes = [len(array) for array in batches]
    if not sizes:
        raise ValueError(f"{name}: no argument has an axis of examples")
    if len(set(sizes)) > 1:
        raise ValueError(f"{name}: the axes of the examples must agree in size, but have {', '.join(map(str, sizes))}")
    return sizes[0]
