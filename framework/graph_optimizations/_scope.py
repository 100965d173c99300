"""Decides what a static function can reach. ``chainerx_cc/front/state.cc`` walks that before each call.

Containers, links and closures count whole. Of globals, classes and plain objects, only the attributes that the user's
code mentions count, since the rest may be anything: a dataset, or an optimizer that changes in every step.
"""

import argparse
import collections
import datetime
import enum
import functools
import gc
import inspect
import numbers
import pathlib
import re
import site
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy

import chainerx
from chainer import backend
from chainer.configuration import GlobalConfig, LocalConfig
from chainer.graph_optimizations._bytecode import codes_in, imports_in, words_in
from chainer.initializer import Initializer
from chainer.link import Link
from chainer.variable import Variable
from chainerx import _core

# How the walker treats an object.
IGNORED, BY_IDENTITY, BY_HASH, OPAQUE, WHOLE, MENTIONED, LINK, ITEMS, SET, VARIABLE, ARRAY = range(11)


class Rule(NamedTuple):
    treatment: int
    names: tuple[str, ...] = ()  # Attributes outside __dict__; for a function or a module, globals.
    shared: tuple[str, ...] = ()  # Attributes of the class.


class Unseen:
    """The base of classes whose instances are no part of the state."""


_OURS = ("chainer", "chainerx", "chainermn", "onnx_chainer")
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_INSTALLED += (*site.getsitepackages(), site.getusersitepackages())
_ARRAY_LIBRARIES = ("numpy", "scipy", "cupy", "cupyx", "cupy_backends")  # Wherever they lie.
_VALUES = (
    numpy.number, numpy.bool_, chainerx.bfloat16, numbers.Number, str, bytes, range, enum.Enum, pathlib.PurePath,
    datetime.date, datetime.timedelta, re.Pattern, types.EllipsisType,
)  # fmt: skip
_FIXED = (
    numpy.dtype, backend.Device, chainerx.Device, chainerx.Context, Initializer, GlobalConfig, LocalConfig,
    types.ModuleType,
)  # fmt: skip
_INERT_MODULES = ("_thread", "logging", "typing", "pybind11_builtins")
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinFunctionType: ("__self__", "__name__"),
    types.MethodWrapperType: ("__self__", "__name__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
_CONTAINERS = (list, tuple, dict)
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
# No function is given one of these, so only the user's code and their own methods read their attributes.
_MACHINERY = ("chainer.optimizer", "chainer.training", "chainer.iterators", "chainer.dataset", "chainermn")
_COMPUTED_NAMES = frozenset(["getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"])
_NOT_IN_A_CALL = frozenset(
    f"__{name}__"
    for name in [
        "init",
        "post_init",
        "init_subclass",
        "repr",
        "str",
        "del",
        "getstate",
        "setstate",
        "reduce",
        "deepcopy",
        "annotate",
        "annotate_func",
    ]
)


def is_ours(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _OURS


def slots_of(cls: type) -> tuple[str, ...]:
    own = (vars(base) for base in cls.__mro__ if "__slots__" in vars(base))
    return tuple(name for names in own for name, value in names.items() if type(value) is types.MemberDescriptorType)


class Scope(dict[object, Rule]):
    """The rule for each type, module and address of code that a manager's calls have reached."""

    def __init__(self) -> None:
        self.mentioned: set[str] = set()
        self.ignored = {"schedule_manager", "_detached_"}
        self.inputs: dict[bytes, tuple[int, ...]] = {}  # For an outline of the state, the floats that keep changing.
        self._read: set[str] = set()  # Those that are mentioned outside tallies.
        self._own_packages: set[str] = {"__main__"}
        self._further: tuple[object, ...] = ()  # What no name leads to, such as a method that only super() finds.
        self._codes: dict[int, types.CodeType] = {}  # Of the functions that have been met, and those nested in them.
        self._imports: set[str] = set()  # The modules that import statements in that code may mean.
        self._is_settled = True
        self._lock = threading.RLock()
        self._describe = _core.describer(self.mentioned, self.ignored, self.inputs).describe

    def describe(self, roots: tuple[object, ...]) -> _core.State:
        return self._describe(self, (roots, self._further))

    def describe_fully(self, roots: tuple[object, ...]) -> _core.State:
        """Code that a walk meets mentions more attributes, which may lead to more code."""
        with self._lock:
            while True:
                for name in sorted(self._imports.intersection(sys.modules)):
                    self._imports.remove(name)
                    if self._is_users(name):
                        self._reach(sys.modules[name])
                while not self._is_settled:
                    self._is_settled = True
                    self.update({subject: self._rule(subject) for subject in list(self) if type(subject) is not int})
                state = self.describe(roots)
                if self._is_settled:
                    return state

    def claim(self, function: object) -> None:
        """Counts the function's package as the user's code, even if it is installed."""
        module = getattr(function, "__module__", None) or ""
        if isinstance(function, types.FunctionType) and not is_ours(module):
            self._own_packages.add(module.partition(".")[0])

    def _reach(self, value: object) -> None:
        if all(value is not other for other in self._further):
            self._further += (value,)
            self._is_settled = False

    def learn_calls(self, calls: Iterable[tuple[types.CodeType, dict[str, Any]]]) -> bool:
        """Takes the code that a call has run, with its globals. True if some of the user's was not yet described."""
        with self._lock:
            missed = [(code, namespace) for code, namespace in calls if self._is_missed(code, namespace)]
            holders = gc.get_referrers(*(code for code, _ in missed)) if missed else []
            for code, namespace in missed:
                found = [f for f in holders if isinstance(f, types.FunctionType) and f.__code__ is code]
                # Where it is unknown which closure ran, the globals can still be described.
                cells = tuple(types.CellType() for _ in code.co_freevars)
                self._reach(found[0] if len(found) == 1 else types.FunctionType(code, namespace, closure=cells))
                self._codes[id(code)] = code
            return bool(missed)

    def _is_missed(self, code: types.CodeType, namespace: dict[str, Any]) -> bool:
        module = namespace.get("__name__")
        is_function = code.co_flags & inspect.CO_NEWLOCALS
        return bool(id(code) not in self._codes and is_function and module in sys.modules and self._is_users(module))

    def _is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package in self._own_packages or is_ours(module):
            return package in self._own_packages
        path = getattr(sys.modules.get(package), "__file__", None)
        is_installed = path.startswith(_INSTALLED) if path else package in sys.stdlib_module_names
        return not (is_installed or package in _ARRAY_LIBRARIES)

    def learn_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        with self._lock:
            self._codes.update({id(part): part for part in codes_in(code)})
            if not self._is_users(function.__globals__.get("__name__")):
                is_fixed = not code.co_freevars or hasattr(function, "spec") or hasattr(function, "is_static_code")
                self[id(code)] = Rule(BY_IDENTITY if is_fixed else WHOLE)
                return
            words = list(words_in(code))
            self.mentioned.update(word for word, _, _ in words)
            if "name" in self.mentioned:
                self.mentioned.add("_name_")  # Where a Variable keeps it.
            self._read.update(word for word, _, is_tally in words if not is_tally)
            self._imports.update(imports_in(code, function.__globals__.get("__package__") or ""))
            used = [word for word, is_global, is_tally in words if is_global and not is_tally]
            self[id(code)] = Rule(MENTIONED, tuple(dict.fromkeys(used)))
            self._is_settled = False

    def __missing__(self, subject: type | types.ModuleType) -> Rule:
        with self._lock:
            rule = self[subject] = self._rule(subject)
            return rule

    def _rule(self, subject: object) -> Rule:
        if isinstance(subject, types.ModuleType):
            members = list(vars(subject).items()) if self._is_users(subject.__name__) else []
            return Rule(MENTIONED, tuple(sorted(name for name, value in members if self._may_read(name, value))))
        assert isinstance(subject, type)
        if issubclass(subject, Unseen) or subject is backend.CpuDevice:
            return Rule(IGNORED)
        if issubclass(subject, (Variable, *backend.get_array_types())):
            return Rule(VARIABLE if issubclass(subject, Variable) else ARRAY)
        if issubclass(subject, _VALUES) and subject.__hash__ is not None:
            return Rule(BY_HASH)
        if issubclass(subject, _FIXED) or (subject.__module__ in _INERT_MODULES and subject is not threading.local):
            return Rule(BY_IDENTITY)
        if parts := next((names for cls, names in _PARTS.items() if issubclass(subject, cls)), None):
            return Rule(WHOLE, parts)
        return Rule(self._treatment(subject), slots_of(subject), self._shared(subject))

    def _may_read(self, name: str, value: object) -> bool:
        """Whether the code may use this member of a class or a module. By a computed name, it may use any setting."""
        if name in self.mentioned or name.startswith("_") or self._read.isdisjoint(_COMPUTED_NAMES):
            return name in self._read
        return value is None or isinstance(value, _VALUES + _CONTAINERS)

    def _treatment(self, cls: type) -> int:
        is_users = self._is_users(cls.__module__)
        computed = WHOLE if self._read & _COMPUTED_NAMES else MENTIONED
        if issubclass(cls, Link):
            return LINK if is_users and computed == MENTIONED else WHOLE
        if issubclass(cls, collections.deque | set | frozenset):
            return ITEMS if issubclass(cls, collections.deque) else SET
        if issubclass(cls, _CONTAINERS) or cls is functools.cached_property:
            return WHOLE
        if issubclass(cls, _NAMESPACES):
            return computed
        # Anything larger has fields that were not defined in Python.
        is_python = cls.__basicsize__ <= object.__basicsize__ + 8 * (2 + len(slots_of(cls)))
        if not is_python or (not is_users and cls.__module__.partition(".")[0] in sys.stdlib_module_names):
            is_code = not {"__call__", "__get__"}.isdisjoint(dir(cls)) or cls.__name__ == "PyCapsule"
            return BY_IDENTITY if cls is object or (is_code and cls.__module__ != "weakref") else OPAQUE
        inherited = (base for base in cls.__mro__[:-1] if not self._is_users(base.__module__))
        names = self._read | {"__call__", "__getitem__", "__next__"}
        if any(hasattr(value, "__get__") for base in inherited for name, value in vars(base).items() if name in names):
            return WHOLE
        return computed if is_users else MENTIONED if cls.__module__.startswith(_MACHINERY) else WHOLE

    def _shared(self, cls: type) -> tuple[str, ...]:
        """The attributes that the user's classes give it, of those that a call may use."""
        is_made = cls.__name__ in self._read and not issubclass(cls, Link)
        found: dict[str, None] = {}
        for base in cls.__mro__:
            for name, value in vars(base).items() if self._is_users(base.__module__) else ():
                is_method = isinstance(value, types.FunctionType)
                if name.startswith("__") and name.endswith("__"):
                    counts = is_method and (name not in _NOT_IN_A_CALL or (is_made and name.endswith("init__")))
                else:
                    counts = self._may_read(name, value) or name == "forward"
                if counts and is_method and name in found and "super" in self._read:
                    self._reach(value)
                if counts:
                    found[name] = None
        return tuple(found)
