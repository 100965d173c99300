# Written by tools/stubs.py.
from typing import Any
from chainermn.extensions.aggregation import (
    AllreducePersistent as AllreducePersistent, GenericMultiNodeEvaluator as GenericMultiNodeEvaluator,
    MultiNodeEarlyStoppingTrigger as MultiNodeEarlyStoppingTrigger, ObservationAggregator as ObservationAggregator,
    create_multi_node_evaluator as create_multi_node_evaluator
)
from chainermn.extensions.checkpoint import (
    create_multi_node_checkpointer as create_multi_node_checkpointer, multi_node_snapshot as multi_node_snapshot
)
from . import aggregation as aggregation, checkpoint as checkpoint
