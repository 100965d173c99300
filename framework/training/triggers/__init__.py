"""Triggers: when to run an extension, and when to stop."""

from chainer._compat import old_paths
from chainer.training.trigger import IntervalTrigger
from chainer.training.triggers.by_time import ManualScheduleTrigger, OnceTrigger, TimeTrigger
from chainer.training.triggers.by_value import (
    BestValueTrigger,
    EarlyStoppingTrigger,
    MaxValueTrigger,
    MinValueTrigger,
)

old_paths.serve(globals())
