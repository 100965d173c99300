"""Bad input raises the error that ChainerX raises, and never ends the process."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest

import chainerx as cx
from chainerx import _core

# In each expression a is a (2, 3) float32 array, i an int32 vector and s a singular square matrix.
ERRORS = {
    cx.DimensionError: """
        cx.ones((-1,)); cx.ones((-2, -2)); cx.empty((2**32, 2**32)); cx.zeros((2**62, 4)); cx.ones((1,) * 100)
        cx.eye(-1); cx.tri(2, -1); a + cx.ones(2); a.__iadd__(cx.ones((2, 2, 3))); cx.where(a > 0, a, a.T)
        a.reshape(4); a.reshape(-1, -1); a.reshape(-2, -3); a.reshape(0, -1); a.reshape(2**63 - 1, 2**63 - 1, 6)
        a.sum(axis=2); a.sum(axis=(0, 0)); a.argmax(-3); cx.zeros(0).max(); cx.zeros((0, 2)).argmin(0); cx.cumsum(a, 2)
        a.transpose(0, 0); a.transpose(0); a.squeeze(0); a.swapaxes(0, 2); cx.expand_dims(a, 4); cx.flip(a, 2)
        cx.fliplr(i); cx.moveaxis(a, (0, 1), 0); cx.rollaxis(a, 0, 3); cx.broadcast_to(a, (3,)); cx.diag(a[None])
        cx.broadcast_to(a, (-1, 2, 3)); cx.broadcast_to(a, (2**62, 2, 3)); cx.broadcast_arrays(a, a.T); a[::0]
        cx.dot(a, a); a @ a; cx.linear(a, a.T); cx.linear(a, a, cx.ones(3)); cx.tensordot(a, a, 1)
        cx.concatenate([]); cx.concatenate([a, a.T]); cx.concatenate([a[0, 0]]); cx.stack([a, a.T]); cx.vstack([])
        cx.split(a, 2, axis=1); cx.split(a, 0); cx.vsplit(i, 1); a.repeat(-1); a.repeat((1, 2), 1); cx.tile(a, -1)
        a.take(i, 2); cx.take_along_axis(a, i, 0); cx.sum_to(a, (2,)); cx.softmax(i); a.__setitem__(0, cx.ones(2))
        a.__setitem__([0], cx.ones(2)); cx.pad(a, (1, 2, 3)); cx.pad(a[:0], 1, "edge"); cx.einsum("ii", a)
        cx.einsum("ij,ij", a, a.T); cx.softmax_cross_entropy(a, i); cx.hinge(a, i); cx.linalg.inv(a)
        cx.linalg.svd(a[0]); cx.linalg.solve(s, a.T); cx.linalg.eigh(a)
    """,
    cx.DtypeError: """
        cx.ones(2, "uint16"); cx.array(np.ones(2, "uint32")); cx.array(["text"]); i.require_grad(); a & a
        cx.arange(3, dtype=bool); a.take(a[0], 0); i.__iadd__(a[0]); cx.linalg.inv(s.astype("float16"))
    """,
    IndexError: """
        a[2]; a[-3]; a[0, 0, 0]; a[2**70]; a[..., ...]; a[[2]]; a[[0], [-4]]; a[[0, 1], [0, 1, 2]]; a[1.0]; a["x"]
        a[a]; a[i > 0]; a[[0], [0], [0]]; a[np.array([2**64 - 1], "uint64")]; a.take(cx.array([5]), axis=1)
        a[:0].take([0], 0, "wrap"); a.__setitem__([5], 0); cx.add_at_index(a, [5], a[0])
    """,
    TypeError: """
        len(a[0, 0]); iter(a[0, 0]); a + "x"; a + None; cx.exp(np.ones(2)); cx.flip([1]); cx.ones(2.5); cx.eye(2.0)
        cx.concatenate([a, None]); a.sum(0.5); cx.split(a, [0.5]); cx.pad(a, 0.5); cx.backward(None)
        a[0.5:]; cx.full(2, "x"); cx.full(2, a)
    """,
    ValueError: """
        cx.clip(a, None, None); a.take(i, 0, "nearest"); cx.meshgrid(i, indexing="yx"); cx.pad(a, -1)
        cx.pad(a, 1, "mirror"); cx.pad(a, 1, "edge", end_values=1); cx.einsum("i", a); cx.einsum("ij->k", a)
        cx.einsum("ij,j", a); cx.einsum("i..j", a); cx.nanargmax(a * cx.nan); cx.linalg.qr(a, "full")
        cx.softmax_cross_entropy(a.T, i + 5); cx.linalg.inv(s)
    """,
    cx.ChainerxError: """
        cx.arange(0, 1, 0); cx.linspace(0, 1, -1); cx.frombuffer(b"abc"); cx.frombuffer(b"abcd", count=2)
        cx.linalg.inv(s); cx.linalg.solve(s, s); cx.linalg.cholesky(-s)
        cx.linalg.svd(a.require_grad())[2].backward(); cx.linalg.qr(a.T.require_grad(), "complete")[0].backward()
        cx.linalg.qr(a.require_grad(), "raw")[0].backward()
    """,
}
CASES = [(error, case.strip()) for error, text in ERRORS.items() for case in text.strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize(("error", "expression"), CASES)
def test_error(error, expression):
    names = {"cx": cx, "np": np, "a": cx.arange(6.0).reshape(2, 3), "i": cx.arange(3), "s": cx.ones((2, 2))}
    with pytest.raises(error):
        eval(expression, names)


@pytest.mark.parametrize("name", ["Backend", "Chainerx", "Context", "Device", "Dimension", "Dtype", "Gradient"])
def test_errors_derive_from_exception_alone(name):
    assert getattr(cx, f"{name}Error").__bases__ == (Exception,)


@pytest.mark.parametrize("expression", ["a + n", "n + a", "n * a", "a < n", "a @ n", "a.__iadd__(n)"])
def test_mixing_with_numpy_names_both_types(expression):
    with pytest.raises(TypeError) as caught:
        eval(expression, {"a": cx.ones(2), "n": np.ones(2, "float32")})
    assert "chainerx" in str(caught.value)
    assert "numpy" in str(caught.value)


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [((7,), (4,), 0), ((2,), (-4,), 0), ((1,), (4,), 24), ((1,), (4,), -4), ((3,), (2**63 - 1,), 0), ((2,), (4, 4), 0)],
)
def test_a_view_cannot_leave_its_storage(shape, strides, offset):
    with pytest.raises((cx.ChainerxError, cx.DimensionError)):
        _core.strided_view(cx.ones(6), shape, strides, offset)


def test_memory_that_cannot_be_had():
    with pytest.raises(MemoryError):
        cx.empty(2**55)


def oddities():
    arrays = [cx.ones(()), cx.ones((2, 2)).require_grad(), cx.ones((0, 2)), cx.array([1, -1]), cx.array([[True]])]
    return [*arrays, None, 0, -1, 2**63 - 1, -(2**63), np.nan, "x", (), (1, -2), arrays[1:3], [None]]


# These change the process's settings, or take their arguments as the name of a file or the amount to allocate.
NOT_FUZZED = ("set_", "push_", "pop_", "load", "bind_", "fromfile", "apply", "backprop", "check_")
ROUTINES = sorted(
    {
        (owner.__name__, name): None
        for owner in (_core, cx.ndarray)
        for name, value in vars(owner).items()
        if callable(value) and not isinstance(value, type) and not name.startswith(NOT_FUZZED)
        if name not in ("__new__", "__setattr__", "__delattr__")
    }
)


@pytest.mark.parametrize(("owner", "name"), ROUTINES)
def test_nonsense_arguments_give_an_error_or_a_usable_result(owner, name):
    function = getattr(cx.ndarray if owner == "ndarray" else _core, name)
    rng, values = np.random.default_rng(0), oddities()
    calls = [(), *itertools.product(values), *itertools.product(values[:5], values)]
    calls += [[values[i] for i in rng.integers(len(values), size=count)] for count in [3] * 60 + [4, 5, 6] * 20]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for arguments in calls:
            try:
                result = function(*arguments)
            except Exception as error:
                assert not isinstance(error, SystemError)
                continue
            if isinstance(result, cx.ndarray) and 0 < result.size < 1000:
                assert cx.to_numpy(result).shape == result.shape
                with contextlib.suppress(cx.ChainerxError):
                    result.backward()


def test_an_array_that_was_never_initialized_is_harmless():
    with contextlib.suppress(TypeError, cx.ChainerxError):
        blank = cx.ndarray.__new__(cx.ndarray)
        assert (blank + 1).shape == blank.shape
