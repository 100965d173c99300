"""Data-parallel training on several devices from one process."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chainer import backend
from chainer.dataset import convert
from chainer.serializer import AbstractSerializer, Deserializer
from chainer.training.updater import StandardUpdater

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer


class ParallelUpdater(StandardUpdater):
    """Deals each batch out to copies of the model, and updates the main one with the sum of their gradients.

    ``devices`` maps names, one of them ``main``, to devices. ``models`` may map the same names to ready copies.
    ``converter``, ``loss_func``, ``loss_scale`` and ``auto_new_epoch`` are as in ``StandardUpdater``.
    """

    def __init__(
        self,
        iterator: Any,
        optimizer: Any,
        converter: Callable[..., Any] = convert.concat_examples,
        models: dict[str, Any] | None = None,
        devices: dict[str, Any] | None = None,
        loss_func: Callable[..., Any] | None = None,
        loss_scale: float | None = None,
        auto_new_epoch: bool = True,
    ) -> None:
        super().__init__(iterator, optimizer, converter, None, loss_func, loss_scale, auto_new_epoch)
        if models is None:
            if devices is None:
                raise ValueError("ParallelUpdater needs models or devices")
            if "main" not in devices:
                raise KeyError(f"one of the devices must be named 'main', but they are {list(devices)}")
            main = self.get_optimizer("main").target
            models = {"main": main} | {name: main.copy(mode="copy") for name in devices if name != "main"}
            for name, model in models.items():
                model.to_device(devices[name])
        self._models = models
        self._devices = {name: model.device for name, model in models.items()} if devices is None else devices

    def connect_trainer(self, trainer: "Trainer") -> None:
        """Lets each copy report under its name."""
        for name, model in self._models.items():
            trainer.reporter.add_observer(name, model)
            trainer.reporter.add_observers(name, model.namedlinks(skipself=True))

    def _copies_(self) -> list[Any]:
        return [model for model in self._models.values() if model is not self.get_optimizer("main").target]

    def update_core(self) -> None:
        """Makes one step on every device."""
        optimizer = self.get_optimizer("main")
        batch = self.get_iterator("main").next()
        for model in self._copies_():  # What is frozen may have changed since they were made.
            params = dict(model.namedparams())
            for path, param in optimizer.target.namedparams():
                if path in params:
                    params[path].requires_grad = param.requires_grad
        losses = []
        for i, (name, model) in enumerate(self._models.items()):
            device = backend.get_device(self._devices[name])
            model.cleargrads()
            if share := batch[i :: len(self._models)]:
                arrays = convert._call_converter(self.converter, share, device)
                with backend.using_device(device):
                    losses.append(convert.call_with(model if self.loss_func is None else self.loss_func, arrays))
        for loss in losses:
            loss.backward(loss_scale=self.loss_scale)
        for model in self._copies_():
            optimizer.target.addgrads(model)
        optimizer.update()
        self._broadcast_()
        self._count_epoch_()

    def _broadcast_(self) -> None:
        for model in self._copies_():
            model.copyparams(self.get_optimizer("main").target)

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the main model with the rest. The copies get what was loaded."""
        super().serialize(serializer)
        if isinstance(serializer, Deserializer):
            self._broadcast_()
