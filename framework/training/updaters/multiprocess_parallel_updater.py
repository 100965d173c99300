"""Data-parallel training with a process for each device."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from chainer import backend, reporter
from chainer._compat.private_names import respelling
from chainer.configuration import using_config
from chainer.dataset import convert
from chainer.serializer import AbstractSerializer
from chainer.serializers.npz import NpzDeserializer, serialize
from chainer.training.updater import StandardUpdater


def _compute_gradients(model: Any, converter: Callable[..., Any], batch: Any, device: Any) -> None:
    with backend.using_device(device):
        loss = convert.call_with(model, convert._call_converter(converter, batch, device))
        model.cleargrads()
        loss.backward()


class _Replica:
    """A worker's copy of the model. It keeps nothing between steps, so a snapshot need not include it."""

    def __init__(self, model: Any, converter: Callable[..., Any], device: Any) -> None:
        self._model, self._converter, self._device = model, converter, device

    def __call__(
        self, state: dict[str, numpy.ndarray], frozen: set[str], batch: Any, seed: int
    ) -> dict[str, numpy.ndarray]:
        from chainer._support.workers import seed_worker

        device = backend.get_device(self._device)
        NpzDeserializer(state).load(self._model.to_device(device))
        for path, param in self._model.namedparams():
            param.requires_grad = path not in frozen
        seed_worker(seed)
        ignored = reporter.Reporter()
        ignored.add_observers("", self._model.namedlinks())
        with ignored:
            _compute_gradients(self._model, self._converter, batch, device)
        return serialize({name: param.grad for name, param in self._model.namedparams() if param.grad is not None})


def _compensate_for_sum(optimizer: Any, count: int) -> None:
    """Makes a step on the sum of ``count`` gradients as long as one on their mean."""
    families = {cls.__name__ for cls in type(optimizer).__mro__}
    if families & {"Adam", "AdaGrad", "RMSprop"}:
        name, factor = "eps", float(count)
    elif families & {"RMSpropGraves", "AdaDelta"}:
        name, factor = "eps", float(count**2)
    elif hasattr(optimizer, "lr"):
        name, factor = "lr", 1 / count
    else:
        return
    setattr(optimizer, name, getattr(optimizer, name) * factor)
    warnings.warn(f"optimizer.{name} is now {getattr(optimizer, name)}, since gradients are summed", stacklevel=3)


class MultiprocessParallelUpdater(StandardUpdater):
    """Computes gradients for one batch from each iterator, on the matching device, and updates with their sum.

    ``devices`` is a list, or a dict with ``main``. All but the first get a process, and exchange arrays through the
    host's memory. Only the first reports. The optimizer's ``lr`` or ``eps`` is rescaled to suit the sum. ``converter``
    and ``auto_new_epoch`` are as in ``StandardUpdater``.
    """

    __setstate__ = respelling("_worker_iterators")

    def __init__(
        self,
        iterators: Sequence[Any],
        optimizer: Any,
        converter: Callable[..., Any] = convert.concat_examples,
        devices: Any = None,
        auto_new_epoch: bool = True,
    ) -> None:
        if isinstance(devices, dict):
            devices = [devices["main"], *(device for name, device in devices.items() if name != "main")]
        if not isinstance(devices, (list, tuple)) or not devices or len(devices) != len(iterators):
            raise ValueError(f"devices must give one device for each of the {len(iterators)} iterators: {devices!r}")
        super().__init__(iterators[0], optimizer, converter, devices[0], auto_new_epoch=auto_new_epoch)
        if len(devices) > 1:
            _compensate_for_sum(optimizer, len(devices))
        self._devices = devices
        self._worker_iterators_ = iterators[1:]
        self._workers: list[Any] = []

    @staticmethod
    def available() -> bool:
        """Always True: no library is needed."""
        return True

    def setup_workers(self) -> None:
        """Starts the processes, unless they are running."""
        from chainer._support.workers import Pool, Subprocess

        if self._workers or len(self._devices) == 1:
            return
        # CUDA does not survive a fork.
        on_gpu = any(backend.get_device(device).name.startswith(("@cupy", "cuda")) for device in self._devices)
        model = self.get_optimizer("main").target.copy(mode="copy").to_device("@numpy")
        replicas = [_Replica(model, self.converter, backend.get_device(device).name) for device in self._devices[1:]]
        processes = [Subprocess(replica, method="spawn" if on_gpu else None) for replica in replicas]
        self._workers = [Pool([process]) for process in processes]

    def update_core(self) -> None:
        """Makes one step on every device."""
        optimizer = self.get_optimizer("main")
        model = optimizer.target
        batch = self.get_iterator("main").next()
        if self.iteration == 0 and any(param.array is None for param in model.params()):
            with using_config("train", False), backend.using_device(self.device):  # Sizes the lazy layers.
                convert.call_with(model, convert._call_converter(self.converter, batch, self.device))
        self.setup_workers()
        state = {key: array.copy() for key, array in serialize(model).items()} if self._workers else {}
        params = dict(model.namedparams())
        frozen = {path for path, param in params.items() if not param.requires_grad}
        futures = [
            worker.submit(state, frozen, iterator.next(), numpy.random.randint(2**31))
            for worker, iterator in zip(self._workers, self._worker_iterators_)
        ]
        _compute_gradients(model, self.converter, batch, self.device)
        with backend.using_device(self.device):
            for future in futures:
                for name, grad in future.result().items():
                    param, grad = params[name], self.device.send(grad)
                    param.grad = grad if param.grad is None else self.device.xp.asarray(param.grad + grad)
        optimizer.update()
        self._count_epoch_()

    def finalize(self) -> None:
        """Ends the processes and finalizes the iterators."""
        while self._workers:
            self._workers.pop().close()
        for iterator in self._worker_iterators_:
            iterator.finalize()
        super().finalize()

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the workers' iterators with the rest."""
        super().serialize(serializer)
        for i, iterator in enumerate(self._worker_iterators_, 1):
            with contextlib.suppress(KeyError):  # Chainer did not save them.
                iterator.serialize(serializer[f"iterator:worker{i}"])
