# Written by tools/stubs.py.
from typing import Any
from chainer.initializers.filters import *
from chainer.initializers.fixed import *
from chainer.initializers.generation import (
    _check_is_initializer_like as _check_is_initializer_like, _get_initializer as _get_initializer,
    generate_array as generate_array
)
from chainer.initializers.random import *
from . import filters as filters, fixed as fixed, generation as generation, random as random
constant: Any
normal: Any
orthogonal: Any
sampling: Any
uniform: Any
