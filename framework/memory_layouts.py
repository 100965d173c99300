"""Names for the order of an image's axes in memory. Arrays here always have their channels first."""

from typing import Any

CUDNN_CHANNEL_FIRST_X = None
CUDNN_CHANNEL_LAST_X = "CUDNN_CHANNEL_LAST_X"
CUDNN_CHANNEL_FIRST_W = None
CUDNN_CHANNEL_LAST_W = "CUDNN_CHANNEL_LAST_W"


def get_raw_shape(arr_or_var: Any) -> tuple[int, ...]:
    """The shape of an array or Variable as it lies in memory."""
    return tuple(arr_or_var.shape)


def get_semantic_shape(arr_or_var: Any, *, assumed_layout: str | None = None) -> tuple[int, ...]:
    """The channels-first shape of an array that lies in memory in ``assumed_layout``, by default the standard one."""
    shape = get_raw_shape(arr_or_var)
    if assumed_layout is None:
        return shape
    if assumed_layout not in (CUDNN_CHANNEL_LAST_X, CUDNN_CHANNEL_LAST_W):
        raise ValueError(f"unknown memory layout {assumed_layout!r}")
    return (shape[0], shape[-1], *shape[1:-1])
