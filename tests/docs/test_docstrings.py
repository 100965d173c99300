"""Every public module, function, class, method and property has a docstring."""

import importlib
import inspect
import pkgutil

import pytest


def is_ours(value):
    return str(getattr(value, "__module__", None)).startswith(("chainer", "onnx_chainer"))


def public_modules(name):
    module = importlib.import_module(name)
    yield module
    for child in pkgutil.iter_modules(vars(module).get("__path__", [])):
        if not child.name.startswith("_"):
            yield from public_modules(f"{name}.{child.name}")


def public_objects(module):
    """What a package exports or a module defines, and the methods and properties of those that are classes."""
    yield module.__name__, module
    for name, value in list(vars(module).items()):
        if "__all__" in vars(module):
            exported = name in module.__all__
        else:
            exported = "__path__" in vars(module) or getattr(value, "__module__", None) == module.__name__
        if name.startswith("_") or not (exported and is_ours(value)):
            continue
        if inspect.isroutine(value) or inspect.isclass(value):
            yield f"{value.__module__}.{name}", value
        for base in filter(is_ours, value.__mro__) if inspect.isclass(value) else []:
            for key, member in vars(base).items():
                # Test runners show a docstring in place of a test's name.
                if not key.startswith(("_", "test_")) and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{base.__module__}.{base.__name__}.{key}", getattr(base, key)


def is_documented(value):
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)  # Only methods inherit theirs.
    if text and text.startswith(f"{getattr(value, '__name__', None)}("):
        text = text.partition("\n")[2]  # The extension puts the signature first.
    return bool(text and text.strip())


@pytest.mark.parametrize("package", ["chainer", "chainerx", "chainermn", "onnx_chainer"])
def test_public_names_have_docstrings(package):
    objects = {name: value for module in public_modules(package) for name, value in public_objects(module)}
    assert len(objects) > (5 if package == "onnx_chainer" else 50)
    missing = sorted(name for name, value in objects.items() if not is_documented(value))
    assert not missing, "\n".join(missing)
