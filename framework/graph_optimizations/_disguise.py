"""For the length of a recording, puts watched arrays and noted floats in the places of the state's own."""

import contextlib
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy

from chainer import variable
from chainer.graph_optimizations import _numbers, _places
from chainer.graph_optimizations._numbers import Number, has_number, unwrapped
from chainer.graph_optimizations._scope import Scope
from chainer.graph_optimizations._watch import (
    Watched,
    alarm,
    is_called_by_us,
    on_array_access,
    plain,
    recordings,
    watched,
)
from chainerx import _core
from chainerx._nesting import leaves, map_leaves


def _noticing(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if recordings.current is None:
            return original(*args, **kwargs)
        if has_number((args, kwargs)):
            return _numbers.apply(original, *args, **kwargs)
        if not any(type(item) is Watched for item in leaves((args, kwargs))):
            return original(*args, **kwargs)
        result = original(*map_leaves(plain, args), **map_leaves(plain, kwargs))
        source = plain(args[0]) if args else None
        if not is_called_by_us() and recordings.current.assume(source):
            return result
        if type(source) is type(result) is numpy.ndarray and numpy.may_share_memory(source, result):
            return args[0] if result is source else watched(result)
        alarm()
        return result

    return call


# These read an array or a float without asking its class, so a recording wraps them while it lasts.
_CONVERTERS = [(numpy, name) for name, value in vars(numpy).items() if inspect.isbuiltin(value) or name == "full"]
_MATHS = [(math, name) for name, value in vars(math).items() if callable(value) and not name.startswith("_")]
_WRAPPERS = {id(getattr(*place)): _noticing(getattr(*place)) for place in _CONVERTERS + _MATHS}
_WRAPPED = {id(wrapper): wrapper.__wrapped__ for wrapper in _WRAPPERS.values()}  # type: ignore[attr-defined]


class _SeesThrough(type):
    """Makes a class that serves as ``type`` does, but gives the class of what a stand-in stands for."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        found = type(unwrapped(args[0])) if len(args) == 1 else type(*args, **kwargs)
        return cls if found is type else found

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, type)

    def __getitem__(cls, item: object) -> types.GenericAlias:
        return types.GenericAlias(type, item)


def _isinstance(value: object, classes: Any, /) -> bool:
    return isinstance(unwrapped(value), classes)


# Code that asks for a class must get the original's, so these hide the builtins in the user's modules.
_BUILTINS = {"type": _SeesThrough("type", (type,), {}), "isinstance": _isinstance}


class Disguise:
    """Only one thread at a time may have one on. To the others, the stand-ins behave as what they stand for."""

    def __init__(self, scope: Scope, state: _core.State, numbers: dict[int, Number]) -> None:
        """``numbers`` has the stand-in for each float's id."""
        self._scope, self._objects, self._numbers = scope, state.objects, numbers
        self._stand_ins: dict[int, Any] = {}
        self._tuples: dict[int, tuple[Any, Any]] = {}  # A stand-in and its original, by the first's id.
        self._seen = set(map(id, state.objects + state.held))

    @property
    def replaced(self) -> Collection[int]:
        """The ids of all that it has found a place to replace."""
        return self._stand_ins.keys()

    def on(self, value: Any) -> Any:
        if type(value) is numpy.ndarray or id(value) in self._numbers:
            return self._stand_ins.setdefault(id(value), self._numbers.get(id(value), watched(value)))
        if isinstance(value, tuple) and _places.can_build(value):
            items = [self.on(item) for item in value]
            if not all(map(operator.is_, items, value)):
                stand_in = _places.rebuilt(value, items)
                self._tuples[id(stand_in)] = stand_in, value
                return stand_in
        return _WRAPPERS.get(id(value), value)

    def off(self, value: Any) -> Any:
        """The original. Containers and Variables that the call has made are mended in place."""
        if id(value) in self._tuples:
            return self._tuples[id(value)][1]
        if isinstance(value, variable.Variable):
            value._data[0], value._grad = plain(value._data[0]), plain(value._grad)
        elif isinstance(value, tuple) and _places.can_build(value):
            items = [self.off(item) for item in value]
            return value if all(map(operator.is_, items, value)) else _places.rebuilt(value, items)
        elif _places.can_build(value) and id(value) not in self._seen:
            self._seen.add(id(value))
            _places.replace_items(value, self.off)
        return _WRAPPED.get(id(value)) or unwrapped(value)

    @contextlib.contextmanager
    def worn(self) -> Iterator[None]:
        functions = [(*place, getattr(*place)) for place in _CONVERTERS + (_MATHS if self._numbers else [])]
        builtins = [
            (owner.__globals__, name)
            for owner in self._objects
            if isinstance(owner, types.FunctionType)
            for name in self._scope[id(owner.__code__)].names
            if name in _BUILTINS and name not in owner.__globals__
        ]
        variable.array_watchers.append(on_array_access)
        try:
            for namespace, name in builtins:
                namespace[name] = _BUILTINS[name]
            for module, name, function in functions:
                setattr(module, name, _WRAPPERS.get(id(function), function))
            for owner in self._objects:
                _places.replace_all(owner, self._scope, self.on)
            yield
        finally:
            variable.array_watchers.pop()
            for namespace, name in builtins:
                namespace.pop(name, None)
            for module, name, function in functions:
                setattr(module, name, function)
            for owner in self._objects:
                _places.replace_all(owner, self._scope, self.off)
