"""Hooks that change gradients before an optimizer uses them."""

from chainer._compat import old_paths
from chainer.optimizer_hooks.gradients import *

old_paths.serve(globals())
