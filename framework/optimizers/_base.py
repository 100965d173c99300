"""What the built-in rules and optimizers share, so that each has only its formula to state."""

import inspect
import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy

from chainer import backend
from chainer.optimizer import (
    _UNCHECKED,
    GradientMethod,
    Hyperparameter,
    HyperparameterProxy,
    UpdateRule,
    _device_of,
    warn_if_unread,
)
from chainer.types import NdArray, Xp
from chainer.variable import Variable
from chainerx import _core, bfloat16, widen

# The name of a kernel of the core, and its hyperparameters.
Kernel = tuple[str, tuple[float, ...]]

# A rule with one of these among its own attributes needs the general path.
_EXTRAS = (
    "_hooks_",
    "_use_fp32_update",
    "update",
    "update_core",
    "update_core_cpu",
    "update_core_gpu",
    "update_core_chainerx",
)

_FLOAT16_MAX = 65504.0


def _squarable(grad: NdArray) -> NdArray:
    """Limits a finite gradient to one whose square is finite, as the core's kernels do. An infinite one becomes NaN."""
    limit = 2.0**62 if grad.dtype == numpy.float32 else 2.0**510
    return grad.clip(-limit, limit) + (grad - grad)


def _state_dtype(param: Variable) -> numpy.dtype[Any]:
    """In bfloat16, a running mean that moves by a thousandth in each step would never move."""
    return numpy.dtype(numpy.float32) if param.dtype == bfloat16 else param.dtype


