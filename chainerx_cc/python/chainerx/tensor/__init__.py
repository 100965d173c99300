"""NumPy-style tensors whose views and in-place updates differentiate, with MyGrad's interface.

::

    import chainerx.tensor as mg

    x = mg.tensor([1.0, 2.0, 3.0])
    y = +x
    y[:2] *= x[1:]
    y.sum().backward()    # x.grad is [2, 4, 3]
"""

# These work on tensors as they are, or have nothing to do with them.
from numpy import (
    allclose,
    bincount,
    bool_,
    can_cast,
    ceil,
    copyto,
    divmod,
    double,
    e,
    equal,
    euler_gamma,
    float16,
    float32,
    float64,
    floor,
    floor_divide,
    fmod,
    greater,
    greater_equal,
    half,
    inf,
    int8,
    int16,
    int32,
    int64,
    intp,
    isclose,
    isfinite,
    isinf,
    isnan,
    isnat,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    longdouble,
    may_share_memory,
    min_scalar_type,
    mod,
    nan,
    newaxis,
    not_equal,
    pi,
    remainder,
    result_type,
    rint,
    shape,
    shares_memory,
    sign,
    signbit,
    single,
    trunc,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
)  # fmt: skip

from chainerx import bfloat16
from chainerx.tensor import _methods, errors, linalg, random, typing
from chainerx.tensor._creation import *
from chainerx.tensor._modes import (
    mem_guard_active,
    mem_guard_off,
    mem_guard_on,
    no_autodiff,
    turn_memory_guarding_off,
    turn_memory_guarding_on,
)  # fmt: skip
from chainerx.tensor._reductions import *
from chainerx.tensor._shapes import *
from chainerx.tensor._ufuncs import (
    absolute,
    add,
    add_sequence,
    arccos,
    arccosh,
    arccot,
    arccoth,
    arccsc,
    arccsch,
    arcsec,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    clip,
    cos,
    cosh,
    cot,
    coth,
    csc,
    csch,
    divide,
    exp,
    exp2,
    expm1,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logaddexp2,
    matmul,
    maximum,
    minimum,
    multiply,
    multiply_sequence,
    negative,
    positive,
    power,
    reciprocal,
    sec,
    sech,
    sin,
    sinc,
    sinh,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    true_divide,
    ufunc,
    where,
)  # fmt: skip
from chainerx.tensor.errors import InvalidBackprop
from chainerx.tensor.linalg import einsum, multi_matmul
from chainerx.tensor.operation_base import execute_op
from chainerx.tensor.tensor_base import Tensor, asarray, astensor, tensor

abs = absolute

_methods.attach()
