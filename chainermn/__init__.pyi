# Written by tools/stubs.py.
from typing import Any
from chainer import __version__ as __version__
from chainermn.communicators import CommunicatorBase as CommunicatorBase, create_communicator as create_communicator
from chainermn.datasets import (
    DataSizeError as DataSizeError, scatter_dataset as scatter_dataset, scatter_index as scatter_index
)
from chainermn.extensions import (
    create_multi_node_checkpointer as create_multi_node_checkpointer,
    create_multi_node_evaluator as create_multi_node_evaluator
)
from chainermn.links import MultiNodeChainList as MultiNodeChainList
from chainermn.optimizers import create_multi_node_optimizer as create_multi_node_optimizer
from . import (
    communicators as communicators, datasets as datasets, extensions as extensions, functions as functions,
    global_except_hook as global_except_hook, iterators as iterators, links as links, optimizers as optimizers
)
