"""The ``repr`` of links and optimizers. A debugger may ask for it while the object is half made."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return len(value) <= 8 and all(map(_is_plain, value))
    return isinstance(value, int | float | numpy.number) or (isinstance(value, str) and len(value) <= 40)


def _settings(link: Any) -> Iterator[str]:
    """The ``printable_specs``, or else the constructor's arguments that the link keeps; those at a default are left."""
    parameters = inspect.signature(type(link).__init__).parameters
    kept = {name: vars(link)[name] for name in parameters if _is_plain(vars(link).get(name))}
    with contextlib.suppress(AttributeError):
        kept = dict(link.printable_specs) or kept
    for name, value in kept.items():
        default = parameters[name].default if name in parameters else None
        is_default = _is_plain(value) and _is_plain(default) and value in (default, (default,) * 2, (default,) * 3)
        if value is not None and not is_default:
            yield f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}"


def _parameter(param: Any) -> str:
    if not getattr(param, "is_initialized", True):
        text = "lazy"
    else:
        text = str(param.shape) + ("" if param.dtype == numpy.float32 else f" {param.dtype}")
    return text if getattr(param, "requires_grad", True) else f"{text} frozen"


def of_link(link: Any) -> str:
    """The link's settings, the shapes of its own parameters, and a line for each link inside."""
    attributes, name = vars(link), type(link).__name__
    if not link._constructed_:
        return f"<{name}, before Link.__init__>"
    text = f"{name}({', '.join(_settings(link))})"
    params = {key: attributes[key] for key in sorted(link._params) if hasattr(attributes.get(key), "requires_grad")}
    if params:
        text += f" [{', '.join(f'{key}: {_parameter(param)}' for key, param in params.items())}]"
    with contextlib.suppress(AttributeError):
        text += "".join(f"\n{key}: {member}" for key, member in link._printable_members_(repr)).replace("\n", "\n  ")
    return text


def of_optimizer(optimizer: Any) -> str:
    """The hyperparameters and, after ``setup``, the target, the count of updates and the hooks."""
    hyperparam = vars(optimizer).get("hyperparam")
    values = hyperparam.get_dict() if hasattr(hyperparam, "get_dict") else {}
    text = f"{type(optimizer).__name__}({', '.join(f'{name}={value}' for name, value in values.items())})"
    if optimizer.target is None:
        return text
    state = f"target: {type(optimizer.target).__name__}, t: {optimizer.t}"
    hooks = [] if optimizer._hooks_ is None else list(optimizer._hooks_._entries)
    return f"{text} [{state}{', hooks: ' * bool(hooks)}{' '.join(hooks)}]"
