"""Runs exported models in ONNX Runtime."""

import numpy as np
import onnxruntime

import chainer
from chainerx._nesting import leaves


def session(model):
    """From a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, *arrays):
    """The outputs of a model or a session, given its inputs in order."""
    opened = model if isinstance(model, onnxruntime.InferenceSession) else session(model)
    return opened.run(None, {x.name: a for x, a in zip(opened.get_inputs(), arrays, strict=True)})


def agree(exported, model, *arrays):
    """Compares the graph with the model in test mode."""
    with chainer.using_config("train", False):
        expected = [chainer.backend.CpuDevice().send(chainer.as_array(y)) for y in leaves([model(*arrays)])]
    for y, wanted in zip(run(exported, *arrays), expected, strict=True):
        np.testing.assert_allclose(y, wanted, rtol=1e-4, atol=2e-5 * abs(wanted).max(initial=1))
        assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)


def operators(proto):
    return {node.op_type for node in proto.graph.node}


def floats(*shape):
    return np.random.standard_normal(shape).astype("float32")
