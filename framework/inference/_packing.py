"""Puts weights into the layouts of the core's packed kernels, which kernels/packed_loops.h describes."""

from dataclasses import dataclass

import numpy

import chainerx
from chainerx import _core, ndarray

PANEL = 16
PRECISIONS = {"float32": 1, "bfloat16": 2, "int8": 4}  # The weights in a word.
_CHUNK = 1 << 16  # Weights are rounded so many at a time, which stay in the cache.


@dataclass
class Packed:
    """``scales`` has two rows for int8: the scale of each output, and the sum of its weights as they are rounded."""

    weights: ndarray
    scales: numpy.ndarray | None = None


def padded(array: numpy.ndarray, *units: int) -> numpy.ndarray:
    """With zeros after each of the first axes, up to a multiple of its unit."""
    extra = [(0, -size % unit) for size, unit in zip(array.shape, (*units, *[1] * array.ndim))]
    return numpy.pad(array, extra) if any(after for _, after in extra) else array


def _on_core(array: numpy.ndarray, dtype: str = "float32") -> ndarray:
    """A copy in the core's memory, which is aligned and has huge pages."""
    return _core.from_numpy(array, "native:0").astype(dtype)


def _round_to_int8(matrix: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray]:
    """Each row has the finest scale at which no sum of four products can leave 16 bits."""
    eights = matrix.reshape(len(matrix), -1, 2, 2, 2)
    fours = [eights[:, :, word, :, pair] for word in (0, 1) for pair in (0, 1)]
    # The larger of the positive and the negative weights' totals. Rounding adds at most 2, and the limit is 128.
    reach = (sum(map(numpy.abs, fours)) / 2 + numpy.abs(sum(fours)) / 2).max((1, 2))
    scale = numpy.where(numpy.isfinite(reach), numpy.maximum(reach / 126, 1e-35), numpy.nan)
    rounded = numpy.rint(matrix / scale[:, None])
    return rounded.astype("int8"), numpy.stack([scale, scale * rounded.sum(1)])


def pack_dense(filters: numpy.ndarray, precision: str) -> Packed:
    """For filters (outputs, channels, ...), of which a matrix is the simplest case."""
    terms, scales = PRECISIONS[precision], None
    matrix = padded(numpy.moveaxis(filters, 1, -1).reshape(len(filters), -1), PANEL, 2 * terms)
    if precision == "int8":
        step = max(_CHUNK // matrix.shape[1], 1)
        with numpy.errstate(all="ignore"):  # A weight that is not finite makes its output NaN.
            parts = [_round_to_int8(matrix[row : row + step]) for row in range(0, len(matrix), step)]
        matrix, scales = numpy.vstack([part[0] for part in parts]), numpy.hstack([part[1] for part in parts])
    return Packed(_on_core(matrix.reshape(len(matrix) // PANEL, PANEL, -1, terms).swapaxes(1, 2), precision), scales)


def pack_winograd(filters: numpy.ndarray) -> Packed:
    panels = numpy.moveaxis(filters.reshape(-1, PANEL, *filters.shape[1:]), 1, -1)
    return Packed(_core.winograd_filters(_on_core(panels)))


def pack_depthwise(filters: numpy.ndarray) -> Packed:
    return Packed(_on_core(filters.reshape(len(filters), -1).T))


def pack_columns(bias: numpy.ndarray, packed: Packed) -> ndarray:
    rows = [padded(bias, PANEL), *([] if packed.scales is None else packed.scales)]
    return chainerx.array(numpy.stack(rows), "float32", device="native:0")
