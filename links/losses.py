"""Losses with parameters, for large vocabularies and for labelling sequences."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from chainer import functions as F
from chainer import initializers
from chainer.backends.cuda import to_cpu
from chainer.configuration import get_dtype
from chainer.device_resident import DeviceResidentsVisitor
from chainer.link import Link
from chainer.links._parameters import bias
from chainer.links._state import LongestFirst
from chainer.types import DTypeSpec, InitializerSpec, NdArray, VariableLike
from chainer.utils.type_check import InvalidType
from chainer.utils.walker_alias import WalkerAlias
from chainer.variable import Parameter, Variable, as_array

__all__ = ["BinaryHierarchicalSoftmax", "BlackOut", "CRF1d", "NegativeSampling"]


class _SampledLoss(Link):
    def __init__(self, in_size: int, frequencies: numpy.ndarray, sample_size: int, dtype: DTypeSpec) -> None:
        super().__init__()
        self.sample_size = sample_size
        self.sampler = WalkerAlias(frequencies)
        with self.init_scope():
            self.W = Parameter(initializers.Zero(get_dtype(dtype)), (len(frequencies), in_size))

    def device_resident_accept(self, visitor: DeviceResidentsVisitor) -> None:
        super().device_resident_accept(visitor)
        self.sampler.device_resident_accept(visitor)


class NegativeSampling(_SampledLoss):
    """Word2vec's loss, which tells the true word from others drawn at random: see ``F.negative_sampling``.

    Args:
        in_size: The features of the input. ``W`` has the shape (words, in_size), and starts at zero.
        counts: How often each word occurs.
        sample_size: How many words are drawn for each row.
        power: Words are drawn in proportion to ``counts ** power``.
        dtype: That of ``W``; by default ``config.dtype``.
    """

    def __init__(
        self, in_size: int, counts: Sequence[float], sample_size: int, power: float = 0.75, dtype: DTypeSpec = None
    ) -> None:
        super().__init__(in_size, numpy.power(numpy.array(counts, numpy.float64), power), sample_size, dtype)

    def forward(self, x: VariableLike, t: VariableLike, reduce: str = "sum", *, return_samples: bool = False) -> Any:
        """The loss of x (batch, in_size) for the words t (batch,). Rows labelled -1 cost nothing.

        ``reduce`` is "sum", or "no" for each row's. With ``return_samples`` the result is ``(loss, samples)``.
        """
        sample, size = self.sampler.sample, self.sample_size
        return F.negative_sampling(x, t, self.W, sample, size, reduce=reduce, return_samples=return_samples)


class BlackOut(_SampledLoss):
    """A softmax loss over the true word and others drawn in proportion to their counts: see ``F.black_out``.

    Args:
        in_size: The features of the input. ``W`` has the shape (words, in_size), and starts at zero.
        counts: How often each word occurs.
        sample_size: How many words are drawn for each row.
    """

    sample_data: NdArray = None
    """Ids of shape (batch, sample_size) to use instead of drawing them."""

    def __init__(self, in_size: int, counts: Sequence[float], sample_size: int) -> None:
        super().__init__(in_size, numpy.array(counts), sample_size, None)

    def forward(self, x: VariableLike, t: VariableLike) -> Variable:
        """The mean loss of x (batch, in_size) for the words t (batch,)."""
        samples = self.sampler.sample((len(x), self.sample_size)) if self.sample_data is None else self.sample_data
        return F.black_out(x, t, self.W, samples)


def _paths_to_leaves(tree: Any) -> tuple[dict[int, list[tuple[int, int]]], int]:
    """Each leaf's (node, turn) pairs from the root, where left is 1 and right is -1, and the number of nodes."""
    paths, n_nodes = {}, 0
    pending: list[tuple[Any, list[tuple[int, int]]]] = [(tree, [])]
    while pending:
        subtree, path = pending.pop()
        if not isinstance(subtree, tuple):
            paths[subtree] = path
            continue
        if len(subtree) != 2:
            raise ValueError(f"each node of the tree must have two children, but one has {len(subtree)}")
        pending += [(subtree[1], [*path, (n_nodes, -1)]), (subtree[0], [*path, (n_nodes, 1)])]
        n_nodes += 1
    return paths, n_nodes


