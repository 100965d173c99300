"""Hooks that watch function calls: use one as ``with TimerHook() as hook:``."""

from chainer import _old_paths
from chainer.function_hooks.debug_print import PrintHook
from chainer.function_hooks.gpu import CUDAProfileHook, CupyMemoryProfileHook
from chainer.function_hooks.timer import TimerHook

_old_paths.serve(globals())
