"""Iterators that cut a dataset into batches."""

from chainer._compat import old_paths
from chainer.iterators.dali_iterator import DaliIterator
from chainer.iterators.order_samplers import OrderSampler, ShuffleOrderSampler
from chainer.iterators.parallel import MultiprocessIterator, MultithreadIterator
from chainer.iterators.serial_iterator import SerialIterator

old_paths.serve(globals())
