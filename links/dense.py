"""Fully connected layers."""

import math
from collections.abc import Iterator
from typing import Any, Self

from chainer import functions as F
from chainer.link import Link
from chainer.links._parameters import bias, check_bias, weights
from chainer.types import InitializerSpec
from chainer.variable import Variable, as_array

__all__ = ["Linear"]


class Linear(Link):
    """``x @ W.T + b``, with ``W`` of shape (out_size, in_size).

    If ``in_size`` is None, or only one size is given, it is taken from the first input.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int | None = None,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        super().__init__()
        if out_size is None:
            in_size, out_size = None, in_size
        self.in_size, self.out_size = in_size, out_size
        with self.init_scope():
            self.W = weights(initialW)
            if in_size is not None:
                self._initialize_params(in_size)
            self.b = None if nobias else bias(initial_bias, out_size)

    @classmethod
    def from_params(cls, W: Any, b: Any = None, nobias: bool = False) -> Self:
        """A layer with copies of the given arrays or Variables."""
        out_size, in_size = W.shape
        check_bias(b, out_size)
        return cls(in_size, out_size, nobias, as_array(W), as_array(b))

    def _initialize_params(self, in_size: int) -> None:
        self.W.initialize((self.out_size, in_size))

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield from {"in_size": self.in_size, "out_size": self.out_size, "nobias": self.b is None}.items()

    def forward(self, x: Any, n_batch_axes: int = 1) -> Variable:
        """The axes of x after the first ``n_batch_axes`` are flattened into its features."""
        if self.W._data[0] is None:
            self._initialize_params(math.prod(x.shape[n_batch_axes:]))
        return F.linear(x, self.W, self.b, n_batch_axes)
