# Written by tools/stubs.py.
from typing import Any
from chainer.dataset.tabular._sources import from_data as from_data
from chainer.dataset.tabular.delegate_dataset import DelegateDataset as DelegateDataset
from chainer.dataset.tabular.tabular_dataset import TabularDataset as TabularDataset
from . import delegate_dataset as delegate_dataset, tabular_dataset as tabular_dataset
