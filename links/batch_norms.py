"""Normalizations by the statistics of a batch, with running averages of them for testing."""

import warnings
from collections.abc import Iterator
from typing import Any, Never

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.backends.gpu import copy_beside
from chainer.configuration import config, get_dtype
from chainer.link import Link
from chainer.links._parameters import with_dtype
from chainer.links._removed import refuse_removed
from chainer.serializer import Deserializer
from chainer.types import DTypeSpec, InitializerSpec, NdArray, ShapeSpec, VariableLike
from chainer.variable import Parameter, Variable

__all__ = ["BatchNormalization", "BatchRenormalization", "DecorrelatedBatchNormalization"]


class _RunningAverages(Link):
    def __init__(self, decay: float, eps: float) -> None:
        super().__init__()
        self.decay, self.eps = decay, eps
        self.N = 0
        self.register_persistent("N")

    def start_finetuning(self) -> None:
        """Makes the calls with ``finetune=True`` that follow replace the running averages with their plain mean."""
        self.N = 0

    def _next_decay_(self, finetune: bool) -> float:
        if not finetune or config.in_recomputing:
            return self.decay
        self.N += 1
        return 1 - 1 / self.N


class BatchNormalization(_RunningAverages):
    """``(x - mean) / sqrt(variance + eps) * gamma + beta``, with statistics over the batch.

    In training they are the batch's own, and move the running averages ``avg_mean`` and ``avg_var``. When
    ``config.train`` is False, those averages are used instead.

    Args:
        size: The shape of the statistics, which lines up with the axes after the batch: C for images (N, C, H, W).
        decay: The share of the running averages that each batch in training keeps.
        eps: Keeps the divisor from zero.
        dtype: That of the parameters and averages; by default ``config.dtype``, and float32 for ``mixed16``.
        use_gamma, use_beta: If false, that parameter is None, and there is no scale or no shift.
        initial_gamma, initial_beta: Initializers, numbers or arrays; by default 1 and 0.
        axis: The axes to average over. With it, ``size`` may be left for the first input to decide.
        initial_avg_mean, initial_avg_var: Where the averages start; by default 0 and 1.

    >>> norm = L.BatchNormalization(1)
    >>> norm(np.array([[1], [3]], np.float32)).array.round(3).ravel().tolist()
    [-1.0, 1.0]
    >>> round(norm.avg_mean.item(), 3)
    0.2
    """

    gamma: Any = None
    beta: Any = None

    def __init__(
        self,
        size: ShapeSpec | None = None,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: DTypeSpec = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: InitializerSpec = None,
        initial_beta: InitializerSpec = None,
        axis: int | tuple[int, ...] | None = None,
        initial_avg_mean: InitializerSpec = None,
        initial_avg_var: InitializerSpec = None,
    ) -> None:
        if size is None and axis is None:
            raise RuntimeError("BatchNormalization needs size or axis")
        super().__init__(decay, eps)
        self.axis = (axis,) if isinstance(axis, int | numpy.integer) else axis
        self._highprec_dtype = dtype = get_dtype(dtype, map_mixed16=numpy.float32)
        self._initial_avg_mean, self._initial_avg_var = initial_avg_mean, initial_avg_var
        self.avg_mean: NdArray = None
        self.avg_var: NdArray = None
        self.register_persistent("avg_mean")
        self.register_persistent("avg_var")
        with self.init_scope():
            if use_gamma:
                self.gamma = Parameter(with_dtype(initial_gamma, 1, dtype))
            if use_beta:
                self.beta = Parameter(with_dtype(initial_beta, 0, dtype))
        if size is not None:
            self._initialize_params(size)

    def _initialize_params(self, shape: ShapeSpec) -> None:
        self.avg_mean = self._new_array_(self._initial_avg_mean, 0, shape)
        self.avg_var = self._new_array_(self._initial_avg_var, 1, shape)
        self._initial_avg_mean = self._initial_avg_var = None
        for param in self.gamma, self.beta:
            if param is not None and not param.is_initialized:
                param.initialize(shape)

    def _new_array_(self, initializer: InitializerSpec, default: float, shape: ShapeSpec) -> NdArray:
        initializer = with_dtype(initializer, default, self._highprec_dtype)
        return initializers.generate_array(initializer, shape, self.xp, device=self.device)

    def _follow_dtype_(self, dtype: numpy.dtype[Any]) -> None:
        self._highprec_dtype = dtype

    def _scale_and_shift_(self, x: Any) -> tuple[Any, Any]:
        if self.avg_mean is None:
            averaged = {axis % x.ndim for axis in self.axis or ()}
            self._initialize_params(tuple(size for axis, size in enumerate(x.shape) if axis not in averaged))
        return (
            self._new_array_(None, 1, self.avg_mean.shape) if self.gamma is None else self.gamma,
            self._new_array_(None, 0, self.avg_mean.shape) if self.beta is None else self.beta,
        )

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        yield "size", None if self.avg_mean is None else self.avg_mean.shape[0]
        yield from {"decay": self.decay, "eps": self.eps, "dtype": self._highprec_dtype}.items()
        yield from {"use_gamma": self.gamma is not None, "use_beta": self.beta is not None}.items()

    def forward(self, x: VariableLike, *, finetune: bool = False, **removed: Never) -> Variable:
        """The normalized batch, of the shape of x.

        With ``finetune``, every batch since ``start_finetuning`` has the same weight in the running averages.
        """
        refuse_removed(self, removed, "test")
        gamma, beta = self._scale_and_shift_(x)
        if not config.train:
            return F.fixed_batch_normalization(x, gamma, beta, self.avg_mean, self.avg_var, self.eps, self.axis)
        decay = self._next_decay_(finetune)
        mean, var = (None, None) if config.in_recomputing else (self.avg_mean, self.avg_var)
        return F.batch_normalization(
            x, gamma, beta, eps=self.eps, running_mean=mean, running_var=var, decay=decay, axis=self.axis
        )


