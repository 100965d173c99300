"""What the built-in rules and optimizers share, so that each has only its formula to state."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy

from chainer import backend
from chainer._fused_step import fused_step
from chainer.optimizer import GradientMethod, Hyperparameter, HyperparameterProxy, UpdateRule, _update_parameter
from chainer.types import NdArray, Xp
from chainer.variable import Parameter, Variable
from chainerx import _core

# The name of a kernel of the core, and its hyperparameters.
Kernel = tuple[str, tuple[float, ...]]

# A rule with one of these among its own attributes needs the general path.
_EXTRAS = ("_hooks", "_use_fp32_update", "update", "update_core", "update_core_cpu", "update_core_chainerx")


class Rule(UpdateRule):
    """A rule written once for every kind of array: as a kernel of the core, or as a formula."""

    is_elementwise = True
    _defaults: ClassVar[Hyperparameter]
    _state_names: tuple[str, ...] = ()
    _state: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A user's update_core_cpu must also be reached by core arrays.
        customized = cls.update_core_cpu is not Rule._step or cls.update_core_gpu is not Rule._step
        if customized and cls.update_core_chainerx is Rule._step:
            cls.update_core_chainerx = UpdateRule.update_core_chainerx  # type: ignore[assignment]
        cls._needs_default_device = cls.update_core_chainerx is not Rule._step

    def _configure(self, parent: Hyperparameter | None, **overrides: Any) -> None:
        super().__init__(self._defaults if parent is None else parent)
        for name, value in overrides.items():
            if value is not None:
                setattr(self.hyperparam, name, value)

    def init_state(self, param: Variable) -> None:
        eps = getattr(self.hyperparam, "eps", 0)
        working_dtype = numpy.promote_types(param.dtype, numpy.float32)
        if eps != 0 and working_dtype.type(eps) == 0:
            raise ValueError(f"eps is {eps}, which is zero in {working_dtype}")
        with param.device.create_context():
            for name in self._state_names:
                self.state[name] = param.xp.zeros_like(param.array)

    def _stored_names(self) -> list[str]:
        return [name for name in self._state_names if name in (self._state or ())]

    def _check_state(self, path: str, param: Variable) -> None:
        for name in self._stored_names():
            if (shape := self.state[name].shape) != param.shape:
                raise ValueError(f"'{path[1:]}/{name}' has shape {shape}, but the parameter has {param.shape}")

    def _prepare_state(self, param: Variable) -> None:
        super()._prepare_state(param)
        # A file, or the steps before use_fp32_update was called, may have left another dtype.
        for name in self._stored_names() if param.array is not None else ():
            self.state[name] = self.state[name].astype(param.dtype, copy=False)

    def _step(self, param: Variable) -> None:
        """Updates the parameter in place, if it has a gradient."""
        array = param._data[0]
        if array is None or (grad := param.grad) is None:
            return
        if (kernel := self._kernel()) is None:
            self._advance(array, grad)
        else:
            fused_step(kernel[0], array, grad, [self._state[name] for name in self._state_names], *kernel[1])

    update_core_cpu = update_core_gpu = update_core_chainerx = _step

    def _kernel(self) -> Kernel | None:
        """The core's kernel for this step, if it has one."""
        return None

    def _advance(self, array: NdArray, grad: NdArray) -> None:
        """Runs ``_formula``, on float32 copies of float16 arrays."""
        if isinstance(array, _core.ndarray):
            array = array.as_grad_stopped()
            grad = grad.as_grad_stopped()
        stored = [array, grad, *(self.state[name] for name in self._state_names)]
        working = [each.astype("float32") if each.dtype == numpy.float16 else each for each in stored]
        self._formula(backend.get_array_module(array), self.hyperparam, *working)
        for original, result in zip(stored, working):
            if result is not original and original is not grad:
                original[...] = result

    def _formula(self, xp: Xp, hp: Hyperparameter, *arrays: Any) -> None:
        """Takes the weights, the gradient and the state arrays, and changes all but the gradient in place."""
        raise NotImplementedError


def blend(mean: NdArray, sample: NdArray, rate: Any) -> None:
    """Moves a running mean, in place, a fraction of the way to a sample."""
    mean += (sample - mean) * rate


class Method(GradientMethod):
    """An optimizer whose constructor's arguments are its hyperparameters, and the defaults of its rule."""

    _rule: ClassVar[type[Rule]]

    def __init_subclass__(cls, rule: type[Rule] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if rule is not None:
            cls._rule, rule._defaults = rule, Hyperparameter()
            for name, argument in inspect.signature(cls).parameters.items():
                setattr(rule._defaults, name, argument.default)
                setattr(cls, name, HyperparameterProxy(name))

    def _configure(self, **values: Any) -> None:
        super().__init__()
        for name, value in values.items():
            setattr(self.hyperparam, name, value)

    def create_update_rule(self) -> UpdateRule:
        return self._rule(self.hyperparam)

    def _update_parameters(self, params: Iterable[Parameter]) -> None:
        # Rules that only follow the optimizer go straight to the kernel.
        _core.update_parameters(params, self._rule, self.hyperparam, _EXTRAS, _update_parameter)
