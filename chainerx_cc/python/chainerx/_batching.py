"""Runs a function of one example on a whole batch: what ``chainer.transforms.vmap`` does with core arrays.

The function runs once, on the first example, while ``_core.ExampleTrace`` notes the operations that depend on it. Those
that lead to a result then run on the batch, each by its rule in ``_batching_rules``, or else in a loop.
"""

import contextlib
import functools
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy

from chainerx import _core
from chainerx._batching_rules import CHECKING, NOISY, Batch, rule_for
from chainerx._core import ndarray
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Op, TraceError
from chainerx._scopes import force_backprop_mode, is_backprop_required, no_backprop_mode
from chainerx._tracing import culprit, has_drawn, random_state

_T = TypeVar("_T")
_ALL_CHECKING = (*CHECKING, "batch_norm")  # Its gradient is made of other operations.
Arrays = Sequence[Any]  # Core arrays, and None for absent ones.


class BatchingError(TraceError, RuntimeError):
    """The function does something with one example that cannot be done with a batch."""


def _array_of(item: object) -> ndarray | None:
    array = getattr(item, "_stored_array_", item)  # That of a Variable.
    return array if type(array) is ndarray else None


def _arrays_in(tree: object) -> list[ndarray]:
    return [array for array in map(_array_of, leaves(tree)) if array is not None]


def _refilled(tree: object, arrays: Sequence[object]) -> Any:
    """The tree with these in place of its arrays."""
    remaining = iter(arrays)
    return map_leaves(lambda item: item if _array_of(item) is None else next(remaining), tree)


def _of_one_example(arguments: list[Any], arrays: Arrays) -> list[Any]:
    remaining = iter(arrays)
    return map_leaves(lambda item: next(remaining) if type(item) is Batch else item, arguments)


class _Call:
    """A call of an operation that is written in Python. The trace holds only its arrays."""

    def __init__(self, op: Op, arguments: Sequence[object]) -> None:
        self.op, self.name, self.arguments = op, op.name, arguments


class _Opaque:
    """The descriptor of a function that no trace can look into, and whose gradient is another such."""

    parameters: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()

    def __init__(self, name: str, function: Callable[..., Arrays]) -> None:
        self.name, self._function = name, function

    def __call__(self, *arrays: Any) -> Arrays:
        if not _core.differs_between_examples(_arrays_in(arrays)):
            return self._function(*arrays)
        return _core.batchers()[0].primitive(self, arrays, lambda: self._of_example(arrays))

    def _of_example(self, arrays: Arrays) -> Arrays:
        # Its own gradient may hold values of this example that no trace has seen. So this one starts from the inputs.
        def gradient(gys: Arrays, saved: _core.Saved) -> Arrays:
            if is_noisy:
                raise BatchingError(f"vmap: the gradient of {self.name} would not have the noise that it has drawn")
            return _Opaque(self.name, functools.partial(_pull_back, self._function, saved.needed))(*saved.inputs, *gys)

        before = random_state()
        with no_backprop_mode():
            results = self._function(*arrays)
        is_noisy = has_drawn(before)
        return _core.define(self.name, arrays, results, gradient, None, ())


def _pull_back(function: Callable[..., Arrays], needed: Sequence[bool], *arrays: Any) -> Arrays:
    """The gradients of a function's inputs, given those inputs and then the gradients of its results."""
    again = is_backprop_required()
    with force_backprop_mode():
        xs = [_core.at_own_vertex(x) if needs else x for x, needs in zip(arrays, needed)]
        ys = function(*xs)
    found = iter(gradients(ys, [x for x, needs in zip(xs, needed) if needs], arrays[len(needed) :], again))
    return [next(found) if needs else None for needs in needed]


