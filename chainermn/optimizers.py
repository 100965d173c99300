"""Data-parallel optimization: every rank takes the same step, from the mean of all ranks' gradients."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from chainer.link import Link
from chainer.optimizer import Optimizer
from chainer.serializer import AbstractSerializer, Deserializer
from chainermn.communicators import Communicator

__all__ = ["create_multi_node_optimizer"]


class _State:
    """What a MultiNodeOptimizer knows beyond the optimizer that it wraps."""

    def __init__(self) -> None:
        self.shared: list[str] | None = None  # the parameters at the last broadcast
        self.resumed = False
        self.under_way: tuple[Callable[[], object], float | None] | None = None  # a mean, and its loss scale

    def finish(self) -> None:
        if self.under_way is not None:
            self.under_way[0]()
            self.under_way = None


class MultiNodeOptimizer:
    """See ``create_multi_node_optimizer``. Other attributes are read from and written to ``actual_optimizer``."""

    actual_optimizer: Any
    communicator: Communicator
    _state: _State

    def __init__(self, optimizer: Optimizer, comm: Communicator, double_buffering: bool, zero_fill: bool) -> None:
        vars(self).update(
            actual_optimizer=optimizer,
            communicator=comm,
            double_buffering=double_buffering,
            zero_fill=zero_fill,
            _state=_State(),
        )
        # MPI must not be left writing to a buffer that has been freed.
        weakref.finalize(self, self._state.finish)

    def __getattr__(self, name: str) -> Any:
        if name == "actual_optimizer":
            raise AttributeError(name)
        return getattr(self.actual_optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.actual_optimizer, name, value)

    def setup(self, link: Link, *args: Any, **kwargs: Any) -> Self:
        """Starts afresh on a link. Further arguments, such as ``groups``, go to the wrapped optimizer."""
        self.actual_optimizer.setup(link, *args, **kwargs)
        self._state.finish()
        self._state.shared, self._state.resumed = None, False
        return self

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the wrapped optimizer, in its own format."""
        self.actual_optimizer.serialize(serializer)
        if isinstance(serializer, Deserializer):
            self._state.shared, self._state.resumed = None, True

    def update(self, lossfun: Callable[..., Any] | None = None, *args: Any, **kwds: Any) -> None:
        """Makes one step on all ranks, from ``lossfun(*args, **kwds)`` or else from the gradients already there."""
        optimizer, state = self.actual_optimizer, self._state
        optimizer._check_set_up()
        target = optimizer.target
        loss = None if lossfun is None else lossfun(*args, **kwds)
        params = dict(target.namedparams(False))
        is_shared, is_averaged = list(params) == state.shared, False
        if lossfun is not None:
            if getattr(optimizer, "_use_cleargrads", True):
                target.cleargrads()
            else:
                target.zerograds()
            # Without zero_fill, which gradients are to be averaged is known only after the pass.
            is_averaged = is_shared and self.zero_fill and not self.double_buffering
            self._backward(loss, is_averaged)
            del loss
        if not is_shared and not self._broadcast(list(params)):
            return

        # A parameter that this rank's loss does not reach has no scale, but its mean gradient has the others'.
        scale = optimizer._loss_scale if lossfun else next(filter(None, (p._loss_scale for p in params.values())), None)
        if self.double_buffering:
            previous, state.under_way = state.under_way, (self.communicator.start_mean_grad(target, True), scale)
            if previous is None:
                return
            finish, scale = previous
            finish()
        elif not is_averaged:
            self.communicator.multi_node_mean_grad(target, self.zero_fill)
        for param in params.values():
            if not param._has_chainerx_array:  # The core's gradients are already divided by it.
                param._loss_scale = scale
        optimizer.update(None, *args, **kwds)

    def _backward(self, loss: Any, averages: bool) -> None:
        backward = functools.partial(loss.backward, loss_scale=self.actual_optimizer._loss_scale)
        self.communicator.mean_grad_during(self.target, backward) if averages else backward()

    def _broadcast(self, paths: list[str]) -> bool:
        """Shares rank 0's weights. Returns whether the gradients can be used, because all ranks had loaded them."""
        state = self._state
        state.finish()
        self.communicator.bcast_data(self.target)
        resumed = all(self.communicator.allgather_obj(state.resumed))
        state.shared, state.resumed = paths, False
        return resumed


def create_multi_node_optimizer(
    actual_optimizer: Optimizer, communicator: Communicator, double_buffering: bool = False, zero_fill: bool = True
) -> MultiNodeOptimizer:
    """Wraps an optimizer so that each update uses the mean of all ranks' gradients.

    The first update, and any that finds new parameters, only broadcasts rank 0's weights; but no step is lost after
    all ranks have loaded a snapshot. With ``zero_fill`` a missing gradient counts as zeros, and gradients travel
    during the backward pass. With ``double_buffering`` each step applies the previous step's gradients instead, so that
    they can travel while the next are computed.
    """
    return MultiNodeOptimizer(actual_optimizer, communicator, double_buffering, zero_fill)
