"""Low-rank adaptation (Hu et al., 2021)."""

import math
import operator

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.link import Chain
from chainer.links.dense import Linear
from chainer.types import VariableLike
from chainer.variable import Parameter, Variable
from chainerx import is_narrow, widen

__all__ = ["LoRA"]


class LoRA(Chain):
    """A frozen linear layer with a small trained correction: ``base(x) + alpha / rank * x @ A.T @ B.T``.

    ``A``, of shape (rank, in_size), starts uniform within ``1 / sqrt(in_size)``, and ``B``, (out_size, rank), at zero,
    so the output is at first the layer's own. They are on its device, and are float32 if it is narrower.
    ``serializers.save_pretrained`` calls them ``lora_A.weight`` and ``lora_B.weight``, and the layer keeps its keys.

    Args:
        link: A ``Linear``, which may be lazy. It is frozen, and becomes the child ``base``.
        rank: The rank of the correction.
        alpha: Scales the correction by ``alpha / rank``. By default it is the rank.

    >>> layer = L.LoRA(L.Linear(64, 32), rank=4)
    >>> [(path, param.shape) for path, param in layer.namedparams() if param.requires_grad]
    [('/A', (4, 64)), ('/B', (32, 4))]
    """

    _published_names_ = {"A": "lora_A.weight", "B": "lora_B.weight", "base": ""}

    def __init__(self, link: Linear, rank: int, alpha: float | None = None) -> None:
        if not isinstance(link, Linear):
            raise TypeError(f"LoRA goes around a Linear, not a {type(link).__name__}")
        if operator.index(rank) < 1:
            raise ValueError(f"rank must be at least 1, not {rank}")
        super().__init__()
        self.rank, self.alpha = rank, float(rank if alpha is None else alpha)
        W = link.W
        dtype = W.dtype if W.is_initialized or hasattr(W.initializer, "dtype") else None
        dtype = numpy.dtype(numpy.float32) if dtype is not None and is_narrow(dtype) else dtype
        with self.init_scope():
            self.A = Parameter(initializers.LeCunUniform(1 / math.sqrt(3), dtype))
            self.B = Parameter(initializers.Zero(dtype))
        self.to_device(W.device)
        self.B.initialize((W.shape[0] if W.is_initialized else link.out_size, rank))
        if W.is_initialized:
            self.A.initialize((rank, W.shape[1]))
        with self.init_scope():
            self.base = link.freeze()

    def forward(self, x: VariableLike, n_batch_axes: int | None = None) -> Variable:
        """The corrected output. x and ``n_batch_axes`` are as in ``Linear.forward``."""
        base = self.base
        y = base(x) if n_batch_axes is None else base(x, n_batch_axes)
        if self.A._stored_array_ is None:
            self.A.initialize((self.rank, base.W.shape[1]))
        axes = y.ndim - 1
        reduced = F.linear(x if axes else x[None], self.A, None, axes or 1)
        if self.alpha != self.rank:
            reduced = reduced * (self.alpha / self.rank)
        correction = F.linear(reduced, self.B, None, axes or 1)
        return y + (correction if axes else correction[0])

    def merge(self) -> Linear:
        """Adds the correction to the layer's weights, and returns the layer, still frozen, to be used in its place.

        ``B`` becomes zero, so this link's output stays the same. The layer gets a new ``W`` of the same dtype, and
        whatever was tied to the old one keeps that. For a whole model: ``model.replace_links(L.LoRA, L.LoRA.merge)``.
        """
        base, old = self.base, self.base.W
        if any(hasattr(hook, "weight_name") for hook in base.local_link_hooks.values()):
            raise ValueError("the layer has a hook that rescales its weights, and would rescale the correction too")
        if not (old.is_initialized and self.A.is_initialized):
            return base
        with old.device.create_context():
            correction = (widen(self.B.array) * (self.alpha / self.rank)).dot(widen(self.A.array))
            W = Parameter((widen(old.array) + correction).astype(old.dtype, copy=False), name=old.name)
            self.B.array[...] = 0
        W.initializer, W.requires_grad = old.initializer, old.requires_grad
        base.W = W
        return base
