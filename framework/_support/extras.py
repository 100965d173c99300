"""Packages that only some features need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports a module, or raises an ImportError that says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f'this needs {module}: in the Rechain folder, run pip install ".[{extra}]"') from error
