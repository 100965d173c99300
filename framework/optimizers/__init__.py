"""Gradient descent and its relatives."""

from chainer import _old_paths
from chainer.optimizers.adam import *
from chainer.optimizers.adaptive import *
from chainer.optimizers.descent import *

_old_paths.serve(globals())