class BinaryHierarchicalSoftmax(Link):
    """A softmax loss over the leaves of a binary tree, whose cost for a word is its depth.

    At each inner node, the probability of turning left is ``sigmoid(x @ W[node])``. ``W`` starts uniform from -1 to 1.

    Args:
        in_size: The features of the input.
        tree: Nested pairs with word ids as their leaves, such as ``((0, 1), 2)``: see ``create_huffman_tree``.
        dtype: That of ``W``; by default ``config.dtype``.
    """

    _respelled_ = ("_paths",)

    def __init__(self, in_size: int, tree: Any, dtype: DTypeSpec = None) -> None:
        super().__init__()
        paths, n_nodes = _paths_to_leaves(tree)
        self._paths_ = {word: numpy.array(path, numpy.int32).reshape(-1, 2) for word, path in paths.items()}
        with self.init_scope():
            self.W = Parameter(initializers.Uniform(1, get_dtype(dtype)), (n_nodes, in_size))

    @staticmethod
    def create_huffman_tree(word_counts: Mapping[Any, float]) -> Any:
        """The tree with the least mean depth, given how often each word occurs."""
        if not word_counts:
            raise ValueError("the vocabulary is empty")
        heap: list[Any] = [(count, position, word) for position, (word, count) in enumerate(word_counts.items())]
        heapq.heapify(heap)
        while len(heap) > 1:
            counts, positions, children = zip(heapq.heappop(heap), heapq.heappop(heap))
            heapq.heappush(heap, (sum(counts), min(positions), children))
        return heap[0][2]

    def forward(self, x: VariableLike, t: VariableLike) -> Variable:
        """The sum of ``-log p(t | x)`` over the batch."""
        if x.ndim != 2 or t.shape != x.shape[:1] or t.dtype.kind != "i":
            problem = f"expected x (batch, features) and integers t (batch,), not {x.shape} and {t.dtype} {t.shape}"
            raise InvalidType(None, None, f"BinaryHierarchicalSoftmax: {problem}")
        try:
            paths = [self._paths_[word] for word in to_cpu(as_array(t)).tolist()]
        except KeyError as error:
            raise ValueError(f"the label {error.args[0]} is not a leaf of the tree") from None
        nodes, turns = numpy.concatenate([numpy.empty((0, 2), numpy.int32), *paths]).T
        rows = numpy.repeat(numpy.arange(len(paths), dtype=numpy.int32), [len(path) for path in paths])
        nodes, turns, rows = self.device.send((nodes, turns.astype(x.dtype), rows))
        scores = F.sum(F.embed_id(nodes, self.W) * F.embed_id(rows, x), axis=1)
        return F.sum(F.softplus(-scores * turns))


class CRF1d(Link):
    """A linear-chain conditional random field, with a learned ``cost`` for each pair of neighbouring labels.

    ``cost`` has the shape (n_label, n_label), and starts from ``initial_cost``, by default zeros.
    """

    def __init__(self, n_label: int, initial_cost: InitializerSpec = None) -> None:
        super().__init__()
        with self.init_scope():
            self.cost = bias(initial_cost, (n_label, n_label))

    def forward(
        self, xs: Sequence[VariableLike], ys: Sequence[VariableLike], reduce: str = "mean", transpose: bool = False
    ) -> Variable:
        """The negative log-likelihood of the labels ys given the scores xs. See ``F.crf1d``.

        Args:
            xs: For each step, scores of shape (batch, n_label), with the longest sequence first.
            ys: For each step, labels of shape (batch,).
            reduce: "mean", or "no" for each sequence's loss.
            transpose: Whether xs and ys instead have an array for each sequence, in any order, which the result keeps.
        """
        if not transpose:
            return F.crf1d(self.cost, xs, ys, reduce)
        order = LongestFirst(xs)
        loss = F.crf1d(self.cost, order.to_steps(xs), order.to_steps(ys), reduce)
        return order.unsort(loss, 0) if reduce == "no" else loss

    def argmax(self, xs: Sequence[Any], transpose: bool = False) -> tuple[Variable, list[NdArray]]:
        """The score and the labels of the best path through each sequence. ``transpose`` is as in ``forward``."""
        if not transpose:
            return F.argmax_crf1d(self.cost, xs)
        order = LongestFirst(xs)
        score, steps = F.argmax_crf1d(self.cost, order.to_steps(xs))
        return order.unsort(score, 0), [labels.array for labels in order.from_steps(steps)]
