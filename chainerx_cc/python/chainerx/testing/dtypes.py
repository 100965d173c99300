"""The names of the core's dtypes, in groups."""

from collections.abc import Iterable
from typing import Any

import numpy

float_dtypes = ("float16", "float32", "float64")
signed_integral_dtypes = ("int8", "int16", "int32", "int64")
unsigned_dtypes = ("uint8",)
integral_dtypes = signed_integral_dtypes + unsigned_dtypes
signed_dtypes = signed_integral_dtypes + float_dtypes
numeric_dtypes = integral_dtypes + float_dtypes
nonfloat_dtypes = ("bool_", *integral_dtypes)
all_dtypes = nonfloat_dtypes + float_dtypes


def parametrize_dtype_specifier(
    argname: str, dtypes: Iterable[str] | None = None, additional_args: Iterable[Any] | None = None
) -> Any:
    """Parametrizes a pytest test over each dtype's name, object and letter, and over ``additional_args``."""
    import pytest

    names = list(all_dtypes if dtypes is None else dtypes)
    objects = [numpy.dtype(name) for name in names]
    return pytest.mark.parametrize(argname, [*names, *objects, *(d.char for d in objects), *(additional_args or ())])
