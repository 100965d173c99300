"""Hyperparameters that inherit from one another."""

import warnings
import weakref
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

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
    """Named values. One that is not set here follows the parent's, now and whenever that changes."""

    # Update rules read these for every parameter in every step, and changes are rare. So __dict__ holds the inherited
    # values too, and a change is pushed down to the heirs.
    __slots__ = ("__dict__", "__weakref__", "_complete", "_heirs", "_own", "_parent")
    _complete: bool  # Whether nothing reads names other than those already here.
    _heirs: "weakref.WeakSet[Hyperparameter]"
    _own: dict[str, Any]
    _parent: "Hyperparameter | None"

    def __init__(self, parent: "Hyperparameter | None" = None) -> None:
        self.__setstate__((parent, {}))

    def __getstate__(self) -> tuple["Hyperparameter | None", dict[str, Any]]:
        return self._parent, self._own

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # Pickled by Chainer 7.
            state = state["_parent"], {name: value for name, value in state.items() if name != "_parent"}
        parent, own = state
        for slot, value in ("_parent", parent), ("_own", dict(own)), ("_heirs", weakref.WeakSet()):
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
        self._own[name] = value
        self._inherit(name, value)

    def __delattr__(self, name: str) -> None:
        if name not in self._own:
            raise AttributeError(f"{name!r} is not set on this Hyperparameter")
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
