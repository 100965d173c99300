"""Makes one graph of those that were traced at several sizes.

They must agree in their operators and attributes. Where their constants differ, the graph gets a formula.
"""

import dataclasses
from collections.abc import Sequence
from typing import NoReturn, TypeAlias

import numpy

from onnx_chainer import _sizes
from onnx_chainer._graph import ExportError, Node, Tensor, ints, op, using

_Group: TypeAlias = tuple[Tensor, ...]  # What stands in one place of each graph.
_RESHAPING = ("Reshape", "Expand")


def _kind(x: Tensor) -> object:
    if x.node is None:
        return x.name, x.dtype
    return x.node.op_type, x.node.domain, x.node.attributes, [y is None for y in x.node.inputs], x.index, x.dtype


def _op_type(x: Tensor) -> str | None:
    return None if x.node is None or x.node.domain else x.node.op_type


def _is_choice(x: Tensor) -> bool:
    return x.alternative is not None


def _operand(x: Tensor) -> Tensor:
    assert x.node is not None
    assert x.node.inputs[0] is not None
    return x.node.inputs[0]


def _first_choice(x: Tensor) -> Tensor:
    while _is_choice(x):
        x = _operand(x)
    return x


def _unchanged(kind: str, x: Tensor) -> Tensor:
    y = op(kind, x, ints(x.shape), shape=x.shape)
    y.serial = x.serial  # It comes before whatever uses x.
    return y


def _is_alike(group: _Group) -> bool:
    first = _kind(group[0])
    return all(_kind(x) == first for x in group[1:])


def _shapes(group: _Group) -> list[tuple[int, ...] | None]:
    return [x.known_shape for x in group]


def _operands(group: _Group) -> list[_Group | None]:
    columns = zip(*(x.node.inputs for x in group if x.node is not None))
    return [None if column[0] is None else column for column in columns]  # type: ignore[misc]


