"""Sliding windows over raw two-dimensional images, and the sizes that convolutions give."""

from typing import Any

from chainer.utils.conv_nd import col2im_nd, gather_windows
from chainer.utils.conv_nd import get_conv_outsize as get_conv_outsize


def get_deconv_outsize(size: int, k: int, s: int, p: int, cover_all: bool = False, d: int = 1) -> int:
    """The shortest input from which a convolution gives ``size`` outputs.

    ``cover_all`` and the dilation ``d`` are as in ``get_conv_outsize``.
    """
    overhang = s - 1 if cover_all else 0
    return s * (size - 1) + d * (k - 1) + 1 - 2 * p - overhang


def im2col_cpu(
    img: Any, kh: int, kw: int, sy: int, sx: int, ph: int, pw: int, pval: float = 0, cover_all: bool = False,
    dy: int = 1, dx: int = 1, out_h: int | None = None, out_w: int | None = None,
) -> Any:  # fmt: skip
    """The windows of (N, C, H, W), padded with ``pval``, as (N, C, kh, kw, out_h, out_w).

    ``cover_all``, ``dy``, ``dx``, ``out_h`` and ``out_w`` are as in ``im2col``.
    """
    _, _, h, w = img.shape
    out_h = get_conv_outsize(h, kh, sy, ph, cover_all, dy) if out_h is None else out_h
    out_w = get_conv_outsize(w, kw, sx, pw, cover_all, dx) if out_w is None else out_w
    return gather_windows(img, (kh, kw), (out_h, out_w), (sy, sx), (ph, pw), (dy, dx), pval)


def im2col(
    img: Any, kh: int, kw: int, sy: int, sx: int, ph: int, pw: int, cover_all: bool = False,
    dy: int = 1, dx: int = 1, out_h: int | None = None, out_w: int | None = None,
) -> Any:  # fmt: skip
    """The windows of (N, C, H, W), padded with zeros, as (N, C, kh, kw, out_h, out_w).

    Taps are ``dy`` and ``dx`` apart. ``out_h`` and ``out_w`` are by default the numbers of windows that fit, or with
    ``cover_all`` that leave nothing out.
    """
    return im2col_cpu(img, kh, kw, sy, sx, ph, pw, 0, cover_all, dy, dx, out_h, out_w)


def col2im(col: Any, sy: int, sx: int, ph: int, pw: int, h: int, w: int, dy: int = 1, dx: int = 1) -> Any:
    """The transpose of ``im2col``: adds each window back into an image of (N, C, h, w).

    Taps are ``dy`` and ``dx`` apart.
    """
    return col2im_nd(col, (sy, sx), (ph, pw), (h, w), (dy, dx))


im2col_gpu = im2col
col2im_cpu = col2im_gpu = col2im
