"""Runs a user's FunctionNode on core arrays, as a node of the core's graph."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

import chainerx
from chainer import backend
from chainer.backends import cuda
from chainer.configuration import config, using_config
from chainer.variable import Variable, as_variable
from chainerx import _core

if TYPE_CHECKING:
    from chainer.function_node import FunctionNode


class _Fallback:
    def __repr__(self) -> str:
        return "chainer.Fallback"


Fallback = _Fallback()


class _InputInfo(NamedTuple):
    """Stands in for a VariableNode in ``node.inputs``."""

    shape: Any
    dtype: Any
    data: None = None


def _convert_attributes(node: "FunctionNode", kinds: Any, convert: Callable[[Any], Any]) -> None:
    for name, value in vars(node).items():
        if isinstance(value, kinds):
            vars(node)[name] = convert(value)


def _variables(arrays: Any) -> tuple[Variable | None, ...]:
    return tuple(None if array is None else as_variable(array) for array in arrays)


def apply_to_core_arrays(node: "FunctionNode", arrays: tuple[Any, ...]) -> tuple[Variable, ...]:
    if not config.enable_backprop:
        arrays = tuple(None if array is None else array.as_grad_stopped() for array in arrays)
    results = node.forward_chainerx(arrays)
    if results is Fallback:
        results = _fall_back(node, arrays)
    elif not isinstance(results, tuple) or not all(y is None or type(y) is chainerx.ndarray for y in results):
        raise TypeError(f"forward_chainerx of {node.label} must return a tuple of chainerx arrays, or Fallback")
    return tuple(as_variable(y) for y in results)


def _fall_back(node: "FunctionNode", arrays: tuple[Any, ...]) -> list[Any]:
    device = backend.ChainerxDevice(next(array for array in arrays if array is not None).device)
    node.chainerx_device = device.device

    # Forward sees NumPy or CuPy arrays and backward core ones, also among the node's attributes.
    _convert_attributes(node, chainerx.ndarray, backend.from_chx)
    try:
        results = device.send(node._checked_forward(backend.from_chx(arrays)))
    finally:
        _convert_attributes(node, (numpy.ndarray, cuda.ndarray), lambda a: _send_if_possible(device, a))

    node.inputs = tuple(_InputInfo(None, None) if x is None else _InputInfo(x.shape, x.dtype) for x in arrays)
    node.outputs = (lambda: None,) * len(results)
    kept_inputs = [i % len(arrays) for i in node._input_indexes_to_retain or ()]
    kept_outputs = [i % len(results) for i in node._output_indexes_to_retain or ()]

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Any]:
        inputs, outputs = saved.inputs, saved.outputs
        node._core_retained = _variables(inputs[i] for i in kept_inputs), _variables(outputs[i] for i in kept_outputs)
        indexes = tuple(i for i, needed in enumerate(saved.needed) if needed)
        try:
            # The core's own modes decide whether the pass is recorded.
            with using_config("enable_backprop", True):
                gxs = dict(zip(indexes, node._observed_backward(indexes, _variables(gys))))
        finally:
            node._core_retained = None
        return [None if (gx := gxs.get(i)) is None else gx._data[0] for i in range(len(inputs))]

    return _core.define(node.label, arrays, results, gradient, kept_inputs, kept_outputs)


def _send_if_possible(device: backend.ChainerxDevice, array: Any) -> Any:
    return device.send(array) if array.dtype in chainerx.all_dtypes else array
