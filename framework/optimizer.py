"""Optimizers, the update rules that they run for each parameter, and the hyperparameters of both."""

import copy
import inspect
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy

import chainerx
from chainer import backend, optimizer_hooks
from chainer._graph import effects
from chainer._support import profiling, reprs
from chainer._support.patterns import matching
from chainer._support.scaled_backward import scaled_backward, undo_loss_scale
from chainer._support.step_plan import StepPlan
from chainer.initializer import _retyped
from chainer.link import Link
from chainer.optimizer_hooks.gradients import is_built_in, stage_of
from chainer.serializer import Deserializer, expected, optional
from chainer.types import NdArray
from chainer.variable import Parameter, Variable
from chainerx import _core, is_narrow

__all__ = ["GradientMethod", "Hyperparameter", "HyperparameterProxy", "Optimizer", "UpdateRule"]

# What hyperparameters are called in some optimizer, here or in other libraries.
_USUAL_NAMES = frozenset([
    "alpha", "amsgrad", "beta", "beta1", "beta2", "beta_1", "beta_2", "betas", "clipnorm", "dampening", "decay", "eps",
    "epsilon", "eta", "learning_rate", "lr", "momentum", "nesterov", "rho", "weight_decay", "weight_decay_rate",
])  # fmt: skip


def warn_if_unread(name: str, known: Collection[str]) -> None:
    """Warns of setting what looks like a hyperparameter, but is not among those that a built-in optimizer reads."""
    if name in _USUAL_NAMES and name not in known:
        advice = ". For L2 regularization, add the hook optimizer_hooks.WeightDecay" if "decay" in name else ""
        message = f"setting {name} has no effect: this optimizer's hyperparameters are {', '.join(known)}{advice}"
        warnings.warn(message, stacklevel=3)


