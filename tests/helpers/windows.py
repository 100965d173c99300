"""NumPy references for convolution and pooling, in any number of dimensions."""

import numpy as np


def _per_axis(ndim, *values):
    return [np.broadcast_to(value, ndim) for value in values]


def _slices(tap, grid, stride, dilate):
    return (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in zip(tap, grid, stride, dilate)))


def columns(x, ksize, stride=1, pad=0, cover_all=False, dilate=1, fill=0):
    """(N, C, taps, *grid)"""
    ksize, stride, pad, dilate = _per_axis(x.ndim - 2, ksize, stride, pad, dilate)
    grid = (x.shape[2:] + 2 * pad - (ksize - 1) * dilate - 1 + cover_all * (stride - 1)) // stride + 1
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad + stride)], constant_values=fill)
    return np.stack([padded[_slices(tap, grid, stride, dilate)] for tap in np.ndindex(*ksize)], 2)


def images(taps, ksize, stride, pad, size=None, dilate=1):
    """The adjoint of ``columns``."""
    grid = np.array(taps.shape[3:], int)
    ksize, stride, pad, dilate = _per_axis(len(grid), ksize, stride, pad, dilate)
    reach = (grid - 1) * stride + (ksize - 1) * dilate + 1
    size = reach - 2 * pad if size is None else size
    padded = np.zeros((*taps.shape[:2], *(reach + stride)))
    for i, tap in enumerate(np.ndindex(*ksize)):
        padded[_slices(tap, grid, stride, dilate)] += taps[:, :, i]
    return padded[(..., *map(slice, pad, pad + size))]


def _with_bias(y, b):
    return y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2))


def conv(x, w, b=None, stride=1, pad=0, cover_all=False, dilate=1, groups=1):
    taps = columns(x, w.shape[2:], stride, pad, cover_all, dilate)
    y = w.reshape(groups, len(w) // groups, -1) @ taps.reshape(len(x), groups, w[0].size, -1)
    return _with_bias(y.reshape(len(x), len(w), *taps.shape[3:]), b)


def conv_transpose(x, w, b=None, stride=1, pad=0, outsize=None, dilate=1, groups=1):
    filters = w.reshape(groups, len(w) // groups, -1)
    taps = filters.swapaxes(1, 2) @ x.reshape(len(x), groups, len(w) // groups, -1)
    taps = taps.reshape(len(x), groups * w.shape[1], -1, *x.shape[2:])
    return _with_bias(images(taps, w.shape[2:], stride, pad, outsize, dilate), b)


def filter_grad(x, gy, ksize, groups=1, **window):
    taps = columns(x, ksize, **window).reshape(len(x), groups, -1, gy[0, 0].size)
    sums = (gy.reshape(len(x), groups, -1, gy[0, 0].size) @ taps.swapaxes(2, 3)).sum(0)
    return sums.reshape(gy.shape[1], -1, *ksize)


def max_pool(x, ksize, stride=None, pad=0, cover_all=False):
    return columns(x, ksize, stride or ksize, pad, cover_all, fill=-np.inf).max(2)


def average_pool(x, ksize, stride=None, pad=0, pad_mode="ignore"):
    counts = columns(np.ones_like(x), ksize, stride or ksize, pad, fill=pad_mode == "zero").sum(2)
    return columns(x, ksize, stride or ksize, pad).sum(2) / counts


def batch_norm(x, gamma, beta, mean=None, var=None, eps=2e-5, axis=(0,)):
    if mean is None:
        mean, var = x.mean(axis), x.var(axis)
    gamma, beta, mean, var = (np.expand_dims(a, axis) for a in (gamma, beta, mean, var))
    return (x - mean) / np.sqrt(var + eps) * gamma + beta
