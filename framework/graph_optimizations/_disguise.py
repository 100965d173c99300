"""For the length of a recording, puts watched arrays and noted floats in the places of the state's own."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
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
_CONVERTERS = [(numpy, name) for name in ("array", "asarray", "ascontiguousarray", "asfortranarray", "full")]
_MATHS = [(math, name) for name, value in vars(math).items() if callable(value) and not name.startswith("_")]
_WRAPPERS = {id(getattr(*place)): _noticing(getattr(*place)) for place in _CONVERTERS + _MATHS}
_WRAPPED = {id(wrapper): wrapper.__wrapped__ for wrapper in _WRAPPERS.values()}  # type: ignore[attr-defined]


class Disguise:
    """Only one thread at a time may have one on. To the others, the stand-ins behave as what they stand for."""

    def __init__(self, scope: Scope, objects: Sequence[object], numbers: dict[int, Number]) -> None:
        """``numbers`` has the stand-in for each float's id."""
        self._scope, self._objects, self._numbers = scope, objects, numbers
        self._stand_ins: dict[int, Any] = {}
        self._tuples: dict[int, tuple[Any, Any]] = {}  # A stand-in and its original, by the first's id.
        self._seen = set(map(id, objects))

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
            _places.replace_all(value, self._scope, self.off)
        return _WRAPPED.get(id(value)) or unwrapped(value)

    @contextlib.contextmanager
    def worn(self) -> Iterator[None]:
        functions = [(*place, getattr(*place)) for place in _CONVERTERS + (_MATHS if self._numbers else [])]
        variable.array_watchers.append(on_array_access)
        try:
            for module, name, function in functions:
                setattr(module, name, _WRAPPERS.get(id(function), function))
            for owner in self._objects:
                _places.replace_all(owner, self._scope, self.on)
            yield
        finally:
            variable.array_watchers.pop()
            for module, name, function in functions:
                setattr(module, name, function)
            for owner in self._objects:
                _places.replace_all(owner, self._scope, self.off)
