"""Sliding windows over raw NumPy and CuPy arrays, in any number of spatial dimensions."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from chainer.utils.array import array_module

_Ints = int | Sequence[int]


def get_conv_outsize(size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1) -> int:
    """How many windows of k taps, ``d`` apart, fit along an axis with stride s and padding p.

    With ``cover_all``, a last window that overhangs the end is counted too.
    """
    overhang = s - 1 if cover_all else 0
    return (size + 2 * p + overhang - d * (k - 1) - 1) // s + 1


def as_tuple(x: Any, n: int) -> tuple[Any, ...]:
    """A sequence of n values as a tuple, or one value n times."""
    if not hasattr(x, "__len__"):
        return (x,) * n
    if len(x) != n:
        raise AssertionError(f"expected one value or {n}, but got {x}")
    return tuple(x)


def _taps(
    ksize: Sequence[int], outs: Sequence[int], stride: _Ints, dilate: _Ints
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """For each position in the kernel: its index into the columns, and what it sees of the padded image."""
    axes = list(zip(outs, as_tuple(stride, len(outs)), as_tuple(dilate, len(outs))))
    whole = (slice(None), slice(None))
    for tap in itertools.product(*map(range, ksize)):
        yield (*whole, *tap), (*whole, *(slice(t * d, t * d + out * s, s) for t, (out, s, d) in zip(tap, axes)))


def _padded(
    like: Any, dims: Sequence[int], ksize: Sequence[int], outs: Sequence[int], stride: _Ints, pad: _Ints, dilate: _Ints
) -> tuple[Any, tuple[Any, ...]]:
    """Zeros that hold both the image and every window, and the image's place in them."""
    strides, pads, dilates = (as_tuple(value, len(dims)) for value in (stride, pad, dilate))
    reach = [(out - 1) * s + (k - 1) * d + 1 for out, s, k, d in zip(outs, strides, ksize, dilates)]
    shape = [max(p + size, end) for p, size, end in zip(pads, dims, reach)]
    inside = (..., *(slice(p, p + size) for p, size in zip(pads, dims)))
    return array_module(like).zeros((*like.shape[:2], *shape), like.dtype), inside


def gather_windows(
    img: Any, ksize: Sequence[int], outs: Sequence[int], stride: _Ints, pad: _Ints, dilate: _Ints, pval: float
) -> Any:
    """``im2col_nd`` for a given number of windows along each axis."""
    if min(outs) <= 0:
        raise AssertionError(f"no window of size {tuple(ksize)} fits an image of shape {img.shape} padded by {pad}")
    padded, inside = _padded(img, img.shape[2:], ksize, outs, stride, pad, dilate)
    if pval != 0:
        padded.fill(pval)
    padded[inside] = img
    col = array_module(img).empty((*img.shape[:2], *ksize, *outs), img.dtype)
    for tap, seen in _taps(ksize, outs, stride, dilate):
        col[tap] = padded[seen]
    return col


def im2col_nd_cpu(
    img: Any, ksize: _Ints, stride: _Ints, pad: _Ints, pval: float = 0, cover_all: bool = False, dilate: _Ints = 1
) -> Any:
    """The windows of (N, C, *dims), padded with ``pval``, as (N, C, *ksize, *outs).

    ``cover_all`` and ``dilate`` are as in ``im2col_nd``.
    """
    ksize, stride, pad, dilate = (as_tuple(value, img.ndim - 2) for value in (ksize, stride, pad, dilate))
    axes = zip(img.shape[2:], ksize, stride, pad, dilate)
    outs = [get_conv_outsize(size, k, s, p, cover_all, d) for size, k, s, p, d in axes]
    return gather_windows(img, ksize, outs, stride, pad, dilate, pval)


def im2col_nd(img: Any, ksize: _Ints, stride: _Ints, pad: _Ints, cover_all: bool = False, dilate: _Ints = 1) -> Any:
    """The windows of (N, C, *dims), padded with zeros, as (N, C, *ksize, *outs).

    Taps are ``dilate`` apart, and with ``cover_all`` the last window may overhang the end.
    """
    return im2col_nd_cpu(img, ksize, stride, pad, 0, cover_all, dilate)


def col2im_nd(col: Any, stride: _Ints, pad: _Ints, dims: Sequence[int], dilate: _Ints = 1) -> Any:
    """The transpose of ``im2col_nd``: adds each window back into an image of (N, C, *dims).

    Taps are ``dilate`` apart.
    """
    if col.ndim != 2 + 2 * len(dims):
        raise AssertionError(f"columns of shape {col.shape} do not belong to an image of size {tuple(dims)}")
    ksize, outs = col.shape[2 : 2 + len(dims)], col.shape[2 + len(dims) :]
    padded, inside = _padded(col, dims, ksize, outs, stride, pad, dilate)
    for tap, seen in _taps(ksize, outs, stride, dilate):
        padded[seen] += col[tap]
    return padded[inside]


im2col_nd_gpu = im2col_nd
col2im_nd_cpu = col2im_nd_gpu = col2im_nd