class Rule(UpdateRule):
    """A rule written once for every kind of array: as a kernel of the core, or as a formula."""

    is_elementwise = True
    _defaults_: ClassVar[Hyperparameter]
    _state_names_: tuple[str, ...] = ()
    _squares_gradient_ = False
    _state: Any
    _plan_: list[bool] | None = None  # What keeps the StepPlan valid that this rule is in.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A user's update_core_cpu must also be reached by core arrays.
        customized = cls.update_core_cpu is not Rule._step_ or cls.update_core_gpu is not Rule._step_
        if customized and cls.update_core_chainerx is Rule._step_:
            cls.update_core_chainerx = UpdateRule.update_core_chainerx  # type: ignore[assignment]
        cls._needs_default_device_ = cls.update_core_chainerx is not Rule._step_

    def _configure_(self, parent: Hyperparameter | None, **overrides: Any) -> None:
        super().__init__(self._defaults_ if parent is None else parent)
        if not self._is_built_in_():
            object.__setattr__(self.hyperparam, "_complete", False)
        for name, value in overrides.items():
            if value is not None:
                setattr(self.hyperparam, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        # The rule of a lazy parameter counts steps by itself, and has no part in them.
        if self._plan_ and (name != "t" or self._state is not None):
            self._plan_.clear()
        super().__setattr__(name, value)

    def _join_plan_(self, param: Variable, valid: list[bool]) -> object:
        """What this rule shares with all that can take a step with it, or None if it must be asked to take its own."""
        if not self._is_built_in_() or any(vars(self).get(name) for name in _EXTRAS):
            return None
        self._plan_ = valid
        hyperparam, array = self.hyperparam, param._stored_array_
        if not self.enabled or array is None or self._state_device_ != _device_of(array):
            return None
        object.__setattr__(hyperparam, "_plan_", valid)
        return type(self), self.t, id(hyperparam.parent), repr(hyperparam._own)

    def _is_built_in_(self) -> bool:
        return type(self).__module__.startswith("chainer.optimizers.")

    def init_state(self, param: Variable) -> None:
        eps = getattr(self.hyperparam, "eps", 0)
        working_dtype = numpy.dtype(numpy.float64 if param.dtype == numpy.float64 else numpy.float32)
        if eps != 0 and working_dtype.type(eps) == 0:
            raise ValueError(f"eps is {eps}, which is zero in {working_dtype}")
        with param.device.create_context():
            for name in self._state_names_:
                self.state[name] = param.xp.zeros_like(param.array).astype(_state_dtype(param), copy=False)

    def _stored_names_(self) -> list[str]:
        return [name for name in self._state_names_ if name in (self._state or ())]

    def _check_state_(self, path: str, param: Variable) -> None:
        for name in self._stored_names_():
            if (shape := self.state[name].shape) != param.shape:
                raise ValueError(f"'{path[1:]}/{name}' has shape {shape}, but the parameter has {param.shape}")

    def _prepare_state_(self, param: Variable) -> None:
        super()._prepare_state_(param)
        # A file, or the steps before use_fp32_update was called, may have left another dtype.
        for name in self._stored_names_() if param.array is not None else ():
            self.state[name] = self.state[name].astype(_state_dtype(param), copy=False)

    def _follow_dtype_(self, old: numpy.dtype[Any], new: numpy.dtype[Any]) -> None:
        self._state_device_ = _UNCHECKED  # The next step gives the state the dtype that it needs.

    def _step_(self, param: Variable) -> None:
        """Updates the parameter in place, if it has a gradient."""
        array = param._stored_array_
        if array is None or (grad := param.grad) is None:
            return
        if (kernel := self._kernel_()) is None:
            self._advance_(array, grad)
        else:
            _core.optimizer_step(kernel[0], array, grad, [self._state[name] for name in self._state_names_], *kernel[1])

    update_core_cpu = update_core_gpu = update_core_chainerx = _step_

    def _kernel_(self) -> Kernel | None:
        """The core's kernel for this step, if it has one."""
        return None

    def _advance_(self, array: NdArray, grad: NdArray) -> None:
        """Runs ``_formula``, on float32 copies of narrow arrays."""
        if isinstance(array, _core.ndarray):
            array = array.as_grad_stopped()
            grad = grad.as_grad_stopped()
        stored = [array, grad, *(self.state[name] for name in self._state_names_)]
        working = [widen(each) for each in stored]
        if self._squares_gradient_:
            working[1] = _squarable(working[1])
        self._formula_(backend.get_array_module(array), self.hyperparam, *working)
        if working[0] is not array:
            array[...] = working[0]
        for original, result in zip(stored[2:], working[2:]):
            if result is not original:
                limit = _FLOAT16_MAX if original.dtype == numpy.float16 else math.inf
                original[...] = result.clip(-limit, limit)  # An infinite mean would never decay.

    def _formula_(self, xp: Xp, hp: Hyperparameter, *arrays: Any) -> None:
        """Takes the weights, the gradient and the state arrays, and changes all but the gradient in place."""
        raise NotImplementedError


def blend(mean: NdArray, sample: NdArray, rate: Any) -> None:
    """Moves a running mean, in place, a fraction of the way to a sample."""
    mean += (sample - mean) * rate


class Method(GradientMethod):
    """An optimizer whose constructor's arguments are its hyperparameters, and the defaults of its rule."""

    _rule_: ClassVar[type[Rule]]

    def __init_subclass__(cls, rule: type[Rule] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if rule is not None:
            cls._rule_, rule._defaults_ = rule, Hyperparameter()
            for name, argument in inspect.signature(cls).parameters.items():
                setattr(rule._defaults_, name, argument.default)
                setattr(cls, name, HyperparameterProxy(name))

    def _configure_(self, **values: Any) -> None:
        super().__init__()
        for name, value in values.items():
            setattr(self.hyperparam, name, value)
        object.__setattr__(self.hyperparam, "_complete", self._is_built_in_())

    def _is_built_in_(self) -> bool:
        return type(self).__module__.startswith("chainer.optimizers.")

    if not TYPE_CHECKING:  # A checker that saw it would accept any name.

        def __setattr__(self, name: str, value: Any) -> None:
            if name != "t" and not hasattr(type(self), name) and self._is_built_in_():
                warn_if_unread(name, vars(getattr(self, "hyperparam", self)))
            super().__setattr__(name, value)

    def create_update_rule(self) -> UpdateRule:
        return self._rule_(self.hyperparam)
