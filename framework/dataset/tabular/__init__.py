"""Datasets whose examples are rows with named columns, and which can be sliced, joined and transformed lazily."""

from chainer._compat import old_paths
from chainer.dataset.tabular._sources import from_data
from chainer.dataset.tabular.delegate_dataset import DelegateDataset
from chainer.dataset.tabular.tabular_dataset import TabularDataset

old_paths.serve(globals())
