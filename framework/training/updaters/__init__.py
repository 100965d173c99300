"""Updaters for one device and for several."""

from chainer._compat import old_paths
from chainer.training.updater import StandardUpdater
from chainer.training.updaters.multiprocess_parallel_updater import MultiprocessParallelUpdater
from chainer.training.updaters.parallel_updater import ParallelUpdater

old_paths.serve(globals())
