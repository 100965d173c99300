"""The options of export, its files, and what it leaves alone."""

import io

import numpy as np
import onnx
import pytest
from onnx_runs import agree, floats, operators, run, session

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx as cx
from onnx_chainer import (
    MAXIMUM_OPSET_VERSION,
    MINIMUM_OPSET_VERSION,
    ExportError,
    _writing,
    export,
    export_testcase,
    onnx_helper,
)


class Net(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(4, 3).add_hook(chainer.link_hooks.WeightStandardization())
            self.norm = L.BatchNormalization(4)
            self.group = L.GroupNormalization(2)
            self.first, self.second, self.third = L.Linear(32), L.Linear(32, 32), L.Linear(32, 32)
            self.layer = L.LayerNormalization(32)
        self.third.W = self.second.W

    @chainer.static_graph
    def forward(self, x):
        h = F.dropout(F.gelu(self.first(self.group(F.max_pooling_2d(self.norm(self.conv(x)), 2)))))
        return F.softmax(F.rms_normalization(self.third(self.layer(self.second(h)))))


X = np.random.default_rng(0).normal(size=(2, 1, 7, 7)).astype("float32")


def names(values):
    return [value.name for value in values]


@pytest.mark.parametrize("opset", range(MINIMUM_OPSET_VERSION, MAXIMUM_OPSET_VERSION + 1))
def test_each_opset(opset):
    model = Net()
    proto = export(model, X, opset_version=opset)
    onnx.checker.check_model(proto, full_check=True)
    assert proto.opset_import[0].version == opset
    agree(proto, model, -X)


def test_names_of_weights(device):
    model = Net().to_device(device)
    proto = export(model, device.send(X))
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in proto.graph.initializer}
    assert weights.keys() >= {"param_conv_W", "param_norm_avg_var", "param_second_W", "param_third_b"}
    assert "param_third_W" not in weights
    np.testing.assert_array_equal(weights["param_first_W"], model.first.W.array)
    agree(proto, model.to_device("@numpy"), X)


def test_paths_that_would_share_a_name():
    model = chainer.Chain(a=chainer.Chain(b=L.Linear(2, 2)), a_b=L.Linear(2, 2))
    model.forward = lambda x: model.a.b(model.a_b(x))
    proto = export(model, floats(1, 2))
    assert len(proto.graph.initializer) == 4
    agree(proto, model, floats(1, 2))


@pytest.mark.parametrize("train", [False, True])
def test_the_model_is_left_alone(train, tmp_path):
    model = chainer.Sequential(Net(), L.LSTM(32, 3))
    model(X)
    mean, h, state = model[0].norm.avg_mean.copy(), model[1].h, np.random.get_state()
    proto = export(model, X, train=train)
    export_testcase(model, X, tmp_path, output_grad=True, train=train)
    assert ("Dropout" in operators(proto)) == train
    assert model[1].h is h
    np.testing.assert_array_equal(model[0].norm.avg_mean, mean)
    np.testing.assert_equal(np.random.get_state(), state)


def test_noise():
    def model(x):
        return F.dropout(x, 0.25), F.gaussian(x, x * 0), F.gaussian(x, x * 0)

    x = np.ones(20000, "float32")
    opened = session(export(model, x, train=True))
    dropped, first, second = run(opened, x)
    np.testing.assert_allclose([(dropped == 0).mean(), dropped.mean()], [0.25, 1], atol=0.03)
    np.testing.assert_allclose([first.mean(), first.std(), np.corrcoef(first, second)[0, 1]], [1, 1, 0], atol=0.05)
    assert not np.array_equal(run(opened, x)[1], first)


