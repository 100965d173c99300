"""The old name of ``chainer.backends.cuda``."""

from chainer.backends.cuda import *  # noqa: F403
