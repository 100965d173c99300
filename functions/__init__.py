"""Differentiable functions of Variables, grouped by topic."""

from chainer.functions.activations import *
from chainer.functions.classification import *
from chainer.functions.dense import *
from chainer.functions.metrics import *
from chainer.functions.stochastic import *
