"""The compiled core. Unless noted, a function is differentiable to any order and returns a C-ordered array."""

import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy

from chainerx._elementwise import *  # noqa: F403

_T = TypeVar("_T")
_Scalar: TypeAlias = bool | int | float | numpy.generic
_Operand: TypeAlias = ndarray | _Scalar
_Ints: TypeAlias = int | Sequence[int]
_Axes: TypeAlias = _Ints | None
_Dtype: TypeAlias = Any  # whatever numpy.dtype takes
_Device: TypeAlias = Device | str | None  # None is the default device
_Id: TypeAlias = BackpropId | None  # None is the default graph
_Gradients: TypeAlias = Sequence[ndarray | None]

# Errors. Each derives from Exception alone.

class ChainerxError(Exception): ...
class BackendError(Exception): ...
class ContextError(Exception): ...
class DeviceError(Exception): ...
class DimensionError(Exception): ...
class DtypeError(Exception): ...
class GradientError(Exception): ...
class GradientCheckError(Exception): ...
class NotImplementedError(Exception): ...

# Contexts and devices. Equal ones are the same object.

class Context:
    def get_backend(self, name: str, /) -> Backend: ...
    def get_device(self, name: str, index: int = ..., /) -> Device: ...
    def make_backprop_id(self, backprop_name: str) -> BackpropId: ...
    def release_backprop_id(self, backprop_id: BackpropId) -> None: ...
    def _check_valid_backprop_id(self, backprop_id: BackpropId) -> None: ...

class Backend:
    name: str
    context: Context
    def get_device(self, index: int, /) -> Device: ...
    def get_device_count(self) -> int: ...

class Device:
    name: str
    index: int
    backend: Backend
    context: Context
    def synchronize(self) -> None: ...

class BackpropId:
    name: str
    context: Context

class AnyGraph: ...

anygraph: AnyGraph

def get_global_default_context() -> Context: ...
def set_global_default_context(context: Context | None, /) -> None: ...
def get_default_context() -> Context: ...
def set_default_context(context: Context | None, /) -> None: ...
def get_default_device() -> Device: ...
def set_default_device(device: _Device, /) -> None: ...
def thread_defaults() -> tuple[Context | None, Device | None]:
    """What this thread has set, so that a scope can restore it."""

def push_backprop_mode(enabled: bool, context: Context, backprop_ids: Sequence[BackpropId] | None) -> None:
    """Turns recording on or off in this thread, for the given graphs or for all in the context."""

def pop_backprop_mode() -> None: ...
def is_backprop_enabled(context: Context, backprop_id: _Id) -> bool: ...

# The array