def gradients(ys: Arrays, xs: Arrays, gys: Arrays, again: bool) -> list[Any]:
    """The gradient of each of xs, or None. Absent ys, gys and xs are left out. With ``again`` it is differentiable."""
    starts = [(y, gy) for y, gy in zip(ys, gys) if y is not None and gy is not None and y.is_backprop_required()]
    present = [x for x in xs if x is not None]
    if not (starts and present):
        return [None] * len(xs)
    outputs, seeds = zip(*starts)
    found = iter(_core.grad_with(outputs, present, seeds, again, False, None, None, True))
    return [None if x is None else next(found) for x in xs]


class Batcher:
    """One call of vmap. ``looped`` has the names of the operations that had no rule.

    Noise differs between examples unless ``same_noise``. Without ``statistics``, normalizing by a batch is an error.
    """

    Error = BatchingError

    def __init__(self, name: str, size: int, same_noise: bool = False, statistics: bool = True) -> None:
        self._name, self._size, self._same_noise, self._statistics = name, size, same_noise, statistics
        self.looped: set[str] = set()
        self._random_state: list[bytes] = []
        self._has_drawn = self._has_effects = False

    def run(self, function: Callable[..., Arrays], batches: Arrays, shared: Sequence[int] = ()) -> list[ndarray]:
        """The results of ``function`` for each item of the batches, stacked. No two share memory.

        The results whose positions are in ``shared`` by the time that it returns are given once instead.
        """
        trace, outputs = self._trace(function, batches)
        if self._has_drawn:  # It may have been a lazy parameter, which draws only once, or another thread.
            with _only_this_thread_drawing():
                trace, outputs = self._trace(function, batches)
        if self._has_drawn:
            self.refuse(
                "the function",
                "draws from numpy.random or random on the host, which would give all examples the same noise. Draw it "
                "outside and pass it in, or use a function such as F.dropout or F.gaussian",
            )
        self._has_effects = trace.has_effects
        results = trace.run(outputs, [Batch(array) for array in batches], rule_for, self._evaluate)
        taken = {array.data_ptr for array in batches}
        for i, (result, output) in enumerate(zip(results, outputs)):
            if i in shared and result is not None:
                raise ValueError(f"{self._name}: out_axes is None for a result that differs between examples")
            if i in shared:
                results[i] = output
                continue
            array = _core.broadcast_to(output, (self._size, *output.shape)) if result is None else result.array
            results[i] = array.copy() if result is None or array.data_ptr in taken or 0 in array.strides else array
            taken.add(results[i].data_ptr)
        return results

    def _trace(self, function: Callable[..., Arrays], batches: Arrays) -> tuple[_core.ExampleTrace, Arrays]:
        examples = [self._example(array) for array in batches]
        trace = _core.ExampleTrace(
            self, () if self._same_noise else NOISY, CHECKING if self._statistics else _ALL_CHECKING
        )
        self._random_state, self._has_drawn = [] if self._same_noise else random_state(), False
        outputs = trace.record(examples, lambda: function(*examples))
        self._note_draws()
        return trace, outputs

    def _example(self, array: ndarray) -> ndarray:
        return array[0].copy() if self._size else array.sum(0).astype(array.dtype)

    def _note_draws(self) -> None:
        self._has_drawn |= bool(self._random_state) and has_drawn(self._random_state)

    def _evaluate(self, op: Any, arguments: list[Any]) -> list[Batch | None]:
        if type(op) is _Call:
            op, arguments = op.op, _refilled(op.arguments, arguments)
        name = op.name
        if name == "copy" and not self._has_effects:
            return arguments
        if not self._statistics and _uses_batch_statistics(name, arguments):
            self.refuse(name, "normalizes by batch statistics, which a batch of one does not have")
        rule = None if type(op) is _Opaque else rule_for(op)
        results = NotImplemented if rule is None else rule(op, self._size, *arguments)
        if results is NotImplemented:
            results = self._loop(op, arguments)
        return [Batch(results)] if type(results) is ndarray else [None if y is None else Batch(y) for y in results]

    def _loop(self, op: Op, arguments: list[Any]) -> Arrays:
        if self._size:
            self.looped.add(op.name)
        batches = [item.array for item in leaves(arguments) if type(item) is Batch]
        examples = (
            zip(*map(_core.unstack, batches), strict=True) if self._size else [tuple(map(self._example, batches))]
        )
        rows = []
        for example in examples:
            # A view could reach the other examples through the memory.
            arrays = [array.copy() for array in example] if "view" in op.tags else example
            rows.append(op(*_of_one_example(arguments, arrays)))
        if len({tuple(None if y is None else y.shape for y in row) for row in rows}) > 1:
            self.refuse(op.name, "gives results whose shapes differ between examples")
        return [None if column[0] is None else _core.stack(column)[: self._size] for column in zip(*rows)]

    # What the extension and the operations that are written in Python call.

    def refuse(self, name: str | None, problem: str) -> NoReturn:
        raise BatchingError(f"{self._name}: {name or culprit(Batcher._trace.__code__)} {problem}")

    @staticmethod
    def primitive(op: Op, arguments: Sequence[object], run: Callable[[], _T]) -> _T:
        """``run()``, which every trace in progress takes as one call of ``op``."""
        returned: list[_T] = []

        def results() -> Arrays:
            returned.append(run())
            arrays = returned[0] if type(op) is _Opaque else _arrays_in(returned)
            for array in _arrays_in(arrays):
                _core.relabel(array)
            return arrays  # type: ignore[return-value]

        # Each example will have its own noise from a key, or from an operation that runs in a loop.
        arrays = _arrays_in(arguments)
        batchers = _core.batchers() if "random" in op.tags or type(op) is _Opaque else ()
        for batcher in batchers:
            batcher._note_draws()
        _core.as_primitive(_Call(op, arguments), arrays, results)
        for batcher in batchers:
            batcher._random_state = batcher._random_state and random_state()
        return returned[0]

    @staticmethod
    def loop_function(name: str, function: Callable[..., _T], args: Sequence[object], kwargs: dict[str, object]) -> _T:
        """Calls a function that the trace has refused again, as one operation."""
        structure = None

        def on_arrays(*arrays: ndarray) -> Arrays:
            nonlocal structure
            given, named = _refilled((args, kwargs), arrays)
            result = function(*given, **named)
            structure = structure or [result]
            return _arrays_in(result)

        results = _Opaque(name, on_arrays)(*_arrays_in((args, kwargs)))
        return _refilled(structure, results)[0]

    @staticmethod
    def loop_arrays(name: str, function: Callable[..., Arrays], arrays: Arrays) -> Arrays:
        """The same for a function whose arguments and results are arrays or None."""
        return _Opaque(name, function)(*arrays)

    @staticmethod
    def loop_gradient(name: str, gradient: Callable[..., Any], gys: Arrays, saved: _core.Saved) -> Arrays:
        """The same for the rule that ``_core.define`` was given."""
        first, last, needed = len(gys), len(gys) + len(saved.inputs), saved.needed

        def on_arrays(*arrays: Any) -> Arrays:
            kept = types.SimpleNamespace(inputs=list(arrays[first:last]), outputs=list(arrays[last:]), needed=needed)
            gxs = gradient(list(arrays[:first]), kept)
            return [gxs] if type(gxs) is ndarray else gxs

        return _Opaque(str(name), on_arrays)(*gys, *saved.inputs, *saved.outputs)


def _only_this_thread_drawing() -> contextlib.AbstractContextManager[object]:
    lock = numpy.random.get_bit_generator().lock  # type: ignore[attr-defined]
    return lock if isinstance(lock, type(threading.RLock())) else contextlib.nullcontext()  # As in older NumPy.


def _uses_batch_statistics(name: str, arguments: list[Any]) -> bool:
    if name == "batch_norm":
        return 0 in arguments[-1]
    return name in ("batch_renormalization", "decorrelated_batch_normalization")
