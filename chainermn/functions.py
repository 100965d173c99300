"""Differentiable communication. The backward pass of each function sends gradients the opposite way.

Every rank that takes part must therefore reach the function in its backward pass. A rank that gets no data back gets a
*delegate* instead: a scalar zero to call ``backward`` on, or to tie to another result with ``pseudo_connect``.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer import backend
from chainer._graph.core_nodes import in_double_backprop
from chainer.function_node import FunctionNode
from chainer.variable import Variable, as_array, as_variable
from chainermn.communicators import Communicator
from chainerx import is_float

__all__ = ["allgather", "alltoall", "bcast", "gather", "pseudo_connect", "recv", "scatter", "send"]

_Variables = tuple[Variable, ...]
_Rule = Callable[[_Variables], Sequence[Variable]]
# In the others some ranks only send gradients, and would not know to take part in a second backward pass.
_TWICE_DIFFERENTIABLE = ("AllGather", "AllToAll", "PseudoConnect")


class _Exchange(FunctionNode):
    """Joins arrays that have already arrived to the graph.

    Its inputs are the data that was sent, then anchors: they get zero gradients, and keep the node in the graph.
    """

    def __init__(self, label: str, device: backend.Device, results: Sequence[Any], rule: _Rule) -> None:
        self._label, self._device, self._results, self._rule = label, device, results, rule

    @property
    def label(self) -> str:
        return self._label

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        results, self._results = self._results, ()
        self._input_types, self._output_types = ([(a.shape, a.dtype) for a in arrays] for arrays in (inputs, results))
        return tuple(backend.from_chx(self._device.send(result)) for result in results)

    def _complete(self, gradients: Sequence[Variable | None], types: Sequence[Any]) -> _Variables:
        padded = [*gradients, *[None] * len(types)]
        return tuple(as_variable(self._device.send(numpy.zeros(*t))) if g is None else g for g, t in zip(padded, types))

    def backward(self, target_input_indexes: Sequence[int], grad_outputs: Sequence[Any]) -> list[Variable]:
        if in_double_backprop(self) and self._label not in _TWICE_DIFFERENTIABLE:
            raise RuntimeError(f"{self._label} does not support double backprop; allgather and alltoall do")
        gxs = self._complete(self._rule(self._complete(grad_outputs, self._output_types)), self._input_types)
        return [gxs[i] for i in target_input_indexes]


def _connect(label: str, inputs: Sequence[Any], results: Sequence[Any] | None, rule: _Rule) -> _Variables:
    """The results as Variables that depend on the inputs through ``rule``; a delegate if they are None."""
    xs = [as_variable(x) for x in inputs if x is not None]
    zero = numpy.zeros((), numpy.float32)
    results = [zero] if results is None else results
    device = xs[0].device if xs else backend.get_device_from_array(*results)
    return tuple(_Exchange(label, device, results, rule).apply([*xs, Variable(device.send(zero))]))


def _arrays(xs: Sequence[Any]) -> list[Any]:
    return [as_array(x) for x in xs]


def _total(xs: Sequence[Variable]) -> Variable:
    return functools.reduce(operator.add, xs)


def _require_other(communicator: Communicator, rank: int) -> None:
    if rank == communicator.rank or not 0 <= rank < communicator.size:
        raise ValueError(f"rank {communicator.rank} of {communicator.size} cannot exchange data with rank {rank}")


def send(x: Any, communicator: Communicator, rank: int, tag: int = 0) -> Variable:
    """Sends a Variable, or a sequence of them, to ``recv`` on another rank, and returns a delegate."""
    _require_other(communicator, rank)
    xs = x if isinstance(x, list | tuple) else [x]
    communicator.send(_arrays(xs), rank, tag)
    has_floats = any(is_float(x.dtype) for x in xs)

    def await_reply(_: _Variables) -> list[Variable]:
        return [as_variable(gx) for gx in communicator.recv(rank, tag)] if has_floats else []

    return _connect(f"Send (peer_rank: {rank})", xs, None, await_reply)[0]


def recv(
    communicator: Communicator, rank: int, delegate_variable: Any = None, tag: int = 0, force_tuple: bool = False
) -> Any:
    """What another rank sends: a Variable, or a tuple if there are several or ``force_tuple`` is set.

    The backward pass goes on to ``delegate_variable``, such as the result of an earlier ``send``.
    """
    _require_other(communicator, rank)
    arrays = communicator.recv(rank, tag)

    def reply(gys: _Variables) -> list[Variable]:
        if any(is_float(gy.dtype) for gy in gys):
            communicator.send(_arrays(gys), rank, tag)
        return []

    arrays = arrays if isinstance(arrays, tuple) else [arrays]
    ys = _connect(f"Recv (peer_rank: {rank})", [delegate_variable], arrays, reply)
    return ys if force_tuple or len(ys) != 1 else ys[0]


def pseudo_connect(delegate_variable: Any, *actual_variables: Any) -> _Variables:
    """A tuple of the Variables, unchanged except that their backward pass also reaches the delegate."""
    inputs = [*actual_variables, delegate_variable]
    return _connect("PseudoConnect", inputs, _arrays(actual_variables), lambda gys: gys)


def allgather(comm: Communicator, x: Any) -> _Variables:
    """A tuple of every rank's x."""
    return _connect("AllGather", [x], comm.allgather(as_array(x)), lambda gys: [_total(alltoall(comm, gys))])


def alltoall(comm: Communicator, xs: Sequence[Any]) -> _Variables:
    """Sends ``xs[i]`` to rank i, and returns a tuple of what each rank sent here."""
    return _connect("AllToAll", xs, comm.alltoall(_arrays(xs)), lambda gys: alltoall(comm, gys))


def bcast(comm: Communicator, x: Any, root: int = 0) -> Variable:
    """The root's x, on every rank. Other ranks may pass None."""
    xs = [x] if comm.rank == root else []

    def collect(gys: _Variables) -> list[Variable]:
        gathered = gather(comm, gys[0], root)
        return [_total(gathered)] if comm.rank == root else []

    return _connect("Bcast", xs, comm.bcast(_arrays(xs), root=root), collect)[0]


def gather(comm: Communicator, x: Any, root: int = 0) -> Any:
    """A tuple of every rank's x on the root, and a delegate elsewhere."""
    ys = _connect("Gather", [x], comm.gather(as_array(x), root), lambda gys: [scatter(comm, gys, root)])
    return ys if comm.rank == root else ys[0]


def scatter(comm: Communicator, xs: Sequence[Any] | None, root: int = 0) -> Variable:
    """``xs[rank]`` of the root's Variables. Other ranks may pass None."""
    inputs = list(xs) if comm.rank == root and xs is not None else []

    def collect(gys: _Variables) -> Sequence[Variable]:
        gathered = gather(comm, gys[0], root)
        return gathered if comm.rank == root else []

    return _connect("Scatter", inputs, [comm.scatter(_arrays(inputs), root)], collect)[0]
