"""Hooks that change gradients before an optimizer uses them."""

from chainer import _old_paths
from chainer.optimizer_hooks.gradients import *

_old_paths.serve(globals())