class BatchRenormalization(BatchNormalization):
    """Batch normalization that in training corrects towards the running averages: see ``F.batch_renormalization``.

    The correction scales by between ``1 / rmax`` and ``rmax``, and shifts by at most ``dmax``. The defaults allow none,
    so raise these two attributes as training goes on. ``size``, ``decay``, ``eps``, ``dtype``, ``use_gamma``,
    ``use_beta``, ``initial_gamma``, ``initial_beta``, ``initial_avg_mean`` and ``initial_avg_var`` are as in
    ``BatchNormalization``.
    """

    _respelled_ = ("_averages_used",)
    _averages_used_: tuple[NdArray, NdArray] | None = None

    def __init__(
        self,
        size: ShapeSpec,
        rmax: float = 1,
        dmax: float = 0,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: DTypeSpec = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: InitializerSpec = None,
        initial_beta: InitializerSpec = None,
        initial_avg_mean: InitializerSpec = None,
        initial_avg_var: InitializerSpec = None,
    ) -> None:
        initial_values = initial_gamma, initial_beta, None, initial_avg_mean, initial_avg_var
        super().__init__(size, decay, eps, dtype, use_gamma, use_beta, *initial_values)
        self.rmax, self.dmax = rmax, dmax

    def forward(self, x: VariableLike, finetune: bool = False) -> Variable:  # type: ignore[override]
        """The normalized batch, of the shape of x.

        With ``finetune``, every batch since ``start_finetuning`` has the same weight in the running averages.
        """
        if not config.train:
            return super().forward(x)
        gamma, beta = self._scale_and_shift_(x)
        mean, var, recomputing = self.avg_mean, self.avg_var, config.in_recomputing
        # The output depends on the averages, so recomputing it needs them as they were.
        if recomputing:
            mean, var = self._averages_used_ or (mean, var)
        else:
            self._averages_used_ = copy_beside(mean), copy_beside(var)
        decay = self._next_decay_(finetune)
        return F.batch_renormalization(
            x, gamma, beta, self.rmax, self.dmax, self.eps, mean, var, decay, update_statistics=not recomputing
        )


class DecorrelatedBatchNormalization(_RunningAverages):
    """Whitens groups of channels over the batch: see ``F.decorrelated_batch_normalization``. It has no parameters.

    When ``config.train`` is False it uses the running averages ``avg_mean`` and ``avg_projection``, which start at zero
    and the identity.

    Args:
        size: The number of channels.
        groups: The number of groups, which must divide it.
        decay: The share of the running averages that each batch in training keeps.
        eps: Added to the diagonal of each covariance.
        dtype: That of the averages.
    """

    def __init__(
        self, size: int, groups: int = 16, decay: float = 0.9, eps: float = 2e-5, dtype: DTypeSpec = numpy.float32
    ) -> None:
        super().__init__(decay, eps)
        self.groups = groups
        channels, dtype = size // groups, get_dtype(dtype)
        self.avg_mean: NdArray = numpy.zeros((groups, channels), dtype)
        self.avg_projection: NdArray = numpy.tile(numpy.eye(channels, dtype=dtype), (groups, 1, 1))
        self.register_persistent("avg_mean")
        self.register_persistent("avg_projection")

    def serialize(self, serializer: Any) -> None:
        """Also loads files from before Chainer 7, in which all groups shared their averages."""
        mean = serializer("avg_mean", None) if isinstance(serializer, Deserializer) else None
        if mean is None or mean.shape != self.avg_mean.shape[1:]:
            super().serialize(serializer)
            return
        if self.groups != 1:
            warnings.warn("the file has one set of averages for all groups, so each starts from that", stacklevel=2)
        self.N = serializer("N", self.N)
        for name in "avg_mean", "avg_projection":
            current = getattr(self, name)
            shared = serializer(name, numpy.empty(current.shape[1:], current.dtype))
            setattr(self, name, self.device.send(numpy.stack([shared] * self.groups)))

    def forward(self, x: VariableLike, *, finetune: bool = False, **removed: Never) -> Variable:
        """The normalized batch, of the shape of x.

        With ``finetune``, every batch since ``start_finetuning`` has the same weight in the running averages.
        """
        refuse_removed(self, removed, "test")
        if not config.train:
            return F.fixed_decorrelated_batch_normalization(x, self.avg_mean, self.avg_projection, self.groups)
        decay = self._next_decay_(finetune)
        mean, projection = (None, None) if config.in_recomputing else (self.avg_mean, self.avg_projection)
        return F.decorrelated_batch_normalization(
            x, groups=self.groups, eps=self.eps, running_mean=mean, running_projection=projection, decay=decay
        )
