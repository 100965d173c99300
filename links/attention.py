"""Attention, and the cache that spares a decoder from computing earlier tokens again."""

import dataclasses
from typing import Any, Literal, cast

import chainerx
from chainer import functions as F
from chainer.configuration import config
from chainer.link import Chain
from chainer.links.dense import Linear
from chainer.types import InitializerSpec, NdArray, VariableLike
from chainer.variable import Variable, as_variable
from chainerx import _core

__all__ = ["KeyValueCache", "MultiHeadAttention"]


def _kind(name: str, tokens: Variable) -> tuple[object, ...]:
    """What tokens must share to be in one sequence."""
    array = tokens._stored_array_
    shape = array.shape
    if len(shape) < 2:
        raise ValueError(f"{name} must have the shape (..., length, features), not {shape}")
    return shape[:-2], shape[-1], array.dtype, type(array)


def _described(*sequences: Variable | None) -> str:
    return " and ".join(f"{each.dtype}{each.shape} on {each.device}" for each in sequences if each is not None)


def _write(place: NdArray, values: NdArray) -> None:
    if type(place) is chainerx.ndarray:
        _core.assign(place, values)  # Item assignment's checks take several times as long as one token's copy.
    else:
        place[...] = values


@dataclasses.dataclass(eq=False)
class _Sequence:
    """Tokens along the last axis but one, in room that doubles when it is full."""

    capacity: int
    tokens: Variable | None = None
    room: NdArray = None  # It starts with the tokens. None if they are in a graph, or in another sequence's room.

    def extend(self, new: Variable, start: int, end: int) -> Variable:
        old = self.tokens
        if config.enable_backprop and (new.requires_grad or (old is not None and old.requires_grad)):
            self.tokens, self.room = new if old is None else F.concat([old, new], -2), None
            return self.tokens
        if self.room is None or end > self.room.shape[-2]:
            with new.device.create_context():
                self.room = new.xp.empty((*new.shape[:-2], max(2 * end, self.capacity), new.shape[-1]), new.dtype)
            if old is not None:
                _write(self.room[..., :start, :], old.array)
        _write(self.room[..., start:end, :], new.array)
        self.tokens = Variable(self.room[..., :end, :], requires_grad=False)
        return self.tokens


class KeyValueCache:
    """The keys and values that one attention layer has seen so far. ``len(cache)`` counts the tokens.

    Appending copies only what is new, into room that is doubled when it runs out. ``capacity`` is the number of tokens
    to make room for at first. Keys that need a gradient are concatenated instead, so that it reaches them: decode under
    ``no_backprop_mode``. ``copy.copy(cache)`` gives a cache that goes its own way from the same tokens.

    >>> cache, token = L.KeyValueCache(), np.ones((1, 2, 1, 8), np.float32)
    >>> for _ in range(3):
    ...     keys, values = cache.append(token, token)
    >>> keys.shape, len(cache)
    ((1, 2, 3, 8), 3)
    """

    def __init__(self, capacity: int = 64) -> None:
        self._keys, self._values = _Sequence(capacity), _Sequence(capacity)
        self._length = 0
        self._kinds: object = None

    def __len__(self) -> int:
        return self._length

    def __copy__(self) -> "KeyValueCache":
        keys, values = (dataclasses.replace(each, room=None) for each in (self._keys, self._values))
        result = object.__new__(type(self))
        vars(result).update(vars(self), _keys=keys, _values=values)
        return result

    @property
    def keys(self) -> Variable | None:
        """All the keys, or None before the first."""
        return self._keys.tokens

    @property
    def values(self) -> Variable | None:
        """All the values, or None before the first."""
        return self._values.tokens

    def append(self, keys: Variable | NdArray, values: Variable | NdArray) -> tuple[Variable, Variable]:
        """Adds keys and values of shape (..., length, features), and returns all that the cache now holds."""
        keys, values = as_variable(keys), as_variable(values)
        kinds, count = (_kind("keys", keys), _kind("values", values)), keys.shape[-2]
        if count != values.shape[-2]:
            raise ValueError(f"keys of shape {keys.shape} and values of shape {values.shape} differ in length")
        if self._kinds is not None and kinds != self._kinds:
            raise ValueError(
                f"the cache's keys and values, {_described(self.keys, self.values)}, "
                f"cannot be followed by {_described(keys, values)}"
            )
        start, end = self._length, self._length + count
        result = self._keys.extend(keys, start, end), self._values.extend(values, start, end)
        self._kinds, self._length = kinds, end
        return result


