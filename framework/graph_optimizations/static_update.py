"""``static_update``: a whole step of training as one replay."""

from collections.abc import Callable
from typing import Any

from chainer.graph_optimizations._scope import Unseen
from chainer.link import Link
from chainer.optimizer import GradientMethod, Optimizer
from chainer.variable import Variable, as_variable

__all__ = ["StaticUpdate", "static_update"]

Loss = Callable[..., Variable]


def _gradients(target: Link, lossfun: Loss, /, *args: Any, **kwargs: Any) -> Variable:
    loss = lossfun(*args, **kwargs)
    target.cleargrads()
    loss.backward()
    return as_variable(loss).detach()


def _loss(lossfun: Loss, /, *args: Any, **kwargs: Any) -> Variable:
    return lossfun(*args, **kwargs)


_gradients.__qualname__ = _loss.__qualname__ = "the step of static_update"


class StaticUpdate(Unseen):
    """What ``static_update`` returns. Printing its ``schedule_manager`` shows what has been replayed."""

    def __init__(self, optimizer: Optimizer, lossfun: Loss) -> None:
        if not callable(getattr(optimizer, "update", None)):
            raise TypeError(f"static_update takes an optimizer first, not {type(optimizer)}")
        if not callable(lossfun):
            raise TypeError(f"lossfun must be callable, not {type(lossfun)}")
        from chainer.graph_optimizations.schedule_manager import Options, ScheduleManager  # as in static_graph

        self.optimizer, self.lossfun = optimizer, lossfun
        self.schedule_manager, self._options = ScheduleManager(), Options()

    def __call__(self, *args: Any, **kwargs: Any) -> Variable:
        optimizer: Any = self.optimizer
        is_usual = type(optimizer).update is GradientMethod.update and "update" not in vars(optimizer)
        if is_usual and optimizer._loss_scale is None and optimizer._use_cleargrads and optimizer.target is not None:
            args = optimizer.target, self.lossfun, *args
            # A replay lists the parameters, which spares another walk over the model.
            params: list[Variable] = []
            loss, plan = self.schedule_manager.call(_gradients, args, kwargs, self._options, params), optimizer._plan_
            optimizer._update_from_gradients_(
                plan if params and plan and plan.valid and plan.roster.matches(params) else None
            )
            return loss

        # The optimizer runs the backward pass its own way, through the replay's node.
        losses = []

        def replay(*args: Any, **kwargs: Any) -> Variable:
            loss = self.loss(*args, **kwargs)
            losses.append(as_variable(loss).detach())
            return loss

        optimizer.update(replay, *args, **kwargs)
        return losses[0]

    def loss(self, *args: Any, **kwargs: Any) -> Variable:
        """Replays ``lossfun`` alone, for a caller that runs the backward pass itself."""
        return self.schedule_manager.call(_loss, (self.lossfun, *args), kwargs, self._options, [])


def static_update(optimizer: Optimizer, lossfun: Loss) -> StaticUpdate:
    """A step that does what ``optimizer.update(lossfun, *args)`` does, without running ``lossfun`` in Python.

    ``step(*args)`` returns the loss, in no graph. The forward and backward passes are one replayed program, under the
    rules of ``static_graph``; the built-in hooks and rules follow as single kernels, and a user's own run as written.
    Hyperparameters are read in each step, so schedules work, and ordinary steps may come between.

    >>> model = L.Classifier(L.Linear(3, 2))
    >>> step = chainer.static_update(chainer.optimizers.SGD(0.5).setup(model), model)
    >>> x, t = np.eye(3, dtype=np.float32), np.array([0, 1, 1], np.int32)
    >>> losses = [float(step(x, t).array) for _ in range(20)]
    >>> losses[-1] < losses[0]
    True
    """
    return StaticUpdate(optimizer, lossfun)
