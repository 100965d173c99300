"""The core's table of dtypes, and the questions that it answers. Ask these: NumPy gives bfloat16 no float kind."""

from typing import Protocol, Self, TypeVar

import numpy

from chainerx import _core

_ROWS = _core.dtype_rows()
DTYPES = tuple(dtype for dtype, *_ in _ROWS)  # In the order of the core's enumerators.
DIGITS = {dtype: digits for dtype, is_float, _, digits in _ROWS if is_float}  # The bits of each float's significand.
COMPUTE_TYPE = {dtype: compute for dtype, _, compute, _ in _ROWS}
_NARROW = frozenset(dtype for dtype in DIGITS if COMPUTE_TYPE[dtype] != dtype)

bfloat16 = numpy.dtype("bfloat16").type


class _Array(Protocol):
    @property
    def dtype(self) -> numpy.dtype: ...
    def astype(self, dtype: str, /) -> Self: ...


_A = TypeVar("_A", bound=_Array)


def is_float(dtype: numpy.dtype) -> bool:
    """Whether a NumPy dtype holds real floating-point numbers, bfloat16 included."""
    return dtype in DIGITS or dtype.kind == "f"


def is_narrow(dtype: numpy.dtype) -> bool:
    """Whether a NumPy dtype is a float that is only stored, and calculated as float32: float16 or bfloat16."""
    return dtype in _NARROW


def widen(a: _A) -> _A:
    """An array of narrow floats as float32, so that a formula of several steps rounds once; any other as it is."""
    return a.astype("float32") if a.dtype in _NARROW else a
