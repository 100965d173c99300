"""What the on_device files share. They work on the last GPU while the first is current, so that a mix-up shows."""

import cupy
import numpy as np
import pytest
from last_device import LAST

import chainer
import chainerx as cx
from chainer.backends import cuda

IS_STAND_IN = cupy.__version__ == "stand-in"

CORE, CUPY = chainer.get_device(f"cuda:{LAST}"), chainer.get_device(f"@cupy:{LAST}")

each_kind = pytest.mark.parametrize("device", [CORE, CUPY], ids=str)


def gpu(array):
    return cx.array(array, device=CORE.device)


def host(value):
    return cuda.to_cpu(chainer.as_array(value))


def is_on(device, *arrays):
    return all(map(device.is_array_supported, arrays))


def assert_as_native(function, *arrays, rtol=0.0):
    """The function gives an array, or a list of them."""
    results = function(*map(gpu, arrays)), function(*map(cx.array, arrays))
    for pair in zip(*(r if isinstance(r, list) else [r] for r in results), strict=True):
        actual, expected = map(host, pair)
        assert actual.dtype == expected.dtype
        if cx.is_narrow(actual.dtype):
            actual, expected = cx.widen(actual), cx.widen(expected)
        if rtol:
            np.testing.assert_allclose(actual, expected, rtol, atol=rtol)
        else:
            np.testing.assert_array_equal(actual, expected)
