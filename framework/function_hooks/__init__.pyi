# Written by tools/stubs.py.
from typing import Any
from chainer.function_hooks.debug_print import PrintHook as PrintHook
from chainer.function_hooks.gpu import (
    CUDAProfileHook as CUDAProfileHook, CupyMemoryProfileHook as CupyMemoryProfileHook
)
from chainer.function_hooks.timer import TimerHook as TimerHook
from . import debug_print as debug_print, gpu as gpu, timer as timer
cuda_profile: Any
cupy_memory_profile: Any
