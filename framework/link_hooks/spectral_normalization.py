"""Spectral normalization (Miyato et al., 2018)."""

from collections.abc import Callable
from typing import Any

import numpy

from chainer import backend
from chainer import functions as F
from chainer.configuration import config
from chainer.link_hooks._weights import WeightHook
from chainer.types import NdArray, Xp
from chainer.variable import Parameter, Variable
from chainerx import widen


def l2normalize(xp: Xp, v: NdArray, eps: float) -> NdArray:
    """``v / (|v| + eps)``."""
    wide = widen(v)
    return (wide / (xp.sqrt((wide * wide).sum()) + eps)).astype(v.dtype)


def update_approximate_vectors(
    weight_matrix: Variable, u: NdArray, n_power_iteration: int, eps: float
) -> tuple[NdArray, NdArray]:
    """Better estimates of the first left and right singular vectors, by power iteration from u."""
    matrix, xp = weight_matrix.array, weight_matrix.xp
    for _ in range(n_power_iteration):
        v = l2normalize(xp, u.dot(matrix), eps)
        u = l2normalize(xp, matrix.dot(v), eps)
    return u, v


def calculate_max_singular_value(weight_matrix: Variable, u: NdArray, v: NdArray) -> Variable:
    """``u @ W @ v``, which is differentiable in W."""
    return F.sum(F.matmul(u[None], weight_matrix) * v)


class SpectralNormalization(WeightHook):
    """Makes a link compute with its weights divided by their largest singular value.

    The link gains a persistent vector ``W_u``, which each call in training refines by power iteration.

    Args:
        n_power_iteration: The number of iterations in each call.
        eps: Keeps the vectors' norms from zero.
        use_gamma: Gives the link a learned scale ``gamma``, which starts at the singular value.
        factor: Multiplies the normalized weights.
        weight_name: The parameter to normalize.
        name: The hook's name, which must differ between two on one link.
    """

    name = "SpectralNormalization"

    def __init__(
        self,
        n_power_iteration: int = 1,
        eps: float = 1e-6,
        use_gamma: bool = False,
        factor: float | None = None,
        weight_name: str = "W",
        name: str | None = None,
    ) -> None:
        if n_power_iteration < 1:
            raise AssertionError(f"n_power_iteration must be at least 1, not {n_power_iteration}")
        super().__init__(weight_name, name)
        self.n_power_iteration, self.eps, self.use_gamma, self.factor = n_power_iteration, eps, use_gamma, factor
        self.vector_name = weight_name + "_u"
        self.axis = 0
        self.v: NdArray = None

    def added(self, link: Any) -> None:
        self.axis = 1 if getattr(link, "_transposed_", False) else 0
        super().added(link)

    def deleted(self, link: Any) -> None:
        if self._is_prepared_(link):
            delattr(link, self.vector_name)
            if self.use_gamma:
                del link.gamma
        self._initialized = False

    def _is_prepared_(self, link: Any) -> bool:
        return self.vector_name in link._persistent  # The hook may serve several copies of one link.

    def _expect_values_(self, link: Any, is_offered: Callable[[str], bool]) -> None:
        sized = getattr(link, self.weight_name).array is not None
        if sized and not self._is_prepared_(link) and is_offered(self.vector_name):
            self._prepare_(link)

    def _prepare_(self, link: Any) -> None:
        W = getattr(link, self.weight_name)
        if W.shape[self.axis] == 0:
            raise ValueError(f"{self.weight_name} of shape {W.shape} has no rows, and so no singular value")
        u = numpy.random.normal(size=W.shape[self.axis]).astype(W.dtype)
        link.add_persistent(self.vector_name, link.device.send(u))
        if self.use_gamma:
            matrix = backend.cuda.to_cpu(self.reshape_W(W).array)
            with link.init_scope():
                link.gamma = Parameter(numpy.array(numpy.linalg.norm(matrix.astype(numpy.float64), 2), W.dtype))
            link.gamma.to_device(link.device)
            link.gamma.requires_grad = W.requires_grad
        super()._prepare_(link)

    def reshape_W(self, W: Any) -> Any:
        """The weights as a matrix with a row for each output."""
        if self.axis != 0:
            W = W.transpose(self.axis, *(axis for axis in range(W.ndim) if axis != self.axis))
        return W if W.ndim == 2 else W.reshape(W.shape[0], -1)

    def normalize_weight(self, link: Any) -> Variable:
        """The weights that the link will compute with. In training, this also updates ``W_u``."""
        W, u = getattr(link, self.weight_name), getattr(link, self.vector_name)
        matrix = self.reshape_W(W)
        with link.device.create_context():
            u, self.v = update_approximate_vectors(matrix, u, self.n_power_iteration, self.eps)
            if config.train:
                backend.copyto(getattr(link, self.vector_name), u)
        sigma = calculate_max_singular_value(matrix, u, self.v)
        if self.factor is not None:
            sigma = sigma / self.factor
        return (link.gamma * W if self.use_gamma else W) / sigma

    def _replacement_(self, link: Any) -> Variable:
        return self.normalize_weight(link)
