"""Gradient descent and its relatives."""

from chainer._compat import old_paths
from chainer.optimizers.adam import *
from chainer.optimizers.adaptive import *
from chainer.optimizers.descent import *
from chainer.optimizers.lbfgs import *

old_paths.serve(globals())
