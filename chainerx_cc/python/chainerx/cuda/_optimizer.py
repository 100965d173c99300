"""Work on all of a model's parameters in one launch."""

import itertools
from collections.abc import Sequence
from functools import partial

from chainerx import _core
from chainerx._core import ndarray
from chainerx.cuda._copies import copy_into, dense
from chainerx.cuda._launch import (
    FLOAT64,
    Argument,
    Arrays,
    Attrs,
    Dtype,
    Entry,
    Kernel,
    compute_type,
    count_chunks,
    flat,
)
from chainerx.cuda._reductions import sum_into

Tensor = Sequence[ndarray]  # A gradient, then the arrays that are written: a parameter and its state.

_CHUNK_SQUARES, _SCALE = Kernel("optimizer", "chunk_squares"), Kernel("optimizer", "scale")


def _launch(kernel: Kernel, compute: Dtype, tensors: Sequence[Tensor], *args: Argument) -> None:
    """The arrays are contiguous and not empty."""
    entries = [(tensor[0].size, b"".join(map(flat, tensor)) + flat(None) * (4 - len(tensor))) for tensor in tensors]
    kernel.over_table(compute, entries, *args)


def _may_share_memory(tensors: Sequence[Tensor]) -> bool:
    """Whether two of them may. The items of each array are taken to run on from its first."""
    spans = sorted((x.data_ptr + x.offset, x.nbytes, i) for i, tensor in enumerate(tensors) for x in tensor)
    return any(start + size > later and i != j for (start, size, i), (later, _, j) in itertools.pairwise(spans))


def _update(kernel: Kernel, compute: Dtype, tensors: Sequence[Tensor], *args: Argument) -> None:
    together = [tensor for tensor in tensors if all(x.is_contiguous for x in tensor)]
    # Two parameters may be one array, and then each update must see the one before.
    if _may_share_memory(together):
        together = []
    _launch(kernel, compute, together, *args)
    for tensor in tensors:
        if not together or not all(x.is_contiguous for x in tensor):
            copies = list(map(dense, tensor))
            _launch(kernel, compute, [copies], *args)
            for x, copy in zip(tensor[1:], copies[1:]):
                if copy is not x:
                    copy_into(x, copy)


def _step(kernel: Kernel, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    count = len(inputs) - len(outputs)
    width = len(outputs) // count
    by_type: dict[Dtype, list[Tensor]] = {}
    for i, grad in enumerate(inputs[:count]):
        if grad.size:
            written = outputs[i * width : (i + 1) * width]
            by_type.setdefault(compute_type(written[0].dtype), []).append((grad, *written))
    for compute, tensors in by_type.items():
        _update(kernel, compute, tensors, *map(float, attrs))


def _sum_of_squares(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    tensors = [(dense(x),) for x in inputs if x.size]
    sums = _core.empty(sum(count_chunks(x.size) for (x,) in tensors), FLOAT64, outputs[0].device)
    _launch(_CHUNK_SQUARES, FLOAT64, tensors, flat(sums))
    sum_into(outputs[0], sums)


def _scale_all(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    _update(_SCALE, FLOAT64, [(x, x) for x in outputs if x.size], inputs[-1])


ENTRIES: dict[str, Entry] = {
    "sum_of_squares": _sum_of_squares,
    "scale_all": _scale_all,
    **{
        rule: partial(_step, Kernel("optimizer", rule))
        for rule in ("sgd", "momentum", "nesterov", "adagrad", "rmsprop", "adam")
    },
}
