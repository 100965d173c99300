"""bfloat16 as a dtype of arrays, Variables, models and files, and ``Link.astype``."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from arrays import assert_close, floats, host, link_of

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
import chainerx.tensor as mg
import chainerx.testing
from chainer import initializers, optimizers, serializers
from chainerx import bfloat16

EVERY_VALUE = np.arange(2**16, dtype="uint16").view(bfloat16)
NUMBERS = EVERY_VALUE[np.isfinite(EVERY_VALUE.astype("float32"))]


def bits(x):
    assert x.dtype == bfloat16
    return host(x).view("uint16").tolist()


def test_casts_match_ml_dtypes(instruction_set):
    assert np.array_equal(host(cx.array(EVERY_VALUE).astype("float32")), EVERY_VALUE.astype("float32"), equal_nan=True)
    ties = (NUMBERS.astype("float32").view("uint32") | 0x8000).view("float32")
    wide = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.inf]], dtype="float32")
    with np.errstate(over="ignore"):
        assert bits(cx.array(wide).astype(bfloat16)) == bits(wide.astype(bfloat16))
    nans = np.array([0x7F800001, 0xFFFFFFFF] * 20, "uint32").view("float32")
    assert cx.isnan(cx.array(nans).astype(bfloat16)).all()
    for dtype in cx.all_dtypes:
        values = np.array([0, 1, 2.75, 100] * 9).astype(dtype)
        assert bits(cx.array(values).astype(bfloat16)) == bits(values.astype(bfloat16))
        assert cx.array(values).astype(bfloat16).astype(dtype).tolist() == values.tolist()


def test_promotion_and_arithmetic_match_torch():
    torch = pytest.importorskip("torch")
    ours = cx.array(floats(50)).astype(bfloat16)
    theirs = torch.from_dlpack(ours)
    for other in [*(cx.arange(50).astype(dtype) for dtype in (*cx.all_dtypes, bfloat16)), 3, 0.375]:
        expected = theirs * (torch.from_dlpack(other) if isinstance(other, cx.ndarray) else other)
        assert f"torch.{(ours * other).dtype}" == str(expected.dtype)
        assert (ours * other).tolist() == expected.tolist()


def test_dlpack_shares_memory_with_torch(device):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    variable = chainer.Variable(device.send(cx.from_dlpack(theirs)))
    back = torch.from_dlpack(variable)
    assert (variable.dtype, back.dtype, back.data_ptr()) == (bfloat16, torch.bfloat16, theirs.data_ptr())
    assert host(variable).tolist() == back.tolist() == theirs.tolist()
    assert cx.from_dlpack(variable).tolist() == cx.from_dlpack(host(variable)).tolist() == theirs.tolist()
    with pytest.raises(cx.DtypeError, match="uint16"):
        cx.from_dlpack(np.ones(2, "uint16"))


def test_creation_and_printing():
    assert cx.arange(300, dtype=bfloat16).tolist() == np.arange(300).astype(bfloat16).tolist()
    assert cx.full(2, bfloat16(1.5)).tolist() == [1.5, 1.5]
    assert repr(cx.array([1, 2.5], bfloat16)) == repr(cx.array([1, 2.5], "float32")).replace("float32", "bfloat16")
    assert "mean=1.00000000" in chainer.Variable(np.ones(1000, bfloat16)).debug_print()


def test_gradients_pass_through_casts_and_scalars(device):
    x = chainer.Variable(device.send(np.array([1, 2], "float32")))
    y = F.cast(x, "bfloat16") * bfloat16(3)
    assert y.dtype == bfloat16
    F.sum(F.cast(y, "float64")).backward()
    assert host(x.grad).tolist() == [3, 3]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_few_rows_of_an_embedding_are_summed_in_float32(three_threads, dtype):
    W = chainer.Variable(np.zeros((5000, 19), dtype))
    ids, gy = np.random.choice([0, 7, 8, -1, 4999, 1234], 4000), np.random.randint(3, size=(4000, 19))
    y = F.embed_id(ids, W)
    y.grad = gy.astype(dtype)
    y.backward()
    expected = np.zeros(W.shape)
    np.add.at(expected, ids, gy)
    assert np.array_equal(W.grad, expected.astype(dtype))


def test_tensors():
    for constant in (False, True):
        x = mg.tensor(np.ones(1000, bfloat16), constant=constant)
        assert (x.sum().dtype, x.sum().item(), x.mean().item(), x.cumsum()[-1].item()) == (bfloat16, 1000, 1, 1000)
    x = mg.tensor([1, 2], mg.bfloat16)
    (x * x).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (bfloat16, [2, 4])


def test_assertions_do_not_round_their_tolerance():
    x, y = np.array([1, 256], bfloat16), np.array([1, 258], bfloat16)
    for check in (chainer.testing.assert_allclose, cx.testing.assert_allclose):
        check(x, y, atol=2, rtol=0)
        with pytest.raises(AssertionError):
            check(x, y, atol=1.999, rtol=0)


@pytest.mark.parametrize("name", ["HeNormal", "GlorotUniform", "Orthogonal", "Identity", "One"])
def test_initializers_round_what_they_would_give(name):
    arrays = []
    for dtype in ("float32", "bfloat16"):
        np.random.seed(0)
        with chainer.using_config("dtype", dtype):
            arrays.append(chainer.Parameter(getattr(initializers, name)(), (4, 4)).array)
    assert bits(arrays[1]) == bits(arrays[0].astype(bfloat16))


@pytest.mark.parametrize("name", ["SGD", "MomentumSGD", "Adam", "AMSGrad", "RMSprop", "AdaDelta", "SMORMS3"])
def test_float32_updates_follow_a_float32_model(device, name):
    start = floats(40).astype(bfloat16)
    links = link_of(device, w=start.copy()), link_of(device, w=start.astype("float32"))
    narrow, wide = (getattr(optimizers, name)().setup(link) for link in links)
    narrow.use_fp32_update()
    for _ in range(5):
        grad = floats(40).astype(bfloat16)
        for optimizer in (narrow, wide):
            optimizer.target.w.grad = device.send(grad.astype(optimizer.target.w.dtype))
            optimizer.update()
    assert bits(links[0].w) == bits(host(links[1].w).astype(bfloat16))


@pytest.mark.parametrize("name", ["Adam", "AMSGrad"])
def test_slow_running_means_still_decay(device, name):
    link = link_of(device, w=np.ones(3, bfloat16))
    optimizer = getattr(optimizers, name)().setup(link)
    optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(100))
    for step in range(11):
        link.w.grad = device.send(np.full(3, step == 0, bfloat16))
        optimizer.update()
    assert_close(link.w.update_rule.state["v"], 0.001 * 0.999**10, atol=0, rtol=1e-4)


@pytest.mark.parametrize("kind", ["npz", "hdf5", "safetensors"])
def test_files_keep_every_value(device, tmp_path, kind):
    pytest.importorskip({"npz": "zipfile", "hdf5": "h5py"}.get(kind, kind))
    path = tmp_path / "model"
    getattr(serializers, f"save_{kind}")(path, link_of(device, w=NUMBERS))
    for dtype in (bfloat16, "float32"):
        link = link_of(device, w=np.zeros(NUMBERS.shape, dtype))
        getattr(serializers, f"load_{kind}")(path, link)
        assert bits(host(link.w).astype(bfloat16)) == bits(NUMBERS)
    if kind == "npz":
        assert np.array_equal(np.load(path)["w"], NUMBERS.astype("float32"))


def test_pickles_keep_every_value(device):
    for protocol in (2, 5):
        assert bits(pickle.loads(pickle.dumps(link_of(device, w=NUMBERS), protocol)).w) == bits(NUMBERS)


class Model(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.first, self.second, self.third = L.Linear(4, 4), L.Linear(4, 4), L.Linear(4, 4)
            self.norm, self.lazy_norm = L.BatchNormalization(4), L.BatchNormalization(axis=0)
            self.lazy = L.Linear(2)
        self.second.W = self.first.W
        self.third.W.array = self.first.W.array
        self.add_persistent("counts", np.arange(3))

    def forward(self, x):
        return F.sum(F.square(self.lazy(self.lazy_norm(self.third(self.norm(self.second(self.first(x))))))))


def dtypes_of(model):
    return {array.dtype.name for key, array in serializers.npz.serialize(model).items() if not key.endswith("N")}


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_astype_casts_tied_lazy_and_persistent_members(device, dtype):
    model = Model().to_device(device)
    before = host(model.first.W)
    assert model.astype(dtype) is model
    assert np.array_equal(host(model.first.W), before.astype(dtype))
    model.cleargrads()
    model(device.send(floats(8, 4).astype(dtype))).backward()
    assert dtypes_of(model) == dtypes_of(model.copy("init")) == {dtype, "int64"}
    assert {param.grad.dtype.name for param in model.params()} == {dtype}
    model.first.W.array[...] = 0
    assert model.second.W is model.first.W
    assert not host(model.third.W).any()


class OwnRule(chainer.UpdateRule):
    def init_state(self, param):
        self.state["total"] = param.xp.zeros_like(param.array)

    def update_core(self, param):
        assert self.state["total"].dtype == param.dtype


def test_training_goes_on_after_astype(device):
    for dtype, master in itertools.product(["bfloat16", "float64"], [False, True]):
        model, x = L.Linear(4, 3).to_device(device), floats(8, 4)
        optimizer = optimizers.MomentumSGD(0.01).setup(model)
        optimizer.use_fp32_update(master)
        model.b.update_rule = OwnRule()

        def step(optimizer, dtype, x=x):
            optimizer.update(lambda: F.sum(F.square(optimizer.target(device.send(x.astype(dtype))))))

        for _ in range(2):
            step(optimizer, "float32")
        twin = copy.deepcopy(optimizer)
        assert model.astype(dtype).W.grad.dtype == dtype
        step(optimizer, dtype)
        step(twin, "float32")
        assert model.W.update_rule.state["v"].dtype == ("float32" if dtype == "bfloat16" else dtype)
        assert_close(model.W, twin.target.W, atol=0.02)


def test_astype_refuses_other_dtypes():
    for dtype in ("int32", "complex64", "longdouble"):
        with pytest.raises(TypeError, match="can be cast to"):
            Model().astype(dtype)
