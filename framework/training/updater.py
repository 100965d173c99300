"""Updaters make one step of training."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainer import backend
from chainer.dataset import convert
from chainer.graph_optimizations.schedule_manager import ScheduleManager
from chainer.graph_optimizations.static_update import StaticUpdate
from chainer.links._state import Stateful
from chainer.serializer import AbstractSerializer, optional, serialize_number
from chainer.training._accumulation import Accumulation

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


def by_name(value: Any) -> dict[str, Any]:
    """A dict as it is, and anything else under the name ``main``."""
    return value if isinstance(value, dict) else {"main": value}


class Updater:
    """What a Trainer needs of an updater."""

    def connect_trainer(self, trainer: "Trainer") -> None:
        """Called when a trainer is made with this updater."""

    def finalize(self) -> None:
        """Called when the run ends."""
        raise NotImplementedError

    def get_optimizer(self, name: str) -> Any:
        """The optimizer of that name."""
        raise NotImplementedError

    def get_all_optimizers(self) -> dict[str, Any]:
        """Every optimizer, by name."""
        raise NotImplementedError

    def update(self) -> None:
        """Makes one step."""
        raise NotImplementedError

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the updater's state."""
        raise NotImplementedError


class StandardUpdater(Updater):
    """Converts a batch, and has the optimizer minimize a loss on it.

    Args:
        iterator, optimizer: Either may be a dict, of which the entry named ``main`` is used. Override ``update_core``
            to use the rest.
        converter: ``converter(batch, input_device)`` gives the loss function's arguments.
        device: Where the models are moved to. By default they stay.
        loss_func: Gives the loss; by default the optimizer's model.
        loss_scale: A fixed factor on the loss, lest float16 gradients underflow.
        auto_new_epoch: Calls the optimizer's ``new_epoch`` when an epoch ends.
        input_device: Where batches are sent; by default ``device``.
        accumulate: Each update takes this many batches, one at a time, and steps along the mean of their gradients,
            weighted by their lengths. It counts as one iteration, and reports the means of what the batches report.
        static: Replays steps as ``chainer.static_update`` does.

    >>> data = [(np.ones(3, np.float32), 0)] * 8
    >>> optimizer = chainer.optimizers.SGD().setup(L.Classifier(L.Linear(3, 2)))
    >>> updater = chainer.training.StandardUpdater(chainer.iterators.SerialIterator(data, 4), optimizer)
    >>> updater.update()
    >>> updater.iteration, updater.epoch_detail
    (1, 0.5)
    """

    _accumulate_ = 1
    _static_ = False
    _step_: StaticUpdate | None = None
    # What the iterator says of its last batch, for all the batches of an update.
    _is_new_epoch_ = False
    _previous_epoch_detail_: float | None = None

    def __init__(
        self,
        iterator: Any,
        optimizer: Any,
        converter: Callable[..., Any] = convert.concat_examples,
        device: Any = None,
        loss_func: Callable[..., Any] | None = None,
        loss_scale: float | None = None,
        auto_new_epoch: bool = True,
        *,
        input_device: Any = None,
        accumulate: int = 1,
        static: bool = False,
    ) -> None:
        if operator.index(accumulate) < 1:
            raise ValueError(f"accumulate must be at least 1, not {accumulate}")
        self._accumulate_, self._static_ = accumulate, static
        self._iterators = by_name(iterator)
        self._optimizers = by_name(optimizer)
        self._device = None if device is None else backend.get_device(device)
        self._input_device = self._device if input_device is None else backend.get_device(input_device)
        self.converter = converter
        self.loss_func = loss_func
        self.loss_scale = loss_scale
        self.auto_new_epoch = auto_new_epoch
        self.iteration = 0
        for each in self._optimizers.values():
            if self._device is not None:
                each.target.to_device(self._device)
            if loss_scale is not None:
                each.set_loss_scale(loss_scale)
            if auto_new_epoch:
                each.use_auto_new_epoch = True

    @property
    def device(self) -> Any:
        """The device of the models, or None if they were left where they were."""
        return self._device

    @device.setter
    def device(self, device: Any) -> None:
        self._device = device
        self._input_device = None if device is None else backend.get_device(device)

    @property
    def input_device(self) -> Any:
        """The device to which batches are sent, or None."""
        return self._input_device

    @property
    def epoch(self) -> int:
        """How many epochs the main iterator has completed."""
        return self._iterators["main"].epoch

    @property
    def epoch_detail(self) -> float:
        """The number of epochs so far, with its fraction."""
        return self._iterators["main"].epoch_detail

    @property
    def previous_epoch_detail(self) -> float | None:
        """``epoch_detail`` before the last update."""
        if self._previous_epoch_detail_ is not None:
            return self._previous_epoch_detail_
        return self._iterators["main"].previous_epoch_detail

    @property
    def is_new_epoch(self) -> bool:
        """Whether the last update completed an epoch."""
        return self._is_new_epoch_ or self._iterators["main"].is_new_epoch

    def finalize(self) -> None:
        """Finalizes the iterators."""
        for iterator in self._iterators.values():
            iterator.finalize()

    def get_optimizer(self, name: str) -> Any:
        """The optimizer of that name."""
        return self._optimizers[name]

    def get_all_optimizers(self) -> dict[str, Any]:
        """Every optimizer, by name."""
        return dict(self._optimizers)

    def get_iterator(self, name: str) -> Any:
        """The iterator of that name."""
        return self._iterators[name]

    def update(self) -> None:
        """Calls ``update_core`` and counts the iteration."""
        self.update_core()
        self.iteration += 1

    def update_core(self) -> None:
        """The step itself."""
        if self._accumulate_ > 1:
            self._update_from_several_batches_()
            return
        arrays = convert._call_converter(self.converter, self._iterators["main"].next(), self.input_device)
        optimizer = self._optimizers["main"]
        loss_func = optimizer.target if self.loss_func is None else self.loss_func
        step = self._static_step_(loss_func) if self._static_ else functools.partial(optimizer.update, loss_func)
        convert.call_with(step, arrays)
        self._count_epoch_()

    @property
    def schedule_manager(self) -> ScheduleManager | None:
        """With ``static=True`` and after the first update, what has been replayed."""
        return None if self._step_ is None else self._step_.schedule_manager

    def _static_step_(self, loss_func: Callable[..., Any]) -> StaticUpdate:
        step = self._step_ = self._step_ or StaticUpdate(self._optimizers["main"], loss_func)
        step.optimizer, step.lossfun = self._optimizers["main"], loss_func
        return step

    def _update_from_several_batches_(self) -> None:
        iterator, optimizer = self._iterators["main"], self._optimizers["main"]
        loss_func = optimizer.target if self.loss_func is None else self.loss_func
        if self._static_:
            loss_func = self._static_step_(loss_func).loss
        epochs = 0
        with contextlib.closing(Accumulation(optimizer, self._accumulate_)) as accumulation:
            for i in range(self._accumulate_):
                try:
                    batch = iterator.next()
                except StopIteration:
                    if i == 0:
                        raise
                    break
                if i == 0:
                    self._previous_epoch_detail_ = getattr(iterator, "previous_epoch_detail", None)
                epochs += getattr(iterator, "is_new_epoch", False)
                accumulation.add(loss_func, convert._call_converter(self.converter, batch, self.input_device), batch)
            accumulation.update()
        self._is_new_epoch_ = epochs > 0
        for _ in range(epochs if self.auto_new_epoch else 0):
            optimizer.new_epoch(auto=True)

    def _count_epoch_(self) -> None:
        if self.auto_new_epoch and self._iterators["main"].is_new_epoch:
            self._optimizers["main"].new_epoch(auto=True)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the iterators, the models and their recurrent states, the optimizers and the iteration."""
        for name, iterator in self._iterators.items():
            iterator.serialize(serializer[f"iterator:{name}"])
        for name, optimizer in self._optimizers.items():
            # The model first: loading it gives lazy parameters the shapes that the optimizer's state must match.
            optimizer.target.serialize(serializer[f"model:{name}"])
            optimizer.serialize(serializer[f"optimizer:{name}"])
            for path, link in optimizer.target.namedlinks():
                if isinstance(link, Stateful):
                    link._serialize_state_(serializer[f"state:{name}{path}".rstrip("/")])
        self.iteration = serializer("iteration", self.iteration)
        if self._accumulate_ > 1:
            self._is_new_epoch_ = optional(serializer, "_is_new_epoch", self._is_new_epoch_)
            with contextlib.suppress(KeyError):
                detail = serialize_number(serializer, "_previous_epoch_detail", self._previous_epoch_detail_)
                self._previous_epoch_detail_ = detail


def __getattr__(name: str) -> Any:
    """ParallelUpdater used to be here. It is imported late, as its module imports this one."""
    if name == "ParallelUpdater":
        from chainer.training.updaters import ParallelUpdater

        return ParallelUpdater
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
