"""Differentiable functions of Variables, grouped by topic."""

from chainer.functions.activations import *
from chainer.functions.dense import *
