"""Methods that subclasses must not override."""

import functools
import warnings
from collections.abc import Callable
from typing import Any


def final(*args: Any, **kwargs: Any) -> Any:
    """Marks a method of a class that derives from ``enable_final()``.

    Overriding it raises TypeError. With ``@final(action=SomeWarning)`` it warns instead.
    """
    action = kwargs.pop("action", TypeError)
    if kwargs or len(args) > 1:
        raise TypeError("write @final or @final(action=...)")

    def mark(method: Callable[..., Any]) -> Callable[..., Any]:
        method._on_override = action  # type: ignore[attr-defined]
        return method

    return mark(*args) if args else mark


class _FinalChecker(type):
    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(name, bases, namespace, **kwargs)
        for attribute in namespace:
            inherited = next((vars(base)[attribute] for base in cls.__mro__[1:] if attribute in vars(base)), None)
            action = getattr(inherited, "_on_override", None)
            if not (isinstance(action, type) and issubclass(action, Exception)):
                continue
            if not issubclass(action, Warning):
                raise action(f"method {attribute!r} is final, but {name} overrides it")
            warnings.warn(f"Overriding method {attribute!r} in {name}, though it is final", action, stacklevel=2)


@functools.cache
def _metaclass(meta_bases: tuple[type, ...]) -> Any:
    return type("FinalChecker", (_FinalChecker, *meta_bases), {})


def enable_final(base: type | tuple[type, ...] = (), meta_base: type | tuple[type, ...] = ()) -> Any:
    """A base class under which ``final`` is enforced. Its bases are ``base``, and its metaclass's ``meta_base``."""
    bases, meta_bases = (tuple(b) if isinstance(b, tuple | list) else (b,) for b in (base, meta_base))
    return _metaclass(meta_bases)("FinalEnabled", bases, {"__slots__": (), "__module__": __name__})
