# Written by tools/stubs.py.
from typing import Any
from chainer.training.extension import (
    PRIORITY_EDITOR as PRIORITY_EDITOR, PRIORITY_READER as PRIORITY_READER, PRIORITY_WRITER as PRIORITY_WRITER,
    Extension as Extension, make_extension as make_extension
)
from chainer.training.trainer import Trainer as Trainer
from chainer.training.trigger import IntervalTrigger as IntervalTrigger, get_trigger as get_trigger
from chainer.training.updater import StandardUpdater as StandardUpdater, Updater as Updater
from chainer.training.updaters import ParallelUpdater as ParallelUpdater
from . import (
    extension as extension, extensions as extensions, trainer as trainer, trigger as trigger, triggers as triggers,
    updater as updater, updaters as updaters
)
util: Any
