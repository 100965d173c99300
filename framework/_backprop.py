"""Differentiating several outputs at once: ``backward`` and ``grad``."""

import collections
import warnings
from collections.abc import Sequence
from typing import Any

from chainer._engine import backprop, core_observer
from chainer._variable_node import VariableNode
from chainer.variable import Variable, _check_gradient, as_variable
from chainerx import _core

_Gradients = Sequence[Any] | None
_Starts = list[tuple[Variable, Any]]


def _check_list(name: str, values: object) -> None:
    if not isinstance(values, tuple | list):
        raise TypeError(f"{name} must be a tuple or a list, not {type(values)}")


def _gradients_for(name: str, gradients: _Gradients, variables: Sequence[Any]) -> list[Variable | None]:
    if gradients is None:
        return [None] * len(variables)
    _check_list(f"grad_{name}", gradients)
    if len(gradients) != len(variables):
        raise ValueError(f"grad_{name} must be of the same length as {name}: {len(gradients)} and {len(variables)}")
    checked = [None if g is None else as_variable(g) for g in gradients]
    for x, g in zip(variables, checked):
        if g is not None and x is not None:
            _check_gradient(x.array, g.array)
    return checked


def _on_core(variables: Sequence[Variable | None]) -> bool:
    for x in variables:
        if not isinstance(x, Variable | None):
            raise TypeError(f"expected a Variable, not {type(x)}")
    kinds = {x._has_chainerx_array for x in variables if x is not None and x.array is not None}
    if len(kinds) > 1:
        raise TypeError("Mixing chainerx and non-chainerx variables is not allowed")
    return True in kinds


def _all_float(starts: _Starts) -> bool:
    return all(y.array is None or y.dtype.kind == "f" for y, _ in starts)


def _raw(variables: Sequence[Variable | None]) -> list[Any]:
    return [None if x is None else x._data[0] for x in variables]


def backward(
    outputs: Sequence[Variable], grad_outputs: _Gradients = None, *, enable_double_backprop: bool = False
) -> None:
    """Adds to the gradient of every leaf behind the outputs, starting from ``grad_outputs`` or else their own."""
    _check_list("outputs", outputs)
    for y in outputs:
        if not isinstance(y, Variable):
            raise TypeError(f"each output must be a Variable, not {type(y)}")
    gys = _gradients_for("outputs", grad_outputs, outputs)
    on_core = _on_core(outputs)
    if grad_outputs is None:
        for i, y in enumerate(outputs):
            gys[i] = y.grad_var
            y.cleargrad()
        if any(gy is None for gy in gys):
            message = "an output has no gradient or is given twice, and so contributes nothing"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    started = [(y, gy) for y, gy in zip(outputs, gys) if gy is not None]
    if on_core:
        ys, seeds = _raw([y for y, _ in started]), _raw([gy for _, gy in started])
        _core.backward_with(ys, seeds, bool(enable_double_backprop), False, False, None, core_observer())
    else:
        backprop([(y.node, gy) for y, gy in started], enable_double_backprop, False, direct=_all_float(started))


def _between(outputs: Sequence[Variable], targets: set[VariableNode]) -> set[VariableNode]:
    """The nodes that lie on a path from a target to an output."""
    users = collections.defaultdict(list)
    pending, seen = [y.creator_node for y in outputs], set()
    while pending:
        function = pending.pop()
        if function is None or function in seen:
            continue
        if not function._differentiable_:
            function.backward((), ())  # Raises.
        seen.add(function)
        for node in function.inputs or ():
            if node.requires_grad:
                users[node].append(function)
                pending.append(node.creator_node)

    found, frontier = set(targets), list(targets)
    while frontier:
        for function in users.get(frontier.pop(), ()):
            if function in seen:
                seen.remove(function)
                new = [node for reference in function.outputs if (node := reference()) is not None]
                found.update(new)
                frontier += new
    return found


def grad(
    outputs: Sequence[Variable],
    inputs: Sequence[Variable],
    grad_outputs: _Gradients = None,
    grad_inputs: _Gradients = None,
    set_grad: bool = False,
    retain_grad: bool = False,
    enable_double_backprop: bool = False,
    loss_scale: float | None = None,
) -> list[Any]:
    """The gradient of the outputs for each input, or None where there is no path. Only those paths are computed.

    An output starts from its item of ``grad_outputs``, or else from ones times ``loss_scale``. An input's gradient
    starts from its item of ``grad_inputs``. ``set_grad`` stores the results in the inputs, and ``retain_grad`` stores
    the gradients of the Variables between. With ``enable_double_backprop`` the results can be differentiated. On
    core arrays the results are divided by ``loss_scale`` again.
    """
    _check_list("outputs", outputs)
    _check_list("inputs", inputs)
    on_core = _on_core([*inputs, *outputs])
    gys = _gradients_for("outputs", grad_outputs, outputs)
    gxs = _gradients_for("inputs", grad_inputs, inputs)
    for i, y in enumerate(outputs):
        if gys[i] is None:
            with y.device.create_context():
                gys[i] = as_variable(y.xp.full_like(y.array, 1 if loss_scale is None or on_core else loss_scale))

    # An input's starting gradient enters like an output's, since it flows on to any inputs behind that one.
    extras = {id(x): (x, gx) for x, gx in zip(inputs, gxs) if x is not None and gx is not None}
    starts = [*zip(outputs, gys), *extras.values()]
    present = [x for x in inputs if x is not None and x.array is not None]
    if on_core:
        gradients = _grad_in_core(starts, present, retain_grad, enable_double_backprop, loss_scale)
    else:
        gradients = _grad_in_python(starts, present, retain_grad, enable_double_backprop)
    found = dict(zip(map(id, present), gradients))

    results = {}
    for x in present:
        gx = found[id(x)]
        results[id(x)] = extras[id(x)][1] if gx is None and id(x) in extras else gx
        if set_grad and not on_core:
            x.grad_var, x._loss_scale = results[id(x)], loss_scale
        elif set_grad and x.requires_grad:
            x.grad_var = results[id(x)]
    return [results.get(id(x)) for x in inputs]


def _grad_in_core(
    starts: _Starts, inputs: list[Variable], retain_grad: bool, differentiable: bool, loss_scale: float | None
) -> list[Any]:
    ys, gys = _raw([y for y, _ in starts]), _raw([gy for _, gy in starts])
    xs, twice, retain = _raw(inputs), bool(differentiable), bool(retain_grad)
    if (observe := core_observer()) is None:
        arrays = _core.grad(ys, xs, None, twice, False, retain, gys, loss_scale)
    else:
        arrays = _core.grad_with(ys, xs, gys, twice, retain, loss_scale, observe, False)
    return [None if array is None else as_variable(array) for array in arrays]


def _grad_in_python(starts: _Starts, inputs: list[Variable], retain_grad: bool, differentiable: bool) -> list[Any]:
    targets = {x.node for x in inputs}
    wanted = _between([y for y, _ in starts], targets)
    found = backprop(
        [(y.node, gy) for y, gy in starts],
        differentiable,
        retain_grad,
        None,
        targets,
        wanted,
        direct=_all_float(starts),
    )
    return [as_variable(found[x.node]) if x.node in found else None for x in inputs]
