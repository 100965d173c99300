"""iDeep is retired. These names remain so that code which asks about it still runs."""

from collections.abc import Sequence
from typing import Any, NoReturn

from chainer.backends.base import Device


def is_ideep_available() -> bool:
    """Always False."""
    return False


def check_ideep_available() -> NoReturn:
    """Always raises RuntimeError."""
    raise RuntimeError('iDeep is not available: it is retired. Use "@numpy" or "native:0", which share fast kernels')


def should_use_ideep(level: str) -> bool:
    """Always False."""
    return False


def inputs_all_ready(inputs: Sequence[Any], supported_ndim: Any = (2, 4)) -> bool:
    """Always False, whatever ``supported_ndim`` is: iDeep is retired."""
    return False


class mdarray:
    """iDeep's array type, of which there are no instances."""

    def __init__(self, *args: Any) -> None:
        check_ideep_available()


class Intel64Device(Device):
    """iDeep's device. Making one raises RuntimeError."""

    def __init__(self) -> None:
        check_ideep_available()

    @staticmethod
    def from_array(array: Any) -> None:
        """Always None."""
