"""Indexing and in-place updates. An update makes a new version of the base, then takes its live views again."""

import functools
import itertools
import operator
from typing import Any

import numpy

import chainerx as cx
from chainerx import _core
from chainerx.tensor._apply import View, apply, apply_rule, attach
from chainerx.tensor._graph import Vertex
from chainerx.tensor._modes import modes
from chainerx.tensor.tensor_base import Tensor, is_constant, unwrap

_BASIC = frozenset((int, slice, type(None), type(...)))


def _frozen(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The index with its arrays copied, so that the caller may reuse them, and whether it has none."""
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        return items, True

    def freeze(item: Any) -> Any:
        if isinstance(item, numpy.integer):
            return int(item)
        if not isinstance(item, Tensor | numpy.ndarray | list | tuple | range):
            return item
        array = numpy.array(item)
        return array if array.size or hasattr(item, "dtype") else array.astype(int)

    return tuple(map(freeze, items)), False


class _Take:
    """Indexes a NumPy array or a core array."""

    def __init__(self, key: Any) -> None:
        self.index, self.basic = _frozen(key)

    def __call__(self, array: Any) -> Any:
        return array[self.index]


_EVERYTHING = _Take(...)


def get_item(x: Tensor, key: Any) -> Tensor:
    take = _Take(key)
    return apply("GetItem", take, take, (x,), view=True)


def _children(vertex: Vertex) -> list[Tensor]:
    if not vertex.views:
        return []
    tensors = [reference() for reference in vertex.views.values()]
    return [t for t in tensors if t is not None and t._parent is not None and t._parent._vertex is vertex]


def _lineage(target: Tensor) -> list[Tensor]:
    """The views that lead from the base to the target. It is empty if the target is a base or has been cut off."""
    views = []
    while target._base is not None:
        if id(target) not in (target._parent._vertex.views or ()):
            return []
        views.append(target)
        target = target._parent
    return views[::-1]


def _advance(root: Tensor, vertex: Vertex) -> None:
    """Gives a tensor its next version, and its views theirs."""
    pending = [(root, vertex)]
    while pending:
        parent, vertex = pending.pop()
        children = _children(parent._vertex)
        parent._become(vertex)
        for child in children:
            name, compute, trace = child._view
            pending.append((child, apply(name, compute, trace, (parent,), child.constant, view=True)._vertex))
            attach(child, parent, child._view)


def _require_writeable(target: Tensor) -> None:
    stored = target._vertex.stored
    if isinstance(stored, numpy.ndarray) and not _core.is_writeable(stored):
        raise ValueError("the tensor's data is read-only")


def _follow(steps: list[Any], array: numpy.ndarray) -> numpy.ndarray:
    for step in steps:
        array = step(array)
    return array


def _replace_in_core(keys: list[Any], whole: cx.ndarray, part: cx.ndarray) -> cx.ndarray:
    """``whole[keys[0]][keys[1]]... = part`` on a copy, for basic indices."""
    nested = list(itertools.accumulate(keys[:-1], operator.getitem, initial=whole))
    for outer, key in zip(reversed(nested), reversed(keys)):
        part = _core.replace(outer, key, part)
    return part


def _split_gradient(data: numpy.ndarray, steps: list[Any], take: _Take, mask: Any, gy: Any) -> list[numpy.ndarray]:
    """The gradients of the old base and of the part that was written, through views of any kind."""
    kept = numpy.empty_like(data)
    kept[...] = gy
    region = _follow(steps, kept)
    replaced = numpy.where(mask, take(region), 0)
    region[take.index] = numpy.where(mask, 0, take(region))
    if not take.basic:  # of several writes to one element, only the last counts
        turn = numpy.arange(replaced.size).reshape(replaced.shape)
        last = numpy.empty(region.shape, int)
        last[take.index] = turn
        replaced[take(last) != turn] = 0
    return [kept, replaced]


def _replace(target: Tensor, take: _Take, part: Any, mask: Any, casting: Any) -> None:
    """``target[take.index] = part``, or with a casting rule ``numpy.copyto(target, part, casting, mask)``."""

    def write(region: numpy.ndarray, values: Any) -> None:
        if casting is None:
            region[take.index] = values
        else:
            numpy.copyto(region, values, casting, mask)

    def compute(whole: numpy.ndarray, values: Any) -> numpy.ndarray:
        whole = whole.copy("K")
        write(_follow(steps, whole), values)
        return whole

    if not modes.autodiff:
        write(target.data, unwrap(part))
        return
    _require_writeable(target)
    lineage = _lineage(target)
    base = lineage[0]._parent if lineage else target
    steps = [tensor._view[1] for tensor in lineage]
    takes = steps if steps and take is _EVERYTHING else [*steps, take]
    # Unlike the core, NumPy lets the part have extra leading axes of size 1.
    plain = mask is True and isinstance(part, Tensor) and part.dtype is base.dtype and part.shape[:1] != (1,)
    if plain and all([type(step) is _Take and step.basic for step in takes]):
        trace = functools.partial(_replace_in_core, [step.index for step in takes])
        result = apply("SetItem", compute, trace, (base, part), base.constant)
    else:
        data = compute(base.data, unwrap(part))
        rule = functools.partial(_split_gradient, data, steps, take, mask)
        result = apply_rule("SetItem", data, (base, part), rule, base.constant)
    base._leave_base()
    _advance(base, result._vertex)


def set_item(target: Tensor, key: Any, value: Any) -> None:
    _replace(target, _Take(key), value, True, None)


def store(result: Tensor, out: Any, mask: Any = True) -> Tensor:
    """Serves a function's ``out`` argument: None, a Tensor or a NumPy array. ``result`` must be a temporary."""
    if out is None:
        return result
    if isinstance(out, tuple) and len(out) == 1:
        return store(result, out[0], mask)
    if not isinstance(out, Tensor | numpy.ndarray):
        raise TypeError(f"out must be a Tensor or a NumPy array, not {type(out)}")
    if result.ndim > out.ndim:
        raise ValueError(f"the result has shape {result.shape}, which does not fit out's {out.shape}")
    if isinstance(out, numpy.ndarray):
        numpy.copyto(out, result.data, "same_kind", mask)
        return apply_rule("Out", out, [result], lambda gy: [gy], result.constant or None)

    new, old = result._vertex.stored, out._vertex.stored
    whole = modes.autodiff and mask is True and result._base is None and not _lineage(out)
    if whole and (new.shape, new.strides, new.dtype) == (old.shape, old.strides, old.dtype):
        # Nothing of the old version remains, so the result can simply take its place.
        _require_writeable(out)
        result._vertex.constant = out.constant
        out._leave_base()
        _advance(out, result._vertex)
    else:
        _replace(out, _EVERYTHING, result, mask, "same_kind")
    return out


def _reshaping(shape: tuple[int, ...]) -> View:
    reshape = operator.methodcaller("reshape", shape)
    return "Reshape", reshape, reshape


def _composed(first: View, second: View) -> View:
    return second[0], lambda a: second[1](first[1](a)), lambda a: second[2](first[2](a))


def set_data(target: Tensor, array: Any) -> None:
    vertex, array = target._vertex, numpy.asarray(array)
    if array is vertex.data:  # as in `w.data -= step`
        return
    constant = vertex.constant or is_constant(array, None)
    if vertex.inputs is None:
        vertex.stored, vertex.dtype, vertex.constant, vertex.value = array, array.dtype, constant, None
    else:
        target._become(apply_rule("SetData", array, [target], lambda gy: [gy], constant)._vertex)
    target._leave_base()


def set_shape(target: Tensor, shape: Any) -> None:
    old = target.data
    new = old.reshape(shape)
    if old.size and not numpy.may_share_memory(old, new):
        raise AttributeError(f"the tensor's strides do not allow the shape {new.shape} without a copy; use reshape")
    if new.shape == old.shape:
        return
    vertex = apply(*_reshaping(new.shape), [target], target.constant, exact=True)._vertex
    if target._base is not None:
        target._view, target._view_grad = _composed(target._view, _reshaping(new.shape)), None
    for child in _children(target._vertex):
        child._view = _composed(_reshaping(old.shape), child._view)
    _advance(target, vertex)
