# Written by tools/stubs.py.
from typing import Any
from numpy import (
    allclose as allclose, bincount as bincount, bool_ as bool_, can_cast as can_cast, ceil as ceil, copyto as copyto,
    divmod as divmod, double as double, e as e, equal as equal, euler_gamma as euler_gamma, float16 as float16,
    float32 as float32, float64 as float64, floor as floor, floor_divide as floor_divide, fmod as fmod,
    greater as greater, greater_equal as greater_equal, half as half, inf as inf, int8 as int8, int16 as int16,
    int32 as int32, int64 as int64, intp as intp, isclose as isclose, isfinite as isfinite, isinf as isinf,
    isnan as isnan, isnat as isnat, less as less, less_equal as less_equal, logical_and as logical_and,
    logical_not as logical_not, logical_or as logical_or, logical_xor as logical_xor, longdouble as longdouble,
    may_share_memory as may_share_memory, min_scalar_type as min_scalar_type, mod as mod, nan as nan,
    newaxis as newaxis, not_equal as not_equal, pi as pi, remainder as remainder, result_type as result_type,
    rint as rint, shape as shape, shares_memory as shares_memory, sign as sign, signbit as signbit, single as single,
    trunc as trunc, uint8 as uint8, uint16 as uint16, uint32 as uint32, uint64 as uint64, uintp as uintp
)
from chainerx import bfloat16 as bfloat16
from chainerx.tensor._creation import *
from chainerx.tensor._modes import (
    mem_guard_active as mem_guard_active, mem_guard_off as mem_guard_off, mem_guard_on as mem_guard_on,
    no_autodiff as no_autodiff, turn_memory_guarding_off as turn_memory_guarding_off,
    turn_memory_guarding_on as turn_memory_guarding_on
)
from chainerx.tensor._reductions import *
from chainerx.tensor._shapes import *
from chainerx.tensor._ufuncs import (
    absolute as absolute, add as add, add_sequence as add_sequence, arccos as arccos, arccosh as arccosh,
    arccot as arccot, arccoth as arccoth, arccsc as arccsc, arccsch as arccsch, arcsec as arcsec, arcsin as arcsin,
    arcsinh as arcsinh, arctan as arctan, arctan2 as arctan2, arctanh as arctanh, cbrt as cbrt, clip as clip,
    cos as cos, cosh as cosh, cot as cot, coth as coth, csc as csc, csch as csch, divide as divide, exp as exp,
    exp2 as exp2, expm1 as expm1, log as log, log1p as log1p, log2 as log2, log10 as log10, logaddexp as logaddexp,
    logaddexp2 as logaddexp2, matmul as matmul, maximum as maximum, minimum as minimum, multiply as multiply,
    multiply_sequence as multiply_sequence, negative as negative, positive as positive, power as power,
    reciprocal as reciprocal, sec as sec, sech as sech, sin as sin, sinc as sinc, sinh as sinh, sqrt as sqrt,
    square as square, subtract as subtract, tan as tan, tanh as tanh, true_divide as true_divide, ufunc as ufunc,
    where as where
)
from chainerx.tensor.errors import InvalidBackprop as InvalidBackprop
from chainerx.tensor.linalg import einsum as einsum, multi_matmul as multi_matmul
from chainerx.tensor.operation_base import execute_op as execute_op
from chainerx.tensor.tensor_base import Tensor as Tensor, asarray as asarray, astensor as astensor, tensor as tensor
abs = absolute
from . import (
    errors as errors, linalg as linalg, operation_base as operation_base, random as random, tensor_base as tensor_base,
    typing as typing
)
