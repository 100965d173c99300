"""The array libraries that a Variable can hold."""

from chainer.backends import cuda, intel64
