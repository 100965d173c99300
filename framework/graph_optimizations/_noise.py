"""Tells the noise of chainer.functions, which a replay draws again, from all other random numbers."""

import contextlib
import ctypes
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy

import chainerx
from chainerx._host import fresh_key

RANDOM = "it draws random numbers outside chainer.functions"
_GENERATORS = (numpy.random.Generator, numpy.random.RandomState, numpy.random.BitGenerator, random.Random)


def is_generator(value: object) -> bool:
    """Whether it is one whose state shows a draw."""
    return isinstance(value, _GENERATORS) and type(value) is not random.SystemRandom


def _global_state() -> tuple[Any, Any]:
    """Something that changes when NumPy's global generator runs, or Python's."""
    pythons = random.getstate()
    generator = numpy.random.get_bit_generator()  # type: ignore[attr-defined]
    if type(generator) is not numpy.random.MT19937:
        return str(generator.state), pythons
    # Its 624 words and their index. Copying them out through `state` takes as long as a small model's whole step.
    return ctypes.string_at(generator.ctypes.state_address, 4 * 625), pythons


class Noise:
    """Watches the global generators during one call, and those among ``objects``."""

    def __init__(
        self, objects: Iterable[object], fail: Callable[[str], None], on_key: Callable[[chainerx.Device, Any], None]
    ) -> None:
        self._fail, self._on_key = fail, on_key
        shared = numpy.random.rand.__self__  # type: ignore[attr-defined]
        self._own = [(x, pickle.dumps(x)) for x in objects if is_generator(x) and x is not shared]
        self._state = _global_state()

    def _check(self) -> None:
        if _global_state() != self._state:
            self._fail(RANDOM)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """For code that a replay runs too."""
        self._check()
        yield
        self._state = _global_state()

    def draw_key(self, device: chainerx.Device) -> chainerx.ndarray:
        with self.allowed():
            key = fresh_key(device)
        self._on_key(device, key)
        return key

    def finish(self) -> None:
        self._check()
        if any(pickle.dumps(generator) != state for generator, state in self._own):
            self._fail(RANDOM)
