"""Gives a class back a method, even a class that is written in C."""

import gc
from collections.abc import Callable


def set_method(cls: type, name: str, method: Callable[..., object]) -> None:
    try:
        setattr(cls, name, method)
    except TypeError:
        import ctypes

        gc.get_referents(vars(cls))[0][name] = method  # The dictionary behind the read-only view.
        ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(cls)
