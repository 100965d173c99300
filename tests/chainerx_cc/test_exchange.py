"""Memory shared with NumPy, PyTorch and buffers; pickles, copies and files."""

import copy
import gc
import io
import pickle

import numpy as np
import pytest
from samples import DTYPES, assert_same, leaf, relaid

import chainerx as cx

TO_NUMPY = [np.asarray, np.from_dlpack, lambda a: cx.to_numpy(a, copy=False)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("there", "back"), [*((cx.asarray, back) for back in TO_NUMPY), (cx.from_dlpack, np.asarray)])
def test_round_trip_without_a_copy(dtype, there, back):
    host = np.arange(24).astype(dtype).reshape(2, 3, 4)[::-1, :, 1::2].T
    a = there(host)
    assert_same(a, host)
    again = back(a)
    assert (again.ctypes.data, again.strides, again.dtype) == (host.ctypes.data, host.strides, host.dtype)


def test_copies_do_not_share():
    host = np.ones(3)
    a = cx.array(host)
    host[0], cx.to_numpy(a)[1], np.array(a)[2] = 5, 6, 7
    assert a.tolist() == [1, 1, 1]
    assert np.asarray(a, "int8").dtype == "int8"


def test_an_array_in_a_graph_can_be_written_through_numpy():
    g = leaf([1, 2])
    cx.to_numpy(g, copy=False)[0] = 5
    assert g.tolist() == [5, 2]


def test_each_side_keeps_the_others_memory_alive():
    size = 2**18
    a = cx.asarray(relaid(np.random.default_rng(0), np.ones(size)))
    views = [a, cx.frombuffer(bytearray(np.ones(size).tobytes()), "float64"), *(f(cx.ones(size)) for f in TO_NUMPY)]
    gc.collect()
    litter = [xp.full(size, 7.0, dtype) for xp in (np, cx) for dtype in ("float32", "float64") * 3]
    assert [float(view.sum()) for view in views] == [size] * len(views)
    del litter


@pytest.mark.parametrize("write", ["a += 1", "a.fill(1)", "a[0] = 1", "a[[0]] = 1", "np.asarray(a)[0] = 1"])
def test_read_only_memory_stays_as_it_is(write):
    source = bytes(8)
    with pytest.raises((ValueError, cx.ChainerxError)):
        exec(write, {"np": np, "a": cx.frombuffer(source)[::-1]})
    assert source == bytes(8)


def test_foreign_byte_order():
    assert cx.asarray(np.array([1, 2], ">i4")).tolist() == [1, 2]


def test_frombuffer_shares_part_of_a_buffer():
    raw = bytearray(range(8))
    a = cx.frombuffer(raw, "uint8", count=3, offset=2)
    raw[3] = 50
    assert a.tolist() == [2, 50, 4]


def test_readers(tmp_path):
    np.arange(3.0).tofile(tmp_path / "raw")
    read = [
        cx.fromfile(tmp_path / "raw"),
        cx.fromstring("0, 1, 2", sep=","),
        cx.fromstring(np.arange(3.0).tobytes()),
        cx.fromiter(range(3), "float64"),
        cx.fromfunction(lambda i: i, (3,)),
        cx.loadtxt(io.StringIO("# comment\n0;9\n1;9\n2;9"), delimiter=";", usecols=0),
    ]
    assert_same(read, [np.arange(3.0)] * len(read))


PICKLERS = [lambda a, p=p: pickle.loads(pickle.dumps(a, p)) for p in (2, pickle.HIGHEST_PROTOCOL)]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, *PICKLERS])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_duplicate_has_the_values_and_device_but_no_graph(duplicate, shape):
    host = np.random.rand(*shape, 1)[..., 0].astype("float16").T
    a = cx.array(host, device="native:1").require_grad()
    b = duplicate(a)
    assert_same(b, host)
    assert b.device is a.device
    assert not b.is_backprop_required()
    b += 1
    assert_same(a, host)


def test_pytorch_shares_memory_both_ways():
    torch = pytest.importorskip("torch")
    a = cx.arange(6.0).reshape(2, 3).T
    torch.from_dlpack(a)[0, 1] = 50
    assert a.tolist() == [[0, 50], [1, 4], [2, 5]]
    tensor = torch.arange(6).reshape(2, 3).T
    b = cx.from_dlpack(tensor)
    tensor[0, 1] = 50
    assert (b.tolist(), b.dtype) == (a.tolist(), np.dtype("int64"))
