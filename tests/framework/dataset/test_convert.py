import pickle

import numpy as np
import pytest
from toy_runs import DEVICES

import chainer
from chainer.dataset import ConcatWithAsyncTransfer, concat_examples, convert, to_device

CPU = chainer.get_device("@numpy")


@pytest.mark.parametrize("source", DEVICES)
@pytest.mark.parametrize("target", [None, -1, "native:0"])
@pytest.mark.parametrize("concat", [concat_examples, ConcatWithAsyncTransfer()])
def test_structure_and_device(source, target, concat):
    rows = np.random.rand(3, 2).astype("f")
    arrays = [to_device(source, row) for row in rows]
    for stacked in (
        concat(arrays, target),
        concat([(1, row) for row in arrays], target)[1],
        concat([{"x": row} for row in arrays], device=target)["x"],
    ):
        assert chainer.backend.get_device_from_array(stacked) == chainer.get_device(
            source if target is None else target
        )
        assert stacked.dtype == "f"
        np.testing.assert_array_equal(CPU.send(stacked), rows)


@pytest.mark.parametrize("device", DEVICES)
def test_padding(device):
    wide, tall = (to_device(device, np.ones(shape, "i")) for shape in [(1, 2), (2, 1)])
    x, y = concat_examples([(wide, 5), (tall, 6)], padding=(-1, None))
    assert x.dtype == "i" and x.tolist() == [[[1, 1], [-1, -1]], [[1, -1], [1, -1]]] and y.tolist() == [5, 6]


def test_padding_keeps_values():
    assert concat_examples([{"a": [1]}, {"a": [0.5, 2]}], padding={"a": 0})["a"].tolist() == [[1, 0], [0.5, 2]]
    assert concat_examples([[], [1]], padding=-1).dtype.kind == "i"


def test_errors_say_what_to_do():
    with pytest.raises(ValueError, match="empty"):
        concat_examples([])
    with pytest.raises(ValueError, match=r"example 2 has shape \(2,\).*padding"):
        concat_examples([np.ones(1), np.ones(1), np.ones(2)])


def test_what_a_converter_is_told_of_the_device():
    def plain(batch, device):
        return device

    assert convert._call_converter(plain, [], CPU) == -1
    assert convert._call_converter(chainer.dataset.converter()(plain), [], -1) == CPU
    assert pickle.loads(pickle.dumps(concat_examples)) is concat_examples


@pytest.mark.parametrize(
    "make",
    [
        lambda i: np.full((30, 40), i, "f"),
        lambda i: np.full((), i, "i"),
        lambda i: np.zeros((2, 0), "d"),
        lambda i: np.arange(i, i + 12).reshape(3, 4).T,
        lambda i: np.full(3, i, "f" if i < 50 else "d"),
        lambda i: np.full(3, i, ">f4"),
        lambda i: np.array([str(i), None], object),
    ],
)
def test_any_arrays_are_stacked_as_by_numpy(make, three_threads):
    batch = [make(i) for i in range(100)]
    stacked = concat_examples(batch)
    np.testing.assert_array_equal(stacked, np.array(batch), strict=True)
    assert stacked.flags.owndata and stacked.flags.writeable
