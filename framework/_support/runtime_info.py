"""A description of the installation, for bug reports."""

import sys
from typing import IO

import numpy

import chainer
from chainer.backends import _cupy
from chainerx import _core


def _describe_cupy() -> str:
    if not _cupy.available:
        return "Not Available"
    try:
        return f"{_cupy.cupy.__version__} ({_cupy.device_count()} GPU)"
    except RuntimeError as error:
        return f"{_cupy.cupy.__version__} ({error})"


def _get_runtime_info() -> str:
    import platform

    facts = {
        "Platform": platform.platform(),
        "Chainer": chainer.__version__,
        "ChainerX": f"Available ({_core.get_instruction_set()} kernels, {_core.get_num_threads()} threads)",
        "NumPy": numpy.__version__,
        "CuPy": _describe_cupy(),
        "iDeep": "Not Available",
    }
    return "".join(f"{name}: {value}\n" for name, value in facts.items())


def print_runtime_info(out: IO[str] | None = None) -> None:
    """Prints the platform, the versions, and the kernels and threads in use, to ``out`` or standard output."""
    out = out or sys.stdout
    out.write(_get_runtime_info())
    if hasattr(out, "flush"):
        out.flush()
