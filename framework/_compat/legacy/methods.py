"""Gives a class back a method, even a class that is written in C."""

from collections.abc import Callable

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def set_method(cls: type, name: str, method: Callable[..., object]) -> None:
    if not cls.__flags__ & _IMMUTABLE:
        setattr(cls, name, method)
        return
    import ctypes

    # With the flag lifted, Python itself updates the class's slots, caches and subclasses.
    flags = ctypes.c_ulong.from_address(id(cls) + object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p))
    if flags.value != cls.__flags__:
        raise RuntimeError(f"chainer.legacy cannot restore {cls.__name__}.{name} in this build of Python")
    flags.value &= ~_IMMUTABLE
    try:
        setattr(cls, name, method)
    finally:
        flags.value |= _IMMUTABLE
