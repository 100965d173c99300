"""Finds the OpenBLAS that the core multiplies matrices with."""

import importlib.util
from pathlib import Path

from chainerx import _core


def library_path() -> Path:
    # Importing scipy_openblas32 would load the library globally, and SciPy would then bind to our one-thread copy.
    spec = importlib.util.find_spec("scipy_openblas32")
    if spec is not None and spec.origin is not None:
        for path in sorted(Path(spec.origin).parent.glob("lib/libscipy_openblas*")):
            return path
    raise ImportError("chainerx needs the scipy-openblas32 package: pip install scipy-openblas32")


def load() -> None:
    _core.load_blas(str(library_path()))
