"""An array that wraps one of NumPy's, and keeps it from the host."""

import ctypes
import functools
import math
import operator

import numpy

from cupy import cuda, machine
from cupy.machine import noted


class ndarray:
    __hash__ = None

    @noted("ndarray", is_method=True)
    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        memptr = memptr or cuda.alloc(math.prod(shape) * numpy.dtype(dtype).itemsize)
        self._memory = memory = memptr.mem
        # The largest size there can be, so that ctypes makes one type for all; NumPy checks the slice's bounds.
        whole = (ctypes.c_char * 2**40).from_address(machine.untagged(memory.ptr) or 1)
        self._host = numpy.ndarray(shape, dtype, memoryview(whole)[: memory.size], memptr.ptr - memory.ptr, strides)

    @property
    def data(self):
        offset = self._host.ctypes.data - machine.untagged(self._memory.ptr) if self.size else 0
        return cuda.MemoryPointer(self._memory, offset)

    @property
    def device(self):
        return cuda.Device(self._memory.device_id)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__ | {"data": (self.data.ptr, False)}

    @property
    def T(self):
        return self.transpose()

    @noted("ndarray.get", is_method=True)
    def get(self, stream=None, order="C", out=None):
        machine.events["to_host"] += 1
        machine.catch_up()
        if out is None:
            return self._host.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._host
        return out

    @noted("ndarray.copy", is_method=True)
    def copy(self, order="C"):
        """On the current device, wherever the array is."""
        machine.catch_up()
        machine.count_launch("copy")
        return _wrapped(self._host.copy(order), [])

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return compute(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return noted(function.__name__)(functools.partial(compute, function))(*args, **kwargs)

    def __dlpack__(self, *, stream=None, **options):
        if stream not in (None, -1):
            cuda.get_current_stream().record()  # Of the current device, wherever the array is.
        return self

    def __dlpack_device__(self):
        return 2, self._memory.device_id

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return compute(operator.getitem, self, _index(key))

    def __setitem__(self, key, value):
        compute(operator.setitem, self, _index(key), value)

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __reduce__(self):
        return uploaded, (self.get(),)


def _index(key):
    """An index may hold NumPy arrays; the ellipsis makes an integer give a view."""
    items = [uploaded(i) if isinstance(i, numpy.ndarray) else i for i in (key if isinstance(key, tuple) else (key,))]
    if any(isinstance(i, ndarray) and i.dtype == bool for i in items):
        machine.events["wait"] += 1
    return tuple(items) if any(i is ... for i in items) else (*items, ...)


def uploaded(host):
    if host.dtype.kind not in "biufc" and host.dtype.name != "bfloat16":
        raise TypeError(f"Unsupported dtype {host.dtype}")
    source = numpy.require(host, requirements="C")
    array = _wrapped(numpy.empty_like(source), [])
    cuda.copy_from_host(array._host.ctypes.data, source.ctypes.data, source.nbytes)
    machine.keep(source)  # CuPy holds the array, which need not hold its memory.
    return array


def check_overlaps(target, sources):
    """CuPy copies a source that overlaps the target, but looks only at those whose memory begins at the same place."""
    for source in sources:
        same_items = source.__cuda_array_interface__ == target.__cuda_array_interface__
        if source._memory.ptr != target._memory.ptr and not same_items:
            assert not numpy.shares_memory(source._host, target._host), "a kernel reads what it is writing"


def _unwrapped(value, sources):
    if isinstance(value, ndarray):
        sources.append(value)
        return value._host
    if isinstance(value, numpy.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    return type(value)(_unwrapped(item, sources) for item in value) if type(value) in (list, tuple) else value


def _wrapped(value, sources):
    if isinstance(value, list | tuple):
        return (
            [_wrapped(item, sources) for item in value]
            if isinstance(value, list)
            else tuple(_wrapped([*value], sources))
        )
    if not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    array = object.__new__(ndarray)
    array._host = value = numpy.asarray(value)
    for source in sources:
        if value is source._host:
            return source
        if value.base is not None and numpy.may_share_memory(value, source._host):
            array._memory = source._memory
            return array
    if not value.flags.c_contiguous and not value.flags.f_contiguous:
        array._host = value.copy()
    array._memory = cuda.Memory(array._host)
    return array


def compute(function, *args, **kwargs):
    """Calls a NumPy function on device arrays. Unless it only makes a view, they must be on the current device."""
    machine.catch_up()
    sources = []
    with numpy.errstate(all="ignore"):
        result = function(*_unwrapped(args, sources), **{k: _unwrapped(v, sources) for k, v in kwargs.items()})
    result = _wrapped(result, sources)
    name = getattr(function, "__name__", "")
    target = args[0] if name.startswith("__i") or name in ("setitem", "fill") else kwargs.get("out")
    is_view = isinstance(result, ndarray) and len(sources) == 1 and result._memory is sources[0]._memory
    if is_view and target is None:
        return result
    machine.count_launch(name)
    if isinstance(target, ndarray):
        check_overlaps(target, sources)
    if any(source._memory.device_id != machine.thread.device for source in sources):
        raise ValueError("The device where the array resides is different from the current device")
    return result


def _operator(name):
    def method(self, *others):
        if not all(isinstance(other, ndarray | numpy.ndarray) or numpy.isscalar(other) for other in others):
            return NotImplemented
        return compute(getattr(numpy.ndarray, name), self, *others)

    return method


def _method(name):
    return noted(f"ndarray.{name}", is_method=True)(lambda *a, **k: compute(getattr(numpy.ndarray, name), *a, **k))


def _min(self, axis=None, out=None, keepdims=False):
    if out is not None:  # as in CuPy 14.2
        raise TypeError("min mishandles out=")
    return compute(numpy.ndarray.min, self, axis, keepdims=keepdims)


def _host_method(name):
    return lambda self, *args: getattr(self.get(), name)(*args)


def _attach():
    for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes", "flags"):
        setattr(ndarray, name, property(operator.attrgetter(f"_host.{name}")))
    for name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
        for form in ("", "r", "i"):
            setattr(ndarray, f"__{form}{name}__", _operator(f"__{form}{name}__"))
    for name in ("neg", "pos", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"):
        setattr(ndarray, f"__{name}__", _operator(f"__{name}__"))
    methods = """all any argmax argmin astype clip cumsum dot fill flatten max mean prod ravel repeat reshape
        squeeze std sum swapaxes take transpose var view"""
    for name in methods.split():
        setattr(ndarray, name, _method(name))
    ndarray.min = noted("ndarray.min", is_method=True)(_min)
    for name in ("item", "tolist", "__float__", "__int__", "__bool__", "__repr__", "__format__"):
        setattr(ndarray, name, _host_method(name))


_attach()
