"""What every device has in common."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn, Self


def convert_each(arrays: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts an array, or a list or tuple of them. None is kept, and a repeated array is converted once."""
    if not isinstance(arrays, list | tuple):
        return None if arrays is None else convert(arrays)
    distinct = {id(array): array for array in arrays}
    converted = {key: None if array is None else convert(array) for key, array in distinct.items()}
    results = [converted[id(array)] for array in arrays]
    return results if isinstance(arrays, list) else tuple(results)


class Device:
    """A place where arrays live, together with the module that computes on them."""

    _known_from_arrays_ = False  # Only the built-in devices can be told from an array alone.

    def _missing(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} must define {name}")

    @property
    def xp(self) -> Any:
        """The array module: numpy, cupy or chainerx."""
        self._missing("xp")

    @property
    def name(self) -> str:
        """The string that ``get_device`` turns back into this device."""
        self._missing("name")

    @property
    def supported_array_types(self) -> tuple[type, ...]:
        """The types of this device's arrays."""
        self._missing("supported_array_types")

    def is_array_supported(self, array: Any) -> bool:
        """Whether the array is on this device."""
        return isinstance(array, self.supported_array_types)

    def send_array(self, array: Any) -> Any:
        """Returns one array on this device, sharing its memory where that is possible."""
        self._missing("send_array")

    def send(self, arrays: Any) -> Any:
        """Returns an array, or a list or tuple of them, on this device. None is kept."""
        return convert_each(arrays, self.send_array)

    def create_context(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which new arrays are made on this device."""
        return contextlib.nullcontext()

    def use(self) -> None:
        """Makes this the thread's current device."""

    def __eq__(self, other: object) -> bool:
        self._missing("__eq__")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>" if type(self).name is not Device.name else super().__repr__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __enter__(self) -> None:
        raise RuntimeError("a Device is not a context manager: write `with chainer.using_device(device):`")

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        pass
