"""The ``cuda`` backend. CuPy supplies its memory, compiles its kernels and runs its matrix products.

The core calls ``load`` when a cuda device is first asked for. Importing this module does not import CuPy.
"""

from typing import TYPE_CHECKING, Any

from chainerx._core import BackendError

if TYPE_CHECKING:
    from chainerx.cuda._driver import Driver

_NO_DEVICE = 100  # cudaErrorNoDevice


def describe_import_error(error: Exception) -> str:
    """Says why importing CuPy failed."""
    if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
        return 'CuPy is not installed (pip install ".[cuda12]" or ".[cuda13]", to match the driver)'
    return f"CuPy is installed but cannot be imported ({type(error).__name__}: {error})"


def count_devices(cupy: Any) -> tuple[int, str]:
    """The number of GPUs, and what is missing if that is 0."""
    try:
        count = int(cupy.cuda.runtime.getDeviceCount())
    except RuntimeError as error:
        if getattr(error, "status", None) != _NO_DEVICE:
            return 0, f"the NVIDIA driver is missing or too old for this CuPy ({error})"
        count = 0
    return count, "" if count else "the driver found no GPU"


def load() -> "Driver":
    """The object that does the backend's work. BackendError says whether CuPy, the driver or a GPU is missing."""
    try:
        import cupy
    except Exception as error:  # a broken installation raises more than ImportError
        count, problem = 0, describe_import_error(error)
    else:
        count, problem = count_devices(cupy)
    if not count:
        raise BackendError(f"the cuda backend cannot be used: {problem}")

    from chainerx.cuda._driver import Driver

    return Driver(count)