class Hyperparameter:
    """Named values. One that is not set here follows that of ``parent``, now and whenever it changes."""

    # Update rules read these for every parameter in every step, and changes are rare. So __dict__ holds the inherited
    # values too, and a change is pushed down to the heirs.
    __slots__ = ("__dict__", "__weakref__", "_complete", "_heirs", "_own", "_parent", "_plan_")
    _complete: bool  # Whether nothing reads names other than those already here.
    _heirs: "weakref.WeakSet[Hyperparameter]"
    _own: dict[str, Any]
    _parent: "Hyperparameter | None"
    _plan_: list[bool]  # What keeps a StepPlan valid that relies on the values set here.

    def __init__(self, parent: "Hyperparameter | None" = None) -> None:
        self.__setstate__((parent, {}))

    def __getstate__(self) -> tuple["Hyperparameter | None", dict[str, Any]]:
        return self._parent, self._own

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # Pickled by Chainer 7.
            state = state["_parent"], {name: value for name, value in state.items() if name != "_parent"}
        parent, own = state
        for slot, value in ("_parent", parent), ("_own", dict(own)), ("_heirs", weakref.WeakSet()), ("_plan_", []):
            object.__setattr__(self, slot, value)
        object.__setattr__(self, "_complete", parent is not None and parent._complete)
        if parent is not None:
            parent._heirs.add(self)
        self._refresh()

    def _refresh(self) -> None:
        current = {**(vars(self._parent) if self._parent is not None else {}), **self._own}
        vars(self).update(current)
        for name in vars(self).keys() - current.keys():
            del vars(self)[name]
        for heir in self._heirs:
            heir._refresh()

    def _inherit(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        if self._heirs:
            for heir in self._heirs:
                if name not in heir._own:
                    heir._inherit(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "parent":
            raise AttributeError("a Hyperparameter's parent cannot be changed")
        if self._complete:
            warn_if_unread(name, vars(self))
        self._plan_.clear()
        self._own[name] = value
        self._inherit(name, value)

    def __delattr__(self, name: str) -> None:
        if name not in self._own:
            raise AttributeError(f"{name!r} is not set on this Hyperparameter")
        self._plan_.clear()
        del self._own[name]
        self._refresh()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def parent(self) -> "Hyperparameter | None":
        """Where values that are not set here come from."""
        return self._parent

    def get_dict(self) -> dict[str, Any]:
        """Every value by name, inherited ones included."""
        return dict(vars(self))

    def __repr__(self) -> str:
        return "Hyperparameter(" + ", ".join(f"{name}={value}" for name, value in sorted(vars(self).items())) + ")"


class HyperparameterProxy:
    """A class attribute that makes ``optimizer.NAME`` stand for ``optimizer.hyperparam.NAME``."""

    def __init__(self, attr_name: str) -> None:
        self._attr_name = attr_name
        self.__doc__ = f"Stands for ``hyperparam.{attr_name}``."

    def __get__(self, obj: Any, type: type | None = None) -> Any:
        return self if obj is None else getattr(obj.hyperparam, self._attr_name)

    def __set__(self, obj: Any, value: Any) -> None:
        setattr(obj.hyperparam, self._attr_name, value)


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

    def stages(self) -> list[Any]:
        """Each hook as a function of the optimizer and a plan's batch, or None if it has no such form."""
        return [stage_of(hook) if when == "pre" else None for when, hook in self._entries.values()]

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


def _device_of(array: NdArray | None) -> object:
    return None if array is None or isinstance(array, numpy.ndarray) else array.device


def _parameter_like(param: Variable, array: NdArray, grad: NdArray) -> Parameter:
    result = Parameter(array, name=param.name)
    result.grad = grad
    return result


class UpdateRule:
    """Updates one parameter from its gradient. Each parameter has a rule of its own, as ``param.update_rule``.

    A subclass fills ``state`` in ``init_state``, and defines either ``update_core`` or ``update_core_cpu`` and
    ``update_core_gpu``. ``t`` counts the updates, and ``enabled = False`` stops them. Setting a value on ``hyperparam``
    overrides the optimizer's for this parameter alone. The rest follow ``parent_hyperparam``.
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
        return {**vars(self), "_state_device_": _UNCHECKED, "_plan_": None}

    __setstate__ = restore_state

    @property
    def state(self) -> Any:
        """The values kept between updates, by name. It is None until the first update."""
        return self._state

    def init_state(self, param: Variable) -> None:
        """Fills ``state`` before the first update."""

    def add_hook(self, hook: Hook, name: str | None = None, timing: str = "auto") -> None:
        """Calls ``hook(rule, param)`` before ("pre") or after ("post") each update. "auto" asks ``hook.timing``.

        ``name`` defaults to the hook's.
        """
        hooks = self._hooks_ or Hooks()
        hooks.add(hook, name, timing)
        self._hooks_ = hooks

    def remove_hook(self, name: str) -> None:
        """Removes the hook of this name."""
        (self._hooks_ or Hooks()).remove(name)

    def use_fp32_update(self, flag: bool = True) -> None:
        """Updates a float16 or bfloat16 parameter through a float32 copy, in which small steps are not rounded away.

        ``flag=False`` turns this off.
        """
        self._use_fp32_update = flag

    def update(self, param: Variable) -> None:
        """Makes one step, with the hooks."""
        if not self.enabled:
            return
        self.t += 1
        if self._hooks_ or self._use_fp32_update or param._loss_scale is not None:
            self._update_with_extras_(param)
            return
        if _device_of(param._stored_array_) != self._state_device_:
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
        """The float32 copy of a narrow parameter, with the gradient. Any other parameter is its own master."""
        if param.array is None:
            return self._master_of_lazy_(param)
        if not is_narrow(param.dtype):
            return param
        device, array, grad = param.device, param.array, param.grad
        with device.create_context():
            values = array.astype("float32")
            if self._fp32_param is not None and self._fp32_param.shape == param.shape:
                # Where something else has written to the parameter since the last step, that value wins.
                kept = device.send(self._fp32_param.array)
                values = device.xp.where(kept.astype(array.dtype) == array, kept, values)
            self._fp32_param = _parameter_like(param, values, None if grad is None else grad.astype("float32"))
        self._fp32_param._loss_scale = param._loss_scale
        return self._fp32_param

    @staticmethod
    def _master_of_lazy_(param: Any) -> Variable:
        initializer: Any = getattr(param, "initializer", None)
        if getattr(initializer, "dtype", None) not in (numpy.float16, chainerx.bfloat16):
            return param
        master = Parameter(_retyped(initializer, numpy.dtype(numpy.float32)), name=param.name)
        master.to_device(param.device)
        master.cleargrad()
        return master

    def _prepare_state_(self, param: Variable) -> None:
        """Makes the state if there is none, and moves it to the parameter's device."""
        array = param._stored_array_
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
        self._state_device_ = _device_of(array)

    def update_core(self, param: Variable) -> None:
        """Changes the parameter, by the method for its kind of array."""
        kind = type(param._stored_array_)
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

    def _follow_dtype_(self, old: numpy.dtype[Any], new: numpy.dtype[Any]) -> None:
        """Casts the state along with the parameter, or with its float32 copy."""
        if self._use_fp32_update:
            old, new = (numpy.dtype(numpy.float32) if is_narrow(dtype) else dtype for dtype in (old, new))
        self._convert_state_(lambda array: array.astype(new) if array.dtype == old else array)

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


_Hookable = _OptimizerHookable = Hooks  # Its names in Chainer 7's pickles.


def _trained_params(link: Link) -> Collection[Parameter]:
    """The parameters that are not frozen, with one that is tied to several places given once."""
    return {id(param): param for param in link.params() if param._requires_grad}.values()


Groups = Mapping[str, Mapping[str, Any]]


def _apply_groups(groups: Groups, link: Link, rules: dict[int, UpdateRule]) -> None:
    """Sets each group's hyperparameters on the rules, given by their parameters' ids, whose paths match."""
    params = dict(link.namedparams()) if groups else {}
    for pattern, values in groups.items():
        if not isinstance(values, Mapping):
            raise TypeError(f"the group {pattern!r} must be a dict of hyperparameters, not {values!r}")
        for path in matching(pattern, params):
            hyperparam = rules[id(params[path])].hyperparam
            for name, value in values.items():
                if name not in vars(hyperparam):
                    known = ", ".join(vars(hyperparam))
                    raise ValueError(f"the group {pattern!r} sets {name}, but the hyperparameters are {known}")
                setattr(hyperparam, name, value)


def _unregistered(target: Link) -> Iterator[str]:
    """The paths of attributes that hold parameters which are not among the target's."""
    known = {id(param._data) for param in target.params()}
    for path, link in target.namedlinks():
        for name, value in vars(link).items():
            if name in link._persistent or name == "_children":
                continue
            members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            for member in members:
                if inspect.isfunction(member):  # As in static_graph(link).
                    member = inspect.unwrap(member)
                elif name == "_layers":
                    continue
                held = member.params() if isinstance(member, Link) else [member]
                if any(isinstance(param, Parameter) and id(param._data) not in known for param in held):
                    yield f"{path.rstrip('/')}/{'(a layer)' if name == '_layers' else name}"
                    break


def _serialize_rule(serializer: Any, path: str, param: Parameter) -> None:
    # The rule of a lazy layer counts steps, but has no state until the first one after the layer was called.
    rule = param.update_rule
    try:
        rule.serialize(serializer)
    except KeyError:
        if param.is_initialized and not optional(serializer, "_no_state_yet", False):
            raise
    if isinstance(rule, UpdateRule) and param.is_initialized:
        rule._check_state_(path, param)
        if rule.state is None and rule.t > 0 and not isinstance(serializer, Deserializer):
            serializer("_no_state_yet", True)


class Optimizer:
    """Trains the link given to ``setup``, which becomes ``target``. ``t`` counts updates and ``epoch`` epochs."""

    target: Any = None
    t = 0
    epoch = 0
    use_auto_new_epoch = False
    """Whether an updater calls ``new_epoch``, so that nothing else should."""

    _hooks_: Hooks | None = None
    _loss_scale: float | None = None
    _loss_scale_max = 65504  # the largest float16
    _loss_scaling_is_dynamic = False
    _loss_scaling_isnan = False
    _loss_scaling_isnan_ever = False

    __setstate__ = restore_state

    def __repr__(self) -> str:
        return reprs.of_optimizer(self)

    def setup(self, link: Link) -> Self:
        """Starts afresh on a link, with no hooks."""
        if not isinstance(link, Link):
            raise TypeError(f"an optimizer's target must be a Link, not {type(link)}")
        if paths := list(_unregistered(link)):
            warnings.warn(
                f"{', '.join(paths)} will not be trained or saved: to register a link or a Parameter, assign it to an "
                "attribute of a Chain inside `with self.init_scope():`, or add it to a ChainList",
                stacklevel=3,
            )
        self.target = link
        self.t = self.epoch = 0
        self._hooks_ = None
        return self

    def _check_set_up(self) -> None:
        if self.target is None:
            raise RuntimeError("the optimizer is not set up: call setup(link) first")

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        """Makes one step, from the gradients of ``lossfun(*args, **kwds)`` or, without it, from those already there."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def new_epoch(self, auto: bool = False) -> None:
        """Adds one to ``epoch``. Updaters pass ``auto=True``."""
        if auto and not self.use_auto_new_epoch:
            raise RuntimeError("an updater that calls new_epoch(auto=True) must set optimizer.use_auto_new_epoch")
        if self.use_auto_new_epoch and not auto:
            raise RuntimeError("the updater already calls new_epoch: pass it auto_new_epoch=False to do so yourself")
        self.epoch += 1

    def add_hook(self, hook: Hook, name: str | None = None, timing: str = "auto") -> None:
        """Runs a hook before ("pre") or after ("post") each update. "auto" asks ``hook.timing``.

        It is called as ``hook(optimizer)``, or as ``hook(rule, param)`` if ``hook.call_for_each_param`` is true.
        ``name`` defaults to the hook's.
        """
        self._check_set_up()
        hooks = self._hooks_ or Hooks()
        hooks.add(hook, name, timing)
        self._hooks_ = hooks
        if timing == "auto" and (own := getattr(hook, "timing", "pre")) not in ("pre", "post"):
            warnings.warn(f"the hook's timing is {own!r}, not 'pre' or 'post', so 'pre' is assumed", stacklevel=2)

    def remove_hook(self, name: str) -> None:
        """Removes the hook of this name."""
        self._check_set_up()
        (self._hooks_ or Hooks()).remove(name)

    def call_hooks(self, timing: str = "pre") -> None:
        """Runs the hooks of one ``timing``, "pre" or "post", in the order they were added."""
        self._check_set_up()
        for hook in (self._hooks_ or Hooks()).at(timing):
            self.call_hook(hook)

    def call_hook(self, hook: Hook) -> None:
        """Runs one hook. Its effect does not depend on the loss scale."""
        params = _trained_params(self.target)
        # Dividing early can flush small float16 gradients to zero, and the built-in hooks manage without.
        if not is_built_in(hook):
            for param in params:
                undo_loss_scale(param)
        if getattr(hook, "call_for_each_param", False):
            for param in params:
                hook(param.update_rule, param)
        else:
            hook(self)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the counters, a dynamic loss scale and each update rule, but not the hyperparameters."""
        self._check_set_up()
        self.t = serializer("t", self.t)
        self.epoch = serializer("epoch", self.epoch)
        if self._loss_scaling_is_dynamic:
            scale, overflowed = float(self._loss_scale or 1), self._loss_scaling_isnan_ever
            self._loss_scale = expected(serializer, "_loss_scale", scale, scale)
            self._loss_scaling_isnan_ever = optional(serializer, "_loss_scale_overflowed", overflowed)
        for path, param in self.target.namedparams():
            if param.update_rule is not None:
                _serialize_rule(serializer[path], path, param)

    def loss_scaling(self, interval: int = 1000, scale: float | None = None) -> None:
        """Multiplies the loss in the backward pass, so that small float16 gradients survive.

        Without a ``scale`` the factor is dynamic: a step with a gradient that is not finite is skipped and halves it,
        and it then doubles over each ``interval`` steps.
        """
        if scale is not None:
            if scale <= 0:
                raise ValueError(f"scale must be positive, not {scale}")
            self._loss_scale, self._loss_scaling_is_dynamic = scale, False
            return
        if interval < 1:
            raise ValueError(f"interval must be at least 1, not {interval}")
        self._loss_scale, self._loss_scaling_is_dynamic = 1.0, True
        self._loss_scaling_multiplier = 2.0 ** (1.0 / interval)
        self._loss_scaling_isnan_ever = False

    def set_loss_scale(self, loss_scale: float) -> None:
        """The same as ``loss_scaling(scale=loss_scale)``."""
        self.loss_scaling(scale=loss_scale)

    def check_nan_in_grads(self) -> None:
        """Under dynamic loss scaling, notes and warns of gradients that are not finite."""
        self._loss_scaling_isnan = False
        if not self._loss_scaling_is_dynamic:
            return
        for path, param in self.target.namedparams(False):
            grad = param.grad
            with param.device.create_context():
                if grad is None or not param.requires_grad or param.xp.isfinite(grad).all():
                    continue
            self._loss_scaling_isnan = self._loss_scaling_isnan_ever = True
            warnings.warn(
                f"the gradient of {path} is not finite (iteration {self.t}, loss scale {self._loss_scale})",
                stacklevel=2,
            )

    def is_safe_to_update(self) -> bool:
        """Whether ``check_nan_in_grads`` found nothing."""
        return not self._loss_scaling_isnan

    def update_loss_scale(self) -> None:
        """Under dynamic loss scaling, sets the factor for the next step. Until the first overflow it doubles."""
        if not self._loss_scaling_is_dynamic or self._loss_scale is None:
            return
        growth = self._loss_scaling_multiplier if self._loss_scaling_isnan_ever else 2.0
        scale = self._loss_scale * (0.5 if self._loss_scaling_isnan else growth)
        self._loss_scale = max(1, min(self._loss_scale_max, scale))


def _fill_missing_gradient(param: Parameter) -> None:
    if param.is_initialized and param.requires_grad:
        device = param.device
        with device.create_context():
            param.grad = device.xp.zeros_like(param.array)


def _apply_rule(param: Parameter) -> None:
    # A rule that was set to None, which is a way to freeze, is among the parameter's own attributes.
    if param.update_rule is None and "update_rule" not in vars(param) and not getattr(param, "_starts_frozen_", False):
        param.update_rule = None  # Once is enough.
        warnings.warn(
            f"the parameter {param.name!r} joined the model after the optimizer's setup, and is not being trained: "
            "call setup again and add the hooks again, or set its update_rule to optimizer.create_update_rule()",
            stacklevel=2,
        )
    param.update()


# The stages of GradientMethod.update that a plain step passes by, unless they are overridden.
_STAGES = frozenset(
    [
        "reallocate_cleared_grads",
        "check_nan_in_grads",
        "call_hooks",
        "call_hook",
        "is_safe_to_update",
        "update_loss_scale",
    ]
)


class GradientMethod(Optimizer):
    """An optimizer that gives each parameter an UpdateRule. A subclass defines ``create_update_rule``."""

    _use_cleargrads = True
    _use_fp32_update = False
    _overrides_stages_ = False
    _plan_: StepPlan | None = None

    def __init__(self) -> None:
        super().__init__()
        self.hyperparam = Hyperparameter()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._overrides_stages_ = any(getattr(cls, name) is not getattr(GradientMethod, name) for name in _STAGES)

    def create_update_rule(self) -> UpdateRule:
        """A new rule for one parameter, usually with ``self.hyperparam`` as its parent."""
        raise NotImplementedError(f"{type(self).__name__} must define create_update_rule")

    def setup(self, link: Link, groups: Groups | None = None) -> Self:
        """Starts afresh on a link, giving each of its parameters a new update rule.

        ``groups`` maps shell patterns for the paths of ``link.namedparams()`` to hyperparameters that those
        parameters have in place of the optimizer's, whatever a schedule then does to that. ``*`` also matches slashes,
        and a later pattern overrides an earlier. A pattern that matches nothing and an unknown name are errors.

        >>> model = L.Linear(3, 2)
        >>> optimizer = chainer.optimizers.AdamW(weight_decay=0.1).setup(model, groups={"*/b": {"weight_decay": 0}})
        >>> model.W.update_rule.hyperparam.weight_decay, model.b.update_rule.hyperparam.weight_decay
        (0.1, 0)
        """
        if groups and isinstance(link, Link):  # A trial, so that a bad group changes nothing.
            _apply_groups(groups, link, {id(param): self.create_update_rule() for param in link.params()})
        super().setup(link)
        if any(not getattr(rule, "enabled", True) for rule in link._update_rules_()):
            message = "setup thaws parameters that were frozen under an earlier setup: call disable_update again"
            warnings.warn(f"{message} to keep them frozen", stacklevel=2)
        params = {id(param): param for param in link.params()}
        for param in params.values():
            param.update_rule = self.create_update_rule()
            if vars(param).pop("_starts_frozen_", False):
                param.update_rule.enabled = False
            if self._use_fp32_update:
                param.update_rule.use_fp32_update()
        _apply_groups(groups or {}, link, {key: param.update_rule for key, param in params.items()})
        return self

    def use_cleargrads(self, use: bool = True) -> None:
        """Deprecated. With ``use=False``, ``update`` resets gradients by ``zerograds``."""
        warnings.warn("use_cleargrads is deprecated", DeprecationWarning, stacklevel=2)
        self._use_cleargrads = use

    def use_fp32_update(self, flag: bool = True) -> None:
        """Updates float16 and bfloat16 parameters through float32 copies, in which small steps are not rounded away.

        ``flag=False`` turns this off.
        """
        self._use_fp32_update = flag
        if self.target is not None:
            for rule in self.target._update_rules_():
                rule.use_fp32_update(flag)

    def reallocate_cleared_grads(self) -> None:
        """Gives a zero gradient to each parameter that the backward pass did not reach."""
        for param in self.target.params(False):
            if param.grad is None:
                _fill_missing_gradient(param)

    def call_hook(self, hook: Hook) -> None:
        super().call_hook(hook)
        if not is_built_in(hook):
            self.reallocate_cleared_grads()

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        target = self.target
        if target is None:
            self._check_set_up()
        if lossfun is not None:
            loss = lossfun(*args, **kwds)
            if self._use_cleargrads:
                target.cleargrads()
            else:
                target.zerograds()
            if self._loss_scale is not None and getattr(loss, "_has_chainerx_array", False):
                with scaled_backward(loss, _trained_params(target), self._loss_scale):
                    return self._update_from_gradients_()
            loss.backward(loss_scale=self._loss_scale)
            del loss
        self._update_from_gradients_()

    def _current_plan_(self) -> StepPlan:
        plan = self._plan_
        if plan is None or not plan.valid or not plan.roster.matches(self.target.params()):
            plan = self._plan_ = StepPlan(param for param in self.target.params() if param.requires_grad)
        return plan

    def _update_from_gradients_(self, plan: StepPlan | None = None) -> None:
        if effects.listening:
            effects.thread.listener.refuse("it updates a parameter")
        if (profile := profiling.thread.profile) is not None:
            arrays = [param.array for param in self.target.params(False)]
            with profile._whole_(type(self).__name__, "update", arrays):
                return GradientMethod._update_from_gradients_(self, plan)
        plan = plan or self._current_plan_()
        stages = [] if self._hooks_ is None else self._hooks_.stages()
        overridden = self._overrides_stages_ or not _STAGES.isdisjoint(self.__dict__)
        needs_more = overridden or self._loss_scaling_is_dynamic or None in stages or (stages and not plan.one_device)
        if needs_more or (batch := plan.roster.load()) is None:
            self._update_in_stages_()
            return
        for stage in stages:
            stage(self, batch)
        vars(self)["t"] = self.t + 1
        self._step_(plan, batch)

    def _step_(self, plan: StepPlan, batch: _core.Batch | None) -> None:
        if batch is not None:
            plan.step(batch)
        for param in _trained_params(self.target) if batch is None else plan.others:
            _apply_rule(param)

    def _update_in_stages_(self) -> None:
        self.reallocate_cleared_grads()
        self.check_nan_in_grads()
        self.call_hooks("pre")
        self.t += 1
        if self.is_safe_to_update():
            plan = self._current_plan_()
            self._step_(plan, plan.roster.load())
        self.reallocate_cleared_grads()
        self.call_hooks("post")
        self.update_loss_scale()


def _old_name(hook: type) -> Any:
    """The hook as it was known before it moved to optimizer_hooks."""

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        message = f"chainer.optimizer.{hook.__name__} is deprecated: use chainer.optimizer_hooks.{hook.__name__}"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        hook.__init__(self, *args, **kwargs)  # type: ignore[misc]

    return type(hook.__name__, (hook,), {"__init__": __init__, "__doc__": hook.__doc__, "__module__": __name__})


GradientClipping = _old_name(optimizer_hooks.GradientClipping)
GradientHardClipping = _old_name(optimizer_hooks.GradientHardClipping)
GradientNoise = _old_name(optimizer_hooks.GradientNoise)
Lasso = _old_name(optimizer_hooks.Lasso)
WeightDecay = _old_name(optimizer_hooks.WeightDecay)
