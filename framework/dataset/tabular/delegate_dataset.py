"""A base class for tables that are put together from others."""

from typing import Any

from chainer.dataset.tabular.tabular_dataset import Columns, Rows, TabularDataset


class DelegateDataset(TabularDataset):
    """Stands for another table: a subclass builds that one and passes it to ``super().__init__``."""

    def __init__(self, dataset: TabularDataset) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def keys(self) -> tuple[Any, ...]:
        """The names of the columns."""
        return self.dataset.keys

    @property
    def mode(self) -> type | None:
        """The type of a row."""
        return self.dataset.mode

    def get_examples(self, indices: Rows, key_indices: Columns) -> tuple[Any, ...]:
        """The other table's rows and columns."""
        return self.dataset.get_examples(indices, key_indices)
