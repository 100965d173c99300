"""``tensordot`` and ``einsum``, as matrix products. Both are differentiable."""

import itertools
import math
import operator
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from chainerx import _core
from chainerx._arguments import as_axes, require_arrays
from chainerx._core import DimensionError, ndarray
from chainerx._diagonals import diagonal
from chainerx._dtypes import widen

# A letter, or a negative number for one of the ellipsis's axes, counted from its end.
_Label = str | int


class _Term(NamedTuple):
    array: ndarray
    labels: list[_Label]

    def lengths(self, labels: Sequence[_Label]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def grouped(self, *groups: Sequence[_Label]) -> ndarray:
        """The array with one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        return self.array.transpose(order).reshape([math.prod(self.lengths(group)) for group in groups])

    def summed_to(self, needed: set[_Label]) -> "_Term":
        axes = [i for i, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        total = self.array.sum(axes).astype(self.array.dtype, copy=False)
        return _Term(total, [label for label in self.labels if label in needed])


def _contract(a: _Term, b: _Term, needed: set[_Label]) -> _Term:
    """The product of two terms, summed over the shared labels that are not needed."""
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    left = [label for label in a.labels if label not in b.labels]
    right = [label for label in b.labels if label not in a.labels]
    stack = [batch] if batch else []
    multiply = _core.matmul if inner else _core.multiply
    product = multiply(a.grouped(*stack, left, inner), b.grouped(*stack, inner, right))
    return _Term(product.reshape(a.lengths(batch + left) + b.lengths(right)), batch + left + right)


def tensordot(a: ndarray, b: ndarray, axes: Any = 2) -> ndarray:
    """Sums products over a's last ``axes`` axes and b's first, or over a pair of lists of axes."""
    require_arrays("tensordot", a, b)
    if not hasattr(axes, "__len__"):
        if not 0 <= axes <= min(a.ndim, b.ndim):
            raise DimensionError(f"tensordot: cannot sum over {axes} axes of shapes {a.shape} and {b.shape}")
        axes = range(-axes, 0), range(axes)
    of_a, of_b = (as_axes(listed, x.ndim) for listed, x in zip(axes, (a, b), strict=True))
    if [a.shape[i] for i in of_a] != [b.shape[i] for i in of_b]:
        raise DimensionError(f"tensordot: axes {of_a} of shape {a.shape} do not match axes {of_b} of shape {b.shape}")
    shared = dict(zip(of_b, of_a))
    labels: list[_Label] = [shared.get(i, a.ndim + i) for i in range(b.ndim)]
    return _contract(_Term(a, list(range(a.ndim))), _Term(b, labels), set()).array


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[ndarray]]:
    """The subscripts and operands of a call in the form ``einsum(a, [0, 1], b, [1, 2], [0, 2])``."""
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))

    def spell(sublist: Sequence[Any]) -> str:
        return "".join("..." if label is ... else letters.get(operator.index(label), "?") for label in sublist)

    output = "->" + spell(arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(map(spell, arguments[1::2])) + output, arguments[:-1:2]


def _labels(text: str, ndim: int | None, spread: int = 0) -> list[_Label]:
    """One label for each axis. If ndim is None, an ellipsis stands for ``spread`` axes."""
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text):
        raise ValueError(f"einsum: {text!r} is not made of letters and at most one ellipsis")
    head, ellipsis, tail = text.partition("...")
    if ndim is not None:
        spread = ndim - len(head + tail)
    if spread < 0 or (spread and not ellipsis):
        raise ValueError(f"einsum: {text!r} does not name all {len(head + tail) + spread} axes once")
    return [*head, *range(-spread, 0), *tail]


def _parse(subscripts: str, operands: Sequence[ndarray]) -> tuple[list[_Term], list[_Label]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise ValueError(f"einsum: {subscripts!r} names {len(texts)} operands, but {len(operands)} were given")
    terms = [_Term(a, _labels(text, a.ndim)) for a, text in zip(operands, texts)]
    seen = [label for term in terms for label in term.labels]
    if not arrow:
        right = "..." + "".join(sorted(label for label in seen if isinstance(label, str) and seen.count(label) == 1))
    output = _labels(right, None, len({label for label in seen if isinstance(label, int)}))
    if len(set(output)) != len(output) or not set(output) <= set(seen):
        raise ValueError(f"einsum: each output label of {subscripts!r} must be distinct and appear in an input")
    return terms, output


def _without_repeats(term: _Term) -> _Term:
    for i, j in itertools.combinations(range(len(term.labels)), 2):
        if term.labels[i] == term.labels[j]:
            if term.array.shape[i] != term.array.shape[j]:
                raise DimensionError(f"einsum: axes {i} and {j} of shape {term.array.shape} share a label")
            others = [label for k, label in enumerate(term.labels) if k not in (i, j)]
            return _without_repeats(_Term(diagonal(term.array, 0, i, j), [*others, term.labels[i]]))
    return term


def _lengths(terms: Sequence[_Term]) -> dict[_Label, int]:
    lengths: dict[_Label, int] = {}
    for array, labels in terms:
        for label, length in zip(labels, array.shape):
            known = lengths.get(label, 1)
            if 1 not in (known, length) and known != length:
                name = label if isinstance(label, str) else "..."
                raise DimensionError(f"einsum: label {name!r} has the lengths {known} and {length}")
            lengths[label] = length if known == 1 else known
    return lengths


def _without_broadcast_axes(term: _Term, lengths: dict[_Label, int]) -> _Term:
    labels = [label for label, length in zip(term.labels, term.array.shape) if length == lengths[label]]
    return term if labels == term.labels else _Term(term.array.reshape(term.lengths(labels)), labels)


def einsum(*operands: Any, dtype: Any = None, optimize: Any = None) -> ndarray:
    """Einstein summation in either of NumPy's notations.

    Operands are always contracted in pairs, the pair with the smallest result first, so ``optimize`` changes nothing.
    """
    if len(operands) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand")
    subscripts, arrays = (operands[0], operands[1:]) if isinstance(operands[0], str) else _from_sublists(operands)
    require_arrays("einsum", *arrays)
    dtype = _core.result_type(*arrays) if dtype is None else dtype
    arrays = [a.astype(dtype, copy=False) for a in arrays]
    terms, output = _parse(subscripts, [widen(a) for a in arrays] if len(arrays) > 1 else arrays)
    terms = [_without_repeats(term) for term in terms]
    lengths = _lengths(terms)
    terms = [_without_broadcast_axes(term, lengths) for term in terms]

    def needed_without(*indices: int) -> set[_Label]:
        return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in indices))

    def result_size(pair: tuple[int, int]) -> int:
        labels = {*terms[pair[0]].labels, *terms[pair[1]].labels} & needed_without(*pair)
        return math.prod(lengths[label] for label in labels)

    terms = [term.summed_to(needed_without(i)) for i, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        terms[i] = _contract(terms[i], terms[j], needed_without(i, j))
        del terms[j]
    result = terms[0].array.transpose([terms[0].labels.index(label) for label in output])
    return result if len(arrays) == 1 else result.astype(dtype, copy=not result.is_contiguous)
