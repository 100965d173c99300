"""Blocks of several convolutions, from Network in Network and GoogLeNet."""

import itertools
from collections.abc import Callable
from typing import Any, Never

from chainer import functions as F
from chainer.functions._windows import Pad
from chainer.link import Chain, ChainList
from chainer.links._parameters import with_dtype
from chainer.links.batch_norms import BatchNormalization
from chainer.links.convolution import Convolution2D
from chainer.types import DTypeSpec, InitializerSpec, ShapeSpec, VariableLike
from chainer.utils import argument
from chainer.variable import Variable

__all__ = ["Inception", "InceptionBN", "MLPConvolution2D"]


class MLPConvolution2D(ChainList):
    """A convolution followed by 1x1 convolutions, as in Network in Network.

    Args:
        in_channels: The input's channels. If None or left out, the first input decides.
        out_channels: A sequence with the output channels of each convolution.
        ksize, stride, pad: Those of the first, as in ``Convolution2D``.
        activation: Applied between the convolutions, but not after the last.
        conv_init, bias_init: Initialize all the weights and biases; by default ``LeCunNormal`` and zeros.
    """

    def __init__(
        self,
        in_channels: Any,
        out_channels: Any,
        ksize: ShapeSpec | None = None,
        stride: ShapeSpec = 1,
        pad: Pad = 0,
        activation: Callable[..., Any] = F.relu,
        *args: Any,
        conv_init: InitializerSpec = None,
        bias_init: InitializerSpec = None,
        **removed: Never,
    ) -> None:
        advice = "wscale is no longer an argument: give conv_init an initializer with that scale"
        if args:
            raise TypeError(advice)
        argument.parse_kwargs(removed, wscale=advice)
        if ksize is None:
            in_channels, out_channels, ksize = None, in_channels, out_channels
        super().__init__(Convolution2D(in_channels, out_channels[0], ksize, stride, pad, False, conv_init, bias_init))
        for inputs, outputs in itertools.pairwise(out_channels):
            self.append(Convolution2D(inputs, outputs, 1, initialW=conv_init, initial_bias=bias_init))
        self.activation = activation

    def forward(self, x: VariableLike) -> Variable:
        """The output images."""
        for convolution in self[:-1]:
            x = self.activation(convolution(x))
        return self[-1](x)


class Inception(Chain):
    """GoogLeNet's block: 1x1, 3x3 and 5x5 convolutions and a max pooling side by side, joined by channel.

    Args:
        in_channels: The input's channels. If None, the first input decides.
        out1, out3, out5: The output channels of the three convolutions.
        proj3, proj5: The channels of the 1x1 projections before the 3x3 and the 5x5.
        proj_pool: The channels of the 1x1 projection after the pooling.
        conv_init, bias_init: Initialize all the weights and biases; by default ``LeCunNormal`` and zeros.
    """

    def __init__(
        self,
        in_channels: int | None,
        out1: int,
        proj3: int,
        out3: int,
        proj5: int,
        out5: int,
        proj_pool: int,
        conv_init: InitializerSpec = None,
        bias_init: InitializerSpec = None,
    ) -> None:
        super().__init__()

        def convolution(inputs: int | None, outputs: int, ksize: int) -> Convolution2D:
            return Convolution2D(inputs, outputs, ksize, pad=ksize // 2, initialW=conv_init, initial_bias=bias_init)

        with self.init_scope():
            self.conv1 = convolution(in_channels, out1, 1)
            self.proj3 = convolution(in_channels, proj3, 1)
            self.conv3 = convolution(proj3, out3, 3)
            self.proj5 = convolution(in_channels, proj5, 1)
            self.conv5 = convolution(proj5, out5, 5)
            self.projp = convolution(in_channels, proj_pool, 1)

    def forward(self, x: VariableLike) -> Variable:
        """Images of the same size, with ``out1 + out3 + out5 + proj_pool`` channels."""
        branches = [
            self.conv1(x),
            self.conv3(F.relu(self.proj3(x))),
            self.conv5(F.relu(self.proj5(x))),
            self.projp(F.max_pooling_2d(x, 3, stride=1, pad=1)),
        ]
        return F.relu(F.concat(branches))


class InceptionBN(Chain):
    """``Inception`` with batch normalization in place of biases, and two 3x3 convolutions in place of the 5x5.

    Args:
        in_channels: The input's channels. If None, the first input decides.
        out1, out3, out33: The output channels of the 1x1, 3x3 and double 3x3 branches. ``out1=0`` leaves out the first.
        proj3, proj33: The channels of the 1x1 projections that start the other two.
        pooltype: "max" or "avg".
        proj_pool: The channels of the 1x1 projection after the pooling, or None for no projection.
        stride: That of each branch.
        conv_init: Initializes the convolutions' weights; by default ``LeCunNormal``.
        dtype: That of the parameters; by default ``config.dtype``.
    """

    def __init__(
        self,
        in_channels: int | None,
        out1: int,
        proj3: int,
        out3: int,
        proj33: int,
        out33: int,
        pooltype: str,
        proj_pool: int | None = None,
        stride: int = 1,
        conv_init: InitializerSpec = None,
        dtype: DTypeSpec = None,
    ) -> None:
        if pooltype not in ("max", "avg"):
            raise NotImplementedError(f"pooltype must be 'max' or 'avg', not {pooltype!r}")
        super().__init__()
        self.out1, self.proj_pool, self.stride, self.pooltype = out1, proj_pool, stride, pooltype
        if dtype is not None:
            conv_init = with_dtype(conv_init, None, dtype)

        def add(name: str, inputs: int | None, outputs: int, ksize: int, stride: int = 1) -> None:
            self.add_link(name, Convolution2D(inputs, outputs, ksize, stride, ksize // 2, True, conv_init))
            self.add_link(name + "n", BatchNormalization(outputs, dtype=dtype))

        add("proj3", in_channels, proj3, 1)
        add("conv3", proj3, out3, 3, stride)
        add("proj33", in_channels, proj33, 1)
        add("conv33a", proj33, out33, 3)
        add("conv33b", out33, out33, 3, stride)
        if out1 > 0:
            add("conv1", in_channels, out1, 1, stride)
        if proj_pool is not None:
            add("poolp", in_channels, proj_pool, 1)

    def _through_(self, x: Any, *names: str) -> Variable:
        for name in names:
            x = F.relu(self[name + "n"](self[name](x)))
        return x

    def forward(self, x: VariableLike) -> Variable:
        """The branches' images, joined by channel."""
        branches = [self._through_(x, "conv1")] if self.out1 > 0 else []
        branches += [self._through_(x, "proj3", "conv3"), self._through_(x, "proj33", "conv33a", "conv33b")]
        if self.pooltype == "max":
            pooled = F.max_pooling_2d(x, 3, stride=self.stride, pad=1, cover_all=False)
        else:
            pooled = F.average_pooling_2d(x, 3, stride=self.stride, pad=1)
        return F.concat([*branches, pooled if self.proj_pool is None else self._through_(pooled, "poolp")])
