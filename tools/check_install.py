"""Checks an installed copy, from outside the checkout: it has every file of the packages, and it trains."""

import importlib.metadata
import os
from pathlib import Path

import link_tree
from link_tree import ROOT, TREE

import chainer
import chainer.functions as F
import chainer.links as L


def missing_files() -> list[Path]:
    link_tree.main()
    site = Path(chainer.__file__).parent.parent
    wanted = [Path(folder, name) for folder, _, names in os.walk(TREE, followlinks=True) for name in names]
    return [
        path for path in wanted if path.suffix not in (".pyc", ".so") and not (site / path.relative_to(TREE)).exists()
    ]


def accuracy_after_training(device: str) -> float:
    train, test = chainer.datasets.get_mnist_sample()
    model = L.Classifier(chainer.Sequential(L.Linear(100), F.relu, L.Linear(10))).to_device(device)
    optimizer = chainer.optimizers.Adam().setup(model)
    for _ in range(3):
        for batch in chainer.iterators.SerialIterator(train, 32, repeat=False):
            optimizer.update(model, *chainer.dataset.concat_examples(batch, device))
    model(*chainer.dataset.concat_examples(test[:], device))
    return float(model.accuracy)


def main() -> None:
    assert ROOT not in Path(chainer.__file__).resolve().parents, f"this is the checkout's copy: {chainer.__file__}"
    assert not (missing := missing_files()), f"not installed: {missing}"
    for device in "@numpy", "native:0":
        accuracy = accuracy_after_training(device)
        print(f"chainer {importlib.metadata.version('chainer')} on {device}: accuracy {accuracy:.3f}")
        assert accuracy > 0.8


if __name__ == "__main__":
    main()
