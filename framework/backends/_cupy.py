"""CuPy if it is installed, and stand-ins for its types if it is not."""

import functools
from typing import Any

from chainerx.cuda import count_devices, describe_import_error


class _Absent:
    """Takes the place of a module that could not be imported. Using it says why."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"cupy.{name} is not available: {_import_problem}")


class _Placeholder:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        check_cuda_available()


cupy: Any
cupyx: Any
try:
    import cupy  # type: ignore[no-redef]
    import cupyx  # type: ignore[no-redef]
except Exception as error:  # a broken installation raises more than ImportError
    _import_problem = describe_import_error(error)
    cupy = cupyx = _Absent()
else:
    _import_problem = ""

available = not _import_problem


def _cupy_type(path: str) -> Any:
    if available:
        return functools.reduce(getattr, path.split("."), cupy)
    attributes = {"__module__": "chainer.backends.cuda", "__doc__": f"Stands in for ``cupy.{path}`` without CuPy."}
    return type(path.rpartition(".")[2], (_Placeholder,), attributes)


ndarray = _cupy_type("ndarray")
Device = _cupy_type("cuda.Device")
Event = _cupy_type("cuda.Event")
Stream = _cupy_type("cuda.Stream")


@functools.cache
def device_count() -> int:
    """The number of GPUs. If there is none to use, RuntimeError says what is missing."""
    count, problem = count_devices(cupy) if available else (0, _import_problem)
    if not count:
        raise RuntimeError(f"CUDA environment is not correctly set up: {problem}")
    return count


def check_cuda_available() -> None:
    """Raises RuntimeError, saying whether CuPy, the driver or a GPU is missing, unless all are there."""
    device_count()
