"""Puts weights into the layouts of the core's packed kernels, which kernels/packed_loops.h describes."""

from dataclasses import dataclass

import numpy

from chainerx import _core, ndarray

PANEL = 16
PRECISIONS = {"float32": 1, "bfloat16": 2, "int8": 4}  # The weights in a word.
_CHUNK = 1 << 16  # Weights are rounded so many at a time, which stay in the cache.


@dataclass
class Packed:
    """``vectors`` are those that follow the bias: see kernels/packed.h."""

    weights: ndarray
    vectors: tuple[numpy.ndarray, ...] = ()


def padded(array: numpy.ndarray, *units: int) -> numpy.ndarray:
    """With zeros after each of the first axes, up to a multiple of its unit."""
    extra = [(0, -size % unit) for size, unit in zip(array.shape, (*units, *[1] * array.ndim))]
    return numpy.pad(array, extra) if any(after for _, after in extra) else array


def _on_core(array: numpy.ndarray, dtype: str = "float32") -> ndarray:
    """A copy in the core's memory, which is aligned and has huge pages."""
    return _core.from_numpy(array, "native:0").astype(dtype)


def _term_factors(parts: list[numpy.ndarray]) -> numpy.ndarray:
    """A term whose weights are all small tends to have large inputs, which would magnify the rounding of the weights.

    So its weights are divided by a factor below 1, which makes them of the usual size, and its inputs multiplied by it.
    No row's largest weight grows.
    """
    sizes = numpy.max([numpy.nan_to_num(a / a.max(1, keepdims=True)).max(0) for a in map(numpy.abs, parts)], 0)
    usual = numpy.median(sizes[sizes > 0]) if sizes.any() else 1
    return numpy.clip(sizes / usual, 1e-12, 1).astype("float32")


def _round_to_int8(matrix: numpy.ndarray) -> tuple[numpy.ndarray, numpy.ndarray, numpy.ndarray]:
    """The integers, and each row's scale and sum. It is the finest scale at which four products fit 16 bits."""
    eights = matrix.reshape(len(matrix), -1, 2, 2, 2)
    fours = [eights[:, :, word, :, pair] for word in (0, 1) for pair in (0, 1)]
    # The larger of the positive and the negative weights' totals. Rounding adds at most 2, and the limit is 128.
    reach = (sum(map(numpy.abs, fours)) / 2 + numpy.abs(sum(fours)) / 2).max((1, 2))
    scale = numpy.where(numpy.isfinite(reach), numpy.maximum(reach / 126, 1e-35), numpy.nan)
    rounded = numpy.rint(matrix / scale[:, None])
    return rounded.astype("int8"), scale, scale * rounded.sum(1)


def pack_dense(filters: numpy.ndarray, precision: str) -> Packed:
    """For filters (outputs, channels, ...), of which a matrix is the simplest case."""
    terms, vectors = PRECISIONS[precision], []
    matrix = padded(numpy.moveaxis(filters, 1, -1).reshape(len(filters), -1), PANEL, 2 * terms)
    if precision == "int8":
        parts = numpy.array_split(matrix, min(matrix.size // _CHUNK + 1, len(matrix)))
        with numpy.errstate(all="ignore"):  # A weight that is not finite makes its output NaN.
            factors = _term_factors(parts)
            matrix, *vectors = map(numpy.concatenate, zip(*(_round_to_int8(part / factors) for part in parts)))
        vectors.append(factors)
    panels = matrix.reshape(len(matrix) // PANEL, PANEL, -1, terms).swapaxes(1, 2)
    return Packed(_on_core(panels, precision), tuple(vectors))


def pack_winograd(filters: numpy.ndarray, stride: int) -> Packed:
    """With a stride, the taps that meet each phase of the image are a smaller filter for further channels."""
    outputs, channels, *ksize = filters.shape
    down, across = (1, *(size // stride for size in ksize))[-2:]
    phases = filters.reshape(outputs // PANEL, PANEL, channels, down, -1, across, stride).transpose(0, 4, 6, 2, 3, 5, 1)
    return Packed(_core.winograd_filters(_on_core(phases).reshape(len(phases), -1, down, across, PANEL)))


def pack_depthwise(filters: numpy.ndarray) -> Packed:
    return Packed(_on_core(filters.reshape(len(filters), -1).T))


def pack_vectors(bias: numpy.ndarray, packed: Packed) -> ndarray:
    return _on_core(numpy.concatenate([padded(bias, PANEL), *packed.vectors]))
