# Written by tools/stubs.py.
from typing import Any
from chainer.training.trigger import IntervalTrigger as IntervalTrigger
from chainer.training.triggers.by_time import (
    ManualScheduleTrigger as ManualScheduleTrigger, OnceTrigger as OnceTrigger, TimeTrigger as TimeTrigger
)
from chainer.training.triggers.by_value import (
    BestValueTrigger as BestValueTrigger, EarlyStoppingTrigger as EarlyStoppingTrigger,
    MaxValueTrigger as MaxValueTrigger, MinValueTrigger as MinValueTrigger
)
from . import by_time as by_time, by_value as by_value
early_stopping_trigger: Any
interval_trigger: Any
manual_schedule_trigger: Any
minmax_value_trigger: Any
once_trigger: Any
time_trigger: Any
