"""The public elementwise functions: the documented rows of the core's table. ``make format`` writes their stub."""

from chainerx import _core

__all__ = [name for _, name, *_, doc in _core.elementwise_rows() if doc]
globals().update({name: getattr(_core, name) for name in __all__})
