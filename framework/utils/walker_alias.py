"""Sampling from a fixed discrete distribution in constant time."""

from collections.abc import Sequence
from typing import Any

import numpy

import chainer
from chainer.device_resident import DeviceResident


class WalkerAlias(DeviceResident):
    """Walker's alias method. ``probs`` are weights, which need not sum to one.

    Each of n equally likely slots gives ``values[2 * i]`` with probability ``threshold[i]``,
    and otherwise ``values[2 * i + 1]``.
    """

    def __init__(self, probs: Sequence[float] | numpy.ndarray) -> None:
        super().__init__()
        weights = numpy.array(probs, numpy.float32)
        if weights.ndim != 1 or not (weights >= 0).all() or not 0 < weights.sum() < numpy.inf:
            raise ValueError("probs must be a list of finite, non-negative weights, not all zero")
        weights /= weights.sum()
        owners = numpy.argsort(weights, kind="stable")
        masses = (weights[owners].astype(numpy.float64) * len(weights)).tolist()
        aliases = owners.copy()
        # From the lightest up, each outcome pours what its own slot cannot hold into the earliest open slots.
        open_slot = 0
        for slot, owner in enumerate(owners):
            while masses[slot] > 1 and open_slot < slot:
                aliases[open_slot] = owner
                masses[slot] -= 1 - masses[open_slot]
                open_slot += 1
        self.threshold: Any = numpy.array(masses, numpy.float32)
        self.values: Any = numpy.stack([owners, aliases], axis=1).astype(numpy.int32).ravel()

    @property
    def use_gpu(self) -> bool:
        """Whether the tables are CuPy arrays."""
        return isinstance(self.device, chainer.backend.GpuDevice)

    def device_resident_accept(self, visitor: Any) -> None:
        super().device_resident_accept(visitor)
        self.threshold = visitor.visit_array(self.threshold)
        self.values = visitor.visit_array(self.values)

    def sample(self, shape: int | tuple[int, ...]) -> Any:
        """An int32 array of outcomes, on this object's device."""
        with chainer.using_device(self.device):
            return self.sample_xp(self.xp, shape)

    def sample_xp(self, xp: Any, shape: int | tuple[int, ...]) -> Any:
        """``sample`` with the random numbers of the array module ``xp``."""
        position = xp.random.uniform(0, 1, shape) * len(self.threshold)
        slot = xp.minimum(position, len(self.threshold) - 1).astype(numpy.int32)
        aliased = position - slot >= self.threshold[slot]
        return self.values[2 * slot + aliased.astype(numpy.int32)]

    sample_gpu = sample
