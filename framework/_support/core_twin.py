"""Copies a model's structure around core arrays, so that it can be run without being changed."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy

import chainerx
from chainer import backend
from chainer.link import Link
from chainer.link_hook import LinkHook
from chainer.variable import Parameter, Variable
from chainerx._dtypes import COMPUTE_TYPE
from chainerx._nesting import leaves, map_leaves

_LIBRARIES = ("chainer", "chainerx", "numpy")


def is_array(value: object) -> bool:
    """Whether it is an array, of any library, that the core can hold."""
    return isinstance(value, backend.get_array_types()) and value.dtype in COMPUTE_TYPE


def on_core(array: Any) -> chainerx.ndarray:
    """The array on ``native:0`` and in no graph, over the same memory if that is the host's."""
    return backend.get_device("native:0").send(backend.from_chx(array))


def _has_core_array(tree: object) -> bool:
    return any(isinstance(item, chainerx.ndarray) for item in leaves([tree]))


class _MixedModule:
    """The ``xp`` of a model that was written for NumPy. It is NumPy, except in calls that are given a core array."""

    def __getattr__(self, name: str) -> Any:
        usual = getattr(numpy, name)
        if isinstance(usual, type) or not callable(usual) or not hasattr(chainerx, name):
            return usual

        def call(*args: Any, **kwargs: Any) -> Any:
            if not _has_core_array((args, kwargs)):
                return usual(*args, **kwargs)
            args, kwargs = map_leaves(lambda a: on_core(a) if type(a) is numpy.ndarray else a, (args, kwargs))
            dtype = kwargs.pop("dtype", None) if name.endswith("_like") else None
            result = getattr(chainerx, name)(*args, **kwargs)
            return result if dtype is None else result.astype(dtype)

        return call


class _MixedDevice(backend.ChainerxDevice):
    xp: Any = _MixedModule()


def _named_globals(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_named_globals(c) for c in code.co_consts if isinstance(c, types.CodeType)))


class CoreTwin:
    """Call it on a link, or on anything that holds links, for the twin. What is shared stays shared.

    Parameters are views, and other arrays are copies. It looks into containers, the attributes of links, hooks and
    callable objects, and a function's closure, defaults and the globals that it names.
    """

    def __init__(self) -> None:
        self.links: list[tuple[Link, Link]] = []
        """Each link that was met and its twin, parents first."""
        self._twins: dict[int, tuple[object, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._twins:
            self._keep(value, self._make(value))
        return self._twins[id(value)][1]

    def _keep(self, value: object, twin: Any) -> Any:
        self._twins[id(value)] = value, twin
        return twin

    def _make(self, value: Any) -> Any:
        if is_array(value):
            return on_core(backend.from_chx(value).copy())
        if isinstance(value, Variable):
            return self._variable(value)
        if isinstance(value, list | tuple | dict):
            return map_leaves(self, value)
        if type(value) is set:
            return {self(item) for item in value}
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if isinstance(value, types.FunctionType):
            if value.__module__ == "chainer.transforms" and value.__closure__:
                return self._transformed(value)
            return value if str(value.__module__).partition(".")[0] in _LIBRARIES else self._function(value)
        return self._object(value) if self._is_part_of_model(value) else value

    @staticmethod
    def _is_part_of_model(value: object) -> bool:
        if isinstance(value, type | types.ModuleType) or not hasattr(value, "__dict__"):
            return False
        if isinstance(value, Link | LinkHook):
            return True
        is_plain = type(value).__new__ is object.__new__ and not hasattr(type(value), "__slots__")
        return is_plain and any(isinstance(item, Link | Variable) for item in leaves(vars(value)))

    def _variable(self, variable: Variable) -> Variable:
        twin = type(variable).__new__(type(variable))
        array = variable.array
        if array is not None:
            array = on_core(array) if isinstance(variable, Parameter) else self(array)
        vars(twin).update(vars(variable), _initial_device=backend.get_device("native:0"), _detached_=(None, None))
        Variable.__init__(twin, array, name=variable.name, requires_grad=False)
        return twin

    def _object(self, value: object) -> object:
        twin = self._keep(value, object.__new__(type(value)))
        if isinstance(value, Link):
            self.links.append((value, twin))
        vars(twin).update({name: self(item) for name, item in dict(vars(value)).items()})
        if isinstance(value, Link):
            kind = backend.ChainerxDevice if value.xp is chainerx else _MixedDevice
            vars(twin)["_device"] = kind(chainerx.get_device("native:0"))
        return twin

    def _function(self, function: types.FunctionType) -> Callable[..., Any]:
        scope, cells = dict(function.__globals__), tuple(types.CellType() for _ in function.__closure__ or ())
        twin = self._keep(function, types.FunctionType(function.__code__, scope, function.__name__, None, cells))
        vars(twin).update(vars(function))
        twin.__defaults__, twin.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        for cell, original in zip(cells, function.__closure__ or ()):
            if original != types.CellType():
                cell.cell_contents = self._outside(original.cell_contents, function)
        for name in sorted(_named_globals(function.__code__) & scope.keys()):
            scope[name] = self._outside(scope[name], function)
        return twin

    def _transformed(self, function: types.FunctionType) -> Callable[..., Any]:
        """What ``jacobian`` or ``vmap`` has returned, around the twin of the function that it was given."""
        held = (cell.cell_contents for cell in function.__closure__ or ())
        cells = tuple(types.CellType(self(item) if callable(item) else item) for item in held)
        return types.FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)

    def _outside(self, value: object, function: types.FunctionType) -> Any:
        """What a function reaches is copied only if it may be a part of the model, and not a data set or a library."""
        if isinstance(value, types.FunctionType):
            is_local = "<locals>" in value.__code__.co_qualname  # Such as a layer that a helper made around a link.
            return self(value) if is_local or value.__module__ == function.__module__ else value
        if isinstance(value, list | tuple | dict):
            has_parts = any(isinstance(item, Variable) or callable(item) for item in leaves(value))
            return self(value) if has_parts else value
        return value if is_array(value) else self(value)
