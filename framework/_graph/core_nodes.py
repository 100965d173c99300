"""Runs a user's FunctionNode on core arrays, as a node of the core's graph."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

import chainerx
from chainer import backend
from chainer.backends import cuda
from chainer.configuration import config, using_config
from chainer.variable import Variable, as_variable
from chainerx import _core
from chainerx._dtypes import COMPUTE_TYPE

if TYPE_CHECKING:
    from chainer.function_node import FunctionNode


class _Fallback:
    def __repr__(self) -> str:
        return "chainer.Fallback"


Fallback = _Fallback()


class _Tracing(threading.local):
    """While a model is traced, what runs its nodes in place of ``fall_back``."""

    fall_back: Callable[["FunctionNode", tuple[Any, ...]], list[Any]] | None = None


tracing = _Tracing()


class _Label(str):
    """The name of a core node that calls the hooks itself. The node keeps it alive."""


own_labels: weakref.WeakValueDictionary[str, _Label] = weakref.WeakValueDictionary()


def own_label(text: str) -> str:
    return own_labels.setdefault(text, _Label(text))


class _InputInfo(NamedTuple):
    """Stands in for a VariableNode in ``node.inputs``."""

    shape: Any
    dtype: Any
    data: None = None


@contextlib.contextmanager
def attributes_outside_core(node: object, device: backend.ChainerxDevice) -> Iterator[None]:
    """Shows the node's core arrays as NumPy's or CuPy's, and afterwards turns those that were set into core arrays."""
    attributes = vars(node)
    original = dict(attributes)
    shown = {name: backend.from_chx(a) if type(a) is chainerx.ndarray else a for name, a in original.items()}
    attributes.update(shown)
    try:
        yield
    finally:
        for name, value in attributes.items():
            if name in shown and value is shown[name]:
                attributes[name] = original[name]
            elif isinstance(value, numpy.ndarray | cuda.ndarray) and value.dtype in COMPUTE_TYPE:
                attributes[name] = device.send(value)


def in_double_backprop(node: "FunctionNode") -> bool:
    """Whether the backward pass that has called this node is itself being recorded."""
    return bool(config.enable_backprop if node.chainerx_device is None else chainerx.is_backprop_required())


def _variables(arrays: Any) -> tuple[Variable | None, ...]:
    return tuple(None if array is None else as_variable(array) for array in arrays)


def apply_to_core_arrays(node: "FunctionNode", arrays: tuple[Any, ...]) -> tuple[Variable, ...]:
    if not config.enable_backprop:
        arrays = tuple(None if array is None else array.as_grad_stopped() for array in arrays)
    results = node.forward_chainerx(arrays)
    if results is Fallback:
        results = (tracing.fall_back or fall_back)(node, arrays)
    elif not isinstance(results, tuple) or not all(y is None or type(y) is chainerx.ndarray for y in results):
        raise TypeError(f"forward_chainerx of {node.label} must return a tuple of chainerx arrays, or Fallback")
    return tuple(as_variable(y) for y in results)


def fall_back(node: "FunctionNode", arrays: tuple[Any, ...]) -> list[Any]:
    device = backend.ChainerxDevice(next(array for array in arrays if array is not None).device)
    node.chainerx_device = device.device

    with attributes_outside_core(node, device):
        results = device.send(node._checked_forward_(backend.from_chx(arrays)))
    return join_core_graph(node, arrays, results)


def join_core_graph(node: "FunctionNode", arrays: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """Views of the results, whose gradient the node's ``backward`` gives."""
    # Results that have a graph of their own count as inputs, so that a pass reaches the node before it frees that.
    own_graph = [y for y in results if y is not None and y.is_backprop_required()]
    node.inputs = infos = tuple(_InputInfo(None, None) if x is None else _InputInfo(x.shape, x.dtype) for x in arrays)
    node.outputs = (lambda: None,) * len(results)
    kept_inputs = [i % len(arrays) for i in node._input_indexes_to_retain or ()]
    kept_outputs = [i % len(results) for i in node._output_indexes_to_retain or ()]

    def gradient(gys: list[Any], saved: _core.Saved) -> list[Any]:
        inputs, outputs = saved.inputs, saved.outputs
        node._core_retained_ = _variables(inputs[i] for i in kept_inputs), _variables(outputs[i] for i in kept_outputs)
        indexes = tuple(i for i, needed in enumerate(saved.needed[: len(arrays)]) if needed)
        totals = (None,) * len(indexes) if node._overrides_("backward_accumulate") else None
        try:
            # The core's own modes decide whether the pass is recorded.
            with using_config("enable_backprop", True):
                gxs = dict(zip(indexes, node._observed_backward_(indexes, _variables(gys), totals)))
            if (scope := _core.lifted()) is not None:
                gxs = {i: scope.lift_gradient(node, gys, gx) for i, gx in gxs.items()}
        finally:
            node._core_retained_ = None
        return [_checked(node, info, gxs.get(i)) for i, info in enumerate(infos)] + [None] * len(own_graph)

    return _core.define(own_label(node.label), [*arrays, *own_graph], results, gradient, kept_inputs, kept_outputs)


def _checked(node: "FunctionNode", x: _InputInfo, gx: Variable | None) -> chainerx.ndarray | None:
    """The gradient's array. The core would silently sum one that is too large, as it does after broadcasting."""
    if gx is None or gx.array is None:
        return None
    wrong = f"backward of {node.label} returned a wrong gradient."
    if not gx._has_chainerx_array:
        raise TypeError(f"{wrong} It is {type(gx.array)}, but the input is a chainerx array")
    if gx.shape != x.shape:
        raise ValueError(f"{wrong} It has shape {gx.shape}, but the input {x.shape}")
    if gx.dtype != x.dtype and config.debug:
        raise TypeError(f"{wrong} It is {gx.dtype}, but the input {x.dtype}")
    return gx._stored_array_
