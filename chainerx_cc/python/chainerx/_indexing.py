"""NumPy's advanced indexing, reduced to one ``take`` or ``add_at`` on a view."""

import math
from typing import Any

import numpy

from chainerx import _core
from chainerx._arguments import as_axis, require_arrays
from chainerx._core import Device, DimensionError, DtypeError, ndarray
from chainerx._creation import arange, asarray, is_cupy_array
from chainerx._dtypes import is_float
from chainerx._host import on_host
from chainerx._manipulation import broadcast_arrays


def nonzero(a: ndarray) -> tuple[ndarray, ...]:
    """The indices of the elements that are not zero, as one int64 vector for each axis."""
    require_arrays("nonzero", a)
    return on_host(lambda host: numpy.atleast_1d(host).nonzero(), a)


def _index_array(index: Any, device: Device) -> ndarray:
    """The index as an array on the device: bool or integer, if it is valid."""
    if isinstance(index, ndarray):
        return index if index.device is device else index.to_device(device)
    if is_cupy_array(index):
        return asarray(index, device=device)
    host = numpy.asarray(index)
    if host.dtype.kind == "u" and host.max(initial=0) >= 2**63:
        raise IndexError(f"index {host.max()} is out of range")
    if host.dtype.kind in "iu" or (host.size == 0 and not isinstance(index, numpy.ndarray)):
        host = host.astype("int64", copy=False)
    elif host.dtype != "bool" and not is_float(host.dtype):
        raise IndexError(f"an index is an integer, a slice, ..., None, or an array of integers or bools; got {index!r}")
    return asarray(host, device=device)


def take(a: ndarray, indices: Any, axis: int | None = None, mode: str | None = None) -> ndarray:
    """The slices at the indices along an axis, or the elements of the flattened array. Differentiable.

    An index out of range raises IndexError, unless ``mode`` is ``"wrap"`` or ``"clip"``.
    """
    require_arrays("take", a)
    if mode not in (None, "raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if axis is None or a.ndim == 0:
        a = a.reshape(a.size)
    axis = as_axis(axis or 0, a.ndim)
    indices = _index_array(indices, a.device)
    if is_float(indices.dtype):
        raise DtypeError(f"take: indices must be integers, got {indices.dtype}")
    indices = indices.astype("int64", copy=False)
    length = a.shape[axis]
    if mode == "wrap" and length:
        indices = indices % length
    elif mode == "clip" and length:
        indices = _core.minimum(_core.maximum(indices, 0), length - 1)
    return _core.take(a, indices, axis)


def take_along_axis(a: ndarray, indices: ndarray, axis: int | None = -1) -> ndarray:
    """Picks from each line along an axis the elements that the matching line of ``indices`` names."""
    require_arrays("take_along_axis", a, indices)
    if axis is None:
        a, axis = a.reshape(a.size), 0
    axis = as_axis(axis, a.ndim)
    if indices.ndim != a.ndim:
        raise DimensionError(f"take_along_axis: shapes {a.shape} and {indices.shape} differ in their dimensions")
    if indices.dtype.kind not in "iu":
        raise DtypeError(f"take_along_axis: indices must be integers, got {indices.dtype}")
    if indices.device is a.device and (taken := _core.try_take_along_axis(a, indices, axis)) is not None:
        return taken
    key = [
        indices if i == axis else arange(length, dtype="int64", device=a.device)[(...,) + (None,) * (a.ndim - 1 - i)]
        for i, length in enumerate(a.shape)
    ]
    return getitem(a, tuple(key))


def _is_basic(item: Any) -> bool:
    if isinstance(item, bool | numpy.bool_ | numpy.ndarray | ndarray) or is_cupy_array(item):
        return False
    return item is None or item is ... or isinstance(item, slice) or hasattr(item, "__index__")


def _items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, ndarray) and item.dtype.kind == "b" else 1


