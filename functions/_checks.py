"""Preconditions that functions share. Each takes arrays by name, and builds its message only when it fails."""

from typing import NoReturn

from chainer.configuration import config
from chainer.utils.type_check import InvalidType
from chainerx import ndarray as Array
from chainerx._dtypes import is_float


def fail(problem: str) -> NoReturn:
    """Raises InvalidType. The function's name is put before the text."""
    raise InvalidType(None, None, problem)


def _each(arrays: dict[str, Array | None], attribute: str) -> str:
    return ", ".join(f"{name} has {getattr(a, attribute)}" for name, a in arrays.items() if a is not None)


def require_float(**arrays: Array | None) -> None:
    for name, a in arrays.items():
        if a is not None and not is_float(a.dtype):
            fail(f"{name} must hold floats, but has dtype {a.dtype}")


def require_int(**arrays: Array | None) -> None:
    for name, a in arrays.items():
        if a is not None and a.dtype.kind != "i" and (config.type_check or is_float(a.dtype)):
            fail(f"{name} must hold signed integers, but has dtype {a.dtype}")


def require_ndim(ndim: int, **arrays: Array | None) -> None:
    for name, a in arrays.items():
        if a is not None and a.ndim != ndim:
            fail(f"{name} must have {ndim} dimensions, but has shape {a.shape}")


def require_min_ndim(ndim: int, **arrays: Array | None) -> None:
    for name, a in arrays.items():
        if a is not None and a.ndim < ndim:
            fail(f"{name} must have at least {ndim} dimensions, but has shape {a.shape}")


def require_same_dtype(**arrays: Array | None) -> None:
    if len({a.dtype for a in arrays.values() if a is not None}) > 1 and config.type_check:
        fail(f"the dtypes must be the same, but {_each(arrays, 'dtype')}")


def require_same_shape(**arrays: Array | None) -> None:
    if len({a.shape for a in arrays.values() if a is not None}) > 1:
        fail(f"the shapes must be the same, but {_each(arrays, 'shape')}")


def require_elementwise(**arrays: Array) -> None:
    """Floats of one dtype and shape. Without ``type_check``, shapes need only broadcast."""
    require_float(**arrays)
    require_same_dtype(**arrays)
    if config.type_check:
        require_same_shape(**arrays)


def require_same_shape_and_float_dtype(**arrays: Array | None) -> None:
    require_float(**arrays)
    require_same_dtype(**arrays)
    require_same_shape(**arrays)


def require_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
