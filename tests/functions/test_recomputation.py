"""What F.forget computes again in backward is what it computed in forward."""

import numpy as np
from arrays import assert_close, differentiate, f32

import chainer.functions as F
import chainer.links as L


def test_statistics_are_updated_once(device):
    norm = L.BatchNormalization(2).to_device(device)
    differentiate(device, lambda x: F.forget(norm, x), f32([[1, 2], [3, 4]]))
    assert_close(norm.avg_mean, [0.2, 0.3])


def test_dropout_keeps_its_mask(device):
    y, gx = differentiate(device, lambda x: F.forget(F.dropout, x), np.ones(200, np.float32))
    assert 0 < np.count_nonzero(y) < 200
    assert_close(gx, y)
