"""Optimizers: what runs the update rules of a link's parameters, with hooks and loss scaling."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from chainer import optimizer_hooks
from chainer._hyperparameter import Hyperparameter, HyperparameterProxy
from chainer._scaled_backward import scaled_backward
from chainer._update_rule import Hook, Hooks, UpdateRule, restore_state, undo_loss_scale
from chainer.link import Link
from chainer.optimizer_hooks.gradients import is_built_in
from chainer.serializer import Deserializer, expected, optional
from chainer.variable import Parameter

__all__ = ["GradientMethod", "Hyperparameter", "HyperparameterProxy", "Optimizer", "UpdateRule"]

_Hookable = _OptimizerHookable = Hooks  # Its names in Chainer 7's pickles.


def _distinct_params(link: Link) -> Any:
    """The parameters, with one that is tied to several places given once."""
    distinct = {}
    for param in link.params():
        distinct[id(param)] = param
    return distinct.values()


def _unregistered(target: Link) -> Iterator[str]:
    """The paths of attributes that hold parameters which are not among the target's."""
    known = {id(param._data) for param in target.params()}
    for path, link in target.namedlinks():
        for name, value in vars(link).items():
            if name in link._persistent or name in ("_children", "_layers"):
                continue
            members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
            for member in members:
                held = member.params() if isinstance(member, Link) else [member]
                if any(isinstance(param, Parameter) and id(param._data) not in known for param in held):
                    yield f"{path.rstrip('/')}/{name}"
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
        """Runs the hooks of one timing, in the order they were added."""
        self._check_set_up()
        for hook in (self._hooks_ or Hooks()).at(timing):
            self.call_hook(hook)

    def call_hook(self, hook: Hook) -> None:
        """Runs one hook. Its effect does not depend on the loss scale."""
        params = _distinct_params(self.target)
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
                if grad is None or param.xp.isfinite(grad).all():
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
    if param.is_initialized:
        device = param.device
        with device.create_context():
            param.grad = device.xp.zeros_like(param.array)


def _update_parameter(param: Parameter) -> None:
    if param._data[0] is not None and param.grad is None:
        _fill_missing_gradient(param)
    _apply_rule(param)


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


# The stages of GradientMethod.update that have nothing to do without hooks or dynamic scaling, unless overridden.
_STAGES = frozenset(
    ["reallocate_cleared_grads", "check_nan_in_grads", "call_hooks", "is_safe_to_update", "update_loss_scale"]
)


class GradientMethod(Optimizer):
    """An optimizer that gives each parameter an UpdateRule. A subclass defines ``create_update_rule``."""

    _use_cleargrads = True
    _use_fp32_update = False
    _overrides_stages_ = False

    def __init__(self) -> None:
        super().__init__()
        self.hyperparam = Hyperparameter()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._overrides_stages_ = any(getattr(cls, name) is not getattr(GradientMethod, name) for name in _STAGES)

    def create_update_rule(self) -> UpdateRule:
        """A new rule for one parameter, usually with ``self.hyperparam`` as its parent."""
        raise NotImplementedError(f"{type(self).__name__} must define create_update_rule")

    def setup(self, link: Link) -> Self:
        """Starts afresh on a link, giving each of its parameters a new update rule."""
        super().setup(link)
        if any(not getattr(rule, "enabled", True) for rule in link._update_rules_()):
            message = "setup thaws parameters that were frozen under an earlier setup: call disable_update again"
            warnings.warn(f"{message} to keep them frozen", stacklevel=2)
        for param in _distinct_params(link):
            param.update_rule = self.create_update_rule()
            if vars(param).pop("_starts_frozen_", False):
                param.update_rule.enabled = False
            if self._use_fp32_update:
                param.update_rule.use_fp32_update()
        return self

    def use_cleargrads(self, use: bool = True) -> None:
        """Deprecated. With False, ``update`` resets gradients by ``zerograds``."""
        warnings.warn("use_cleargrads is deprecated", DeprecationWarning, stacklevel=2)
        self._use_cleargrads = use

    def use_fp32_update(self, flag: bool = True) -> None:
        """Updates float16 parameters through float32 copies, in which small steps are not rounded away."""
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
                with scaled_backward(loss, _distinct_params(target), self._loss_scale):
                    return self._update_from_gradients_()
            loss.backward(loss_scale=self._loss_scale)
            del loss
        self._update_from_gradients_()

    def _update_from_gradients_(self) -> None:
        overridden = self._overrides_stages_ or not _STAGES.isdisjoint(self.__dict__)
        if self._hooks_ or self._loss_scaling_is_dynamic or overridden:
            self._update_in_stages_()
            return
        self.t += 1
        self._update_parameters_(_distinct_params(self.target))

    def _update_parameters_(self, params: Iterable[Parameter]) -> None:
        for param in params:
            _update_parameter(param)

    def _update_in_stages_(self) -> None:
        self.reallocate_cleared_grads()
        self.check_nan_in_grads()
        self.call_hooks("pre")
        self.t += 1
        if self.is_safe_to_update():
            for param in _distinct_params(self.target):
                _apply_rule(param)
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