def test_named_inputs_and_outputs():
    def model(x, pair, scale):
        return {"sum": x + pair[0] * scale, "same": x, "again": x, "fixed": np.ones(2)}

    x, args = floats(2), {"scale": 2.0, "pair": [floats(2), floats(3)]}
    proto, inputs, outputs = export(
        model,
        args | {"x": chainer.Variable(x)},
        graph_name="Named",
        input_names={"x": "x", "pair": ["a", "unused"]},
        output_names={"same": "b", "sum": "c", "again": "d", "fixed": "e"},
        return_named_inout=True,
    )
    assert proto.graph.name == "Named"
    assert names(proto.graph.input) == list(inputs) == ["a", "unused", "x"]
    assert names(proto.graph.output) == list(outputs) == ["c", "b", "d", "e"]
    np.testing.assert_array_equal(outputs["c"].array, x + 2 * args["pair"][0])
    for y, wanted in zip(run(proto, *args["pair"], x), outputs.values()):
        np.testing.assert_array_equal(y, wanted.array)


def test_weights_as_inputs():
    model, x = L.Linear(3, 2), floats(1, 3)
    proto = export(model, x, export_params=False)
    assert names(proto.graph.input) == ["Input_0", "param_W", "param_b"]
    assert not proto.graph.initializer
    np.testing.assert_allclose(run(proto, x, 2 * model.W.array, model.b.array)[0], 2 * model(x).array, rtol=1e-5)


def test_files(tmp_path):
    stream, path = io.BytesIO(), tmp_path / "net.onnx"
    proto = export(L.Linear(3, 2), floats(1, 3), path, save_text=True, no_testcase=True)
    assert onnx.load(path) == proto
    assert "Gemm" in (tmp_path / "net.onnx.txt").read_text()
    assert export(F.relu, X, stream).SerializeToString() == stream.getvalue()


def test_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(_writing, "EXTERNAL_DATA_THRESHOLD", 4000)
    path = tmp_path / "net.onnx"
    for model in Net(), Net():  # The second replaces the first.
        export(model, X, path)
        onnx.checker.check_model(path, full_check=True)
        agree(path, model, X)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["net.onnx", "net.onnx.data"]
    assert (tmp_path / "net.onnx.data").stat().st_size < 16384
    stored = {each.name: each for each in onnx.load(path, load_external_data=False).graph.initializer}
    assert stored["param_second_W"].data_location == onnx.TensorProto.EXTERNAL
    with pytest.raises(ValueError, match="give export a filename"):
        export(Net(), X)


def test_a_testcase(tmp_path, device):
    model, x = L.Linear(3, 2).to_device(device), floats(4, 3)
    export_testcase(model, device.send(x), tmp_path / "case", output_grad=True, output_names="y")
    tensors = {path.stem: onnx.load_tensor(path) for path in (tmp_path / "case/test_data_set_0").iterdir()}
    arrays = {stem: onnx.numpy_helper.to_array(tensor) for stem, tensor in tensors.items()}
    assert {stem: tensor.name for stem, tensor in tensors.items()} == {
        "input_0": "Input_0", "output_0": "y", "gradient_0": "param_W", "gradient_1": "param_b",
    }  # fmt: skip
    np.testing.assert_array_equal(arrays["input_0"], x)
    np.testing.assert_allclose(run(tmp_path / "case/model.onnx", x)[0], arrays["output_0"], atol=1e-6)
    np.testing.assert_allclose(arrays["gradient_0"], [x.sum(0)] * 2, atol=1e-6)


class Power(chainer.FunctionNode):
    def __init__(self, exponent):
        self.exponent = exponent

    def forward(self, inputs):
        return (-(inputs[0] ** self.exponent),)


def power(x):
    return Power(3).apply([x + 1])[0].reshape(len(x), -1)


def test_a_converter_for_a_node():
    def convert(params):
        builder = onnx_helper.GraphBuilder()
        exponent = params.context.add_const(np.array(params.func.exponent, params.func.inputs[0].dtype), "exponent")
        builder.op("Neg", [builder.op("Pow", [params.input_names[0], exponent])])
        return builder.nodes(params.output_names)

    proto = export(power, floats(2, 2, 2), external_converters={"Power": convert}, input_shapes=("N", 2, 2))
    agree(proto, power, floats(9, 2, 2))


