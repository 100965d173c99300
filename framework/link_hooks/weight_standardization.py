"""Weight standardization (Qiao et al., 2019)."""

from typing import Any

from chainer import functions as F
from chainer.link_hooks._weights import WeightHook
from chainer.variable import Variable


class WeightStandardization(WeightHook):
    """Makes a link compute with its weights shifted and scaled to mean 0 and variance 1 for each output.

    ``weight_name`` names the parameter, and ``eps`` keeps the divisor from zero. ``name``, the hook's own, must differ
    between two on one link.
    """

    name = "WeightStandardization"

    def __init__(self, *, eps: float = 1e-5, weight_name: str = "W", name: str | None = None) -> None:
        super().__init__(weight_name, name)
        self.eps = eps

    def _replacement_(self, link: Any) -> Variable:
        W = getattr(link, self.weight_name)
        rows = F.reshape(W, (len(W), -1))
        with W.device.create_context():
            ones, zeros = W.xp.ones(rows.shape[1], W.dtype), W.xp.zeros(rows.shape[1], W.dtype)
        return F.reshape(F.layer_normalization(rows, ones, zeros, self.eps), W.shape)
