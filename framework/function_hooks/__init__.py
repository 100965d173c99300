"""Hooks that watch function calls: use one as ``with TimerHook() as hook:``."""

from chainer._compat import old_paths
from chainer.function_hooks.debug_print import PrintHook
from chainer.function_hooks.gpu import CUDAProfileHook, CupyMemoryProfileHook
from chainer.function_hooks.timer import TimerHook

old_paths.serve(globals())
