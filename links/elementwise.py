"""Links that apply learned values to their input element by element."""

from typing import Any

from chainer import backend, variable
from chainer import functions as F
from chainer.configuration import is_debug
from chainer.link import Chain, Link
from chainer.links._parameters import weights
from chainer.types import InitializerSpec, NdArray, ShapeSpec, VariableLike
from chainer.variable import Variable

__all__ = ["Bias", "PReLU", "Parameter", "Scale", "Swish"]


def _operands(link: Link, name: str, xs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The input and the other operand, which is the link's parameter if it has one."""
    operands = (*xs, getattr(link, name)) if hasattr(link, name) else xs
    if len(operands) != 2:
        wanted = "one input, since it has" if hasattr(link, name) else "two inputs, since it has no"
        error = AssertionError if is_debug() else ValueError
        raise error(f"this {type(link).__name__} takes {wanted} {name} of its own, but got {len(xs)}")
    return operands


class Bias(Link):
    """Adds a learned ``b`` of the given ``shape``, which starts at zero.

    Its axes line up with the input's from ``axis`` on. Without a shape there is no parameter, and b is a second input.
    """

    def __init__(self, axis: int = 1, shape: ShapeSpec | None = None) -> None:
        super().__init__()
        self.axis = axis
        if shape is not None:
            with self.init_scope():
                self.b = weights(0, shape)

    def forward(self, *xs: VariableLike) -> Variable:
        """Takes x, or x and b."""
        x, b = _operands(self, "b", xs)
        return F.bias(x, b, self.axis)


class Scale(Chain):
    """Multiplies by a learned ``W``, which starts at one, and optionally adds a bias, which starts at zero.

    Args:
        axis: The axis of the input that the first of ``W`` lines up with.
        W_shape: The shape of ``W``. If None there is no such parameter, and W is a second input.
        bias_term: Whether to add a bias, with the child ``bias``.
        bias_shape: Its shape if ``W_shape`` is None; otherwise it has that one.
    """

    def __init__(
        self,
        axis: int = 1,
        W_shape: ShapeSpec | None = None,
        bias_term: bool = False,
        bias_shape: ShapeSpec | None = None,
    ) -> None:
        if bias_term and W_shape is None and bias_shape is None:
            raise ValueError("a bias term needs W_shape or bias_shape")
        super().__init__()
        self.axis = axis
        with self.init_scope():
            if W_shape is not None:
                self.W = weights(1, W_shape)
            if bias_term:
                self.bias = Bias(axis, bias_shape if W_shape is None else W_shape)

    def forward(self, *xs: VariableLike) -> Variable:
        """Takes x, or x and W."""
        x, W = _operands(self, "W", xs)
        y = F.scale(x, W, self.axis)
        return self.bias(y) if hasattr(self, "bias") else y


class PReLU(Link):
    """A leaky ReLU whose slopes ``W`` are learned, starting from ``init``.

    Their ``shape`` lines up with the axes after the batch: the default is one slope for all, and (C,) one for each
    channel.
    """

    def __init__(self, shape: ShapeSpec = (), init: InitializerSpec = 0.25) -> None:
        super().__init__()
        with self.init_scope():
            self.W = variable.Parameter(init, shape)

    def forward(self, x: VariableLike) -> Variable:
        """x where it is positive, and ``W * x`` elsewhere."""
        return F.prelu(x, self.W)


class Swish(Link):
    """``x * sigmoid(beta * x)`` with a learned ``beta``, which starts from ``beta_init``.

    ``beta_shape`` lines up with the axes after the batch. None gives one for each element of a sample.
    """

    def __init__(self, beta_shape: ShapeSpec | None, beta_init: InitializerSpec = 1.0) -> None:
        super().__init__()
        with self.init_scope():
            self.beta = weights(beta_init, beta_shape)

    def forward(self, x: VariableLike) -> Variable:
        """The activations, of the shape of x."""
        if not self.beta.is_initialized:
            self.beta.initialize(x.shape[1:])
        return F.swish(x, self.beta)


class Parameter(Link):
    """Holds an array as the parameter ``W``. New code can assign a ``chainer.Parameter`` to its own link."""

    def __init__(self, array: NdArray) -> None:
        super().__init__()
        with self.init_scope():
            self.W = variable.Parameter(array)
        self.to_device(backend.get_device_from_array(array))

    def forward(self, volatile: str = "off") -> Variable:
        """The parameter. ``volatile`` is ignored."""
        return F.identity(self.W)
