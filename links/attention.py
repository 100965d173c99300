"""Attention."""

from typing import Any

from chainer import functions as F
from chainer.link import Chain
from chainer.links.dense import Linear
from chainer.types import InitializerSpec
from chainer.variable import Variable

__all__ = ["MultiHeadAttention"]


class MultiHeadAttention(Chain):
    """The transformer's attention: ``n_heads`` heads, each with an equal share of ``size`` features.

    Its children are the linear layers ``query``, ``key``, ``value`` and ``output``. ``memory_size`` is the number of
    features of the sequence that is attended to, if that is not ``size``.
    """

    def __init__(
        self,
        size: int,
        n_heads: int,
        memory_size: int | None = None,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
    ) -> None:
        if n_heads < 1 or size % n_heads:
            raise ValueError(f"{size} features cannot be divided among {n_heads} heads")
        super().__init__()
        self.size, self.n_heads = size, n_heads
        with self.init_scope():
            self.query = Linear(size, size, nobias, initialW, initial_bias)
            self.key = Linear(memory_size or size, size, nobias, initialW, initial_bias)
            self.value = Linear(memory_size or size, size, nobias, initialW, initial_bias)
            self.output = Linear(size, size, nobias, initialW, initial_bias)

    def _heads_(self, projection: Linear, x: Any) -> Variable:
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention takes sequences of shape (batch, length, features), not {x.shape}")
        split = (*x.shape[:2], self.n_heads, self.size // self.n_heads)
        return F.swapaxes(F.reshape(projection(x, 2), split), 1, 2)

    def forward(self, x: Any, memory: Any = None, mask: Any = None, causal: bool = False) -> Variable:
        """Lets each position of x, (batch, length, size), attend to ``memory``, or by default to x itself.

        ``mask`` broadcasts to (batch, heads, queries, keys), so a mask of padding has the shape (batch, 1, 1, keys).
        It and ``causal`` work as in ``F.scaled_dot_product_attention``.
        """
        memory = x if memory is None else memory
        q, k, v = self._heads_(self.query, x), self._heads_(self.key, memory), self._heads_(self.value, memory)
        attended = F.scaled_dot_product_attention(q, k, v, mask, causal)
        return self.output(F.reshape(F.swapaxes(attended, 1, 2), x.shape), 2)
