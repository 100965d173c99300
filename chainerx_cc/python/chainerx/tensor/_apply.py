"""The one path by which operations are applied to tensors. It is written for speed."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy

import chainerx as cx
from chainerx import _core
from chainerx.tensor._graph import FLOATS, Trace, Vertex, clock, core_dtype, run, to_core
from chainerx.tensor._modes import modes
from chainerx.tensor.tensor_base import Tensor, is_constant, tensor_of, unwrap

Compute = Callable[..., Any]
View = tuple[str, Compute, Trace]
_ARRAY = numpy.ndarray  # NumPy's module has a __getattr__, which makes every look-up in it slow
_new, lock = object.__new__, _core.lock_array
_SCALARS = frozenset((float, int, bool))


def _constant_vertex(x: Any) -> Vertex:
    data = numpy.asarray(x)
    if data.dtype.kind not in "fiub" and data.dtype not in FLOATS:
        raise TypeError(f"an operand must hold floats, integers or booleans, not {data.dtype}")
    return Vertex(data, data.dtype, True)


def _in_c_order(data: numpy.ndarray) -> bool:
    steps = [abs(stride) for stride, size in zip(data.strides, data.shape) if stride and size > 1]
    return steps == sorted(steps, reverse=True)


def _numpys_error(compute: Compute, inputs: list[Vertex]) -> Exception | None:
    try:
        compute(*[vertex.data for vertex in inputs])
    except Exception as error:
        return error
    return None


def apply(
    name: str,
    compute: Compute,
    trace: Trace,
    operands: Sequence[Any],
    constant: bool | None = None,
    scalars: bool = False,
    any_order: bool = False,
    exact: bool = False,
    view: bool = False,
) -> Tensor:
    """Applies an operation that is given twice: ``compute`` on NumPy arrays and ``trace`` on core arrays.

    A result that needs no gradient comes from ``compute``. Others come from ``trace`` alone, unless they would differ
    from NumPy's in dtype or layout.

    Args:
        scalars: Both functions take Python scalars as they are.
        any_order: NumPy's result is in C order whatever the operands' layout.
        exact: Both run, and the data is ``compute``'s.
        view: The result may be a view of the only operand. This implies ``exact``.
    """
    if not modes.autodiff:
        return Tensor(compute(*map(unwrap, operands)), constant=constant, copy=False)

    inputs, variable, dtype, mixed, exact = [], False, None, False, exact or view
    for x in operands:
        if isinstance(x, Tensor):
            vertex = x._vertex
            variable = variable or not vertex.constant
        elif scalars and type(x) in _SCALARS:
            inputs.append(Vertex(x, None, True))
            continue
        else:
            vertex = _constant_vertex(x)
        inputs.append(vertex)
        if vertex.dtype is not dtype:
            mixed, dtype = dtype is not None, vertex.dtype
        if not (exact or any_order) and type(stored := vertex.stored) is _ARRAY:
            exact = not (stored.flags.c_contiguous or _in_c_order(stored))
    if mixed:
        dtype = numpy.result_type(*[vertex.data for vertex in inputs])

    value, is_view = None, False
    if variable and not exact and (constant is None or constant is False) and dtype in FLOATS:
        try:
            value = run(trace, inputs, dtype)
        except Exception as error:
            raise _numpys_error(compute, inputs) or error from None
        output = Vertex(value, dtype, False, value)
    else:
        data = numpy.asarray(compute(source := inputs[0].data) if view else compute(*[v.data for v in inputs]))
        output = Vertex(data, data.dtype, is_constant(data, constant) or (constant is None and not variable))
        if variable and not output.constant:
            value = output.value = run(trace, inputs, core_dtype(data.dtype))
        if view and isinstance(base := data.base, _ARRAY) and (base is source or base is source.base):
            is_view = isinstance(operands[0], (Tensor, _ARRAY))

    locks: list[object] | None = [] if modes.guard else None
    for vertex in inputs:
        vertex.used = True
        if not is_view:
            vertex.grad = None
        if type(vertex.stored) is _ARRAY:  # as every view's is
            if vertex.inputs is None and vertex.tensor and (x := vertex.tensor()) is not None and x._base is not None:
                x._leave_base()
            if locks is not None:
                locks.append(lock(vertex.stored))
    if locks is None:
        output.stored = output.data  # a later operation may want to lock it
    elif output.stored is not value:
        locks.append(lock(output.stored))
    output.inputs, output.locks, output.operation = inputs, locks, name
    output.trace, output.time = None if value is None else trace, next(clock)

    result = _new(Tensor)
    result._vertex, output.tensor = output, weakref.ref(result)
    if is_view:
        attach(result, tensor_of(inputs[0]), (name, compute, trace))
    return result


def attach(child: Tensor, parent: Tensor, view: View) -> None:
    child._base = parent if parent._base is None else parent._base
    child._parent, child._view, child._view_grad = parent, view, None
    if parent._vertex.views is None:
        parent._vertex.views = {}
    parent._vertex.views[id(child)] = weakref.ref(child)


def apply_rule(
    name: str,
    data: numpy.ndarray,
    operands: Sequence[Any],
    rule: Callable[[numpy.ndarray], Sequence[Any]],
    constant: bool | None = None,
) -> Tensor:
    """Records a result that is computed already.

    ``rule`` maps its gradient to those of the operands. Each may be None, or broadcast beyond its operand's shape.
    """

    def trace(*values: cx.ndarray) -> cx.ndarray:
        shapes, dtype = [value.shape for value in values], values[0].dtype

        def gradient(gys: list[Any], saved: _core.Saved) -> list[cx.ndarray | None]:
            grads = zip(rule(_core.to_numpy(gys[0], False)), shapes, saved.needed)
            return [_fit(to_core(g, dtype), shape) if needed and g is not None else None for g, shape, needed in grads]

        return _core.define(name, values, [to_core(data, dtype)], gradient, (), ())[0]

    return apply(name, lambda *_: data, trace, operands, constant, exact=True)


def _fit(grad: cx.ndarray, shape: tuple[int, ...]) -> cx.ndarray:
    if grad.shape == shape:
        return grad
    # An assigned value may have more leading axes of size 1 than its target.
    return cx.sum_to(grad, shape[max(0, len(shape) - grad.ndim) :]).reshape(shape)
