"""The models that steps.py times. Each module here has a list, WORKLOADS."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy


@dataclasses.dataclass(frozen=True)
class Workload:
    """One model, written for each framework. Every maker imports its own framework, so that a process holds only one.

    A model is called with the batch's arrays, and returns the loss; or the prediction, if it is not for training.
    """

    name: str
    title: str
    batch_size: int
    batch: Callable[[numpy.random.Generator, int], tuple[numpy.ndarray, ...]]
    chainer: Callable[[], Any]  # A Link.
    torch: Callable[[], Any]  # A Module. It is given int64 labels, and images in channels_last.
    jax: Callable[[], tuple[Any, Callable[..., Any]]] | None = None  # Parameters, and a function of them and the batch.
    training: bool = True
    flops: float | None = None  # In the products of one step, for each example.
    second_order: bool = False  # torch.compile cannot differentiate twice.


def load() -> dict[str, Workload]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {workload.name: workload for module in modules for workload in getattr(module, "WORKLOADS", ())}
