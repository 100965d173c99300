# Written by tools/stubs.py.
from typing import Any
from chainer.iterators.dali_iterator import DaliIterator as DaliIterator
from chainer.iterators.order_samplers import OrderSampler as OrderSampler, ShuffleOrderSampler as ShuffleOrderSampler
from chainer.iterators.parallel import (
    MultiprocessIterator as MultiprocessIterator, MultithreadIterator as MultithreadIterator
)
from chainer.iterators.serial_iterator import SerialIterator as SerialIterator
from . import (
    dali_iterator as dali_iterator, order_samplers as order_samplers, ordered as ordered, parallel as parallel,
    serial_iterator as serial_iterator
)
multiprocess_iterator: Any
multithread_iterator: Any
