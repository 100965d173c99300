"""Differentiating several outputs at once: ``backward`` and ``grad``."""

import warnings
from collections.abc import Sequence
from typing import Any

from chainer._graph.strategies import CORE_GRAPH, PYTHON_GRAPH, PythonGraph
from chainer.variable import Variable, _check_gradient, as_variable
from chainerx import _core

_Gradients = Sequence[Any] | None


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


def _graph_of(variables: Sequence[Variable | None]) -> PythonGraph:
    for x in variables:
        if not isinstance(x, Variable | None):
            raise TypeError(f"expected a Variable, not {type(x)}")
    graphs = {x._graph_ for x in variables if x is not None and x.array is not None}
    if len(graphs) > 1:
        raise TypeError("Mixing chainerx and non-chainerx variables is not allowed")
    return graphs.pop() if graphs else PYTHON_GRAPH


def backward(
    outputs: Sequence[Variable], grad_outputs: _Gradients = None, *, enable_double_backprop: bool = False
) -> None:
    """Adds to the gradient of every leaf behind the outputs, starting from ``grad_outputs`` or else their own.

    ``enable_double_backprop`` records the pass, so that the gradients can be differentiated.
    """
    _check_list("outputs", outputs)
    for y in outputs:
        if not isinstance(y, Variable):
            raise TypeError(f"each output must be a Variable, not {type(y)}")
    gys = _gradients_for("outputs", grad_outputs, outputs)
    graph = _graph_of(outputs)
    if grad_outputs is None:
        for i, y in enumerate(outputs):
            gys[i] = y.grad_var
            y.cleargrad()
        if any(gy is None for gy in gys):
            message = "an output has no gradient or is given twice, and so contributes nothing"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    graph.backward_from([(y, gy) for y, gy in zip(outputs, gys) if gy is not None], bool(enable_double_backprop))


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

    >>> x = chainer.Variable(np.array(2.0))
    >>> [slope] = chainer.grad([x**3], [x], enable_double_backprop=True)
    >>> slope, chainer.grad([slope], [x])
    (variable(12.), [variable(12.)])
    """
    _check_list("outputs", outputs)
    _check_list("inputs", inputs)
    if (scope := _core.lifted()) is not None:
        if set_grad:
            raise RuntimeError("grad cannot store gradients inside a transform: use its results instead of set_grad")
        inputs, outputs, grad_outputs, grad_inputs = scope.lift_for_grad(inputs, outputs, grad_outputs, grad_inputs)
    graph = _graph_of([*inputs, *outputs])
    on_core = graph is CORE_GRAPH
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
    gradients = graph.grad(starts, present, bool(retain_grad), bool(enable_double_backprop), loss_scale)
    found = {id(x): None if gx is None else as_variable(gx) for x, gx in zip(present, gradients)}

    results = {}
    for x in present:
        gx = found[id(x)]
        results[id(x)] = extras[id(x)][1] if gx is None and id(x) in extras else gx
        if set_grad and not on_core:
            x.grad_var, x._loss_scale = results[id(x)], loss_scale
        elif set_grad and x.requires_grad:
            x.grad_var = results[id(x)]
    return [results.get(id(x)) for x in inputs]
