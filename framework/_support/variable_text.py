"""How Variables are printed."""

from typing import TYPE_CHECKING, Any

import numpy

from chainer.backend import CpuDevice
from chainerx import widen

if TYPE_CHECKING:
    from chainer.variable import Variable


def _on_host(array: Any) -> numpy.ndarray:
    return CpuDevice().send(array)


def show(variable: "Variable", separator: str) -> str:
    prefix = f"variable {variable.name}(" if variable.name else "variable("
    if variable.array is None:
        return f"{prefix}None)"
    array = _on_host(variable.array)
    if array.size == 0 and array.ndim > 1 and "," in separator:
        return f"{prefix}[], shape={array.shape})"
    return f"{prefix}{numpy.array2string(array, separator=separator, prefix=prefix)})"


def _statistics(array: Any) -> str | None:
    if array is None:
        return None
    values = widen(_on_host(array))
    return f"mean={float(values.mean()):.8f}, std={float(values.std()):.8f}"


def describe(variable: "Variable") -> str:
    array, grad = variable.array, variable.grad
    facts: dict[str, Any] = dict.fromkeys(["device", "backend", "shape", "dtype"])
    if array is not None:
        device = "CPU" if isinstance(array, numpy.ndarray) else array.device
        facts.update(device=device, backend=type(array), shape=array.shape, dtype=array.dtype)
    facts["statistics"] = _statistics(array)
    facts["grad"] = 0 if grad is not None and not _on_host(grad).any() else _statistics(grad)
    return "\n".join([variable.summary(), *(f"- {name}: {value}" for name, value in facts.items())])
