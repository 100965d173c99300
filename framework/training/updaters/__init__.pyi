# Written by tools/stubs.py.
from typing import Any
from chainer.training.updater import StandardUpdater as StandardUpdater
from chainer.training.updaters.multiprocess_parallel_updater import (
    MultiprocessParallelUpdater as MultiprocessParallelUpdater
)
from chainer.training.updaters.parallel_updater import ParallelUpdater as ParallelUpdater
from . import multiprocess_parallel_updater as multiprocess_parallel_updater, parallel_updater as parallel_updater
standard_updater: Any