class Merger:
    """``sizes`` describes each trace, for errors."""

    def __init__(self, inputs: Sequence[Sequence[Tensor]], sizes: Sequence[str]) -> None:
        self._described = sizes
        self._aligned: dict[_Group, _Group] = {}
        self._merged: dict[_Group, Tensor] = {}
        self._nodes: dict[tuple[Node | None, ...], Node] = {}
        self._sizes: dict[tuple[int, ...], _sizes.Size] = {}
        self._own_sizes: dict[_Group, list[_sizes.Size]] = {}
        for group in zip(*inputs):
            self._keep(group, group[0])

    def merge(self, outputs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        ends = [self._align(group) for group in zip(*outputs)]
        pending, found = list(ends), set(ends)
        while pending:
            for operand in map(self._align, filter(None, _operands(pending.pop()))):
                if operand not in found:
                    found.add(operand)
                    pending.append(operand)
        for group in sorted(found, key=lambda group: sum(x.serial for x in group)):
            if group[0].node is not None:
                with using(origin=group[0].node.origin):
                    self._keep(group, self._operation(group, group[0].node))
        return [self._tensor(group, "the result") for group in ends]

    def _refuse(self, problem: str, seen: Sequence[object]) -> NoReturn:
        examples = dict(zip(map(str, seen), self._described))
        raise ExportError(
            f"export: a dynamic axis cannot be followed, because {problem}: "
            + "; ".join(f"{what} at {sizes}" for what, sizes in list(examples.items())[:3])
        )

    def _align(self, group: _Group) -> _Group:
        if group not in self._aligned:
            self._aligned[group] = self._alike(group)
        return self._aligned[group]

    def _alike(self, group: _Group) -> _Group:
        while any(map(_is_choice, group)):
            if all(map(_is_choice, group)) and _is_alike(group) and _is_alike(tuple(map(_first_choice, group))):
                return tuple(map(_first_choice, group))
            group = tuple(x.alternative or x for x in group)
        if _is_alike(group):
            return group
        # Code may skip a reshape at a size where that changes nothing.
        for kind in _RESHAPING:
            if kind in map(_op_type, group) and None not in _shapes(group):
                return tuple(x if _op_type(x) == kind else _unchanged(kind, x) for x in group)
        steps = [x.name or "a constant" if x.node is None else f"{x.node.origin} ({x.node.op_type})" for x in group]
        if len(set(steps)) == 1 and (nodes := [x.node for x in group if x.node is not None]):
            details = [f"{len(node.inputs)} inputs, {node.attributes}" for node in nodes]
            self._refuse(f"{steps[0]} is not the same at each size, as after a Python loop over the axis", details)
        self._refuse("the model takes other steps at other sizes, as a Python loop or a branch on them does", steps)

    def _keep(self, group: _Group, merged: Tensor) -> None:
        self._merged[group], self._own_sizes[group] = merged, []
        if all(x.known_shape is not None and x.ndim == group[0].ndim for x in group):
            for axis, values in enumerate(zip(*(x.shape for x in group))):
                if len(set(values)) > 1:
                    self._own_sizes[group].append(size := _sizes.size_of(merged, axis, values))
                    self._sizes.setdefault(values, size)

    def _tensor(self, group: _Group, user: str, near: Sequence[_sizes.Size] = (), may_infer: bool = False) -> Tensor:
        if group in self._merged or group[0].name is not None:
            return self._merged.get(group, group[0])
        arrays = [x.array for x in group if x.array is not None]
        # The sizes of the operator's own operands come first, and then those of the inputs.
        own = {tuple(size.values): size for size in near}
        sizes = list((own | self._sizes | own).values())
        try:
            if may_infer and len({a.shape for a in arrays}) == 1 and any((a != arrays[0]).any() for a in arrays):
                return _sizes.shape(numpy.stack(arrays), sizes, True)
            merged = _sizes.array(arrays, sizes)
        except _sizes.CannotFollow:
            seen = [a.tolist() if a.size <= 8 else f"an array of shape {a.shape}" for a in arrays]
            self._refuse(f"{user} is given what Python or NumPy worked out from its size, by no known formula", seen)
        merged.known_shape = group[0].shape
        return self._merged.setdefault(group, merged)

    def _operation(self, group: _Group, template: Node) -> Tensor:
        key, kind = tuple(x.node for x in group), _op_type(group[0])
        if key not in self._nodes:
            operands = [operand and self._align(operand) for operand in _operands(group)]
            near = [size for operand in operands if operand for size in self._own_sizes.get(operand, ())]
            if operands and operands[0] and _changes_nothing(kind, group, operands):
                return self._tensor(operands[0], template.origin)
            if kind == "ReduceSum" and template.attributes.get("keepdims") and (axes := _common_axes(operands)):
                operands[1] = (ints(axes),) * len(group)
            inputs = [
                self._tensor(operand, template.origin, near, kind == "Reshape" and index == 1) if operand else None
                for index, operand in enumerate(operands)
            ]
            self._nodes[key] = dataclasses.replace(template, inputs=inputs)
        return Tensor(group[0].dtype, group[0].known_shape, self._nodes[key], group[0].index)


def _common_axes(operands: Sequence[_Group | None]) -> list[int]:
    """The axes that a sum has in every trace, if its others are of size 1, as a dynamic axis is in some."""
    if len(operands) != 2 or not operands[0] or not operands[1] or None in _shapes(operands[0]):
        return []
    given = [set() if axes.array is None else set(axes.array.tolist()) for axes in operands[1]]
    common = set.intersection(*given)
    is_enough = all(x.shape[axis] == 1 for x, axes in zip(operands[0], given) for axis in axes - common)
    return sorted(common) if is_enough else []


def _changes_nothing(kind: str | None, group: _Group, operands: Sequence[_Group | None]) -> bool:
    if (
        kind not in (*_RESHAPING, "Pad", "Concat")
        or None in _shapes(group)
        or _shapes(group) != _shapes(operands[0] or ())
    ):
        return False
    if kind == "Pad":
        return all(x.array is not None and not x.array.any() for x in operands[1] or ())
    return kind != "Concat" or len(operands) == 1
