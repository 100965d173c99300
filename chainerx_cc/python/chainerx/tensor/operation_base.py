"""Operations of one's own, written in NumPy."""

import abc
from typing import Any

import numpy

from chainerx.tensor._apply import apply_rule
from chainerx.tensor._updates import store
from chainerx.tensor.errors import InvalidGradient
from chainerx.tensor.tensor_base import Creator, Tensor, astensor

__all__ = ["Operation", "execute_op"]


class Operation(abc.ABC):
    """Subclass this, and run the subclass with ``execute_op``."""

    variables: tuple[Tensor, ...] = ()

    @abc.abstractmethod
    def __call__(self, *input_vars: Tensor, **kwargs: Any) -> numpy.ndarray:
        """Computes the result from the tensors' ``data``, and keeps them in ``self.variables``."""

    @abc.abstractmethod
    def backward_var(self, grad: numpy.ndarray, index: int, **kwargs: Any) -> numpy.ndarray:
        """The gradient of ``self.variables[index]``, given that of the result. Broadcast axes are summed for you."""


Operation.register(Creator)


def execute_op(
    Op: type[Operation],
    *input_vars: Any,
    op_args: Any = None,
    op_kwargs: dict[str, Any] | None = None,
    constant: bool | None = None,
    out: Any = None,
) -> Tensor:
    """Applies a new ``Op`` to the inputs, followed by ``op_args`` and ``op_kwargs``, and records it."""
    operands = [x if isinstance(x, Tensor) else astensor(x, constant=True) for x in input_vars]
    # The operation gets tensors of its own, which later in-place updates leave alone.
    snapshots = [Tensor(x.data, constant=x.constant, copy=False) for x in operands]
    operation = Op()
    data = numpy.asarray(operation(*snapshots, *(op_args or ()), **(op_kwargs or {})))

    def gradient(gy: numpy.ndarray, index: int) -> Any:
        grad = operation.backward_var(gy.copy(), index)
        if not numpy.can_cast(numpy.asarray(grad).dtype, numpy.float64, "same_kind"):
            raise InvalidGradient(f"{Op.__name__}.backward_var returned {grad!r} for input {index}")
        return grad

    def rule(gy: numpy.ndarray) -> list[Any]:
        return [None if x.constant else gradient(gy, i) for i, x in enumerate(snapshots)]

    result = apply_rule(Op.__name__, data, operands, rule, constant)
    result._vertex.operation = operation
    return store(result, out)
