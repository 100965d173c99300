"""NumPy-like arrays with devices and automatic differentiation built in."""

import importlib as _importlib
import os as _os
import types as _types
from builtins import bool, float, int  # noqa: UP029

# The BLAS threads of NumPy and SciPy would spin on our cores after each product. They read this as they load.
_os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

from numpy import (
    bool_,
    dtype,
    e,
    euler_gamma,
    float16,
    float32,
    float64,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
)

from chainerx import _blas, _core, _dtypes, _methods, _wrong_calls, linalg, random
from chainerx._activations import clip, clipped_relu, crelu, elu, fix
from chainerx._contraction import einsum, tensordot
from chainerx._core import (
    AnyGraph,
    Backend,
    BackendError,
    BackpropId,
    ChainerxError,
    Context,
    ContextError,
    Device,
    DeviceError,
    DimensionError,
    DtypeError,
    GradientCheckError,
    GradientError,
    NotImplementedError,
    all,
    amax,
    amin,
    any,
    anygraph,
    argmax,
    argmin,
    average_pool,
    backward,
    batch_norm,
    broadcast_to,
    col2im,
    concatenate,
    conv,
    conv_transpose,
    cumsum,
    dot,
    empty,
    expand_dims,
    fixed_batch_norm,
    get_bfloat16_mode,
    get_default_context,
    get_default_device,
    get_global_default_context,
    get_num_threads,
    get_winograd,
    grad,
    im2col,
    leaky_relu,
    linear,
    log_softmax,
    logsumexp,
    matmul,
    max_pool,
    mean,
    ndarray,
    reciprocal,
    set_bfloat16_mode,
    set_default_context,
    set_default_device,
    set_global_default_context,
    set_num_threads,
    set_winograd,
    softmax,
    softplus,
    squeeze,
    stack,
    sum,
    sum_to,
    swapaxes,
    to_numpy,
    transpose,
    var,
    where,
)
from chainerx._creation import (
    _from_cupy,
    arange,
    array,
    asanyarray,
    asarray,
    ascontiguousarray,
    copy,
    empty_like,
    eye,
    from_dlpack,
    frombuffer,
    fromfile,
    fromfunction,
    fromiter,
    fromstring,
    full,
    full_like,
    identity,
    linspace,
    loadtxt,
    ones,
    ones_like,
    tri,
    zeros,
    zeros_like,
)
from chainerx._diagonals import diag, diagflat, diagonal, tril, triu
from chainerx._dtypes import bfloat16, is_float, is_narrow, widen
from chainerx._elementwise import *
from chainerx._gradient_check import check_backward, check_double_backward
from chainerx._indexing import add_at_index, copyto, nonzero, take, take_along_axis
from chainerx._losses import (
    absolute_error,
    accuracy,
    gaussian_kl_divergence,
    hinge,
    huber_loss,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    squared_error,
)
from chainerx._manipulation import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_arrays,
    dsplit,
    dstack,
    flip,
    fliplr,
    flipud,
    hsplit,
    hstack,
    meshgrid,
    moveaxis,
    ravel,
    repeat,
    reshape,
    rollaxis,
    split,
    tile,
    vsplit,
    vstack,
)
from chainerx._methods import _to_cupy
from chainerx._padding import pad
from chainerx._program import Program, TraceError
from chainerx._recurrent import (
    lstm,
    n_step_bigru,
    n_step_bilstm,
    n_step_birnn,
    n_step_gru,
    n_step_lstm,
    n_step_rnn,
    slstm,
    tree_lstm,
)
from chainerx._reductions import argsort, count_nonzero, cumprod, nanargmax, nanargmin, nansum, prod, sort
from chainerx._scopes import (
    BackpropScope,
    ContextScope,
    DeviceScope,
    ForceBackpropMode,
    NoBackpropMode,
    backprop_scope,
    context_scope,
    force_backprop_mode,
    get_backend,
    get_device,
    is_backprop_required,
    no_backprop_mode,
    using_device,
)
from chainerx._tracing import trace

abs = absolute
max = amax
min = amin
remainder = mod
true_divide = divide

Inf = Infinity = PINF = infty = inf
NINF = -inf
NAN = NaN = nan
PZERO, NZERO = 0.0, -0.0

all_dtypes = tuple(each for each in _dtypes.DTYPES if each != bfloat16)  # Those that are NumPy's own.


def is_available() -> bool:
    """True: the core is always built."""
    return True


def __getattr__(name: str) -> _types.ModuleType:
    if name == "testing":
        return _importlib.import_module("chainerx.testing")
    raise AttributeError(f"module 'chainerx' has no attribute {name!r}")


for _namespace in globals(), vars(linalg), vars(random):
    _wrong_calls.explain_routines(_namespace)
_methods.attach()
_blas.load()
