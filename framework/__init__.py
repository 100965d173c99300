"""Rechain: Chainer, written anew on a C++ core."""

import importlib
from typing import TYPE_CHECKING, Any

from chainer.configuration import (
    DebugMode,
    config,
    get_compute_mode,
    get_dtype,
    global_config,
    is_debug,
    mixed16,
    set_debug,
    should_use_cudnn,
    should_use_cudnn_tensor_core,
    using_config,
)

__version__ = "8.0.0"
