"""Trainer extensions that involve every rank. Each must be added, with the same trigger, on all of them."""

from chainermn.extensions.aggregation import (
    AllreducePersistent,
    GenericMultiNodeEvaluator,
    MultiNodeEarlyStoppingTrigger,
    ObservationAggregator,
    create_multi_node_evaluator,
)
from chainermn.extensions.checkpoint import create_multi_node_checkpointer, multi_node_snapshot
