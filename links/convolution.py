"""Convolutions and their transposes, in any number of dimensions."""

from collections.abc import Iterator
from typing import Any, Never, Self

from chainer import functions as F
from chainer.functions._windows import Pad
from chainer.link import Link
from chainer.links._parameters import bias, check_bias, weights
from chainer.links._removed import refuse_removed
from chainer.types import InitializerSpec, Shape, ShapeSpec, VariableLike
from chainer.utils.conv_nd import as_tuple
from chainer.utils.type_check import InvalidType
from chainer.variable import Parameter, Variable, as_array

__all__ = [
    "Convolution1D", "Convolution2D", "Convolution3D", "ConvolutionND", "Deconvolution1D", "Deconvolution2D",
    "Deconvolution3D", "DeconvolutionND", "DilatedConvolution2D",
]  # fmt: skip


def pair(value: Any) -> Any:
    """A number twice, or anything else, such as a pair or ``"same"``, as it is."""
    return value if hasattr(value, "__len__") else (value, value)


class _Convolution(Link):
    """The parameters of any convolution. Subclasses keep the other settings and call their function."""

    _transposed_ = False
    _respelled_ = ("_ndim",)
    _ndim_ = 2  # Chainer 7's pickles lack it.

    def __init__(
        self,
        ndim: int,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None,
        groups: int,
        nobias: bool,
        initialW: InitializerSpec,
        initial_bias: InitializerSpec,
    ) -> None:
        super().__init__()
        if ksize is None:
            in_channels, out_channels, ksize = None, in_channels, out_channels
        self._ndim_ = ndim
        self.in_channels, self.out_channels, self.ksize, self.groups = in_channels, out_channels, ksize, int(groups)
        with self.init_scope():
            self.W = weights(initialW)
            if in_channels is not None:
                self._initialize_params(in_channels)
            self.b: Parameter | Any = None if nobias else bias(initial_bias, out_channels)

    def _weight_shape_(self, in_channels: int) -> Shape:
        for side, count in ("output", self.out_channels), ("input", in_channels):
            if self.groups < 1 or count % self.groups:
                raise ValueError(f"{count} {side} channels cannot be divided into {self.groups} groups")
        first, second = (in_channels, self.out_channels) if self._transposed_ else (self.out_channels, in_channels)
        return (first, second // self.groups, *as_tuple(self.ksize, self._ndim_))

    def _lazy_weight_shape_(self, offered: Shape) -> Shape:
        """The shape of W for as many input channels as weights of the offered shape take."""
        first, second = (*offered, self.groups, 1)[:2]
        return self._weight_shape_(first if self._transposed_ else second * self.groups)

    def _initialize_params(self, in_channels: int) -> None:
        self.W.initialize(self._weight_shape_(in_channels))

    def _weights_for_(self, x: Any) -> Variable:
        if self.W._stored_array_ is None:
            if x.ndim != self._ndim_ + 2:
                raise InvalidType(
                    None, None, f"{type(self).__name__}: x has shape {x.shape}, not {self._ndim_ + 2} axes"
                )
            self._initialize_params(x.shape[1])
        return self.W


class Convolution2D(_Convolution):
    """Convolves images (batch, in_channels, height, width) with learned filters, and adds a bias.

    ``W`` has the shape (out_channels, in_channels / groups, kh, kw), and ``b`` (out_channels,). ``ksize``, ``stride``,
    ``pad`` and ``dilate`` are numbers or pairs (height, width). Each side of the output is
    ``(size + 2 * pad - dilate * (ksize - 1) - 1) // stride + 1``.

    Args:
        in_channels: The input's channels. If None, or left out as in ``L.Convolution2D(64, 3)``, the first input
            decides.
        out_channels: The output's channels.
        ksize: The size of a filter.
        stride: The step between windows.
        pad: The zeros added on each side, or "same" for an output of ``ceil(size / stride)``.
        nobias: Leaves out ``b``.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``.
        initial_bias: The same for ``b``; by default zeros.
        dilate: The distance between a filter's taps.
        groups: Splits the channels in and out into this many sets, and connects each set only to its own.

    >>> conv = L.Convolution2D(3, 16, ksize=3, stride=2, pad=1)
    >>> conv(np.ones((1, 3, 32, 32), np.float32)).shape, conv.W.shape
    ((1, 16, 16, 16), (16, 3, 3, 3))
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        *,
        dilate: ShapeSpec = 1,
        groups: int = 1,
        **removed: Never,
    ) -> None:
        refuse_removed(self, removed, "deterministic")
        super().__init__(2, in_channels, out_channels, ksize, groups, nobias, initialW, initial_bias)
        self.stride, self.pad, self.dilate = pair(stride), pair(pad), pair(dilate)

    @classmethod
    def from_params(
        cls,
        W: Any,
        b: Any = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        *,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> Self:
        """A layer with copies of the arrays or Variables ``W`` and ``b``. Without ``b`` the bias is zero.

        ``stride``, ``pad``, ``nobias``, ``dilate`` and ``groups`` are the constructor's.
        """
        check_bias(b, W.shape[0])
        sizes = W.shape[1] * groups, W.shape[0], W.shape[2:]
        return cls(*sizes, stride, pad, nobias, as_array(W), as_array(b), dilate=dilate, groups=groups)

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        for name in "in_channels", "out_channels", "ksize", "stride", "pad", "nobias", "dilate", "groups":
            yield name, self.b is None if name == "nobias" else getattr(self, name)

    def forward(self, x: VariableLike) -> Variable:
        """Maps (batch, in_channels, height, width) to (batch, out_channels, out_h, out_w)."""
        W = self._weights_for_(x)
        return F.convolution_2d(x, W, self.b, self.stride, self.pad, dilate=self.dilate, groups=self.groups)


class DilatedConvolution2D(_Convolution):
    """``Convolution2D`` with ``dilate``, the distance between a filter's taps, as its sixth argument, and no groups.

    ``ksize``, ``stride``, ``pad``, ``nobias``, ``initialW`` and ``initial_bias`` are as there.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        dilate: ShapeSpec = 1,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        super().__init__(2, in_channels, out_channels, ksize, 1, nobias, initialW, initial_bias)
        self.stride, self.pad, self.dilate = pair(stride), pair(pad), pair(dilate)

    def forward(self, x: VariableLike) -> Variable:
        """Maps (batch, in_channels, height, width) to (batch, out_channels, out_h, out_w)."""
        return F.dilated_convolution_2d(x, self._weights_for_(x), self.b, self.stride, self.pad, self.dilate)


class Deconvolution2D(_Convolution):
    """The transpose of ``Convolution2D``, which with a stride enlarges images (batch, in_channels, height, width).

    ``W`` has the shape (in_channels, out_channels / groups, kh, kw), and ``b`` (out_channels,). ``ksize``, ``stride``,
    ``pad`` and ``dilate`` are numbers or pairs (height, width). Each side of the output is by default
    ``stride * (size - 1) + dilate * (ksize - 1) + 1 - 2 * pad``.

    Args:
        in_channels: The input's channels. If None or left out, the first input decides.
        out_channels: The output's channels.
        ksize: The size of a filter.
        stride: The step in the output between neighbouring inputs.
        pad: How much is cut from each side of the output, or "same" for an output of ``size * stride``.
        nobias: Leaves out ``b``.
        outsize: Another height and width for the output, which must convolve to the input's.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``, whose ``fan_in`` here
            counts the output's channels.
        initial_bias: The same for ``b``; by default zeros.
        dilate: The distance between a filter's taps.
        groups: Splits the channels in and out into this many sets, and connects each set only to its own.

    >>> L.Deconvolution2D(16, 3, ksize=4, stride=2, pad=1)(np.ones((1, 16, 8, 8), np.float32)).shape
    (1, 3, 16, 16)
    """

    _transposed_ = True

    def __init__(
        self,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        *,
        dilate: ShapeSpec = 1,
        groups: int = 1,
        **removed: Never,
    ) -> None:
        refuse_removed(self, removed, "deterministic")
        super().__init__(2, in_channels, out_channels, ksize, groups, nobias, initialW, initial_bias)
        self.stride, self.pad, self.dilate, self.outsize = pair(stride), pair(pad), pair(dilate), pair(outsize)

    def forward(self, x: VariableLike) -> Variable:
        """Maps (batch, in_channels, height, width) to (batch, out_channels, out_h, out_w)."""
        W = self._weights_for_(x)
        outsize = None if self.outsize is None or tuple(self.outsize) == (None, None) else self.outsize
        return F.deconvolution_2d(x, W, self.b, self.stride, self.pad, outsize, dilate=self.dilate, groups=self.groups)


class ConvolutionND(_Convolution):
    """``Convolution2D`` over any number of spatial axes. Each size is one number, or one for each such axis.

    ``W`` has the shape (out_channels, in_channels / groups, ...), and ``b`` (out_channels,).

    Args:
        ndim: The number of spatial axes.
        in_channels: The input's channels. If None or left out, the first input decides.
        out_channels: The output's channels.
        ksize: The size of a filter.
        stride: The step between windows.
        pad: The zeros added on each side, or "same" for an output of ``ceil(size / stride)``.
        nobias: Leaves out ``b``.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``.
        initial_bias: The same for ``b``; by default zeros.
        cover_all: Whether the last window may overhang the end, so that no input is left out.
        dilate: The distance between a filter's taps.
        groups: Splits the channels in and out into this many sets, and connects each set only to its own.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        cover_all: bool = False,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> None:
        super().__init__(ndim, in_channels, out_channels, ksize, groups, nobias, initialW, initial_bias)
        self.ksize, self.dilate = as_tuple(self.ksize, ndim), as_tuple(dilate, ndim)
        self.stride, self.pad, self.cover_all = stride, pad, cover_all

    @classmethod
    def from_params(
        cls,
        W: Any,
        b: Any = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        *,
        cover_all: bool = False,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> Self:
        """A layer with copies of the arrays or Variables ``W`` and ``b``. Without ``b`` the bias is zero.

        ``stride``, ``pad``, ``nobias``, ``cover_all``, ``dilate`` and ``groups`` are the constructor's.
        """
        check_bias(b, W.shape[0])
        ndim = () if hasattr(cls, "_fixed_ndim_") else (W.ndim - 2,)
        sizes: Any = *ndim, W.shape[1] * groups, W.shape[0], W.shape[2:]
        return cls(*sizes, stride, pad, nobias, as_array(W), as_array(b), cover_all, dilate, groups)  # type: ignore

    def forward(self, x: VariableLike) -> Variable:
        """Maps (batch, in_channels, ...) to (batch, out_channels, ...)."""
        W = self._weights_for_(x)
        return F.convolution_nd(x, W, self.b, self.stride, self.pad, self.cover_all, self.dilate, self.groups)


class DeconvolutionND(_Convolution):
    """``Deconvolution2D`` over any number of spatial axes. Each size is one number, or one for each such axis.

    ``W`` has the shape (in_channels, out_channels / groups, ...), and ``b`` (out_channels,).

    Args:
        ndim: The number of spatial axes.
        in_channels: The input's channels. If None or left out, the first input decides.
        out_channels: The output's channels.
        ksize: The size of a filter.
        stride: The step in the output between neighbouring inputs.
        pad: How much is cut from each side of the output, or "same" for an output of ``size * stride``.
        nobias: Leaves out ``b``.
        outsize: The output's spatial shape, which must convolve to the input's. By default the smallest that does.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``.
        initial_bias: The same for ``b``; by default zeros.
        dilate: The distance between a filter's taps.
        groups: Splits the channels in and out into this many sets, and connects each set only to its own.
    """

    _transposed_ = True

    def __init__(
        self,
        ndim: int,
        in_channels: int | None,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> None:
        super().__init__(ndim, in_channels, out_channels, ksize, groups, nobias, initialW, initial_bias)
        self.ksize, self.dilate = as_tuple(self.ksize, ndim), as_tuple(dilate, ndim)
        self.stride, self.pad, self.outsize = stride, pad, outsize

    def forward(self, x: VariableLike) -> Variable:
        """Maps (batch, in_channels, ...) to (batch, out_channels, ...)."""
        W = self._weights_for_(x)
        return F.deconvolution_nd(x, W, self.b, self.stride, self.pad, self.outsize, self.dilate, self.groups)


class _FixedConvolution(ConvolutionND):
    _fixed_ndim_: int = 0

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        ksize: ShapeSpec,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        cover_all: bool = False,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> None:
        sizes = self._fixed_ndim_, in_channels, out_channels, ksize
        super().__init__(*sizes, stride, pad, nobias, initialW, initial_bias, cover_all, dilate, groups)


class _FixedDeconvolution(DeconvolutionND):
    _fixed_ndim_: int = 0

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        ksize: ShapeSpec,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        nobias: bool = False,
        outsize: Any = None,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        dilate: ShapeSpec = 1,
        groups: int = 1,
    ) -> None:
        sizes = self._fixed_ndim_, in_channels, out_channels, ksize
        super().__init__(*sizes, stride, pad, nobias, outsize, initialW, initial_bias, dilate, groups)


class Convolution1D(_FixedConvolution):
    """Convolves signals (batch, in_channels, length) with ``W`` of shape (out_channels, in_channels / groups, ksize).

    ``stride``, ``pad``, ``nobias``, ``initialW``, ``initial_bias``, ``cover_all``, ``dilate`` and ``groups`` are as in
    ``ConvolutionND``. If ``in_channels`` is None, the first input decides.

    >>> L.Convolution1D(2, 8, ksize=5, pad="same")(np.ones((1, 2, 100), np.float32)).shape
    (1, 8, 100)
    """

    _fixed_ndim_ = 1


class Convolution3D(_FixedConvolution):
    """Convolves volumes (batch, in_channels, depth, height, width) with learned filters.

    ``stride``, ``pad``, ``nobias``, ``initialW``, ``initial_bias``, ``cover_all``, ``dilate`` and ``groups`` are as in
    ``ConvolutionND``. If ``in_channels`` is None, the first input decides.
    """

    _fixed_ndim_ = 3


class Deconvolution1D(_FixedDeconvolution):
    """The transposed convolution of signals (batch, in_channels, length).

    ``stride``, ``pad``, ``nobias``, ``outsize``, ``initialW``, ``initial_bias``, ``dilate`` and ``groups`` are as in
    ``DeconvolutionND``. If ``in_channels`` is None, the first input decides.
    """

    _fixed_ndim_ = 1


class Deconvolution3D(_FixedDeconvolution):
    """The transposed convolution of volumes (batch, in_channels, depth, height, width).

    ``stride``, ``pad``, ``nobias``, ``outsize``, ``initialW``, ``initial_bias``, ``dilate`` and ``groups`` are as in
    ``DeconvolutionND``. If ``in_channels`` is None, the first input decides.
    """

    _fixed_ndim_ = 3
