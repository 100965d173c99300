"""Ways to fill new parameters. With the same ``numpy.random`` seed they give Chainer's values, on every device."""

from chainer._compat import old_paths
from chainer.initializers.filters import *
from chainer.initializers.fixed import *
from chainer.initializers.generation import _check_is_initializer_like, _get_initializer, generate_array
from chainer.initializers.random import *

old_paths.serve(globals())
