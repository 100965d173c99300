"""The training loop: a Trainer calls an Updater, and runs extensions when their triggers fire."""

from chainer._compat import old_paths
from chainer.training import extensions, triggers, updaters
from chainer.training.extension import PRIORITY_EDITOR, PRIORITY_READER, PRIORITY_WRITER, Extension, make_extension
from chainer.training.trainer import Trainer
from chainer.training.trigger import IntervalTrigger, get_trigger
from chainer.training.updater import StandardUpdater, Updater
from chainer.training.updaters import ParallelUpdater

old_paths.serve(globals())
