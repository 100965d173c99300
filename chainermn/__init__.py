"""Training on many processes through MPI."""

from chainer import __version__
from chainermn import communicators, datasets, extensions, functions, global_except_hook, iterators, links, optimizers
from chainermn.communicators import CommunicatorBase, create_communicator
from chainermn.datasets import DataSizeError, scatter_dataset, scatter_index
from chainermn.extensions import create_multi_node_checkpointer, create_multi_node_evaluator
from chainermn.links import MultiNodeChainList
from chainermn.optimizers import create_multi_node_optimizer

global_except_hook.add_hook_if_asked()
