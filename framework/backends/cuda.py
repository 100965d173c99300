"""GPU helpers over CuPy. The module imports, and its CPU side works, without CuPy."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy

from chainer.backends._cupy import Device, Event, Stream, available, check_cuda_available, cupy, cupyx, ndarray
from chainer.backends.base import convert_each
from chainer.backends.cpu import array_to_cpu
from chainer.backends.gpu import GpuDevice, cupy_device
from chainer.configuration import should_use_cudnn, should_use_cudnn_tensor_core

__all__ = [
    "Device", "DummyDevice", "DummyDeviceType", "Event", "GpuDevice", "Stream", "available", "check_cuda_available",
    "clear_memo", "copy", "cudnn_enabled", "cupy", "cupyx", "elementwise", "fuse", "get_array_module", "get_device",
    "get_device_from_array", "get_device_from_id", "get_max_workspace_size", "memoize", "ndarray", "raw", "reduce",
    "set_max_workspace_size", "should_use_cudnn", "should_use_cudnn_tensor_core", "to_cpu", "to_gpu",
]  # fmt: skip

cudnn_enabled = False
_max_workspace_size = 0

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class DummyDeviceType:
    """Stands for the CPU where a CuPy device is expected, and does nothing."""

    id = -1

    def use(self) -> None:
        """Does nothing."""

    def synchronize(self) -> None:
        """Does nothing."""

    def __int__(self) -> int:
        return -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DummyDeviceType)

    def __hash__(self) -> int:
        return hash(self.id)


DummyDevice = DummyDeviceType()


def _is_index(value: Any) -> bool:
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool)


def get_device_from_id(device_id: int | None) -> Any:
    """CuPy's device with this number, or ``DummyDevice`` for None or a negative number.

    >>> with chainer.cuda.get_device_from_id(-1) as device:  # With 0, CuPy would use that GPU inside the block.
    ...     device.id
    -1
    """
    return DummyDevice if device_id is None or device_id < 0 else cupy_device(device_id)


def get_device_from_array(*arrays: Any) -> Any:
    """The device of the first CuPy array, or ``DummyDevice`` if there is none.

    >>> chainer.cuda.get_device_from_array(np.ones(2)).id
    -1
    """
    for array in arrays:
        if isinstance(array, ndarray):
            return array.device
    return DummyDevice


def get_device(*args: Any) -> Any:
    """Deprecated. The device of the first argument that is an id, a CuPy array or a CuPy device.

    >>> chainer.cuda.get_device_from_id(-1).id, chainer.cuda.get_device_from_array(np.ones(2)).id  # to write instead
    (-1, -1)
    """
    warnings.warn(
        "get_device is deprecated: use get_device_from_id or get_device_from_array", DeprecationWarning, stacklevel=2
    )
    for arg in args:
        if _is_index(arg):
            return get_device_from_id(arg)
        if isinstance(arg, ndarray):
            return arg.device
        if isinstance(arg, Device):
            return arg
    return DummyDevice


def _get_device_or_current(device: Any) -> Any:
    check_cuda_available()
    if device is None:
        return Device()
    if isinstance(device, GpuDevice):
        return device.device
    if isinstance(device, Device):
        return device
    if _is_index(device) and device >= 0:
        return cupy_device(device)
    raise ValueError(f"a GPU is given by None, an id of at least 0 or a CuPy device, not {device!r}")


def to_gpu(array: Any, device: Any = None, stream: Any = None) -> Any:
    """Returns an array, or a list or tuple of them, on the GPU ``device``: by default the current one.

    ``stream`` is deprecated: make the call inside ``with stream:``.

    >>> x = np.ones(2, np.float32)
    >>> if chainer.cuda.available:
    ...     x = chainer.cuda.to_gpu(x, device=0)
    >>> float(F.sum(x).array)
    2.0
    """
    if stream is not None:
        warnings.warn("stream is deprecated: call to_gpu inside `with stream:`", DeprecationWarning, stacklevel=2)
    # A negative id has always meant the current GPU here.
    unspecified = device is DummyDevice or (_is_index(device) and device < 0)
    target = GpuDevice(_get_device_or_current(None if unspecified else device))
    with target.create_context(), stream or DummyDevice:
        return target.send(array)


def to_cpu(array: Any, stream: Any = None) -> Any:
    """Returns an array, or a list or tuple of them, as NumPy arrays. ``stream`` is a CuPy stream on which to copy.

    >>> y = F.relu(np.array([-1.0, 2.0]))
    >>> chainer.cuda.to_cpu(y.array)  # A NumPy array is returned as it is.
    array([0., 2.])
    """
    with stream or DummyDevice:
        return convert_each(array, array_to_cpu)


def copy(array: Any, out: Any = None, out_device: Any = None, stream: Any = None) -> Any:
    """Copies a CuPy array into ``out``, or into a new array on ``out_device`` (by default its own).

    ``stream`` is a CuPy stream on which to copy.
    """
    check_cuda_available()
    if out is None:
        with array.device if out_device is None else _get_device_or_current(out_device):
            out = cupy.empty_like(array)
    with out.device, stream or DummyDevice:
        cupy.copyto(out, array)
    return out


def get_array_module(*args: Any) -> Any:
    """The same as ``chainer.backend.get_array_module``.

    >>> chainer.cuda.get_array_module(np.ones(2)) is np
    True
    """
    from chainer import backend

    return backend.get_array_module(*args)


def memoize(for_each_device: bool = False) -> _Decorator:
    """A decorator that caches results by argument, and with ``for_each_device`` also by the current GPU.

    Without CuPy it does nothing.
    """
    return cupy.memoize(for_each_device) if available else lambda function: function


def clear_memo() -> None:
    """Empties the caches of ``memoize``."""
    if available:
        cupy.clear_memo()


def fuse(*args: Any, **kwargs: Any) -> Any:
    """``cupy.fuse``. Without CuPy it leaves the function as it is."""
    if available:
        return cupy.fuse(*args, **kwargs)
    return args[0] if args and callable(args[0]) else lambda function: function


@functools.cache
def _kernel(kind: str, *args: Any, **kwargs: Any) -> Any:
    check_cuda_available()
    return getattr(cupy, kind)(*args, **kwargs)


def elementwise(in_params: str, out_params: str, operation: str, name: str, **kwargs: Any) -> Any:
    """A cached ``cupy.ElementwiseKernel``."""
    return _kernel("ElementwiseKernel", in_params, out_params, operation, name, **kwargs)


def reduce(
    in_params: str,
    out_params: str,
    map_expr: str,
    reduce_expr: str,
    post_map_expr: str,
    identity: Any,
    name: str,
    **kwargs: Any,
) -> Any:
    """A cached ``cupy.ReductionKernel``."""
    return _kernel(
        "ReductionKernel", in_params, out_params, map_expr, reduce_expr, post_map_expr, identity, name, **kwargs
    )


def raw(code: str, name: str, *args: Any, **kwargs: Any) -> Any:
    """A cached ``cupy.RawKernel``."""
    return _kernel("RawKernel", code, name, *args, **kwargs)


def get_max_workspace_size() -> int:
    """The value given to ``set_max_workspace_size``."""
    return _max_workspace_size


def set_max_workspace_size(size: int) -> None:
    """Records a limit for cuDNN's workspace. It changes nothing, since cuDNN is not used."""
    global _max_workspace_size
    _max_workspace_size = size
