"""Decorators that turn one test class into several, and can be stacked."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class _Case(NamedTuple):
    klass: type
    module_name: str
    class_name: str


class _ParameterizedTestCaseBundle:
    """What is left under a decorated class's name: the list of the classes that replace it in its module."""

    def __init__(self, cases: list[_Case], written_name: str) -> None:
        self.cases = cases
        self.written_name = written_name


def classes_of(target: Any) -> list[Any]:
    """The classes of a bundle, or else the class or function itself."""
    return [case.klass for case in target.cases] if isinstance(target, _ParameterizedTestCaseBundle) else [target]


def find_tests(klass: type) -> dict[str, Any]:
    """A class's test methods by name, inherited ones included."""
    members = {name: getattr(klass, name) for name in dir(klass) if name.startswith("test_")}
    return {name: member for name, member in members.items() if callable(member)}


def expand(variants: Callable[[type], Iterable[tuple[str, dict[str, Any]]]]) -> Callable[[Any], Any]:
    """A decorator that replaces each class by a subclass for every ``(name, members)`` in ``variants(class)``."""

    def decorate(target: Any) -> _ParameterizedTestCaseBundle:
        if isinstance(target, _ParameterizedTestCaseBundle):
            for _, module_name, class_name in target.cases:
                vars(sys.modules[module_name]).pop(class_name, None)
        written_name = target.written_name if isinstance(target, _ParameterizedTestCaseBundle) else target.__name__
        cases = []
        for base in classes_of(target):
            for name, members in variants(base):
                klass = type(base)(name, (base,), {"__module__": base.__module__, **members})
                # The name of the class that was written is about to be bound to the bundle.
                key = f"{name}_rest" if name == written_name else name
                setattr(sys.modules[base.__module__], key, klass)
                cases.append(_Case(klass, base.__module__, key))
        return _ParameterizedTestCaseBundle(cases, written_name)

    return decorate
