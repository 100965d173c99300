"""What convolution and pooling functions share: the types of their settings, and checks that Chainer makes."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy

from chainerx import ndarray as Array

PerAxis = int | Sequence[int]
Pad = PerAxis | Literal["same"]


def require_spatial_ndim(ndim: int, x: Any) -> None:
    if x.ndim != ndim + 2:
        raise ValueError(f"x must have {ndim} axes after those of the batch and channels, but has shape {x.shape}")


def per_axis(value: PerAxis, x: Array) -> tuple[int, ...]:
    return tuple(value) if hasattr(value, "__iter__") else (value,) * (x.ndim - 2)


def filled_in(given: Sequence[int | None], defaults: Sequence[int]) -> tuple[int, ...]:
    """The given sizes, with defaults in the place of None."""
    return tuple(defaults[i] if size is None and i < len(defaults) else size for i, size in enumerate(given))  # type: ignore[misc]


class _AxisSetting:
    """A setting along one axis, computed when read. A subclass's own value takes its place."""

    def __init__(self, setting: str, axis: int) -> None:
        self.setting, self.axis = setting, axis

    def __get__(self, node: Any, owner: type | None = None) -> Any:
        if node is None:
            return self
        value: Any = getattr(node, self.setting, 1 if self.setting == "dilate" else None)
        if value is None and self.setting == "stride":
            value = node.ksize
        elif value is None and node.inputs:
            sized = node.inputs[1] if self.setting == "ksize" else node.outputs[0]()
            value = None if sized is None else sized.shape[2:]
        if value is None or isinstance(value, str):
            raise AttributeError(f"{node.label} does not know its {self.setting} by axis")
        return value[self.axis] if numpy.ndim(value) else value


# Members for a function's node: ``kh``, ``sy``, ``ph`` and the like, which exporters and profilers read.
_NAMES = {"ksize": "kh kw", "stride": "sy sx", "pad": "ph pw", "dilate": "dy dx", "outsize": "outh outw"}
SETTINGS_BY_AXIS = {
    name: _AxisSetting(setting, axis) for setting, pair in _NAMES.items() for axis, name in enumerate(pair.split())
}
