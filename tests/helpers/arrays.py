"""Makes, fetches and compares the arrays and Variables of any device."""

import numpy as np

import chainer


def f16(values):
    return np.array(values, np.float16)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def floats(*shape):
    return np.random.randn(*shape).astype(np.float32)


def host(x):
    """A NumPy copy of a Variable or an array. None stays None."""
    if isinstance(x, list | tuple):
        return np.array([host(item) for item in x])
    return None if x is None else np.array(chainer.get_device("@numpy").send(chainer.as_array(x)))


def assert_close(actual, expected, rtol=1e-5, atol=1e-6):
    """Equal shapes and close values; a scalar stands for every element."""
    assert actual is not None
    actual, expected = host(actual).astype(np.float64), host(expected).astype(np.float64)
    assert expected.shape in ((), actual.shape)
    np.testing.assert_allclose(actual, expected, rtol, atol)


def differentiate(device, function, *arrays):
    """Gives function(*arrays), and then the gradient of its sum for each float argument."""
    args = [chainer.Variable(device.send(a)) if a.dtype.kind == "f" else device.send(a) for a in arrays]
    y = function(*args)
    y.grad = device.send(np.ones(y.shape, y.dtype))
    y.backward()
    return [host(y)] + [host(a.grad) for a in args if isinstance(a, chainer.Variable)]


def link_of(device="@numpy", **arrays):
    """A link with a parameter for each array."""
    link = chainer.Link()
    with link.init_scope():
        for name, array in arrays.items():
            setattr(link, name, chainer.Parameter(array))
    return link.to_device(device)


def weights(link):
    return np.concatenate([host(p).ravel() for _, p in sorted(link.namedparams())])
