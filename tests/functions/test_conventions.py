"""Habits of Chainer's functions that programs rely on: nodes, identities, errors and the type check."""

import importlib
from unittest import mock

import numpy as np
import pytest
from arrays import assert_close, f32, floats, host

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer.functions.reductions import _as_indices
from chainer.utils.type_check import InvalidType


def test_window_nodes_give_their_settings_by_axis():
    def settings(y):
        return [getattr(y.creator, name) for name in ("kh", "kw", "sy", "sx", "ph", "pw", "dy", "outh")]

    x, W = floats(1, 1, 6, 6), floats(1, 1, 3, 2)
    assert settings(F.convolution_2d(x, W, stride=(2, 1), pad=1)) == [3, 2, 2, 1, 1, 1, 1, 3]
    assert settings(F.deconvolution_2d(x, W, dilate=2)) == [3, 2, 1, 1, 0, 0, 2, 10]
    for pool in F.average_pooling_2d, F.max_pooling_2d:
        assert settings(pool(x, (2, 3))) == [2, 3, 2, 3, 0, 0, 1, 3]


def test_a_dropout_node_keeps_its_mask(device):
    node, x = F.noise.dropout.Dropout(0.5), device.send(floats(50))
    assert_close(node.apply([x])[0], node.apply([x])[0])


def test_copy_moves_data_in_and_out_of_the_core():
    there = F.copy(f32([1, 2]), "native:0")
    back = F.copy(there, chainer.cuda.DummyDevice)
    assert (type(there.array), type(back.array), there.requires_grad) == (chainerx.ndarray, np.ndarray, False)
    assert_close(back, [1, 2])
    with pytest.raises(RuntimeError, match="no graph"):
        F.copy(chainer.Variable(f32([1])), "native:0")


def test_the_callers_objects_come_back():
    x, r = chainer.Variable(floats(2)), f32([0.2, 0.3])
    assert F.rrelu(x, r=r, return_r=True)[1] is r
    with chainer.no_backprop_mode():
        assert F.cast(x, x.dtype) is x


def test_type_check_off_admits_what_can_be_computed(device):
    x, t = device.send(f32([[0, 0]])), device.send(np.array([1], np.uint8))
    with chainer.using_config("type_check", False):
        assert_close(F.softmax_cross_entropy(x, t), np.log(2))
        assert_close(F.sigmoid_cross_entropy(x[0, :1], t), np.log(2))
        assert host(F.accuracy(x, t)) == 0
        assert_close(F.mean_squared_error(x, device.send(f32([1, 3]))), 5)
    with pytest.raises(InvalidType):
        F.softmax_cross_entropy(x, t)


@pytest.mark.parametrize(
    ("old", "call"),
    [
        (ValueError, lambda x: F.reshape(x, (5, -1))),
        (IndexError, lambda x: F.softmax(x, 4)),
        (IndexError, lambda x: F.swapaxes(x, 0, 4)),
    ],
)
def test_chainers_exceptions_still_catch(old, call):
    with pytest.raises(old) as caught:
        call(floats(2, 3))
    assert isinstance(caught.value, InvalidType)


def test_einsum_refuses_an_ellipsis_only_in_the_output():
    with pytest.raises(ValueError, match="ellipsis"):
        F.einsum("i,i->...", floats(2), floats(2))


def test_indices_along_a_huge_axis_do_not_wrap():
    huge = chainerx.broadcast_to(chainerx.zeros((), "bool"), (2, 2**31 + 1))
    assert _as_indices(chainerx.array(2**31), huge, 1).item() == 2**31
    assert _as_indices(chainerx.array(1), huge, 0).dtype == np.int32


def test_one_step_of_n_step_lstm():
    step = importlib.import_module("chainer.functions.rnn.n_step_lstm")._lstm
    link, x, h, c = L.NStepLSTM(1, 2, 3, 0), floats(1, 2), floats(1, 1, 3), floats(1, 1, 3)
    for actual, expected in zip(step(x, h[0], c[0], link.ws[0], link.bs[0]), link(h, c, [x])):
        assert_close(actual, expected[0])


def test_patching_an_old_module_warns():
    module = importlib.import_module("chainer.functions.connection.linear")
    with pytest.warns(RuntimeWarning, match="only an alias"), mock.patch.object(module, "linear"):
        pass
    assert module.linear is F.linear
