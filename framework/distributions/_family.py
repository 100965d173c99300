"""What the built-in distributions share: keeping parameters, reading points and drawing noise."""

from collections.abc import Callable
from typing import Any

import numpy

import chainer.functions as F
from chainer.backends.cpu import array_to_cpu
from chainer.distribution import Distribution
from chainer.variable import Variable, as_variable
from chainerx._dtypes import is_float


def parameter(name: str) -> Any:
    """A read-only attribute for a parameter that the constructor was given."""
    return property(lambda self: self._given[name], doc=f"The parameter {name}, as a Variable.")


def exactly_one(**alternatives: Any) -> dict[str, Any]:
    """The alternative that is not None."""
    given = {name: value for name, value in alternatives.items() if value is not None}
    if len(given) != 1:
        raise ValueError(f"give either {' or '.join(alternatives)}, and not both")
    return given


class Family(Distribution):
    """A distribution given by arrays that broadcast together. Their last ``_own_axes`` axes are not of the batch.

    Derived parameters are computed on every use, so they follow an optimizer's updates.
    """

    _own_axes = 0

    def __init__(self, **given: Any) -> None:
        self._given = {name: as_variable(value) for name, value in given.items()}

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._given)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return numpy.broadcast_shapes(*(v.shape[: v.ndim - self._own_axes] for v in self._given.values()))

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    def _constant(self, values: Any, dtype: Any = None) -> Variable:
        """Host values on the parameters' device, by default with their dtype."""
        like = next(iter(self._given.values()))
        return Variable(like.device.send(numpy.asarray(values, dtype or like.dtype)), requires_grad=False)

    def _point(self, x: Any) -> Variable:
        """x as a Variable. Raw arrays and integers take the parameters' dtype."""
        if isinstance(x, Variable) and is_float(x.dtype):
            return x
        if numpy.isscalar(x):
            return self._constant(x)
        return F.cast(x, next(iter(self._given.values())).dtype)

    def _spread(self, x: Variable) -> Variable:
        """A quantity that depends on only some of the parameters, for the whole batch."""
        return x if x.shape == self.batch_shape else F.broadcast_to(x, self.batch_shape)

    def _draw(self, n: int, sampler: Callable[..., Any], *arguments: Variable, dtype: Any = None) -> Variable:
        """n draws for each member of the batch from one of NumPy's samplers. No gradient reaches the arguments."""
        size = (n, *self.batch_shape, *self.event_shape)
        return self._constant(sampler(*map(on_host, arguments), size=size), dtype)


def on_host(x: Variable) -> numpy.ndarray:
    """A Variable's values in float64, as NumPy's samplers take them."""
    return array_to_cpu(x.array).astype(numpy.float64)