class MultiHeadAttention(Chain):
    """The transformer's attention. Its children are the linear layers ``query``, ``key``, ``value`` and ``output``.

    Args:
        size: The number of features of the input and the output.
        n_heads: The number of heads, each with an equal share of them.
        memory_size: The number of features of the sequence that is attended to, if that is not ``size``.
        nobias: Leaves out the layers' biases.
        initialW: Initializes the layers' weights, by default with LeCunNormal.
        initial_bias: Initializes their biases, by default with zeros.
        n_kv_heads: Fewer heads for keys and values, each shared by a group of neighbouring query heads.
        dropout: The probability with which an attention weight is dropped in training.

    >>> attention, cache = L.MultiHeadAttention(16, 4, n_kv_heads=2), L.KeyValueCache()
    >>> attention(np.ones((1, 5, 16), np.float32), causal=True, cache=cache).shape, cache.keys.shape
    ((1, 5, 16), (1, 2, 5, 4))
    """

    _dropout_ = 0.0

    def __init__(
        self,
        size: int,
        n_heads: int,
        memory_size: int | None = None,
        nobias: bool = False,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        *,
        n_kv_heads: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        if n_heads < 1 or size % n_heads:
            raise ValueError(f"{size} features cannot be divided among {n_heads} heads")
        n_kv_heads = n_heads if n_kv_heads is None else n_kv_heads
        if n_kv_heads < 1 or n_heads % n_kv_heads:
            raise ValueError(f"{n_heads} heads cannot be divided among {n_kv_heads} heads of keys and values")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and less than 1, not {dropout}")
        super().__init__()
        self.size, self.n_heads, self._dropout_ = size, n_heads, dropout
        shared = size // n_heads * n_kv_heads
        with self.init_scope():
            self.query = Linear(size, size, nobias, initialW, initial_bias)
            self.key = Linear(memory_size or size, shared, nobias, initialW, initial_bias)
            self.value = Linear(memory_size or size, shared, nobias, initialW, initial_bias)
            self.output = Linear(size, size, nobias, initialW, initial_bias)

    def _heads_(self, projection: Linear, x: Any) -> Variable:
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention takes sequences of shape (batch, length, features), not {x.shape}")
        y, features = projection(x, 2), self.size // self.n_heads
        return F.swapaxes(F.reshape(y, (*x.shape[:2], y.shape[2] // features, features)), 1, 2)

    def forward(
        self,
        x: VariableLike,
        memory: VariableLike | None = None,
        mask: VariableLike | None = None,
        causal: bool | Literal["end"] = False,
        cache: KeyValueCache | None = None,
    ) -> Variable:
        """Lets each position of x attend to a sequence. The result has the shape of x.

        Args:
            x: The queries' sequence, of shape (batch, length, size).
            memory: The sequence that is attended to, of shape (batch, keys, memory_size); by default x.
            mask: True where a query may see a key, or floats to add to the scores. It broadcasts to
                (batch, heads, queries, keys), so a mask of padding has the shape (batch, 1, 1, keys).
            causal: Hides later keys, as in ``F.scaled_dot_product_attention``.
            cache: With one, x holds only the tokens that follow those of earlier calls, and attends to those too. With
                a ``memory`` as well, it keeps the memory's keys and values from the first call.
        """
        q = self._heads_(self.query, x)
        if cache is not None and memory is not None and len(cache):
            k, v = cast(Variable, cache.keys), cast(Variable, cache.values)
        else:
            source = x if memory is None else memory
            k, v = self._heads_(self.key, source), self._heads_(self.value, source)
            if cache is not None:
                k, v = cache.append(k, v)
        if cache is not None and causal:
            if memory is not None:
                raise ValueError("causal attention to a cached memory needs a mask, as the queries' places are unknown")
            causal = "end"
        attended = F.scaled_dot_product_attention(q, k, v, mask, causal, dropout=self._dropout_)
        return self.output(F.reshape(F.swapaxes(attended, 1, 2), x.shape), 2)
