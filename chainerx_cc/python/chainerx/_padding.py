"""``numpy.pad``, differentiable."""

from typing import Any

import numpy

from chainerx import _core
from chainerx._arguments import along, require_arrays
from chainerx._contraction import tensordot
from chainerx._core import DimensionError, ndarray
from chainerx._dtypes import is_float
from chainerx._manipulation import moveaxis
from chainerx._reductions import sort


def _median(a: ndarray, axis: int, keepdims: bool) -> ndarray:
    length = a.shape[axis]
    middle = sort(a, axis)[along(axis, slice((length - 1) // 2, length // 2 + 1))].mean(axis, keepdims)
    return _core.where(_core.isnan(a).any(axis, keepdims), numpy.nan, middle)


_STATISTICS: dict[str, Any] = {"maximum": _core.amax, "minimum": _core.amin, "mean": _core.mean, "median": _median}

# The one keyword that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["edge", "wrap", "empty"], (None, 0)),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def pad(array: ndarray, pad_width: Any, mode: str = "constant", **kwargs: Any) -> ndarray:
    """Extends each axis at both ends. The modes and their keywords are those of ``numpy.pad``."""
    require_arrays("pad", array)
    if mode not in _OPTIONS:
        raise ValueError(f"pad: mode must be one of {', '.join(_OPTIONS)}; got {mode!r}")
    keyword, default = _OPTIONS[mode]
    if unknown := kwargs.keys() - {keyword}:
        raise ValueError(f"pad: mode {mode!r} does not take {', '.join(sorted(unknown))}")
    if numpy.asarray(pad_width).dtype.kind not in "iu" and array.ndim:
        raise TypeError(f"pad: pad_width must hold integers, got {pad_width!r}")
    widths = _pairs("pad_width", pad_width, array.ndim)
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: pad_width must not be negative, got {pad_width!r}")
    options = _pairs(keyword, kwargs.get(keyword or "", default), array.ndim)

    if mode in ("constant", "empty") and not numpy.any(options):
        shape = [before + length + after for length, (before, after) in zip(array.shape, widths)]
        inside = tuple(slice(before, before + length) for length, (before, _) in zip(array.shape, widths))
        return _core.embed(array, shape, inside)
    result = array
    for axis, (width, option) in enumerate(zip(widths, options)):
        if any(width):
            result = _pad_axis(result, axis, mode, width, option)
    return array.copy() if result is array else result


def _pairs(name: str | None, value: Any, ndim: int) -> list[list[Any]]:
    """A value for each end of each axis."""
    try:
        return numpy.broadcast_to(value, (ndim, 2)).tolist()
    except ValueError:
        raise DimensionError(f"pad: {name} {value!r} does not give a pair for each of {ndim} axes") from None


def _pad_axis(a: ndarray, axis: int, mode: Any, width: Any, option: list[Any]) -> ndarray:
    length = a.shape[axis]
    if length == 0 and mode != "constant":
        raise DimensionError(f"pad: mode {mode!r} cannot extend axis {axis} of shape {a.shape}, which is empty")
    if option[0] == "odd":
        # Padding the identity gives the weight of each element in each new one.
        weights = numpy.pad(numpy.eye(length, dtype="int64"), (width, (0, 0)), mode, reflect_type="odd")
        sides = [
            moveaxis(tensordot(_core.from_numpy(side, a.device), a, (1, axis)), 0, axis).astype(a.dtype)
            for side in (weights[: width[0]], weights[width[0] + length :])
        ]
    elif mode in ("edge", "wrap", "reflect", "symmetric"):
        return _core.take(a, _core.from_numpy(numpy.pad(numpy.arange(length), width, mode), a.device), axis)
    else:
        backwards = along(axis, slice(None, None, -1))
        before = _border(a, axis, mode, width[0], option[0])
        sides = [before, _border(a[backwards], axis, mode, width[1], option[1])[backwards]]
    return _core.concatenate([sides[0], a, sides[1]], axis)


def _border(a: ndarray, axis: int, mode: str, width: int, option: Any) -> ndarray:
    """What goes before the start of the axis."""
    shape = (*a.shape[:axis], width, *a.shape[axis + 1 :])
    if mode == "constant":
        return _core.full(shape, option, a.dtype, a.device)
    holds_floats = is_float(a.dtype)
    if mode == "linear_ramp":
        steps = numpy.arange(width, dtype="float64").reshape(width, *[1] * (a.ndim - 1 - axis))
        slope = (a[along(axis, slice(1))].astype("float64") - option) / max(width, 1)
        ramp = _core.from_numpy(steps, a.device) * slope + option
        return (ramp if holds_floats else _core.floor(ramp)).astype(a.dtype)
    if option is not None and option < 1:
        raise ValueError(f"pad: stat_length must be positive, got {option}")
    nearest = a[along(axis, slice(None if option is None else round(option)))]
    if holds_floats or mode in ("maximum", "minimum"):
        value = _STATISTICS[mode](nearest, axis, True)
    else:
        value = _core.rint(_STATISTICS[mode](nearest.astype("float64"), axis, True)).astype(a.dtype)
    return _core.broadcast_to(value, shape)
