# Written by tools/stubs.py.
from typing import Any
from builtins import bool as bool, float as float, int as int
from numpy import (
    bool_ as bool_, dtype as dtype, e as e, euler_gamma as euler_gamma, float16 as float16, float32 as float32,
    float64 as float64, inf as inf, int8 as int8, int16 as int16, int32 as int32, int64 as int64, nan as nan,
    newaxis as newaxis, pi as pi, uint8 as uint8
)
from chainerx._activations import clip as clip, clipped_relu as clipped_relu, crelu as crelu, elu as elu, fix as fix
from chainerx._contraction import einsum as einsum, tensordot as tensordot
from chainerx._core import (
    AnyGraph as AnyGraph, Backend as Backend, BackendError as BackendError, BackpropId as BackpropId,
    ChainerxError as ChainerxError, Context as Context, ContextError as ContextError, Device as Device,
    DeviceError as DeviceError, DimensionError as DimensionError, DtypeError as DtypeError,
    GradientCheckError as GradientCheckError, GradientError as GradientError,
    NotImplementedError as NotImplementedError, all as all, amax as amax, amin as amin, any as any,
    anygraph as anygraph, argmax as argmax, argmin as argmin, average_pool as average_pool, backward as backward,
    batch_norm as batch_norm, broadcast_to as broadcast_to, col2im as col2im, concatenate as concatenate, conv as conv,
    conv_transpose as conv_transpose, cumsum as cumsum, dot as dot, empty as empty, expand_dims as expand_dims,
    fixed_batch_norm as fixed_batch_norm, get_bfloat16_mode as get_bfloat16_mode,
    get_default_context as get_default_context, get_default_device as get_default_device,
    get_global_default_context as get_global_default_context, get_num_threads as get_num_threads,
    get_winograd as get_winograd, grad as grad, im2col as im2col, leaky_relu as leaky_relu, linear as linear,
    log_softmax as log_softmax, logsumexp as logsumexp, matmul as matmul, max_pool as max_pool, mean as mean,
    ndarray as ndarray, reciprocal as reciprocal, set_bfloat16_mode as set_bfloat16_mode,
    set_default_context as set_default_context, set_default_device as set_default_device,
    set_global_default_context as set_global_default_context, set_num_threads as set_num_threads,
    set_winograd as set_winograd, softmax as softmax, softplus as softplus, squeeze as squeeze, stack as stack,
    sum as sum, sum_to as sum_to, swapaxes as swapaxes, to_numpy as to_numpy, transpose as transpose, var as var,
    where as where
)
from chainerx._creation import (
    _from_cupy as _from_cupy, arange as arange, array as array, asanyarray as asanyarray, asarray as asarray,
    ascontiguousarray as ascontiguousarray, copy as copy, empty_like as empty_like, eye as eye,
    from_dlpack as from_dlpack, frombuffer as frombuffer, fromfile as fromfile, fromfunction as fromfunction,
    fromiter as fromiter, fromstring as fromstring, full as full, full_like as full_like, identity as identity,
    linspace as linspace, loadtxt as loadtxt, ones as ones, ones_like as ones_like, tri as tri, zeros as zeros,
    zeros_like as zeros_like
)
from chainerx._diagonals import diag as diag, diagflat as diagflat, diagonal as diagonal, tril as tril, triu as triu
from chainerx._dtypes import bfloat16 as bfloat16, is_float as is_float, is_narrow as is_narrow, widen as widen
from chainerx._elementwise import *
from chainerx._gradient_check import check_backward as check_backward, check_double_backward as check_double_backward
from chainerx._indexing import (
    add_at_index as add_at_index, copyto as copyto, nonzero as nonzero, take as take, take_along_axis as take_along_axis
)
from chainerx._losses import (
    absolute_error as absolute_error, accuracy as accuracy, gaussian_kl_divergence as gaussian_kl_divergence,
    hinge as hinge, huber_loss as huber_loss, sigmoid_cross_entropy as sigmoid_cross_entropy,
    softmax_cross_entropy as softmax_cross_entropy, squared_error as squared_error
)
from chainerx._manipulation import (
    atleast_1d as atleast_1d, atleast_2d as atleast_2d, atleast_3d as atleast_3d, broadcast_arrays as broadcast_arrays,
    dsplit as dsplit, dstack as dstack, flip as flip, fliplr as fliplr, flipud as flipud, hsplit as hsplit,
    hstack as hstack, meshgrid as meshgrid, moveaxis as moveaxis, ravel as ravel, repeat as repeat, reshape as reshape,
    rollaxis as rollaxis, split as split, tile as tile, vsplit as vsplit, vstack as vstack
)
from chainerx._methods import _to_cupy as _to_cupy
from chainerx._padding import pad as pad
from chainerx._program import Program as Program, TraceError as TraceError
from chainerx._recurrent import (
    lstm as lstm, n_step_bigru as n_step_bigru, n_step_bilstm as n_step_bilstm, n_step_birnn as n_step_birnn,
    n_step_gru as n_step_gru, n_step_lstm as n_step_lstm, n_step_rnn as n_step_rnn, slstm as slstm,
    tree_lstm as tree_lstm
)
from chainerx._reductions import (
    argsort as argsort, count_nonzero as count_nonzero, cumprod as cumprod, nanargmax as nanargmax,
    nanargmin as nanargmin, nansum as nansum, prod as prod, sort as sort
)
from chainerx._scopes import (
    BackpropScope as BackpropScope, ContextScope as ContextScope, DeviceScope as DeviceScope,
    ForceBackpropMode as ForceBackpropMode, NoBackpropMode as NoBackpropMode, backprop_scope as backprop_scope,
    context_scope as context_scope, force_backprop_mode as force_backprop_mode, get_backend as get_backend,
    get_device as get_device, is_backprop_required as is_backprop_required, no_backprop_mode as no_backprop_mode,
    using_device as using_device
)
from chainerx._tracing import trace as trace
abs = absolute
max = amax
min = amin
remainder = mod
true_divide = divide
Inf = inf
Infinity = inf
PINF = inf
infty = inf
NINF: float
NAN = nan
NaN = nan
PZERO: float
NZERO: float
all_dtypes: tuple[Any, ...]
def is_available() -> bool: ...
from . import cuda as cuda, linalg as linalg, random as random, tensor as tensor, testing as testing