class _Selection:
    """An advanced index taken apart.

    ``basic`` is the key with its arrays replaced by whole slices. In the view that it gives, ``order`` brings the
    indexed axes together at ``axis``; once they are merged into one, ``indices`` selects along it.
    """

    def __init__(self, a: ndarray, key: Any) -> None:
        items = [item if _is_basic(item) else _index_array(item, a.device) for item in _items(key)]
        spare = a.ndim - sum(map(_axes_used, items))
        if spare < 0:
            raise IndexError(f"{a.ndim - spare} indices are too many for an array of shape {a.shape}")
        if sum(item is ... for item in items) > 1:
            raise IndexError("an index may hold only one ellipsis")

        basic: list[Any] = []
        arrays: dict[int, ndarray] = {}  # by their axis in the view
        places = []  # where the key has arrays or integers
        source = view = 0
        for place, item in enumerate(items):
            used = spare if item is ... else _axes_used(item)
            if isinstance(item, ndarray):
                expanded = self._integers(item, a.shape[source : source + used])
                arrays.update(enumerate(expanded, view))
                basic += [slice(None)] * used or [None]
                view += len(expanded)
                places.append(place)
            else:
                basic.append(item)
                if item is None or item is ... or isinstance(item, slice):
                    view += 1 if item is None else used
                else:
                    places.append(place)
            source += used

        self.is_whole = all(item is ... or (isinstance(item, slice) and item == slice(None)) for item in basic)
        self.basic = tuple(basic)
        self.view = a if self.is_whole else a[self.basic]
        # NumPy leaves the indexed axes in place if they are neighbours in the key, and puts them first otherwise.
        self.axis = min(arrays) if places[-1] - places[0] == len(places) - 1 else 0
        others = [i for i in range(self.view.ndim) if i not in arrays]
        self.order = [*others[: self.axis], *arrays, *others[self.axis :]]
        lengths = [self.view.shape[i] for i in arrays]
        rest = [self.view.shape[i] for i in others]
        self.indices = self._flat_indices(list(arrays.values()), lengths)
        self.merged_shape = (*rest[: self.axis], math.prod(lengths), *rest[self.axis :])
        self.shape = (*rest[: self.axis], *self.indices.shape, *rest[self.axis :])

    @staticmethod
    def _integers(index: ndarray, lengths: tuple[int, ...]) -> tuple[ndarray, ...]:
        if is_float(index.dtype):
            raise IndexError(f"an array used as an index must hold integers or bools, not {index.dtype}")
        if index.dtype.kind != "b":
            return (index,)
        if index.shape != lengths and index.shape != (0,):
            raise IndexError(f"a mask of shape {index.shape} does not match the indexed axes, of shape {lengths}")
        return nonzero(index)

    @staticmethod
    def _flat_indices(arrays: list[ndarray], lengths: list[int]) -> ndarray:
        if len(arrays) == 1:
            return arrays[0]
        try:
            broadcast = broadcast_arrays(*arrays)
        except DimensionError as error:
            raise IndexError(f"index arrays of {error}") from None
        if broadcast[0].size == 0:  # NumPy then checks the bounds of scalars alone
            arrays = [wide if index.ndim else index for index, wide in zip(arrays, broadcast)]
        flat: Any = 0
        for index, length in zip(arrays, lengths):
            # Taking from a range checks the bounds and resolves negative indices without leaving the device.
            flat = flat * length + _core.take(arange(length, dtype="int64", device=index.device), index, 0)
        return flat

    def merged(self) -> ndarray:
        view = self.view if self.order == sorted(self.order) else self.view.transpose(self.order)
        return view if view.shape == self.merged_shape else view.reshape(self.merged_shape)

    def unmerged(self, merged: ndarray) -> ndarray:
        parted = merged.reshape([self.view.shape[i] for i in self.order])
        if self.order == sorted(self.order):
            return parted
        return parted.transpose([self.order.index(i) for i in range(parted.ndim)]).copy()


def getitem(a: ndarray, key: Any) -> ndarray:
    if all(map(_is_basic, _items(key))):
        return a[tuple(item.__index__() if hasattr(item, "__index__") else item for item in _items(key))]
    selection = _Selection(a, key)
    return _core.take(selection.merged(), selection.indices, selection.axis)


def selected_shape(a: ndarray, key: Any) -> tuple[int, ...]:
    """The shape of ``a[key]``, without gathering its elements."""
    a = a.as_grad_stopped()
    return a[key].shape if all(map(_is_basic, _items(key))) else _Selection(a, key).shape


def _fitted(value: ndarray, shape: tuple[int, ...]) -> ndarray:
    """The value broadcast as NumPy's assignment does it, which also drops leading axes of length 1."""
    extra = value.ndim - len(shape)
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = value.reshape(value.shape[extra:])
    return value if value.shape == shape else _core.broadcast_to(value, shape)


def add_at_index(a: ndarray, key: Any, b: ndarray) -> ndarray:
    """A copy of a with b, broadcast, added at any NumPy index. Repeated indices accumulate. Differentiable."""
    require_arrays("add_at_index", a, b)
    b = b.astype(a.dtype, copy=False)
    if all(map(_is_basic, _items(key))):
        part = a[key]
        b = _fitted(b, part.shape)
        return _core.replace(a, key, part | b if a.dtype.kind == "b" else part + b)
    selection = _Selection(a, key)
    added = _core.add_at(selection.merged(), selection.indices, selection.axis, _fitted(b, selection.shape))
    part = selection.unmerged(added)
    return part if selection.is_whole else _core.replace(a, selection.basic, part)


def _would_record(value: Any) -> bool:
    return isinstance(value, ndarray) and value.view().is_backprop_required(_core.anygraph)


def setitem(a: ndarray, key: Any, value: Any) -> None:
    if _would_record(a) or _would_record(value):
        raise RuntimeError(
            "item assignment is not differentiable, and one of the arrays is in a graph; "
            "use as_grad_stopped() to write anyway, or chainerx.where to keep the gradient"
        )
    a = a.as_grad_stopped()
    value = value.as_grad_stopped() if isinstance(value, ndarray) else asarray(value, a.dtype, a.device)
    if all(map(_is_basic, _items(key))):
        part = a[key]
        _core.assign(part, _fitted(value.to_device(a.device), part.shape))
        return
    value = _fitted(value, _Selection(a, key).shape)
    is_traced = _core.is_tracing()  # A trace must see the write.
    host = _core.to_numpy(a, copy=is_traced)
    items = [asarray(i, device=a.device) if is_cupy_array(i) else i for i in _items(key)]
    host[tuple(_core.to_numpy(i) if isinstance(i, ndarray) else i for i in items)] = _core.to_numpy(value)
    if is_traced or a.device.backend.name != "native":
        _core.assign(a, _core.from_numpy(host, a.device))


def copyto(dst: ndarray, src: ndarray, casting: Any = "no", where: ndarray | bool = True) -> None:
    """Writes src, broadcast, into dst wherever ``where`` holds. ``casting`` is one of NumPy's rules."""
    require_arrays("copyto", dst, src)
    if not numpy.can_cast(src.dtype, dst.dtype, casting):
        raise DtypeError(f"copyto: casting={casting!r} does not allow {src.dtype} to be written into {dst.dtype}")
    if _would_record(src):
        raise _core.ChainerxError("copyto: src is in a graph, and its gradient would be lost; use as_grad_stopped()")
    src = _fitted(src, dst.shape)
    if where is not True:
        mask = _core.broadcast_to(asarray(where, "bool", dst.device), dst.shape)
        src = _core.where(mask, src.astype(dst.dtype, copy=False), dst)
    _core.assign(dst, src)
