"""Hooks that change gradients before an optimizer uses them."""

from chainer.optimizer_hooks.gradients import *
