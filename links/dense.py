"""Fully connected layers and embeddings."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Self

from chainer import functions as F
from chainer import initializers
from chainer.initializer import Initializer
from chainer.link import Chain, Link
from chainer.links._parameters import bias, check_bias, weights
from chainer.types import InitializerSpec, Shape, VariableLike
from chainer.variable import Parameter, Variable, as_array

__all__ = ["Bilinear", "EmbedID", "Highway", "Linear", "Maxout", "SimplifiedDropconnect"]


class Linear(Link):
    """A fully connected layer: ``x @ W.T + b``, with ``W`` of shape (out_size, in_size) and ``b`` of (out_size,).

    Args:
        in_size: The number of features. If None, or left out as in ``L.Linear(10)``, the first input decides.
        out_size: The number of outputs.
        nobias: Leaves out ``b``.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``, of variance
            ``1 / in_size``.
        initial_bias: The same for ``b``; by default zeros.
        axis: The features are the axes of x from this one on, flattened: by default all but the first, and with -1 the
            last alone, as in PyTorch.

    >>> x = np.ones((2, 5, 8), np.float32)
    >>> L.Linear(40, 3)(x).shape, L.Linear(8, 3, axis=-1)(x).shape
    ((2, 3), (2, 5, 3))
    """

    _feature_axis_ = 1

    def __init__(
        self,
        in_size: int | None,
        out_size: int | None = None,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        *,
        axis: int = 1,
    ) -> None:
        super().__init__()
        if operator.index(axis) != 1:
            self._feature_axis_ = axis
        if out_size is None:
            in_size, out_size = None, in_size
        self.in_size, self.out_size = in_size, out_size
        with self.init_scope():
            self.W = weights(initialW)
            if in_size is not None:
                self._initialize_params(in_size)
            self.b: Parameter | Any = None if nobias else bias(initial_bias, out_size)

    @classmethod
    def from_params(cls, W: Any, b: Any = None, nobias: bool = False) -> Self:
        """A layer with copies of the arrays or Variables ``W`` and ``b``.

        Without ``b`` the bias is zero, and with ``nobias`` there is none.
        """
        out_size, in_size = W.shape
        check_bias(b, out_size)
        return cls(in_size, out_size, nobias, as_array(W), as_array(b))

    def _initialize_params(self, in_size: int) -> None:
        self.W.initialize((self.out_size, in_size))

    def _lazy_weight_shape_(self, offered: Shape) -> tuple[Any, ...]:
        return self.out_size, *(offered[-1:] or (1,))

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield from {"in_size": self.in_size, "out_size": self.out_size, "nobias": self.b is None}.items()
        if self._feature_axis_ != 1:
            yield "axis", self._feature_axis_

    def _batch_axes_(self, x: Any) -> int:
        """How many axes of x come before its features."""
        axis = self._feature_axis_
        if axis < -x.ndim:
            raise ValueError(f"Linear has axis={axis}, but x has shape {x.shape}")
        return axis if axis >= 0 else x.ndim + axis

    def forward(self, x: VariableLike, n_batch_axes: int | None = None) -> Variable:
        """The outputs, after the batch axes of x. ``n_batch_axes`` takes the place of ``axis`` for this call."""
        if n_batch_axes is None:
            n_batch_axes = 1 if self._feature_axis_ == 1 else self._batch_axes_(x)
            if n_batch_axes == 0:
                return Linear.forward(self, x[None], 1)[0]
        if self.W._stored_array_ is None:
            self._initialize_params(math.prod(x.shape[n_batch_axes:]))
        return F.linear(x, self.W, self.b, n_batch_axes)


class EmbedID(Link):
    """An embedding: looks up a learned vector for each integer id, in ``W`` of shape (in_size, out_size).

    Args:
        in_size: The number of ids.
        out_size: The length of a vector.
        initialW: An initializer, a number or an array for ``W``; by default standard normal.
        ignore_label: An id, such as -1 for padding, that gives zeros and no gradient.

    >>> L.EmbedID(1000, 16)(np.array([[4, 7, 999]])).shape
    (1, 3, 16)
    """

    ignore_label: int | None = None

    def __init__(
        self, in_size: int, out_size: int, initialW: InitializerSpec = None, ignore_label: int | None = None
    ) -> None:
        super().__init__()
        self.ignore_label = ignore_label
        with self.init_scope():
            self.W = weights(initialW, (in_size, out_size), default=initializers.Normal(1.0))

    @classmethod
    def from_params(cls, W: Any, ignore_label: int | None = None) -> Self:
        """A layer with a copy of the table ``W``. ``ignore_label`` is the constructor's."""
        in_size, out_size = W.shape
        return cls(in_size, out_size, as_array(W), ignore_label)

    def forward(self, x: VariableLike) -> Variable:
        """The vectors, on a new last axis."""
        return F.embed_id(x, self.W, ignore_label=self.ignore_label)


def _exact_weights(name: str, initializer: Any, shape: tuple[int, ...], default: InitializerSpec = None) -> Parameter:
    if getattr(initializer, "shape", ()) not in ((), shape):
        raise AssertionError(f"the initial {name} must have shape {shape}, not {initializer.shape}")
    return weights(initializer, shape, default)


