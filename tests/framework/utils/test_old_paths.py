import importlib
import pickle
import subprocess
import sys

import numpy
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer._compat import old_paths


def test_every_old_module_imports_and_hides_no_real_one():
    for package, names in old_paths.CHILDREN.items():
        for name in names:
            assert isinstance(importlib.import_module(f"{package}.{name}"), old_paths._OldModule), (package, name)
    assert callable(chainer.dataset.tabular.from_data)


def test_old_names_are_the_real_objects():
    from chainer.links.connection import linear
    from chainer.optimizers.sgd import SGDRule

    assert linear.Linear is L.Linear
    assert type(chainer.optimizers.SGD().create_update_rule()) is SGDRule
    assert F.connection.linear.linear is F.linear
    assert chainer.datasets.tuple_dataset.TupleDataset is chainer.datasets.TupleDataset
    assert L.model.vision.vgg.prepare is not L.model.vision.resnet.prepare


def test_modules_that_chainer_also_had_at_its_top():
    from chainer import array, basic_math

    assert basic_math is F.math.basic_math and array is F.array


def test_node_classes_are_found_by_name():
    x = chainer.Variable(numpy.array([-1.0, 2.0]))
    assert isinstance((x + x).creator, F.math.basic_math.Add)
    assert F.activation.relu.ReLU().apply([x])[0].array.tolist() == [0, 2]


def test_unknown_names_fail_as_usual():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("chainer.functions.activation.nothing")
    assert not hasattr(F.activation.relu, "nothing")
    assert not hasattr(F, "nothing")


def test_an_old_pickle_resolves_in_a_new_process():
    data = b"cchainer.links.connection.linear\nLinear\n."
    assert pickle.loads(data) is L.Linear
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.loads({data!r})(2, 3)"], check=True)
