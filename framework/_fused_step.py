"""The core's in-place optimizer kernels, for every kind of array."""

from collections.abc import Sequence

from chainer import backend
from chainer.types import NdArray
from chainerx import _core


def _step_through_views(kernel: str, array: NdArray, grad: NdArray, state: Sequence[NdArray], *hyper: float) -> None:
    if isinstance(array, backend.cuda.ndarray):
        array, grad, *state = backend.to_chx([array, grad, *state])
    _core.optimizer_step(kernel, array, grad, state, *hyper)


# The core takes NumPy's arrays and its own as they are.
fused_step = _step_through_views if backend.cuda.available else _core.optimizer_step
