"""Tensor's operators and array methods, and its answers to NumPy's own functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from chainerx._dtypes import is_float
from chainerx.tensor import _creation, _reductions, _shapes, _ufuncs, _updates, linalg
from chainerx.tensor.errors import Unsupported
from chainerx.tensor.tensor_base import Tensor, unwrap


def _named(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


# These give booleans, so there is no gradient to lose.
_PREDICATES = _named(
    numpy,
    "equal not_equal less less_equal greater greater_equal isfinite isinf isnan isnat signbit "
    "logical_and logical_or logical_xor logical_not",
)
# These have no gradient, so they take only constants.
_STEPS = _named(numpy, "ceil floor rint trunc sign floor_divide remainder fmod divmod")
_QUERIES = _named(
    numpy,
    "all allclose argsort array_equal bincount can_cast copyto count_nonzero isclose may_share_memory "
    "min_scalar_type ndim nonzero result_type shape shares_memory size",
)
_FUNCTIONS = {
    getattr(namespace, name): getattr(module, name)
    for namespace, module, names in [
        (numpy, _reductions, _reductions.__all__),
        (numpy, _shapes, set(_shapes.__all__) - {"sliding_window_view"}),
        (numpy, _creation, ["empty_like", "full_like", "ones_like", "zeros_like"]),
        (numpy, _ufuncs, ["clip", "sinc", "where"]),
        (numpy, linalg, ["einsum"]),
        (numpy.linalg, linalg, ["norm"]),
    ]
    for name in names
}


def _on_data(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def plain(x: Any) -> Any:
        return tuple(map(unwrap, x)) if type(x) is tuple else unwrap(x)

    return function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})


def _array_ufunc(self: Tensor, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if (ours := _ufuncs.DIFFERENTIABLE.get(ufunc)) is not None:
        if method == "__call__" and not kwargs:
            return ours._plain(*inputs)
        return (ours if method == "__call__" else getattr(ours, method))(*inputs, **kwargs)
    if ufunc in _STEPS:
        if any(isinstance(x, Tensor) and not x.constant for x in (*inputs, *kwargs.get("out", ()))):
            raise ValueError(f"{ufunc.__name__} has no gradient, so it takes only constant tensors; pass their data")
    elif ufunc not in _PREDICATES:
        raise Unsupported(f"{ufunc.__name__} is not supported for tensors; if no gradient is needed, pass their data")
    return _on_data(getattr(ufunc, method), inputs, kwargs)


def _array_function(self: Tensor, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if func in _FUNCTIONS:
        return _FUNCTIONS[func](*args, **kwargs)
    return _on_data(func, args, kwargs) if func in _QUERIES else NotImplemented


def _reflected(function: Any) -> Callable[[Tensor, Any], Any]:
    return lambda self, other: function(other, self)


def _in_place(function: Any) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: _updates.store(function(self, other), self)


def _power(base: Any, exponent: Any) -> Tensor:
    if type(exponent) in (int, float) and exponent in (1, 2) and (type(exponent) is int or is_float(base.dtype)):
        return _ufuncs.square._plain(base) if exponent == 2 else _ufuncs.positive(base)
    return _ufuncs.power(base, exponent)


def _comparison(name: str) -> Callable[[Tensor, Any], Any]:
    return lambda self, other: getattr(self.data, name)(unwrap(other))


def _reshape(self: Tensor, *newshape: Any, constant: bool | None = None) -> Tensor:
    """The same elements in another shape, given as one sequence or as separate sizes."""
    return _shapes.reshape(self, _shapes.one_or_many(newshape) if newshape else None, constant=constant)


def attach() -> None:
    """Gives Tensor what is defined in the modules that import it."""
    members: dict[str, Any] = {
        "__array_ufunc__": _array_ufunc,
        "__array_function__": _array_function,
        "__getitem__": _updates.get_item,
        "__setitem__": _updates.set_item,
        "__neg__": _ufuncs.negative._plain,
        "__pos__": _ufuncs.positive._plain,
        "__abs__": _ufuncs.absolute._plain,
        "__floordiv__": lambda self, other: numpy.floor_divide(self, other),
        "__rfloordiv__": _reflected(numpy.floor_divide),
        "data": property(operator.attrgetter("_vertex.data"), _updates.set_data, doc="The NumPy array. It can be set."),
        "shape": property(lambda self: self._vertex.stored.shape, _updates.set_shape, doc="The sizes. It can be set."),
        "T": property(_shapes.transpose, doc="A view with the axes reversed."),
        "reshape": _reshape,
        "clip": _ufuncs.clip,
    }
    for name, function in {
        "add": _ufuncs.add._plain,
        "sub": _ufuncs.subtract._plain,
        "mul": _ufuncs.multiply._plain,
        "truediv": _ufuncs.divide._plain,
        "matmul": _ufuncs.matmul._plain,
        "pow": _power,
    }.items():
        members |= {f"__{name}__": function, f"__r{name}__": _reflected(function), f"__i{name}__": _in_place(function)}
    for name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
        members[name] = _comparison(name)
    for function in _named(_reductions, "any argmax argmin cumprod cumsum max mean min prod std sum var"):
        members[function.__name__] = function
    for function in _named(_shapes, "flatten moveaxis ravel squeeze swapaxes transpose"):
        members[function.__name__] = function
    for name, member in members.items():
        setattr(Tensor, name, member)
