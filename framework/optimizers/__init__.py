"""Gradient descent and its relatives."""

from chainer.optimizers.adam import *
from chainer.optimizers.adaptive import *
from chainer.optimizers.descent import *