class Bilinear(Link):
    """``y[k] = e1 @ W[:, :, k] @ e2 + e1 @ V1[:, k] + e2 @ V2[:, k] + b[k]``, for each pair of rows e1 and e2.

    Args:
        left_size, right_size, out_size: The lengths of e1, e2 and y, which are also the shape of ``W``.
        nobias: Leaves out ``V1``, ``V2`` and ``b``.
        initialW: An initializer, a number or an array for ``W``; by default ``LeCunNormal``.
        initial_bias: A tuple of three for ``V1``, ``V2`` and ``b``; by default ``LeCunNormal`` twice, and zeros.
    """

    def __init__(
        self,
        left_size: int,
        right_size: int,
        out_size: int,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: tuple[InitializerSpec, InitializerSpec, InitializerSpec] | None = None,
    ) -> None:
        super().__init__()
        self.in_sizes, self.nobias = (left_size, right_size), nobias
        with self.init_scope():
            self.W = _exact_weights("W", initialW, (left_size, right_size, out_size))
            if not nobias:
                if not (initial_bias is None or isinstance(initial_bias, tuple)):
                    raise ValueError(f"initial_bias must be a tuple for V1, V2 and b, not {type(initial_bias)}")
                initialV1, initialV2, initial_b = initial_bias or (None, None, None)
                self.V1 = _exact_weights("V1", initialV1, (left_size, out_size))
                self.V2 = _exact_weights("V2", initialV2, (right_size, out_size))
                self.b = _exact_weights("b", initial_b, (out_size,), default=0)

    def forward(self, e1: VariableLike, e2: VariableLike) -> Variable:
        """The outputs for two batches of vectors."""
        if self.nobias:
            return F.bilinear(e1, e2, self.W)
        return F.bilinear(e1, e2, self.W, self.V1, self.V2, self.b)

    def zero_grads(self) -> None:
        """The old name of ``zerograds``."""
        self.zerograds()


def _fill_by_pool(fill: Callable[[Any], object], pools: tuple[int, int], array: Any) -> None:
    fill(array.reshape(*pools, *array.shape[1:]))


def _merge_pool_axis(name: str, initializer: Any, ndim: int, pools: tuple[int, int]) -> Any:
    if callable(initializer) and not isinstance(initializer, Initializer):
        return functools.partial(_fill_by_pool, initializer, pools)
    if not hasattr(initializer, "reshape") or not initializer.shape:
        return initializer
    if initializer.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions, but has shape {initializer.shape}")
    return initializer.reshape(-1, *initializer.shape[2:])


class Maxout(Chain):
    """Each of ``out_size`` outputs is the largest of ``pool_size`` linear functions of the input.

    If ``in_size`` is None, the first input decides. ``initialW`` is by default ``LeCunNormal``, and
    ``initial_bias=None`` leaves out the bias. Arrays of initial values, and those that plain functions are given to
    fill, have the shapes (out_size, pool_size, in_size) and (out_size, pool_size).
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        pool_size: int,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = 0,
    ) -> None:
        super().__init__()
        self.out_size, self.pool_size = out_size, pool_size
        initialW = _merge_pool_axis("initialW", initialW, 3, (out_size, pool_size))
        initial_bias = _merge_pool_axis("initial_bias", initial_bias, 2, (out_size, pool_size))
        with self.init_scope():
            self.linear = Linear(in_size, out_size * pool_size, initial_bias is None, initialW, initial_bias)

    def forward(self, x: VariableLike) -> Variable:
        """The outputs, of shape (batch, out_size)."""
        return F.maxout(self.linear(x), self.pool_size)


class Highway(Chain):
    """``g * activate(plain(x)) + (1 - g) * x``, with the gate ``g = sigmoid(transform(x))``.

    Args:
        in_out_size: The number of features in and out of the linear layers ``plain`` and ``transform``.
        nobias: Leaves out the biases of both.
        activate: The activation; by default ``F.relu``.
        init_Wh, init_bh: Initialize the weights and bias of ``plain``; by default ``LeCunNormal`` and zeros.
        init_Wt, init_bt: Those of ``transform``; by default ``LeCunNormal`` and -1, so that at first most of x passes.
    """

    def __init__(
        self,
        in_out_size: int,
        nobias: bool = False,
        activate: Callable[..., Any] = F.relu,
        init_Wh: InitializerSpec = None,
        init_Wt: InitializerSpec = None,
        init_bh: InitializerSpec = None,
        init_bt: InitializerSpec = -1,
    ) -> None:
        super().__init__()
        self.activate = activate
        with self.init_scope():
            self.plain = Linear(in_out_size, in_out_size, nobias, init_Wh, init_bh)
            self.transform = Linear(in_out_size, in_out_size, nobias, init_Wt, init_bt)

    def forward(self, x: VariableLike) -> Variable:
        """The outputs, of the shape of x."""
        return F.linear_interpolate(F.sigmoid(self.transform(x)), self.activate(self.plain(x)), x)


class SimplifiedDropconnect(Link):
    """A linear layer that drops each weight with probability ``ratio``, unless it is called with ``train=False``.

    ``nobias``, ``initialW`` and ``initial_bias`` are as in ``Linear``. If ``in_size`` is None, the first input decides.
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        ratio: float = 0.5,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        super().__init__()
        self.out_size, self.ratio = out_size, ratio
        with self.init_scope():
            self.W = weights(initialW, default=initializers.HeNormal(1 / math.sqrt(2)))
            if in_size is not None:
                self._initialize_params(in_size)
            self.b: Parameter | Any = None if nobias else bias(initial_bias, out_size)

    def _initialize_params(self, in_size: int) -> None:
        self.W.initialize((self.out_size, in_size))

    def forward(
        self, x: VariableLike, train: bool = True, mask: Any = None, use_batchwise_mask: bool = True
    ) -> Variable:
        """``train``, ``mask`` and ``use_batchwise_mask`` are as in ``F.simplified_dropconnect``."""
        if self.W._stored_array_ is None:
            self._initialize_params(math.prod(x.shape[1:]))
        return F.simplified_dropconnect(x, self.W, self.b, self.ratio, train, mask, use_batchwise_mask)
