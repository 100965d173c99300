"""The part of an optimizer that belongs to one parameter."""

import copy
from collections.abc import Callable
from typing import Any

import numpy

import chainerx
from chainer import backend
from chainer._hyperparameter import Hyperparameter
from chainer.initializer import _retyped
from chainer.serializer import Deserializer
from chainer.types import NdArray
from chainer.variable import Parameter, Variable

Hook = Callable[..., Any]

_UNCHECKED = "unchecked"
_MASTER_KEY = "fp32_param"


class Hooks:
    """Callables by name, each to be run before ("pre") or after ("post") an update."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[str, Hook]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Chainer 7 pickled a dictionary for each timing.
        old = ((when, state.get(f"_{when}_update_hooks", {})) for when in ("pre", "post"))
        entries = {name: (when, hook) for when, hooks in old for name, hook in hooks.items()}
        self._entries = state.get("_entries", entries)

    def add(self, hook: Hook, name: str | None, timing: str) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook)}")
        if timing not in ("pre", "post", "auto"):
            raise ValueError(f"timing must be 'pre', 'post' or 'auto', not {timing!r}")
        if timing == "auto":
            timing = getattr(hook, "timing", "pre")
        if name is None:
            name = getattr(hook, "name", getattr(hook, "__name__", None))
            if name is None:
                raise ValueError("the hook has no name of its own, so add_hook needs one")
        if name in self._entries:
            raise KeyError(f"a hook named {name!r} already exists")
        self._entries[name] = ("post" if timing == "post" else "pre", hook)

    def remove(self, name: str) -> None:
        del self._entries[name]

    def at(self, timing: str) -> list[Hook]:
        if timing not in ("pre", "post"):
            raise ValueError(f"timing must be 'pre' or 'post', not {timing!r}")
        return [hook for when, hook in self._entries.values() if when == timing]


def restore_state(owner: Any, state: dict[str, Any]) -> None:
    """Unpickles an optimizer or an update rule. Older pickles hold the hooks, or their absence, under other names."""
    vars(owner).update(state)
    if isinstance(state.get("_hooks"), Hooks):
        owner._hooks_ = vars(owner).pop("_hooks")
    hooks = vars(owner).pop("_hookable", None)
    if hooks is not None and hooks._entries:
        owner._hooks_ = hooks


def undo_loss_scale(param: Variable) -> None:
    """Divides the gradient, once, by the factor that a scaled backward pass left in it."""
    scale, param._loss_scale = param._loss_scale, None
    if scale is not None and (grad := param.grad) is not None:
        with param.device.create_context():
            # A scale may be too large for float16.
            grad[...] = (grad.astype("float32") if grad.dtype == numpy.float16 else grad) / scale


def _parameter_like(param: Variable, array: NdArray, grad: NdArray) -> Parameter:
    result = Parameter(array, name=param.name)
    result.grad = grad
    return result


class UpdateRule:
    """Updates one parameter from its gradient. Each parameter has a rule of its own, as ``param.update_rule``.

    A subclass fills ``state`` in ``init_state``, and defines either ``update_core`` or ``update_core_cpu`` and
    ``update_core_gpu``. ``t`` counts the updates, and ``enabled = False`` freezes the parameter. Setting a value on
    ``hyperparam`` overrides the optimizer's for this parameter alone.
    """

    is_elementwise = False
    """Whether each element is updated without regard to the others."""

    _hooks_: Hooks | None = None
    _needs_default_device_ = True  # setting it costs more than a small update
    _use_fp32_update = False
    _fp32_param: Parameter | None = None
    _state_device_: Any = _UNCHECKED  # the array library's device that the state was last moved to; None for NumPy

    def __init__(self, parent_hyperparam: Hyperparameter | None = None) -> None:
        self._state: dict[str, Any] | None = None
        self.enabled = True
        self.hyperparam = Hyperparameter(parent_hyperparam)
        self.t = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_state_device_": _UNCHECKED}

    __setstate__ = restore_state

    @property
    def state(self) -> Any:
        """The values kept between updates, by name. It is None until the first update."""
        return self._state

    def init_state(self, param: Variable) -> None:
        """Fills ``state`` before the first update."""

    def add_hook(self, hook: Hook, name: str | None = None, timing: str = "auto") -> None:
        """Calls ``hook(rule, param)`` before ("pre") or after ("post") each update. "auto" asks ``hook.timing``."""
        hooks = self._hooks_ or Hooks()
        hooks.add(hook, name, timing)
        self._hooks_ = hooks

    def remove_hook(self, name: str) -> None:
        """Removes the hook of this name."""
        (self._hooks_ or Hooks()).remove(name)

    def use_fp32_update(self, flag: bool = True) -> None:
        """Updates a float16 parameter through a float32 copy, in which small steps are not rounded away."""
        self._use_fp32_update = flag

    def update(self, param: Variable) -> None:
        """Makes one step, with the hooks."""
        if not self.enabled:
            return
        self.t += 1
        if self._hooks_ or self._use_fp32_update or param._loss_scale is not None:
            self._update_with_extras_(param)
            return
        array = param._data[0]
        if (None if type(array) is numpy.ndarray else getattr(array, "device", None)) != self._state_device_:
            self._prepare_state_(param)
        self.update_core(param)

    def _update_with_extras_(self, param: Variable) -> None:
        working = self._master_of_(param) if self._use_fp32_update else param
        self._prepare_state_(working)
        undo_loss_scale(working)
        hooks = self._hooks_ or Hooks()
        for hook in hooks.at("pre"):
            hook(self, working)
        self.update_core(working)
        for hook in hooks.at("post"):
            hook(self, working)
        if working is not param and param.array is not None:
            backend.copyto(param.array, working.array)

    def _master_of_(self, param: Variable) -> Variable:
        """The float32 copy of a float16 parameter, with the gradient. Any other parameter is its own master."""
        if param.array is None:
            return self._master_of_lazy_(param)
        if param.dtype != numpy.float16:
            return param
        device, array, grad = param.device, param.array, param.grad
        with device.create_context():
            values = array.astype("float32")
            if self._fp32_param is not None and self._fp32_param.shape == param.shape:
                # Where something else has written to the parameter since the last step, that value wins.
                kept = device.send(self._fp32_param.array)
                values = device.xp.where(kept.astype("float16") == array, kept, values)
            self._fp32_param = _parameter_like(param, values, None if grad is None else grad.astype("float32"))
        self._fp32_param._loss_scale = param._loss_scale
        return self._fp32_param

    @staticmethod
    def _master_of_lazy_(param: Any) -> Variable:
        initializer: Any = getattr(param, "initializer", None)
        if getattr(initializer, "dtype", None) != numpy.float16:
            return param
        master = Parameter(_retyped(initializer, numpy.dtype(numpy.float32)), name=param.name)
        master.to_device(param.device)
        master.cleargrad()
        return master

    def _prepare_state_(self, param: Variable) -> None:
        """Makes the state if there is none, and moves it to the parameter's device."""
        array = param._data[0]
        if array is None:
            return
        device = param.device
        with device.create_context():
            if self._state is None:
                self._state = {}
                try:
                    self.init_state(param)
                except BaseException:
                    self._state = None
                    raise
            for name, value in self._state.items():
                if isinstance(value, backend.get_array_types()):
                    self._state[name] = device.send_array(value)
        self._state_device_ = None if isinstance(array, numpy.ndarray) else array.device

    def update_core(self, param: Variable) -> None:
        """Changes the parameter, by the method for its kind of array."""
        kind = type(param._data[0])
        if kind is numpy.ndarray:
            self.update_core_cpu(param)
        elif kind is chainerx.ndarray and not self._needs_default_device_:
            self.update_core_chainerx(param)
        else:
            device = param.device
            suffix = "chainerx" if device.xp is chainerx else "cpu" if device.xp is numpy else "gpu"
            with device.create_context():
                getattr(self, f"update_core_{suffix}")(param)

    def update_core_cpu(self, param: Variable) -> None:
        """Changes a parameter that holds a NumPy array."""
        raise NotImplementedError(f"{type(self).__name__} must define update_core_cpu or update_core")

    def update_core_gpu(self, param: Variable) -> None:
        """Changes a parameter that holds a CuPy array."""
        raise NotImplementedError(f"{type(self).__name__} must define update_core_gpu or update_core")

    def update_core_chainerx(self, param: Variable) -> None:
        """Changes a parameter that holds a core array. By default, the other two methods do it through views."""
        device = param.device
        fallback = device.fallback_device  # type: ignore[attr-defined]
        array = backend.from_chx(param.array)
        view = Variable(array, name=param.name, grad=None if array is None else backend.from_chx(param.grad))
        self._convert_state_(backend.from_chx)
        try:
            with fallback.create_context():
                (self.update_core_cpu if fallback.xp is numpy else self.update_core_gpu)(view)
        finally:
            self._convert_state_(device.send)
        if view.array is not array:
            backend.copyto(param.array, view.array)

    def _convert_state_(self, convert: Callable[[NdArray], NdArray]) -> None:
        state = self._state or {}
        for name, value in state.items():
            if isinstance(value, backend.get_array_types()):
                state[name] = convert(value)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads ``t``, the state and any float32 copy. Hyperparameters are not included."""
        self.t = serializer("t", self.t)
        loading = isinstance(serializer, Deserializer)
        if self._state is not None:
            for name, value in self._state.items():
                self._state[name] = serializer(name, value)
        elif loading:
            self._load_first_state_(serializer)
        if loading:
            self._state_device_ = _UNCHECKED
            if self._use_fp32_update:
                self._load_master_(serializer)
        elif self._fp32_param is not None:
            serializer(_MASTER_KEY, self._fp32_param.array)

    def _check_state_(self, path: str, param: Variable) -> None:
        """Raises ValueError if a state that was just loaded cannot belong to the parameter."""

    def _load_first_state_(self, serializer: Any) -> None:
        # Only init_state knows the names, so a throwaway copy of the rule is asked for them.
        sample = numpy.ones(1, numpy.float32)
        names = self._state = {}
        try:
            copy.copy(self).init_state(Variable(sample, grad=sample))
        finally:
            self._state = None
        try:
            state = {name: serializer(name, None) for name in names}
        except KeyError:
            if self.enabled and self.t > 0:
                raise
            return  # a rule that has never run has saved no state
        if all(value is not None for value in state.values()):
            self._state = state

    def _load_master_(self, serializer: Any) -> None:
        try:
            values = serializer(_MASTER_KEY, None)
        except KeyError:
            values = None  # Chainer did not save it: start again from the float16 values
        self._fp32_param = None if values is None else Parameter(values)
