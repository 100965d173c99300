"""Code for pyright, never run. It must flag the lines that are marked as wrong, and no others."""

from typing import Any, assert_type

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L
import chainermn
import chainerx as cx
import onnx_chainer
from chainer import Variable, cuda, optimizers, serializers, training
from chainer.training import extensions
from chainer.types import VariableLike


class Model(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.layer = L.Linear(3, 2)

    def forward(self, x: VariableLike, *, scale: float = 1) -> tuple[Variable, int]:
        return self.layer(x) * scale, len(x)


class Static(chainer.Chain):
    @chainer.static_graph
    def forward(self, x):
        return F.relu(x)


class OldStyle(L.Linear):
    def __call__(self, x, t=None):
        return F.relu(super().__call__(x))


x, model = np.ones((2, 3), np.float32), Model()
y, _ = assert_type(model(x), tuple[Variable, int])
assert_type(Static()(x), Variable)
assert_type(OldStyle(3, 2)(x), Variable)
assert_type(L.Convolution2D(None, 3, 3)(y), Variable)
assert_type(L.NStepLSTM(1, 2, 2, 0)(None, None, [x]), tuple[Variable, Variable, list[Variable]])
assert_type(chainer.Sequential(model, F.relu)(x), Any)

assert_type(F.relu(cx.ones(2, "float32")), Variable)
assert_type(F.concat([x, y]), Variable)
assert_type(F.split_axis(y, 2, 0), tuple[Variable, ...])
assert_type(F.dropout(y), Variable)
assert_type(F.dropout(y, return_mask=True), tuple[Variable, Any])
assert_type(F.svd(y, compute_uv=False), Variable)
assert_type(F.identity(x, y), tuple[Variable, ...])
assert_type((2 * y + x - 1 / y) @ y.T ** np.float32(2), Variable)
assert_type(-y[0].reshape(1, 2).astype("float64").sum(axis=0), Variable)
assert_type([row for row in y], list[Variable])
assert_type(cx.sum(cx.exp(cx.array(x))), cx.ndarray)

optimizer = optimizers.MomentumSGD().setup(model)
optimizer.lr *= 0.1
model.layer.b.array[...] = 0
trainer = training.Trainer(training.StandardUpdater(chainer.iterators.SerialIterator([x], 1), optimizer))
trainer.extend(extensions.snapshot_object(model, "model.npz", n_retains=2), trigger=(1, "epoch"))
serializers.save_npz("model.npz", model)
cuda.to_cpu(x)
print(chainer.datasets.TupleDataset, chainer.Distribution, L.ResNet50Layers, F.math.basic_math, extensions.LogReport)
print(chainermn.create_communicator, onnx_chainer.export)

F.softmax(y, axes=1)  # wrong: keyword
F.dropout(y, ration=0.1)  # wrong: keyword, beside the retired ones
L.Convolution2D(3, 3, ksise=2)  # wrong: keyword, beside the retired ones
model(x, scael=2)  # wrong: keyword
y.sum(keepdim=True)  # wrong: keyword
Variable(x, requires_gard=True)  # wrong: keyword
optimizers.Adam(alfa=1)  # wrong: keyword
trainer.extend(extensions.LogReport(), triger=(1, "epoch"))  # wrong: keyword, beside the retired ones
training.make_extension(triger=(1, "epoch"))  # wrong: keyword, beside the retired ones
extensions.snapshot_object(model, "model.npz", n_retain=2)  # wrong: keyword
L.LoRA(model.layer, rank=2, alfa=1)  # wrong: keyword
chainer.transforms.vmap(F.relu, in_axis=0)  # wrong: keyword
chainer.compile_inference(model, x, precison="float32")  # wrong: keyword

F.rleu(y)  # wrong: name
L.Lineer(3, 2)  # wrong: name
chainer.Varible(x)  # wrong: name
cx.summ(x)  # wrong: name
chainermn.create_comunicator()  # wrong: name
onnx_chainer.exprt(model, x)  # wrong: name
extensions.LogReprt()  # wrong: name
F.relu(x).backwards()  # wrong: method
model.cleargrad()  # wrong: method
optimizer.updat()  # wrong: method
print(model.layer(x).shap)  # wrong: attribute
print(model.layer2)  # wrong: attribute
optimizer.momentun = 0.5  # wrong: attribute

F.linear(x)  # wrong: missing argument
model()  # wrong: missing argument
L.Linear(3, 2)()  # wrong: missing argument

F.relu([1.0])  # wrong: type
F.softmax(y, axis="last")  # wrong: type
F.concat(model)  # wrong: type
model.layer("x")  # wrong: type
L.Linear("3", 2)  # wrong: type
cx.exp(x)  # wrong: type
print(y + "1")  # wrong: type

count: int = F.sum(y)  # wrong: result
F.split_axis(y, 2, 0).backward()  # wrong: result
model(x).backward()  # wrong: result
c, h, extra = F.lstm(x, x)  # wrong: result
