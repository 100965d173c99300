# Written by tools/stubs.py.
from typing import Any
from chainer.optimizers.adam import *
from chainer.optimizers.adaptive import *
from chainer.optimizers.descent import *
from chainer.optimizers.lbfgs import *
from . import adam as adam, adaptive as adaptive, descent as descent, lbfgs as lbfgs
ada_delta: Any
ada_grad: Any
corrected_momentum_sgd: Any
momentum_sgd: Any
msvag: Any
nesterov_ag: Any
rmsprop: Any
rmsprop_graves: Any
sgd: Any
smorms3: Any
