# Written by tools/stubs.py.
from typing import Any
from chainer.optimizer_hooks.gradients import *
from . import gradients as gradients
gradient_clipping: Any
gradient_hard_clipping: Any
gradient_lars: Any
gradient_noise: Any
lasso: Any
weight_decay: Any
