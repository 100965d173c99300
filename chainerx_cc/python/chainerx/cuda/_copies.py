"""Copies, fills and views for the entries' own use."""

import contextlib
from collections.abc import Iterator, Sequence

from chainerx import _core
from chainerx._core import ndarray
from chainerx.cuda._launch import Dtype, Kernel, compute_type, operand, scalar

_COPY, _ADD = Kernel("moves", "copy"), Kernel("elementwise", "map_add")


def copy_into(out: ndarray, x: ndarray, plus: ndarray | None = None) -> None:
    """Writes x, or its sum with another array. Both are broadcast."""
    shape = out.shape
    if plus is None:
        _COPY.over_items(compute_type(x.dtype), out.size, out, operand(x, shape))
    else:
        _ADD.over_items(compute_type(x.dtype), out.size, out, operand(x, shape), operand(plus, shape))


def fill(out: ndarray, value: float) -> None:
    compute = compute_type(out.dtype)
    _COPY.over_items(compute, out.size, out, scalar(bool(value) if out.dtype.kind == "b" else value, compute))


def dense(x: ndarray, dtype: Dtype | None = None) -> ndarray:
    """The array itself if it is contiguous and of the dtype, by default its own; otherwise a copy that is."""
    dtype = x.dtype if dtype is None else dtype
    if x.dtype == dtype and x.is_contiguous and (x.data_ptr + x.offset) % dtype.itemsize == 0:
        return x
    copy = _core.empty(x.shape, dtype, x.device)
    copy_into(copy, x)
    return copy


def all_dense(*arrays: ndarray | None) -> list[ndarray | None]:
    return [None if x is None else dense(x) for x in arrays]


@contextlib.contextmanager
def written_as(dtype: Dtype, out: ndarray) -> Iterator[ndarray]:
    """A contiguous array of the dtype, whose values end up in the output."""
    result = out if out.dtype == dtype and out.is_contiguous else _core.empty(out.shape, dtype, out.device)
    yield result
    if result is not out:
        copy_into(out, result)


def permuted(x: ndarray, axes: Sequence[int]) -> ndarray:
    return x.as_grad_stopped().transpose(tuple(axes))