def test_a_converter_for_a_built_in_function():
    def convert(params):
        slope = getattr(params.func, "slope", 0.0)
        return (onnx_helper.make_node("Mine", params.input_names, params.output_names, domain="lab", slope=slope),)

    def model(x):
        return F.erfinv(F.leaky_relu(x, 0.5) * 0)

    converters = dict.fromkeys(["LeakyReLU", "ErfInv"], convert)
    proto = export(model, X, external_converters=converters, external_opset_imports={"lab": 2})
    assert [node.attribute[0].f for node in proto.graph.node if node.domain == "lab"] == [0.5, 0]
    assert (proto.opset_import[1].domain, proto.opset_import[1].version) == ("lab", 2)
    with pytest.raises(ValueError, match="a version for lab"):
        export(model, X, external_converters=converters)
    with pytest.raises(ExportError, match="LeakyReLU has no node that makes"):
        export(model, X, external_converters=converters | {"LeakyReLU": lambda params: []})


def test_writes_in_place():
    def model(x):
        y = F.tanh(x).array.copy()
        row = y[0]
        y[:, 1] = 7
        y *= 2
        row[::2] += 1
        return row, y

    agree(export(model, floats(2, 3)), model, floats(2, 3))

    def ambiguous(x):
        y = x.array.copy()
        y.reshape(-1)[0] = 1
        return y

    with pytest.raises(ExportError, match="through reshape"):
        export(ambiguous, X)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integers(dtype):
    def model(a, b):
        a, b = cx.asarray(chainer.as_array(a)), cx.asarray(chainer.as_array(b))
        arithmetic = a + b, a * b, a // b, a % b, cx.fmod(a, b), a & b, a ^ b, a << b, a >> b, abs(a), cx.maximum(a, b)
        return (
            *arithmetic,
            a < b,
            a == 3,
            a > 0.5,
            cx.where(a > b, a, b),
            a.sum(),
            a.max(),
            (a > 0) | (b > 0),
            a.argmin(),
        )

    a, b = (np.array(values).astype(dtype) for values in ([-7, 7, -7, 100, 0, 3], [2, -2, -3, 5, 3, 0]))
    agree(export(model, [b, a]), model, a, b)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (power, {}, cx.TraceError, "Power"),
        (lambda x: x if x.array.sum() > 0 else -x, {}, cx.TraceError, "reads values"),
        (lambda x: x + np.random.rand(), {}, cx.TraceError, "numpy.random"),
        (lambda x: F.batch_inv(x[0]), {}, ExportError, "no operator for batch_inv"),
        (F.rfft, {"opset_version": 13}, ExportError, "rfft needs an opset_version of at least 17"),
        (lambda x: None, {}, ExportError, "must return"),
        (F.relu, {"opset_version": MINIMUM_OPSET_VERSION - 1}, ValueError, "opset_version"),
        (F.relu, {"opset_version": MAXIMUM_OPSET_VERSION + 1}, ValueError, "opset_version"),
        (F.relu, {"input_names": ["a", "b"]}, ValueError, "input_names"),
        (F.relu, {"output_names": {"a": "b"}}, ValueError, "output_names"),
        (F.relu, {"input_names": "a", "output_names": "a"}, ValueError, "share a"),
        (F.relu, {"external_converters": {"ReLU": None}}, TypeError, "external_converters"),
    ],
)
def test_refusals_leave_the_old_file(model, options, error, message, tmp_path):
    (path := tmp_path / "old.onnx").write_text("old")
    with pytest.raises(error, match=message):
        export(model, X, path, **options)
    assert path.read_text() == "old"


def test_debug_mode_and_function_hooks_do_not_disturb_an_export():
    with chainer.using_config("debug", True), chainer.function_hooks.TimerHook() as hook:
        proto = export(L.Linear(3, 2), floats(1, 3))
    assert [node.op_type for node in proto.graph.node] == ["Gemm"] and not hook.call_history
