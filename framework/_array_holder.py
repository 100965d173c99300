"""The part of Variable that holds an array and answers for it."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy

import chainerx
from chainer import _numpy_protocols, backend
from chainer.backend import ChainerxDevice, CpuDevice, Device

_Core = chainerx.ndarray

# While static_graph records, it sees the NumPy and CuPy arrays that Variables give out.
array_watchers: list[Callable[[Any], Any]] = []


class ArrayHolder:
    """A NumPy, CuPy or core array, or for the time being none."""

    # `_data` is a list of one array, which shallow copies share. A core array there is connected to its graph.
    __slots__ = ("__dict__", "__weakref__", "_data")
    _data: list[Any]

    __array_priority__ = 200
    __hash__ = None  # type: ignore[assignment]

    _initial_device: Device = CpuDevice()  # The device while there is no array.
    _detached_: Any = (None, None)  # A core array, and the view of it that `array` gives.

    @property
    def array(self) -> Any:
        """The values, outside any graph. Writing to them changes the Variable."""
        array = self._data[0]
        if type(array) is not _Core:
            return array_watchers[-1](array) if array_watchers else array
        if self._detached_[0] is not array:
            self._detached_ = (array, array.as_grad_stopped())
        return self._detached_[1]

    @array.setter
    def array(self, array: Any) -> None:
        if type(array) is _Core and array is self._detached_[1] and self._data[0] is self._detached_[0]:
            return  # After `v.array += 1`.
        # Arithmetic on a NumPy array of no axes gives a scalar.
        self._replace_array_(numpy.asarray(array) if isinstance(array, numpy.generic) else array)

    data = array

    if TYPE_CHECKING:

        def _replace_array_(self, array: Any) -> None: ...

    @property
    def raw_array(self) -> Any:
        """The same as ``array``, since all arrays have the standard layout."""
        return self.array

    @property
    def chx_array(self) -> chainerx.ndarray | None:
        """A view of the core array that is connected to its graph."""
        if not self._has_chainerx_array:
            raise ValueError("chx_array needs a Variable that holds a chainerx array")
        return None if self._data[0] is None else self._data[0].view()

    @property
    def _has_chainerx_array(self) -> bool:
        array = self._data[0]
        return type(array) is _Core or (array is None and isinstance(self._initial_device, ChainerxDevice))

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape."""
        return self._data[0].shape

    @property
    def ndim(self) -> int:
        """The array's number of axes."""
        return self._data[0].ndim

    @property
    def size(self) -> int:
        """The array's number of items."""
        return self._data[0].size

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The array's dtype."""
        return self._data[0].dtype

    @property
    def device(self) -> Device:
        """Where the array is, or will be made."""
        array, given = self._data[0], self._initial_device
        if array is None or (not given._known_from_arrays_ and given.is_array_supported(array)):
            return given
        return backend.get_device_from_array(array)

    @property
    def xp(self) -> Any:
        """The array's module: numpy, cupy or chainerx."""
        return self.device.xp

    @property
    def layout(self) -> None:
        """Always None: arrays have the standard layout."""

    def as_layout(self, layout: object) -> Self:
        """The Variable itself, since layouts change nothing."""
        return self

    def item(self) -> Any:
        """The one item, as a Python number."""
        return self.array.item()

    def __len__(self) -> int:
        return len(self._data[0])

    def __float__(self) -> float:
        _numpy_protocols.check_scalar(self, sys._getframe(1))
        return float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        caller = sys._getframe(1)
        if dtype is None and _numpy_protocols.is_numpy_reduction(caller):
            return _numpy_protocols.as_objects(self)
        array = CpuDevice().send(self.array)
        if array_watchers:
            array.any()  # A watcher does not see numpy.asarray.
        if copy:
            return numpy.array(array, dtype)
        return _numpy_protocols.converted(self, numpy.asarray(array, dtype), caller)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _numpy_protocols.ufunc_result(self, result, context)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, ArrayHolder | numpy.ndarray) for kind in types):
            return NotImplemented
        return _numpy_protocols.call_function(function, args, kwargs, sys._getframe(1))

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __bool__(self) -> NoReturn:
        raise TypeError("a Variable has no truth value: test its array, or compare it with `is None`")

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise TypeError("Variables cannot be compared: compare their arrays")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison
