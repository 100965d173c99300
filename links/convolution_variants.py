"""Image convolutions whose kernels are shared or placed in other ways."""

import math
from typing import Any

from chainer import functions as F
from chainer import initializers
from chainer.link import Chain, Link
from chainer.links._parameters import bias, weights
from chainer.links.convolution import Convolution2D, _Convolution, pair
from chainer.types import InitializerSpec, ShapeSpec, VariableLike
from chainer.variable import Parameter, Variable

__all__ = ["DeformableConvolution2D", "DeformableConvolution2DSampler", "DepthwiseConvolution2D", "LocalConvolution2D"]


class DepthwiseConvolution2D(Link):
    """Convolves each channel of images on its own. ``W`` has the shape (channel_multiplier, in_channels, kh, kw).

    Args:
        in_channels: The input's channels. If None, the first input decides.
        channel_multiplier: The number of filters, and so of output channels, for each input channel.
        ksize, stride, pad: As in ``Convolution2D``.
        nobias: Leaves out ``b``, which has an item for each output channel.
        initialW: An initializer, a number or an array for ``W``; by default normal, with variance
            ``1 / (in_channels * kh * kw)``.
        initial_bias: The same for ``b``; by default zeros.
    """

    def __init__(
        self,
        in_channels: int | None,
        channel_multiplier: int,
        ksize: ShapeSpec,
        stride: ShapeSpec = 1,
        pad: ShapeSpec | str = 0,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        super().__init__()
        self.channel_multiplier, self.nobias = channel_multiplier, nobias
        self.ksize, self.stride, self.pad = ksize, pair(stride), pair(pad)
        with self.init_scope():
            self.W = weights(initialW, default=initializers.HeNormal(1 / math.sqrt(2)))
            self.b: Parameter | Any = None if nobias else bias(initial_bias)
        if in_channels is not None:
            self._initialize_params(in_channels)

    def _initialize_params(self, in_channels: int) -> None:
        self.W.initialize((self.channel_multiplier, in_channels, *pair(self.ksize)))
        if self.b is not None:
            self.b.initialize(self.channel_multiplier * in_channels)

    def forward(self, x: VariableLike) -> Variable:
        """Images with ``in_channels * channel_multiplier`` channels."""
        if self.W._stored_array_ is None:
            self._initialize_params(x.shape[1])
        return F.depthwise_convolution_2d(x, self.W, self.b, self.stride, self.pad)


class LocalConvolution2D(Link):
    """A convolution with separate weights at each output position, and no padding, for images of one size.

    ``W`` has the shape (out_channels, out_h, out_w, in_channels, kh, kw), and ``b`` the first three of those axes.
    Unknown keywords are ignored.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        in_size: The input's height and width. If this or ``in_channels`` is None, the first input decides both.
        ksize: The size of a filter, as a number or a pair. It must be given.
        stride: The step between windows, as a number or a pair.
        nobias: Leaves out ``b``.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``.
        initial_bias: The same for ``b``; by default zeros.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        in_size: ShapeSpec | None = None,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.out_channels, self.ksize, self.stride, self.nobias = out_channels, ksize, pair(stride), nobias
        with self.init_scope():
            self.W = weights(initialW)
            self.b: Parameter | Any = None if nobias else bias(initial_bias)
        if in_channels is not None and in_size is not None:
            self._initialize_params(in_channels, in_size)

    def _initialize_params(self, in_channels: int, in_size: ShapeSpec) -> None:
        if self.ksize is None:
            raise TypeError("LocalConvolution2D needs ksize, which is its fourth argument")
        ksize = pair(self.ksize)
        outputs = (self.out_channels, *((size - k) // s + 1 for size, k, s in zip(pair(in_size), ksize, self.stride)))
        self.W.initialize((*outputs, in_channels, *ksize))
        if self.b is not None:
            self.b.initialize(outputs)

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        if self.W._stored_array_ is None:
            self._initialize_params(x.shape[1], x.shape[2:])
        return F.local_convolution_2d(x, self.W, self.b, self.stride)


class DeformableConvolution2DSampler(_Convolution):
    """The second half of ``DeformableConvolution2D``: a convolution that is given its offsets.

    ``stride``, ``pad``, ``nobias``, ``initialW`` and ``initial_bias`` are as in ``Convolution2D``, except that ``pad``
    cannot be "same" and ``W`` is zero by default.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        ksize: ShapeSpec,
        stride: ShapeSpec = 1,
        pad: ShapeSpec = 0,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        initialW = 0 if initialW is None else initialW
        super().__init__(2, in_channels, out_channels, ksize, 1, nobias, initialW, initial_bias)
        self.stride, self.pad = pair(stride), pair(pad)

    def forward(self, x: VariableLike, offset: VariableLike) -> Variable:
        """The arguments are those of ``F.deformable_convolution_2d_sampler``."""
        return F.deformable_convolution_2d_sampler(x, offset, self._weights_for_(x), self.b, self.stride, self.pad)


class DeformableConvolution2D(Chain):
    """A convolution, ``deform_conv``, whose taps are moved by offsets that another, ``offset_conv``, predicts.

    Args:
        in_channels: The input's channels. If None, the first input decides.
        out_channels: The output's channels.
        ksize, stride, pad: Numbers or pairs, which both convolutions share.
        offset_nobias, deform_nobias: Leave out that convolution's bias.
        offset_initialW: Initializes the weights of ``offset_conv``; by default ``LeCunNormal``.
        deform_initialW: Initializes those of ``deform_conv``; by default zeros.
        offset_initial_bias, deform_initial_bias: Initialize the biases; by default zeros.
    """

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        ksize: ShapeSpec,
        stride: ShapeSpec = 1,
        pad: ShapeSpec = 0,
        offset_nobias: bool = False,
        offset_initialW: InitializerSpec = None,
        offset_initial_bias: InitializerSpec = None,
        deform_nobias: bool = False,
        deform_initialW: InitializerSpec = None,
        deform_initial_bias: InitializerSpec = None,
    ) -> None:
        super().__init__()
        offsets = 2 * math.prod(pair(ksize))
        with self.init_scope():
            self.offset_conv = Convolution2D(
                in_channels, offsets, ksize, stride, pad, offset_nobias, offset_initialW, offset_initial_bias
            )
            self.deform_conv = DeformableConvolution2DSampler(
                in_channels, out_channels, ksize, stride, pad, deform_nobias, deform_initialW, deform_initial_bias
            )

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        return self.deform_conv(x, self.offset_conv(x))
