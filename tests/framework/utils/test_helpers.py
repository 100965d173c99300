import abc
import os

import numpy
import pytest

import chainer
from chainer import utils
from chainer.utils import argument, cache, conv, conv_nd


def test_keywords_are_popped_and_leftovers_name_the_caller():
    def layer(**kwargs):
        return argument.parse_kwargs(kwargs, ("a", 1), ("b", 2), train="use config.train")

    assert layer(b=5) == (1, 5)
    with pytest.raises(ValueError, match=r"use config\.train"):
        layer(train=True)
    with pytest.raises(TypeError, match=r"layer\(\) got unexpected keyword argument\(s\) 'c', 'd'"):
        layer(d=0, c=0)


def test_array_helpers():
    a = numpy.arange(24.0).reshape(2, 3, 4)
    numpy.testing.assert_array_equal(utils.sum_to(a, (3, 1)), a.sum((0, 2))[:, None])
    assert utils.sum_to(a, ()).shape == ()
    assert type(utils.force_array(numpy.float32(1))) is numpy.ndarray
    assert utils.force_type(numpy.dtype("f"), a).dtype == "f"
    with pytest.raises(TypeError, match=r"functions\.sum_to"):
        utils.sum_to(chainer.Variable(a), (4,))


def test_final_methods():
    class Base(utils.enable_final(meta_base=abc.ABCMeta)):
        @utils.final
        def fixed(self): ...

        @utils.final(action=DeprecationWarning)
        def discouraged(self): ...

    class Middle(Base): ...

    with pytest.raises(TypeError, match="'fixed' is final"):
        type(Base)("Bad", (Middle,), {"fixed": None})
    with pytest.warns(DeprecationWarning, match="discouraged"):
        type(Base)("Old", (Middle,), {"discouraged": None})


def test_a_value_cached_without_a_graph_is_not_used_where_one_is_wanted():
    class Owner:
        x = chainer.Variable(numpy.ones(1))

        @cache.cached_property
        def y(self):
            return self.x * 2

    owner = Owner()
    with chainer.no_backprop_mode():
        assert owner.y.creator is None
    assert owner.y.creator is not None
    assert owner.y is owner.y
    with pytest.raises(AttributeError):
        owner.y = 0


def test_warnings_follow_their_switches(monkeypatch, recwarn):
    utils.nondeterministic("scatter")
    monkeypatch.setattr(chainer, "disable_experimental_feature_warning", True)
    utils.experimental("novelty")
    assert not recwarn
    monkeypatch.undo()
    with pytest.warns(FutureWarning, match="novelty is experimental"):
        utils.experimental("novelty")
    with chainer.using_config("warn_nondeterministic", True), pytest.warns(UserWarning, match="scatter"):
        utils.nondeterministic("scatter")


def test_tempdir_is_removed():
    with utils.tempdir() as folder:
        assert os.path.isdir(folder)
    assert not os.path.exists(folder)


@pytest.mark.parametrize("cover_all", [False, True])
@pytest.mark.parametrize(("k", "s", "p", "d"), [(3, 1, 0, 1), (2, 3, 1, 1), (3, 2, 2, 2), (1, 4, 0, 1)])
def test_windows_and_their_transpose(k, s, p, d, cover_all):
    img = numpy.random.randn(2, 3, 6, 7)
    col = conv.im2col_cpu(img, k, k, s, s, p, p, pval=9, cover_all=cover_all, dy=d, dx=d)
    assert col.shape[4:] == tuple(conv.get_conv_outsize(n, k, s, p, cover_all, d) for n in (6, 7))
    for ky, kx, oy, ox in numpy.ndindex(col.shape[2:]):
        i, j = oy * s + ky * d - p, ox * s + kx * d - p
        assert (col[:, :, ky, kx, oy, ox] == (img[:, :, i, j] if 0 <= i < 6 and 0 <= j < 7 else 9)).all()
    weights = numpy.random.randn(*col.shape)
    forward = (conv_nd.im2col_nd(img, k, s, p, cover_all, d) * weights).sum()
    assert (conv.col2im(weights, s, s, p, p, 6, 7, d, d) * img).sum() == pytest.approx(forward)
    assert conv.get_conv_outsize(conv.get_deconv_outsize(5, k, s, p, cover_all, d), k, s, p, cover_all, d) == 5


def test_oversample():
    crops = utils.imgproc.oversample([numpy.arange(20).reshape(1, 4, 5)], (1, 2)).reshape(10, 2)
    assert crops[:5].tolist() == [[0, 1], [3, 4], [15, 16], [18, 19], [6, 7]]
    assert (crops[5:] == crops[:5, ::-1]).all()


@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 5)])
def test_sparse_round_trip(shape):
    dense = (numpy.random.rand(*shape) * (numpy.random.rand(*shape) < 0.4)).astype("f")
    coo = utils.to_coo(dense, ldnz=20)
    assert (coo.row.shape[-1], coo.order) == (20, "C")
    assert utils.get_order(coo.col, coo.row) == "F"
    assert utils.get_order(coo.row[..., ::-1], coo.col[..., ::-1]) == "other"
    numpy.testing.assert_array_equal(coo.to_dense(), dense)


def test_get_order_refuses_half_padded_entries():
    padded, full = numpy.array([0, -1]), numpy.array([0, 1])
    for row, col in [(padded, full), (full, padded)]:
        with pytest.raises(ValueError, match="padding"):
            utils.get_order(row, col)
    assert utils.CooMatrix(numpy.ones(2), padded, full, (1, 2)).to_dense().tolist() == [[1, 0]]


@pytest.mark.parametrize("name", ["@numpy", "native:0", "native:1"])
def test_sparse_matrices_stay_on_their_device(name):
    device = chainer.get_device(name)
    a, b = numpy.float32([[0, 1, 0], [2, 0, 3]]), numpy.float32([[0, 1], [2, 3], [4, 5]])
    coo = utils.to_coo(device.send(a), requires_grad=True)
    assert {chainer.backend.get_device_from_array(x) for x in (coo.data.array, coo.row, coo.to_dense())} == {device}
    assert coo.to_dense().tolist() == a.tolist()
    y = chainer.functions.sparse_matmul(coo, device.send(b))
    y.sum().backward()
    assert y.array.tolist() == (a @ b).tolist()
    assert coo.data.grad.tolist() == [5, 1, 9]


@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_alias_sampling_has_the_given_frequencies(device):
    weights = numpy.array([1, 9, 2, 7, 7, 0, 3])
    draws = chainer.backend.from_chx(utils.WalkerAlias(weights).to_device(device).sample((200, 500)))
    assert draws.dtype == "int32"
    frequencies = numpy.bincount(draws.ravel()) / draws.size
    numpy.testing.assert_allclose(frequencies, weights / weights.sum(), atol=0.005)
    assert frequencies[5] == 0


def test_alias_sampling_gives_chainers_draws_for_a_seed():
    assert utils.WalkerAlias([5, 3, 4, 1, 2]).sample(12).tolist() == [2, 0, 2, 2, 1, 2, 1, 0, 0, 2, 0, 2]


@pytest.mark.parametrize("weights", [[], [0, 0], [2, -1], [1, numpy.nan]])
def test_alias_sampling_refuses_what_is_no_distribution(weights):
    with pytest.raises(ValueError, match="weights"):
        utils.WalkerAlias(weights)
