"""Tools for testing code that uses core arrays."""

from chainerx.testing import array, dtypes, helper
from chainerx.testing.array import (
    _DeviceBuffer,
    _fromnumpy,
    assert_allclose,
    assert_allclose_ex,
    assert_array_equal,
    assert_array_equal_ex,
)
from chainerx.testing.dtypes import (
    all_dtypes,
    float_dtypes,
    integral_dtypes,
    nonfloat_dtypes,
    numeric_dtypes,
    parametrize_dtype_specifier,
    signed_dtypes,
    signed_integral_dtypes,
    unsigned_dtypes,
)
from chainerx.testing.helper import ignore, numpy_chainerx_allclose, numpy_chainerx_array_equal
