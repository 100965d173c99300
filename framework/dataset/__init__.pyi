# Written by tools/stubs.py.
from typing import Any
from chainer.dataset.convert import (
    ConcatWithAsyncTransfer as ConcatWithAsyncTransfer, Converter as Converter, concat_examples as concat_examples,
    converter as converter, to_device as to_device
)
from chainer.dataset.dataset_mixin import DatasetMixin as DatasetMixin
from chainer.dataset.download import (
    cache_or_load_file as cache_or_load_file, cached_download as cached_download,
    get_dataset_directory as get_dataset_directory, get_dataset_root as get_dataset_root,
    set_dataset_root as set_dataset_root
)
from chainer.dataset.iterator import Iterator as Iterator
from chainer.dataset.tabular.tabular_dataset import TabularDataset as TabularDataset
from . import (
    convert as convert, dataset_mixin as dataset_mixin, download as download, iterator as iterator, tabular as tabular
)
