"""Joining arrays, and taking them apart."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy

import chainerx as cx
from chainer.builtin import constant, function
from chainer.configuration import config
from chainer.functions._axes import INTEGERS, integer, one_axis
from chainer.functions._checks import fail
from chainerx import _core
from chainerx import ndarray as Array

__all__ = [
    "concat",
    "dstack",
    "hstack",
    "pad_sequence",
    "separate",
    "split_axis",
    "stack",
    "transpose_sequence",
    "vstack",
]


def _of_iterable(
    label: str, tags: str = "", constructor: str | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declares a function whose first argument is any iterable of inputs, such as a generator."""

    def declare(body: Callable[..., Any]) -> Callable[..., Any]:
        of_list = function(label, "[xs]", tags=tags, constructor=constructor)(body)

        @functools.wraps(of_list)
        def call(xs: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
            return of_list(list(xs), *args, **kwargs)

        return call

    return declare


def _alike(xs: Sequence[Array]) -> Sequence[Array]:
    """Refuses what the core would promote."""
    if not xs:
        fail("xs is empty")
    dtype, ndim = xs[0].dtype, xs[0].ndim
    for i, x in enumerate(xs):
        if x.dtype is not dtype and config.type_check:
            fail(f"the dtypes must be the same, but xs[0] has {dtype} and xs[{i}] has {x.dtype}")
        if x.ndim != ndim:
            fail(f"the numbers of dimensions must be the same, but xs[0] has shape {xs[0].shape} and xs[{i}] {x.shape}")
    return xs


def _require_sequences(xs: Sequence[Array]) -> None:
    for i, x in enumerate(_alike(xs)):
        if x.ndim == 0 or x.shape[1:] != xs[0].shape[1:]:
            fail(f"sequences may differ only in a first axis, but xs[0] has shape {xs[0].shape} and xs[{i}] {x.shape}")


@_of_iterable("Concat", tags="joins linear")
def concat(xs: Sequence[Array], axis: int = 1) -> Array:
    """Joins arrays of one dtype along ``axis``, the only one in which their shapes may differ.

    The default is axis 1, where features and channels lie, and not the first.

    >>> F.concat([np.ones((2, 3)), np.ones((2, 4))]).shape
    (2, 7)
    """
    axis = integer("axis", axis)
    return cx.concatenate(_alike(xs), axis)


@_of_iterable("Stack", tags="joins linear")
def stack(xs: Sequence[Array], axis: int = 0) -> Array:
    """Joins arrays of one shape and dtype along a new axis, which is ``axis`` of the result.

    >>> F.stack([np.array([1.0, 2.0]), np.array([3.0, 4.0])], axis=1)
    variable([[1., 3.],
              [2., 4.]])
    """
    return cx.stack(_alike(xs), axis)


@_of_iterable("Hstack", tags="joins linear")
def hstack(xs: Sequence[Array]) -> Array:
    """Joins arrays along their second axis, or vectors end to end."""
    return cx.hstack(_alike(xs))


@_of_iterable("Vstack", tags="joins linear")
def vstack(xs: Sequence[Array]) -> Array:
    """Joins arrays along their first axis. A vector counts as a row."""
    return cx.vstack(_alike(xs))


@_of_iterable("Dstack", tags="joins linear")
def dstack(xs: Sequence[Array]) -> Array:
    """Joins arrays along their third axis. Shape (N,) counts as (1, N, 1), and (M, N) as (M, N, 1)."""
    return cx.dstack(_alike(xs))


@_of_iterable("PadSequence")
def pad_sequence(xs: Sequence[Array], length: int | None = None, padding: float = 0) -> Array:
    """Stacks sequences into (len(xs), length, ...), after filling the end of each with ``padding``.

    They may differ only in their first axis. ``length`` is by default that of the longest, and cannot be less.

    >>> F.pad_sequence([np.array([1.0, 2.0]), np.array([3.0])], padding=-1)
    variable([[ 1.,  2.],
              [ 3., -1.]])
    """
    _require_sequences(xs)
    longest = max(map(len, xs))
    if length is None:
        length = longest
    elif length < longest:
        fail(f"length is {length}, but the longest sequence has {longest} elements")
    rest = xs[0].shape[1:]
    filler = cx.full((length, *rest), padding, xs[0].dtype, device=xs[0].device)
    return cx.concatenate([piece for x in xs for piece in (x, filler[len(x) :])], 0).reshape(len(xs), length, *rest)


@_of_iterable("TransposeSequence", tags="joins linear", constructor="length")
def transpose_sequence(xs: Sequence[Array]) -> tuple[Array, ...]:
    """Turns sequences, longest first, into one batch for each step: ``result[t][i]`` is ``xs[i][t]``."""
    if not xs:
        return ()
    _require_sequences(xs)
    lengths = numpy.array([len(x) for x in xs])
    if (lengths[1:] > lengths[:-1]).any():
        fail(f"the sequences must go from longest to shortest, but have lengths {lengths.tolist()}")
    if lengths[0] == 0:
        return ()
    step, sequence = numpy.nonzero(numpy.arange(lengths[0])[:, None] < lengths)
    order = (lengths.cumsum() - lengths)[sequence] + step
    by_step = _core.take(cx.concatenate(xs, 0), constant(order, xs[0]), 0)
    return tuple(_core.split_at(by_step, numpy.bincount(step).cumsum()[:-1].tolist(), 0))


@function("Separate", "x", tags="moves linear")
def separate(x: Array, axis: int = 0) -> tuple[Array, ...]:
    """A tuple of the slices of x along ``axis``, which they lack: the inverse of ``stack``.

    >>> x = np.array([[1.0, 2.0], [3.0, 6.0]])
    >>> F.separate(x, axis=1)
    (variable([1., 3.]), variable([2., 6.]))
    """
    return tuple(_core.unstack(x, axis))


def _cuts(indices_or_sections: Any, size: int) -> list[int]:
    given = indices_or_sections
    if isinstance(given, numpy.ndarray | Array):
        given = given.tolist()
    if isinstance(given, INTEGERS):
        if given <= 0:
            raise ValueError(f"the number of sections must be positive, not {given}")
        if size % given:
            fail(f"{size} elements cannot be split into {given} equal sections")
        if given >= 2**31:
            raise ValueError(f"{given} sections are too many")
        return [int(size // given * i) for i in range(1, given)]
    if not isinstance(given, Sequence) or not all(isinstance(index, INTEGERS) for index in given):
        raise TypeError(f"indices_or_sections must be an int or a sequence of ints, not {indices_or_sections!r}")
    indices = list(map(int, given))
    if config.debug and indices != sorted(indices):
        raise ValueError(f"the indices must be sorted, but are {indices}")
    if indices and indices[-1] > size:
        fail(f"the last index is {indices[-1]}, but the axis has {size} elements")
    return indices


@function("SplitAxis", "x", tags="moves linear")
def split_axis(x: Array, indices_or_sections: Any, axis: int, force_tuple: bool = True) -> Array | tuple[Array, ...]:
    """Cuts x into a tuple of pieces along ``axis``: the inverse of ``concat``.

    ``indices_or_sections`` is the number of equal pieces, or the ascending indices to cut at. With
    ``force_tuple=False``, a single piece is returned alone.

    >>> F.split_axis(np.arange(5.0), [2, 3], axis=0)
    (variable([0., 1.]), variable([2.]), variable([3., 4.]))
    """
    axis = one_axis(x, axis)
    parts = _core.split_at(x, _cuts(indices_or_sections, x.shape[axis]), axis)
    return tuple(parts) if force_tuple or len(parts) > 1 else parts[0]
