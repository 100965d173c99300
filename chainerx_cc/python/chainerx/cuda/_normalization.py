"""Batch, layer, group and RMS normalization."""

import math

from chainerx._core import ndarray
from chainerx.cuda._copies import all_dense
from chainerx.cuda._launch import FLOAT32, FLOAT64, Arrays, Attrs, Dtype, Entry, Kernel, Rows, compute_type, flat

_BATCH, _FIXED_BATCH, _BATCH_GRAD = (
    Kernel("normalization", name) for name in ("batch_norm", "fixed_batch_norm", "batch_norm_grad")
)
_LAYER, _LAYER_GRAD, _LAYER_PARAMETER_GRADS = (
    Kernel("normalization", name) for name in ("layer_norm", "layer_norm_grad", "layer_norm_parameter_grads")
)


def _channels(x: ndarray, count: int, run: int) -> Rows:
    return Rows(count, x.size // count, run, run == 1)


def _groups(x: ndarray, statistics: ndarray) -> Rows:
    count = statistics.shape[0]
    return Rows(count, x.size // count, x.size // count, False)


def _wider(x: ndarray, gamma: ndarray) -> Dtype:
    return FLOAT64 if FLOAT64 in (x.dtype, gamma.dtype) else FLOAT32


def _batch_norm(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, gamma, beta, mean, var, *_), (y, *statistics), (_, end, *numbers) = inputs, outputs, attrs
    compute, rows = _wider(x, gamma), _channels(x, gamma.size, math.prod(x.shape[end:]))
    if mean is None:
        small = [*all_dense(gamma, beta), *statistics]
        _BATCH.reduce(compute, rows, y, x, *map(flat, small), *map(float, numbers), writes_items=True)
    else:
        small = all_dense(gamma, beta, mean, var)
        _FIXED_BATCH.over_items(compute, x.size, y, x, *map(flat, small), rows.count, rows.run, float(numbers[0]))


def _batch_norm_grad(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, gy, gamma, mean, var), (_, end, eps, is_fixed) = inputs, attrs
    rows, small = _channels(x, gamma.size, math.prod(x.shape[end:])), all_dense(gamma, mean, var)
    arguments = *map(flat, outputs), x, gy, *map(flat, small), float(eps), is_fixed
    _BATCH_GRAD.reduce(_wider(x, gamma), rows, *arguments, writes_items=outputs[0] is not None)


def _layer_norm(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, gamma, beta), (_, run, is_centred, eps) = inputs, attrs
    small = all_dense(gamma, beta)
    arguments = *map(flat, outputs), x, *map(flat, small), gamma.size, run, is_centred, float(eps)
    _LAYER.reduce(compute_type(x.dtype), _groups(x, outputs[1]), *arguments, writes_items=True)


def _layer_norm_grad(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (x, gamma, statistics, gy), (gx, shares), (_, run, is_centred, _) = inputs, outputs, attrs
    compute, groups, small = compute_type(x.dtype), _groups(x, statistics), all_dense(gamma, statistics)
    arguments = flat(gx), x, gy, *map(flat, small), gamma.size, run, is_centred
    _LAYER_GRAD.reduce(compute, groups, *arguments, writes_items=True)
    arguments = flat(shares), x, gy, flat(small[1]), groups.length, shares.shape[0]
    _LAYER_PARAMETER_GRADS.reduce(compute, _channels(x, gamma.size, run), *arguments)


ENTRIES: dict[str, Entry] = {
    "batch_norm": _batch_norm,
    "batch_norm_grad": _batch_norm_grad,
    "layer_norm": _layer_norm,
    "layer_norm_grad": _layer_norm_grad,
}
