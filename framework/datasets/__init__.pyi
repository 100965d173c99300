# Written by tools/stubs.py.
from typing import Any
from chainer.datasets.cifar import get_cifar10 as get_cifar10, get_cifar100 as get_cifar100
from chainer.datasets.containers import (
    ConcatenatedDataset as ConcatenatedDataset, DictDataset as DictDataset, TransformDataset as TransformDataset,
    TupleDataset as TupleDataset
)
from chainer.datasets.image_dataset import (
    ImageDataset as ImageDataset, LabeledImageDataset as LabeledImageDataset,
    LabeledZippedImageDataset as LabeledZippedImageDataset, MultiZippedImageDataset as MultiZippedImageDataset,
    ZippedImageDataset as ZippedImageDataset
)
from chainer.datasets.mnist import (
    get_fashion_mnist as get_fashion_mnist, get_fashion_mnist_labels as get_fashion_mnist_labels,
    get_kuzushiji_mnist as get_kuzushiji_mnist, get_kuzushiji_mnist_labels as get_kuzushiji_mnist_labels,
    get_mnist as get_mnist, get_mnist_sample as get_mnist_sample, read_mnist as read_mnist
)
from chainer.datasets.pickle_dataset import (
    PickleDataset as PickleDataset, PickleDatasetWriter as PickleDatasetWriter,
    open_pickle_dataset as open_pickle_dataset, open_pickle_dataset_writer as open_pickle_dataset_writer
)
from chainer.datasets.ptb import get_ptb_words as get_ptb_words, get_ptb_words_vocabulary as get_ptb_words_vocabulary
from chainer.datasets.sub_dataset import (
    SubDataset as SubDataset, get_cross_validation_datasets as get_cross_validation_datasets,
    get_cross_validation_datasets_random as get_cross_validation_datasets_random, split_dataset as split_dataset,
    split_dataset_n as split_dataset_n, split_dataset_n_random as split_dataset_n_random,
    split_dataset_random as split_dataset_random
)
from chainer.datasets.svhn import get_svhn as get_svhn
from chainer.datasets.text_dataset import TextDataset as TextDataset
from . import (
    cifar as cifar, containers as containers, image_dataset as image_dataset, mnist as mnist,
    pickle_dataset as pickle_dataset, ptb as ptb, sub_dataset as sub_dataset, svhn as svhn, text_dataset as text_dataset
)
concatenated_dataset: Any
dict_dataset: Any
fashion_mnist: Any
kuzushiji_mnist: Any
transform_dataset: Any
tuple_dataset: Any
