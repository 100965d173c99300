"""Has the TypeError for wrong arguments name the routine, what it takes and what it was given."""

import functools
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

_PLAINER = {
    r"^self(: [^,]*)?(, )?": "",
    r"\b(typing|collections\.abc|chainerx\._core|chainerx)\.": "",
    r"SupportsFloat( \| SupportsIndex)?": "float",
    r"SupportsInt( \| SupportsIndex)?": "int",
    r"bool \| int \| float \| numpy.generic": "float",
    r"\barg\d+: |: (object|Any)\b": "",
}
_CALLS_BACK = ("check_backward", "check_double_backward", "fromfunction", "fromiter", "trace")


def _type_name(value: object) -> str:
    package = str(type(value).__module__).partition(".")[0]
    return "None" if value is None else f"{package}.{type(value).__name__}".removeprefix("builtins.")


def _kind(value: object) -> str:
    if isinstance(value, list | tuple) and value:
        return f"{type(value).__name__} of {' and '.join(list(dict.fromkeys(map(_type_name, value)))[:3])}"
    if type(value) is int and value.bit_length() > 31:
        return f"int of {value.bit_length()} bits"
    return _type_name(value)


def _takes(parameters: str) -> str:
    for pattern, plainer in _PLAINER.items():
        parameters = re.sub(pattern, plainer, parameters)
    if len(parameters) > 100:
        parameters = re.sub(r"(: [^=,]+)? = ", "=", parameters)
    return f"({parameters})"


def _message(name: str, overloads: Iterable[str], args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    given = ", ".join([*map(_kind, args), *(f"{key}={_kind(value)}" for key, value in kwargs.items())])
    return f"{name} takes {' or '.join(map(_takes, overloads))}, but was given ({textwrap.shorten(given, 160)})"


def _with_cause(text: str, error: Exception) -> str:
    return f"{text}: {textwrap.shorten(str(error), 120, placeholder='...')}"


def explain(
    name: str, function: object, error: TypeError, args: Sequence[object], kwargs: Mapping[str, object] | None
) -> str | None:
    """What bindings/wrong_calls.cc says in place of an error from the extension, or None to leave that."""
    owner, _, member = name.rpartition(".")
    is_refusal = re.match(r"\w*\(\): incompatible (function|constructor) arguments", str(error))
    is_public = member[0] != "_" and (owner or vars(sys.modules["chainerx"]).get(name) is function)
    if not (is_refusal or is_public):
        return None
    overloads = re.findall(r"^(?:\d+\. )?\w*\((.*)\) -> ", function.__doc__ or "", re.MULTILINE)
    if owner and args and type(args[0]).__name__ == owner and type(args[0]).__module__.startswith("chainerx"):
        args = args[1:]
    elif owner:
        return f"chainerx.{name} needs a chainerx.{owner}, but was given {_kind(args[0]) if args else 'none'}"
    text = _message(f"chainerx.{name.removesuffix('.__init__')}", overloads, args, kwargs or {})
    if not is_refusal:
        return _with_cause(text, error)
    return f"{text}; chainerx.asarray converts a NumPy array" if "numpy.ndarray" in text else text


def explained(function: Callable[..., Any], owner: str, name: str) -> Callable[..., Any]:
    """The same for a routine written in Python, which is ``name`` in the module or the class ``owner``."""

    def routine(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (TypeError, AttributeError) as error:
            is_foreign = isinstance(error, AttributeError) and not any(error.obj is each for each in args)
            if is_foreign or str(error).startswith((f"{name}:", f"{name}()")):
                raise
            start = owner == "chainerx.ndarray"
            parameters = ", ".join(map(str, list(inspect.signature(function).parameters.values())[start:]))
            text = _message(f"{owner}.{name}", [parameters], args[start:], kwargs)
            is_inner = str(error).startswith("chainerx.") and ", but was given (" in str(error)
            raise TypeError(text if is_inner else _with_cause(text, error)) from None

    routine.__code__ = routine.__code__.replace(co_name=name)  # For tracebacks, and the errors of traces.
    return functools.update_wrapper(routine, function)


def explain_routines(namespace: dict[str, Any]) -> None:
    """Puts ``explained`` around a module's public routines, except those whose errors may be a user's function's."""
    module = namespace["__name__"]
    for name, function in list(namespace.items()):
        is_own = inspect.isfunction(function) and function.__module__.startswith(module)
        if is_own and name[0] != "_" and name not in _CALLS_BACK:
            namespace[name] = explained(function, module, name)
            namespace[name].__module__ = module  # Pickles find a function by its module and name.