class ndarray:
    def __init__(self, shape: _Ints, dtype: _Dtype, device: _Device = None) -> None: ...
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    ndim: int
    size: int
    dtype: numpy.dtype[Any]
    itemsize: int
    nbytes: int
    device: Device
    offset: int
    data_ptr: int
    data_size: int
    is_contiguous: bool
    T: ndarray
    grad: ndarray | None
    def require_grad(self, backprop_id: _Id = None) -> Self: ...
    def is_grad_required(self, backprop_id: _Id = None) -> bool: ...
    def is_backprop_required(self, backprop_id: _Id | AnyGraph = None) -> bool: ...
    def get_grad(self, backprop_id: _Id = None) -> ndarray | None: ...
    def set_grad(self, grad: ndarray | None, backprop_id: _Id = None) -> None: ...
    def cleargrad(self, backprop_id: _Id = None) -> None: ...
    def as_grad_stopped(self, backprop_ids: Sequence[BackpropId] | bool = ..., /, copy: bool = False) -> ndarray: ...
    def backward(
        self, backprop_id: _Id = None, enable_double_backprop: bool = False, loss_scale: float | None = None
    ) -> None: ...
    def _is_chained(self, backprop_id: _Id = None) -> bool: ...
    def _backprop_names(self) -> list[str]: ...
    def item(self) -> Any: ...
    def view(self) -> ndarray: ...
    def copy(self) -> ndarray: ...
    def astype(self, dtype: _Dtype, copy: bool = True) -> ndarray: ...
    def to_device(self, device: _Device, index: int = ..., /) -> ndarray: ...
    def fill(self, value: _Scalar) -> None: ...
    def reshape(self, *shape: _Ints) -> ndarray: ...
    def transpose(self, *axes: _Axes) -> ndarray: ...
    def squeeze(self, axis: _Axes = None) -> ndarray: ...
    def swapaxes(self, axis1: int, axis2: int) -> ndarray: ...
    def sum(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def mean(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def var(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def max(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def min(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def all(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def any(self, axis: _Axes = None, keepdims: bool = False) -> ndarray: ...
    def argmax(self, axis: int | None = None) -> ndarray: ...
    def argmin(self, axis: int | None = None) -> ndarray: ...
    def cumsum(self, axis: int | None = None) -> ndarray: ...
    def dot(self, b: ndarray) -> ndarray: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[ndarray]: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __getitem__(self, key: Any) -> ndarray:
        """Integers, slices, None and Ellipsis give a view; any other key goes to ``_advanced_getitem``."""

    def __neg__(self) -> ndarray: ...
    def __abs__(self) -> ndarray: ...
    def __invert__(self) -> ndarray: ...
    def __matmul__(self, other: ndarray) -> ndarray: ...
    def __eq__(self, other: Any) -> ndarray: ...  # type: ignore[override]
    def __ne__(self, other: Any) -> ndarray: ...  # type: ignore[override]
    def _operator(self, other: _Operand) -> ndarray: ...
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _operator
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _operator
    __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = _operator
    __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _operator
    __lt__ = __le__ = __gt__ = __ge__ = _operator

    # Written in Python and attached by the chainerx package.
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def _advanced_getitem(self, key: Any) -> ndarray: ...
    def __array__(self, dtype: _Dtype = None, copy: bool | None = None) -> numpy.ndarray: ...
    def tolist(self) -> Any: ...
    def ravel(self) -> ndarray: ...
    def flatten(self) -> ndarray: ...
    def clip(self, a_min: _Operand | None, a_max: _Operand | None) -> ndarray: ...
    def repeat(self, repeats: _Ints, axis: int | None = None) -> ndarray: ...
    def take(self, indices: Any, axis: int | None = None, mode: str | None = None) -> ndarray: ...

# Memory. None of these is differentiable.

def empty(shape: _Ints, dtype: _Dtype = None, device: _Device = None) -> ndarray: ...
def full(shape: _Ints, fill_value: _Scalar, dtype: _Dtype, device: _Device = None) -> ndarray: ...
def from_numpy(array: numpy.ndarray, device: _Device = None) -> ndarray:
    """Keeps the strides, and shares the memory if the device is native."""

def to_numpy(array: ndarray, copy: bool = True) -> numpy.ndarray:
    """With ``copy=False``, shares the memory of a native array."""

def strided_view(a: ndarray, shape: _Ints, strides: _Ints, offset: int) -> ndarray:
    """Any view of a's storage, in bytes from its start. One that leaves the storage is refused."""

def from_foreign(owner: object, address: int, shape: _Ints, strides: _Ints, dtype: Any, device: Device) -> ndarray:
    """A view of device memory that the owner keeps alive. If that is an array, its storage is shared."""

def foreign_memory(a: ndarray, /) -> Any:
    """The driver's object for the memory of an array that is on a GPU and not empty."""

def kernels() -> dict[str, bool]:
    """Each kernel's name, and whether it is fused, in which case a backend may lack it."""

def assign(dst: ndarray, src: _Operand) -> None:
    """Writes src into dst, broadcasting and casting, as if from a copy. Refused if dst is in a graph."""

def result_type(*arrays: ndarray) -> numpy.dtype[Any]: ...

# Autograd

def backward(
    outputs: ndarray | Sequence[ndarray],
    /,
    backprop_id: _Id = None,
    enable_double_backprop: bool = False,
    loss_scale: float | None = None,
) -> None: ...
def backward_with(
    outputs: Sequence[ndarray],
    grad_outputs: _Gradients,
    differentiable: bool,
    keep_graph: bool,
    retain_grad: bool,
    loss_scale: float | None,
    observe: Callable[..., None] | None = None,
    /,
) -> None:
    """backward on the default graph, with all of the engine's options."""

def grad_with(
    outputs: Sequence[ndarray],
    inputs: Sequence[ndarray],
    grad_outputs: _Gradients,
    differentiable: bool,
    retain_grad: bool,
    loss_scale: float | None,
    observe: Callable[..., None] | None,
    stop_at_inputs: bool,
    /,
) -> list[ndarray | None]:
    """The same for grad."""

def grad(
    outputs: Sequence[ndarray],
    inputs: Sequence[ndarray],
    /,
    backprop_id: _Id = None,
    enable_double_backprop: bool = False,
    set_grad: bool = False,
    retain_grad: bool = False,
    grad_outputs: _Gradients = ...,
    loss_scale: float | None = None,
    *,
    grad_inputs: _Gradients = ...,
) -> list[ndarray | None]: ...

class Pullback:
    def __call__(self, grad_outputs: _Gradients, needed: Sequence[bool] | None = None) -> list[ndarray | None]:
        """The gradient of each input. It may be called any number of times."""

    def differentiate(
        self, grad_outputs: _Gradients, needed: Sequence[bool] | None = None
    ) -> tuple[list[ndarray | None], Pullback]:
        """The gradients, and their pullback onto the inputs followed by the output gradients."""

def call(function: Callable[..., Any], arrays: Sequence[ndarray]) -> tuple[list[ndarray], Pullback]:
    """Runs ``function(*arrays)``, which returns one array or several, on a graph of its own."""

class Saved:
    """What a gradient rule sees of its forward call. The arrays are connected to their graphs."""

    inputs: list[ndarray]
    outputs: list[ndarray]
    needed: list[bool]

def define(
    name: str,
    inputs: Sequence[ndarray],
    outputs: Sequence[ndarray],
    gradient: Callable[[list[ndarray | None], Saved], _Gradients],
    keep_inputs: Sequence[int] | None = None,
    keep_outputs: Sequence[int] | None = None,
) -> list[ndarray]:
    """Returns views of outputs that depend on inputs through ``gradient(output_gradients, saved)``.

    By default every input and output is kept for the rule; those that are not are None in ``saved``.
    """

class GraphNode:
    """An operation in the graph, for drawing it."""

    name: str
    rank: int
    inputs: list[GraphVertex]

class GraphVertex:
    @property
    def serial(self) -> int: ...
    @property
    def has_array(self) -> bool: ...
    def stand_in(self) -> ndarray: ...
    """An array's place in the graph. Equal vertices stand for the same array."""

    shape: tuple[int, ...]
    dtype: numpy.dtype[Any]
    creator: GraphNode | None

def vertex_of(a: ndarray) -> GraphVertex | None: ...

# The tables of kernels/elementwise_table.h and base/dtype.h

def elementwise_rows() -> list[tuple[str, str, str, str, str, str | None]]:
    """Each row's identifier, name, what it takes, operands, formula and docstring."""

def integer_forms() -> dict[str, str]: ...
def dtype_rows() -> list[tuple[numpy.dtype[Any], bool, numpy.dtype[Any], int]]:
    """Each dtype, whether it is a float, its compute type, and the bits of its significand."""

# Tracing: see _tracing.py.

class Op:
    name: str
    parameters: tuple[str, ...]
    tags: frozenset[str]
    def __call__(self, *arguments: object) -> list[ndarray | None]: ...

class Window:
    image: tuple[int, ...]
    grid: tuple[int, ...]
    ksize: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilate: tuple[int, ...]

def listen(listener: object, function: Callable[[], _T]) -> _T: ...
def is_tracing() -> bool:
    """Whether a trace or a transform follows the operations, so that they must run as they are written."""

def is_listening() -> bool:
    """Whether ``chainerx.trace`` does."""

def label_of(a: ndarray) -> int: ...
def relabel(a: ndarray) -> None: ...

# Transforms

class ExampleTrace:
    def __init__(self, batcher: object, noisy: Sequence[str], checking: Sequence[str]) -> None: ...
    @property
    def has_effects(self) -> bool: ...
    def record(self, examples: Sequence[ndarray], function: Callable[[], _T]) -> _T: ...
    def run(
        self,
        outputs: Sequence[ndarray],
        inputs: list[Any],
        rule_for: Callable[[Any], object],
        evaluate: Callable[[Any, list[Any]], list[Any]],
    ) -> list[Any]: ...

def as_primitive(op: object, arrays: Sequence[ndarray], function: Callable[[], Sequence[ndarray | None]]) -> object: ...
def batchers() -> list[Any]: ...
def differs_between_examples(arrays: Sequence[ndarray]) -> bool: ...
def at_own_vertex(a: ndarray) -> ndarray: ...
def reaches_stored_gradient(arrays: Sequence[ndarray]) -> bool: ...
def lifted() -> Any: ...
def set_lifted(scope: dict[int, Any] | None) -> None: ...
def lift(value: object) -> ndarray: ...

# Elementwise, besides the public rows. The strict forms give a corner the slope of its flatter side.

def reciprocal(x: ndarray) -> ndarray: ...
def where(condition: ndarray, x: _Operand, y: _Operand) -> ndarray: ...
def leaky_relu(x: ndarray, slope: float = 0.2) -> ndarray: ...
def strict_relu(x: ndarray) -> ndarray: ...
def strict_leaky_relu(x: ndarray, slope: float) -> ndarray: ...
def strict_clipped_relu(x: ndarray, top: float) -> ndarray: ...
def normal_cdf(x: ndarray) -> ndarray: ...
def silu(x: ndarray) -> ndarray: ...
def gelu(x: ndarray, tanh: bool = False) -> ndarray: ...
def softplus(x: ndarray, beta: float = 1.0) -> ndarray: ...

# Views

def reshape(a: ndarray, newshape: _Ints) -> ndarray: ...
def transpose(a: ndarray, axes: _Axes = None) -> ndarray: ...
def swapaxes(a: ndarray, axis1: int, axis2: int) -> ndarray: ...
def squeeze(a: ndarray, axis: _Axes = None) -> ndarray: ...
def expand_dims(a: ndarray, axis: int) -> ndarray: ...
def broadcast_to(array: ndarray, shape: _Ints) -> ndarray: ...
def split_at(a: ndarray, indices: Sequence[int], axis: int) -> list[ndarray]:
    """The slices between the indices, as one operation with several outputs."""

def unstack(a: ndarray, axis: int = 0) -> list[ndarray]: ...

# Joining, gathering and scattering

def concatenate(arrays: Sequence[ndarray], axis: int | None = 0) -> ndarray: ...
def stack(arrays: Sequence[ndarray], axis: int = 0) -> ndarray: ...
def segment_sum(x: ndarray, ids: ndarray, count: int) -> ndarray: ...
def segment_mean(x: ndarray, ids: ndarray, count: int) -> ndarray: ...
def segment_max(x: ndarray, ids: ndarray, count: int) -> ndarray: ...
def segment_softmax(x: ndarray, ids: ndarray, count: int) -> ndarray: ...
def take(a: ndarray, indices: ndarray, axis: int) -> ndarray:
    """Negative indices count from the end; one out of range raises IndexError."""

def add_at(a: ndarray, indices: ndarray, axis: int, b: ndarray) -> ndarray:
    """A copy of a with b, shaped as ``take``'s result, added at the indices. Repeats accumulate."""

def embed(b: ndarray, shape: _Ints, key: Any) -> ndarray:
    """Zeros of the shape with b at a basic index."""

def replace(a: ndarray, key: Any, b: ndarray) -> ndarray:
    """A copy of a with b, broadcast, at a basic index."""

# Reductions. float16 is summed in float32.

def _reduction(a: ndarray, axis: _Axes = None, keepdims: builtins.bool = False) -> ndarray: ...

sum = mean = var = amax = amin = all = any = _reduction

def argmax(a: ndarray, axis: int | None = None) -> ndarray: ...
def argmin(a: ndarray, axis: int | None = None) -> ndarray: ...
def cumsum(a: ndarray, axis: int | None = None) -> ndarray: ...
def sum_to(a: ndarray, shape: _Ints) -> ndarray: ...
def logsumexp(x: ndarray, axis: _Axes = None, keepdims: builtins.bool = False) -> ndarray: ...
def softmax(x: ndarray, axis: _Axes = None) -> ndarray:
    """None means axis 1."""

def log_softmax(x: ndarray, axis: _Axes = None) -> ndarray:
    """None means axis 1."""

# Products and losses

def matmul(a: ndarray, b: ndarray) -> ndarray:
    """NumPy's matmul. Transposed views cost nothing."""

def dot(a: ndarray, b: ndarray) -> ndarray: ...
def linear(x: ndarray, w: ndarray, b: ndarray | None = None, n_batch_axes: int = 1) -> ndarray: ...
def cross_entropy(x: ndarray, t: ndarray, ignore_label: int | None, mean: builtins.bool) -> ndarray:
    """Softmax cross-entropy of logits (N, C) and labels (N,): each row's, or the mean of the rows not ignored.

    A label out of range raises ValueError.
    """

# Recurrence, and normalization within each sample

def lstm(c: ndarray, x: ndarray) -> tuple[ndarray, ndarray]: ...
def recurrence(
    cell: str, terms: ndarray, w: ndarray, b: ndarray, states: Sequence[ndarray], sizes: Sequence[int], reverse: bool
) -> list[ndarray]:
    """One layer of 'lstm', 'gru', 'tanh' or 'relu' cells: all its outputs, followed by its last states.

    ``terms`` holds what the inputs add to the gates, for one step after another; w and b act on the state.
    """

def layer_norm(
    x: ndarray, gamma: ndarray, beta: ndarray | None, axis: int, groups: int, eps: float, centred: bool
) -> ndarray:
    """Normalizes each of ``groups`` parts of an axis together with all later axes. gamma and beta lie along it."""

# Convolution, pooling and batch normalization. A setting is one integer or one for each axis; pad may be "same".

def conv(
    x: ndarray,
    w: ndarray,
    b: ndarray | None = None,
    stride: _Ints = 1,
    pad: _Ints | str = 0,
    cover_all: bool = False,
    dilate: _Ints = 1,
    groups: int = 1,
) -> ndarray: ...
def conv_transpose(
    x: ndarray,
    w: ndarray,
    b: ndarray | None = None,
    stride: _Ints = 1,
    pad: _Ints | str = 0,
    outsize: _Ints | None = None,
    dilate: _Ints = 1,
    groups: int = 1,
) -> ndarray: ...
def im2col(
    x: ndarray, ksize: _Ints, stride: _Ints = 1, pad: _Ints | str = 0, cover_all: bool = False, dilate: _Ints = 1
) -> ndarray:
    """(N, C, *size) to (N, C, *ksize, *outsize)."""

def col2im(col: ndarray, stride: _Ints, pad: _Ints | str, size: Sequence[int], dilate: _Ints = 1) -> ndarray: ...
def fused_linear(
    x: ndarray, w: ndarray, b: ndarray | None, residual: ndarray | None, activation: str | None, n_batch_axes: int, /
) -> ndarray: ...
def fused_conv(
    x: ndarray,
    w: ndarray,
    b: ndarray | None,
    residual: ndarray | None,
    activation: str | None,
    stride: object,
    pad: object,
    dilate: object,
    groups: int,
    /,
) -> ndarray: ...
def fused_conv_transpose(
    x: ndarray,
    w: ndarray,
    b: ndarray | None,
    residual: ndarray | None,
    activation: str | None,
    stride: object,
    pad: object,
    outsize: object,
    dilate: object,
    groups: int,
    /,
) -> ndarray: ...
def set_autocast_setting(getter: Callable[[], builtins.bool], /) -> None: ...
def get_bfloat16_mode() -> str: ...
def set_bfloat16_mode(name: str) -> None: ...
def get_winograd() -> bool: ...
def set_winograd(enabled: bool) -> None: ...
def max_pool(
    x: ndarray, ksize: _Ints, stride: _Ints | None = None, pad: _Ints | str = 0, cover_all: bool = False
) -> ndarray: ...
def max_pool_with_indices(
    x: ndarray, ksize: _Ints, stride: _Ints | None, pad: _Ints | str, cover_all: bool, /
) -> list[ndarray]:
    """Also each maximum's position in its flattened window, as int32."""

def max_unpool(
    y: ndarray, indices: ndarray, ksize: _Ints, stride: _Ints | None, pad: _Ints, size: Sequence[int], /
) -> ndarray:
    """Zeros with each item added at that position of its window. An index out of range adds nothing."""

def average_pool(
    x: ndarray, ksize: _Ints, stride: _Ints | None = None, pad: _Ints | str = 0, pad_mode: str = "ignore"
) -> ndarray: ...
def sum_unpool(y: ndarray, ksize: _Ints, stride: _Ints | None, pad: _Ints, size: Sequence[int], /) -> ndarray:
    """Zeros with each item added all over its window."""

def packed_layers(x: ndarray, residual: ndarray | None, layers: Sequence[Sequence[object]], /) -> ndarray:
    """Each layer is its weights, bias, window, output channels, two bounds and activation: see kernels/packed.h."""

def packed_max_pool(x: ndarray, window: Sequence[int], /) -> ndarray: ...
def winograd_filters(filters: ndarray, /) -> ndarray: ...
def batch_norm(
    x: ndarray,
    gamma: ndarray,
    beta: ndarray,
    running_mean: ndarray | None,
    running_var: ndarray | None,
    eps: float = 2e-5,
    decay: float = 0.9,
    axis: _Axes = None,
) -> ndarray:
    """None means axis 0. The running statistics are updated in place."""

def fixed_batch_norm(
    x: ndarray, gamma: ndarray, beta: ndarray, mean: ndarray, var: ndarray, eps: float = 2e-5, axis: _Axes = None
) -> ndarray: ...

# Noise. The key is an int64 array of shape (); equal keys give equal values.

def random_uniform(key: ndarray, shape: _Ints, dtype: _Dtype) -> ndarray:
    """Uniform in [0, 1), on the key's device."""

def dropout_mask(key: ndarray, shape: _Ints, dtype: _Dtype, ratio: float) -> ndarray:
    """0 with probability ``ratio``, otherwise ``1 / (1 - ratio)``."""

# Optimizer steps

_Buffer: TypeAlias = ndarray | numpy.ndarray  # or CuPy's

def stack_numpy(arrays: tuple[Any, ...]) -> numpy.ndarray | None: ...
def lock_array(array: numpy.ndarray) -> object: ...
def is_writeable(array: numpy.ndarray) -> builtins.bool: ...
def gather_params(link: Any, plain: Any) -> list[Any]: ...
def drop_grad(array: ndarray) -> None: ...

class Batch:
    """The weights and gradients of a model, for one step."""

    def step(
        self, members: list[Any], t: int, kernel: str, state_names: tuple[str, ...], hyper: tuple[float, ...]
    ) -> None: ...
    def decay(self, rate: float) -> None: ...
    def norm(self) -> float: ...
    def scale(self, factor: float) -> None: ...
    def clip_on_device(self, threshold: float) -> bool:
        """Limits the gradients' norm without waiting for their GPU. On the host it does nothing, and returns False."""

class Roster:
    def __init__(self, params: Iterable[Any]) -> None: ...
    def matches(self, params: Iterable[Any]) -> bool: ...
    def load(self) -> Batch | None: ...

def optimizer_step(kernel: str, param: _Buffer, grad: _Buffer, state: Sequence[_Buffer], *hyper: float) -> None:
    """Updates param and state in place in one pass, whatever graphs they are in.

    ========  ============  ==============================================================================
    kernel    state         hyper
    ========  ============  ==============================================================================
    sgd                     lr
    momentum  v             lr, momentum
    nesterov  v             lr, momentum
    adagrad   h             lr, eps
    rmsprop   ms            lr, alpha, eps
    adam      m, v          alpha_t, beta1, beta2, eps, eta, weight_decay_rate
    ========  ============  ==============================================================================
    """

# Threads and instruction sets

def usable_cpus(root: str = "") -> int: ...
def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def instruction_sets() -> list[str]:
    """The kernel variants that this processor can run, best first."""

def get_instruction_set() -> str: ...
def set_instruction_set(name: str) -> None: ...
def load_blas(path: str) -> None: ...

# The framework's hot paths: see chainerx_cc/front.

def bind_framework(names: dict[str, Any]) -> None: ...
def apply(
    node_type: type, body: Any, parameters: Any, args: tuple[Any, ...], kwargs: dict[str, Any], node: Any, /
) -> Any: ...
def note(**values: Any) -> None:
    """Sets attributes on the node of the built-in function that is running."""

def pullback_of(node: Any) -> Pullback: ...
def encapsulate(pullback: Pullback) -> Any: ...

class VariableBackprop:
    def stop_at_targets(self) -> None: ...
    def add(self, node: Any, gradient: Any) -> None: ...
    def take(self, node: Any) -> Any: ...
    def run(self) -> dict[Any, Any]: ...

def watch_leaves(listener: Callable[[int], object], run: Callable[[], object]) -> None:
    """Calls ``run``. Its backward pass stores each leaf's gradient once that is complete, and gives the listener the
    ``id`` of the leaf: a core array, or a Variable of the Python graph. Nested and recorded passes tell it nothing."""

def variable_backprop(
    direct: bool, retain_grad: bool, wanted: Any, targets: Any, loss_scale: float | None
) -> VariableBackprop: ...

# Recording and replay: see chainer/graph_optimizations.

class Recorder:
    problem: str
    def add_externals(self, arrays: list[Any]) -> None: ...
    def add_seed(self, array: Any) -> None: ...
    def end_forward(self, outputs: list[Any]) -> None: ...
    def end_backward(self, gradients: list[Any]) -> None: ...
    def forget_arrays(self) -> None: ...
    def fail(self, problem: str) -> None: ...
    def reconcile(self, other: Recorder, numbers: list[float], others: list[float]) -> str: ...
    def label_with(self, label: Callable[[], int]) -> None: ...
    def has_attribute(self, value: float) -> bool: ...
    def compile(self) -> Replayer: ...

class State:
    key: bytes
    outline: bytes
    arrays: list[Any]
    objects: list[Any]
    floats: list[Any]
    held: list[Any]
    opaque: list[Any]

class Timeline:
    def spans(self) -> list[tuple[int, bool, str, int, int, int]]: ...

def timeline() -> Timeline: ...

class Run:
    def attach(self, segment: int, inputs: list[ndarray], outputs: tuple[Any, ...], rerun: Any) -> list[ndarray]: ...
    def backward(self, segment: int, seeds: list[ndarray]) -> list[ndarray | None]: ...
    def output(self, index: int, on_core: bool, requires_grad: bool | None) -> Any: ...
    def store_gradients(self, state: State, pairs: tuple[int, ...]) -> None: ...

class Replayer:
    def start(self, state: State, extras: list[Any], numbers: list[float], timeline: Timeline | None) -> Run: ...
    def apply(
        self, state: State, extras: list[Any], numbers: list[float], inputs: tuple[int, ...], rerun: Any
    ) -> Any: ...
    def step(
        self, state: State, extras: list[Any], numbers: list[float], pairs: tuple[int, ...], *form: Any
    ) -> Any: ...
    def run(self, indices: Sequence[int], arrays: list[Any]) -> list[ndarray]: ...
    def facts(self) -> dict[str, Any]: ...
    def sizes(self) -> tuple[int, int, int]:
        """The kernels, the passes that they are fused into, and the bytes kept for backward."""

class Describer:
    def describe(self, rules: dict[Any, Any], roots: object) -> State: ...

def describer(mentioned: set[str], ignored: set[str], inputs: dict[bytes, tuple[int, ...]]) -> Describer: ...
def are_leaves(state: State, indices: tuple[int, ...]) -> bool: ...
def export_array(array: ndarray) -> Any: ...
def observe(recorder: Recorder | None, function: Callable[[], Any]) -> Any: ...
