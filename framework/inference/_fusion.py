"""Finds the operations after a product that can be done as a part of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy

import chainerx
from chainerx._program import Operation, Value

_ACTIVATIONS = ("gelu", "gelu_tanh", "sigmoid", "silu", "tanh")


def _doubles(value: Value) -> numpy.ndarray:
    assert value.constant is not None
    return chainerx.to_numpy(value.constant.astype("float64"), False)


def batch_norm_terms(operation: Operation) -> tuple[numpy.ndarray, numpy.ndarray] | None:
    """The scale and the shift that a fixed_batch_norm amounts to, shaped to broadcast, if they are finite constants."""
    x, *statistics = operation.inputs
    if any(value.constant is None for value in statistics):
        return None
    shape = [1 if axis in operation.arguments["axes"] else size for axis, size in enumerate(x.shape)]  # type: ignore[operator]
    gamma, beta, mean, var = (_doubles(value).reshape(shape) for value in statistics)
    with numpy.errstate(all="ignore"):
        scale = gamma / numpy.sqrt(var + operation.arguments["eps"])
    return (scale, beta - mean * scale) if numpy.isfinite(scale).all() else None


@dataclass
class Epilogue:
    """``result = activation(clip(scale * product + shift + residual, low, high))``, which ``operations`` compute.

    The scale and the shift have an item for each output of the product. Those lie along ``axis`` of the result.
    """

    result: Value
    axis: int
    scale: numpy.ndarray
    shift: numpy.ndarray
    residual: Value | None = None
    low: float = -math.inf
    high: float = math.inf
    activation: str | None = None
    operations: list[Operation] = field(default_factory=list)

    @classmethod
    def after(
        cls, product: Operation, bias: Value | None, axis: int, only_user: Callable[[Value], Operation | None]
    ) -> "Epilogue":
        (result,) = filter(None, product.results)
        ones = numpy.ones(result.shape[axis])
        epilogue = cls(result, axis, ones, 0 * ones if bias is None else _doubles(bias), operations=[product])
        while (user := only_user(epilogue.result)) is not None and epilogue._absorb(user):
            epilogue.operations.append(user)
            (epilogue.result,) = filter(None, user.results)
        return epilogue

    def _absorb(self, operation: Operation) -> bool:
        name, result = operation.name, operation.results[0] if len(operation.results) == 1 else None
        if result is None or result.dtype != self.result.dtype or self.activation is not None:
            return False
        if name == "reshape":
            return self.axis == -1
        if result.shape != self.result.shape:
            return False
        if name in _ACTIVATIONS:
            self.activation = name
            return True
        first, second, *_ = *operation.arguments.values(), None
        is_first, other = first is self.result, second if first is self.result else first
        if name in ("relu", "strict_relu"):
            return self._clip(0, math.inf)
        if name in ("maximum", "minimum", "strict_clipped_relu") and is_first and isinstance(other, int | float):
            bounds = {"maximum": (other, math.inf), "minimum": (-math.inf, other)}.get(name, (0, other))
            return not math.isnan(other) and self._clip(*bounds)
        if self.residual is not None or (self.low, self.high) != (-math.inf, math.inf):
            return False
        if name == "fixed_batch_norm" and is_first:
            terms = batch_norm_terms(operation)
            return terms is not None and self._transform(*terms)
        if name in ("add", "multiply") or (name in ("subtract", "divide") and is_first):
            return self._combine(name, other)
        return name == "view"

    def _clip(self, low: float, high: float) -> bool:
        if low > self.high:
            return False
        self.low, self.high = max(self.low, low), min(self.high, high)
        return True

    def _combine(self, name: str, other: object) -> bool:
        if not isinstance(other, Value) or (other.constant is not None and other.constant.size <= len(self.scale)):
            c = _doubles(other) if isinstance(other, Value) else numpy.array(other, float)
            one = numpy.ones_like(c)
            with numpy.errstate(all="ignore"):
                terms = {"add": (one, c), "subtract": (one, -c), "multiply": (c, 0 * one), "divide": (1 / c, 0 * one)}
            return self._transform(*terms[name])
        if name != "add" or (other.shape, other.dtype) != (self.result.shape, self.result.dtype):
            return False
        self.residual = other
        return True

    def _transform(self, scale: numpy.ndarray, shift: numpy.ndarray) -> bool:
        """Folds in a scale and a shift of one shape, if they vary along the outputs alone."""
        shape = (1,) * (len(self.result.shape) - scale.ndim) + scale.shape
        is_by_output = scale.size == 1 or (bool(shape) and scale.size == shape[self.axis] == len(self.scale))
        # A factor far from 1 could take the weights out of float32's range.
        if not is_by_output or not (abs(scale) < 1e12).all():
            return False
        with numpy.errstate(all="ignore"):
            self.scale, self.shift = self.scale * scale.ravel(), self.shift * scale.ravel() + shift.ravel()
        return True
