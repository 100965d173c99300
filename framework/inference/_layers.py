"""Turns products and convolutions whose weights are constant into calls of the packed kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy

import chainerx
from chainer.inference import _packing
from chainer.inference._fusion import Epilogue
from chainer.inference._layout import as_images, from_images, window_numbers
from chainer.inference._steps import step
from chainer.inference._weights import Weights, digest, host_floats
from chainerx import _core, ndarray
from chainerx._program import Operation, Value


class Layer(NamedTuple):
    """``filters`` has the shape (outputs, channels, ...). A product of matrices has no window."""

    x: Value
    filters: ndarray
    bias: Value | None = None
    window: Any = None
    is_depthwise: bool = False


class Stage(NamedTuple):
    layer: Layer
    epilogue: Epilogue


def as_stage(operation: Operation, precision: str, only_user: Callable[[Value], Operation | None]) -> Stage | None:
    """The operation as a layer, if it is one, with all that can be fused into it."""
    layer = _as_layer(operation, precision)
    return layer and Stage(layer, Epilogue.after(operation, layer.bias, 1 if layer.window else -1, only_user))


def _as_layer(operation: Operation, precision: str) -> Layer | None:
    if operation.name == "average_pool":
        return _average_as_layer(operation)
    if operation.name not in ("linear", "matmul", "conv"):
        return None
    (x, w, *bias), (result,) = operation.inputs, filter(None, operation.results)
    if any(value.constant is None for value in (w, *bias)) or 0 in (*x.shape, *result.shape):
        return None
    if not chainerx.is_float(result.dtype) or (result.dtype == numpy.float64 and precision == "float32"):
        return None
    assert w.constant is not None
    if operation.name == "matmul":
        return Layer(x, w.constant.T) if len(w.shape) == 2 else None
    if operation.name == "linear":
        return Layer(x, w.constant, *bias)  # type: ignore[arg-type]
    groups = operation.arguments["groups"]
    if len(x.shape) not in (3, 4) or not (groups == 1 or groups == x.shape[1] == w.shape[0]):
        return None
    return Layer(x, w.constant, bias[0] if bias else None, operation.arguments["window"], groups != 1)


def _average_as_layer(operation: Operation) -> Layer | None:
    (x,) = operation.inputs
    window: Any = operation.arguments["window"]
    if x.dtype != numpy.float32 or len(x.shape) not in (3, 4) or 0 in x.shape:
        return None
    if not operation.arguments["count_padding"] or math.prod(window.grid) <= 1:
        return None
    share = 1 / math.prod(window.ksize)
    return Layer(x, chainerx.full((x.shape[1], 1, *window.ksize), share, x.dtype, x.device), None, window, True)


def _suits_winograd(layer: Layer, precision: str) -> bool:
    window, (outputs, channels) = layer.window, layer.filters.shape[:2]
    if not chainerx.get_winograd() or channels % _packing.PANEL or outputs % _packing.PANEL:
        return False
    # Every axis has the same taps and stride, and a stride of 2 leaves each phase half of the taps.
    forms = {(size, stride) for size, stride in zip(window.ksize, window.stride)}
    if forms not in ({(3, 1)}, {(2, 1)}, {(4, 2)}) or (window.stride[0] > 1 and max(window.dilate) > 1):
        return False
    # Multiplications for a pair of channels. With few tiles, reading the larger weights takes the time.
    ((size, stride),), batch, ndim = forms, layer.x.shape[0], len(window.grid)
    tiles = batch * math.prod(-(-points // (4 * gap)) * gap for points, gap in zip(window.grid, window.dilate))
    transforms = (16 / channels + 16 / outputs) * ndim / 2
    is_narrow = precision == "int8" or (precision == "bfloat16" and chainerx.get_bfloat16_mode() != "off")
    direct = size**ndim * batch * math.prod(window.grid) / (2 if is_narrow else 1)
    return (size + 3 * stride) ** ndim * max(tiles, 12) * (1 + transforms) < direct


def _method(layer: Layer, precision: str) -> tuple[str, str]:
    """The kernel, and the precision of its weights: float32 wherever that is the faster."""
    if layer.window is None:
        return "linear", precision
    if layer.is_depthwise or _suits_winograd(layer, precision):
        return "depthwise" if layer.is_depthwise else "winograd", "float32"
    return "conv", precision if math.prod(layer.filters.shape[1:]) >= 64 else "float32"


def _pack(layer: Layer, scale: numpy.ndarray, method: str, precision: str) -> _packing.Packed:
    filters = host_floats(layer.filters)
    if (scale != 1).any():
        filters = filters * scale.astype("float32").reshape(-1, *[1] * (filters.ndim - 1))
    if method == "winograd":
        return _packing.pack_winograd(filters, layer.window.stride[0])
    return _packing.pack_depthwise(filters) if method == "depthwise" else _packing.pack_dense(filters, precision)


def can_run_together(stages: Sequence[Stage]) -> bool:
    """Whether they widen, filter and narrow images, with enough rows to share among the threads."""
    if len(stages) != 3 or any(stage.layer.window is None or len(stage.layer.x.shape) != 4 for stage in stages):
        return False
    first, each, last = (stage.layer for stage in stages)
    return (
        [_method(layer, "float32")[0] for layer in (first, each, last)] == ["conv", "depthwise", "conv"]
        and window_numbers(last.window) == (*each.window.grid, 1, 1, 1, 1, 0, 0, 1, 1)
        and all(stage.epilogue.residual is None for stage in stages[:2])
        # Each thread makes the rows at the edge of its share for itself.
        and each.x.shape[0] * each.window.grid[0] >= 6 * chainerx.get_num_threads()
    )


@dataclass
class _Launch:
    result: Value
    rows: int | None  # Of a matrix, which is an image one pixel high.
    settings: list[tuple[object, ...]]
    packed: list[_packing.Packed]  # Held, so that other plans find them among the shared weights.

    def _images(self, x: ndarray) -> ndarray:
        return as_images(x) if self.rows is None else x.astype("float32", False).reshape(1, 1, self.rows, -1)

    def __call__(self, x: ndarray, weights: list[list[ndarray]], residual: ndarray | None, fused: object) -> ndarray:
        layers = [(*arrays, *settings) for arrays, settings in zip(weights, self.settings)]
        y = _core.packed_layers(self._images(x), None if residual is None else self._images(residual), layers)
        if self.rows is None:
            return from_images(y, self.result)
        return y.astype(self.result.dtype, False).reshape(self.result.shape)


def _shared_weights(stage: Stage, weights: Weights, precision: str) -> tuple[_packing.Packed, ndarray]:
    layer, epilogue = stage
    method, precision = _method(layer, precision)
    key = method, precision, weights.key(layer.filters), digest(epilogue.scale)
    packed = weights.shared(key, lambda: _pack(layer, epilogue.scale, method, precision))
    return packed, weights.shared((key, digest(epilogue.shift)), lambda: _packing.pack_vectors(epilogue.shift, packed))


def packed_step(stages: Sequence[Stage], weights: Weights, precision: str) -> Operation:
    """One operation for one stage, or for three that can run together."""
    first, ending = stages[0].layer, stages[-1].epilogue
    rows = math.prod(ending.result.shape) // len(first.filters) if first.window is None else None
    settings: list[tuple[object, ...]] = []
    for layer, epilogue in stages:
        window = window_numbers(layer.window) if rows is None else (1, rows, 1, 1, 1, 1, 0, 0, 1, 1)
        settings.append((window, len(layer.filters), epilogue.low, epilogue.high, epilogue.activation))
    shared = [_shared_weights(stage, weights, precision) for stage in stages]
    operations = [operation for stage in stages for operation in stage.epilogue.operations]
    return step(
        "packed_block" if len(stages) > 1 else f"packed_{_method(first, precision)[0]}",
        _Launch(ending.result, rows, settings, [packed for packed, _ in shared]),
        ending.result,
        x=first.x,
        weights=[[Value(packed.weights, True), Value(vectors, True)] for packed, vectors in shared],
        residual=ending.residual,
        fused=[operation.name for operation in operations[1:] if "view" not in operation.op.tags] or None,
    )
