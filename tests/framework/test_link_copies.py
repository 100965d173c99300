"""Ties, and members that are made late, through copying and loading."""

import numpy as np
import pytest
from arrays import assert_close, host
from toy_runs import DEVICES, assert_same_state, state_of

import chainer
import chainer.links as L
from chainer.link_hooks import SpectralNormalization
from chainer.serializers import NpzDeserializer

pytestmark = pytest.mark.parametrize("device", DEVICES)


class OwnCopy(chainer.ChainList):
    def copy(self, mode="share"):
        return super().copy(mode)


@pytest.mark.parametrize("mode", ["share", "copy", "init"])
def test_a_copy_keeps_ties(device, mode):
    embed, out, both = L.EmbedID(4, 3), L.Linear(3, 4), L.Linear(None, 3)
    out.W = embed.W
    model = chainer.Chain(embed=embed, rest=OwnCopy(out, both), again=chainer.Sequential(both, both)).to_device(device)
    twin, other = model.copy(mode), model.copy(mode)
    assert twin.rest[0].W is twin.embed.W and twin.again[0] is twin.again[1] is twin.rest[1]
    assert len({id(each.embed.W) for each in (model, twin, other)}) == 3 and twin.rest[1] is not both
    twin.embed.W.array[...] = 7
    assert (host(embed.W) == 7).all() == (mode == "share")


def normalized(device, use_gamma):
    return L.Linear(None, 4).add_hook(SpectralNormalization(use_gamma=use_gamma)).to_device(device)


@pytest.mark.parametrize("use_gamma", [False, True])
def test_lazy_spectral_normalization_is_loaded_and_copied(device, use_gamma):
    x = chainer.get_device(device).send(np.random.randn(2, 5).astype("f"))
    source, loaded, copied = (normalized(device, use_gamma) for _ in range(3))
    source(x)
    NpzDeserializer(state_of(source)).load(loaded)
    copied.copyparams(source)
    expected = source(x)
    for link in loaded, copied:
        assert_close(link(x), expected, 0, 0)
        assert_same_state(link, source)


def test_lazy_spectral_normalization_takes_plain_weights_and_serves_shared_copies(device):
    x = chainer.get_device(device).send(np.ones((2, 5), "f"))
    link = normalized(device, False)
    twin = link.copy()
    NpzDeserializer(state_of(L.Linear(5, 4))).load(link)
    assert link(x).shape == twin(x).shape == (2, 4) and link.W_u is not twin.W_u


def test_spectral_normalization_needs_rows(device):
    with pytest.raises(ValueError, match="no rows"):
        L.Linear(10, 0).to_device(device).add_hook(SpectralNormalization())
