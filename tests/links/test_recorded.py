"""Every link against Chainer 7.8.1: its saved keys and seeded initial values, then its outputs and gradients.

Running this file under Chainer 7.8.1 records recorded.npz again.
"""

import pathlib

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import initializers as I
from chainer import link_hooks

RECORD = pathlib.Path(__file__).with_name("recorded.npz")
NOISE = I.Normal(0.5)
inputs = np.random.RandomState()


def send(array):
    return chainer.get_device(chainer.config.test_device).send(array)


def x(*shape):
    return chainer.Variable(send(np.asarray(inputs.randn(*shape), "f")))


def ids(count, *shape):
    return send(inputs.randint(0, count, shape).astype("i"))


def sequences():
    return [x(length, 2) for length in (2, 4, 1, 4)]


def in_test_mode(link, *args):
    with chainer.using_config("train", False):
        return link(*args)


def with_samples(link, samples):
    link.sample_data = samples
    return link


CASES = {
    "Linear": (lambda: L.Linear(3, 4, initial_bias=NOISE), lambda l: [l(x(2, 3))]),
    "Linear #2": (lambda: L.Linear(4, initial_bias=NOISE), lambda l: [l(x(2, 3, 2), 2)]),
    "EmbedID": (lambda: L.EmbedID(5, 3, ignore_label=1), lambda l: [l(ids(5, 2, 4))]),
    "Bilinear": (lambda: L.Bilinear(2, 3, 4), lambda l: [l(x(2, 2), x(2, 3))]),
    "Bilinear #2": (lambda: L.Bilinear(2, 3, 4, True), lambda l: [l(x(2, 2), x(2, 3))]),
    "Maxout": (lambda: L.Maxout(2, 3, 4, initial_bias=NOISE), lambda l: [l(x(2, 2))]),
    "Highway": (lambda: L.Highway(3, init_bh=NOISE), lambda l: [l(x(2, 3))]),
    "SimplifiedDropconnect": (lambda: L.SimplifiedDropconnect(3, 2, initial_bias=NOISE), lambda l: [l(x(2, 3), False)]),
    "Bias": (lambda: L.Bias(1, (3,)), lambda l: [l(x(2, 3, 2))]),
    "Scale": (lambda: L.Scale(1, (3,), True), lambda l: [l(x(2, 3, 2))]),
    "Scale #2": (lambda: L.Scale(1, None, True, (3,)), lambda l: [l(x(2, 3, 2), x(3))]),
    "PReLU": (lambda: L.PReLU((3,)), lambda l: [l(x(2, 3, 2))]),
    "PReLU #2": (lambda: L.PReLU(), lambda l: [l(x(2, 3))]),
    "Swish": (lambda: L.Swish(None), lambda l: [l(x(2, 3, 2))]),
    "Swish #2": (lambda: L.Swish(()), lambda l: [l(x(2, 3))]),
    "Parameter": (lambda: L.Parameter(np.ones(3, "f")), lambda l: [l()]),
    "Classifier": (lambda: L.Classifier(L.Linear(3, 4)), lambda l: [l(x(5, 3), ids(4, 5))]),
    "Convolution2D": (
        lambda: L.Convolution2D(4, 6, (3, 2), 2, 1, initial_bias=NOISE, dilate=2, groups=2),
        lambda l: [l(x(2, 4, 7, 6))],
    ),
    "Convolution2D #2": (lambda: L.Convolution2D(5, 3), lambda l: [l(x(2, 4, 5, 5))]),
    "DilatedConvolution2D": (
        lambda: L.DilatedConvolution2D(2, 3, 3, 1, 2, 2, initial_bias=NOISE),
        lambda l: [l(x(2, 2, 5, 5))],
    ),
    "Convolution1D": (
        lambda: L.Convolution1D(2, 4, 3, 2, cover_all=True, initial_bias=NOISE),
        lambda l: [l(x(2, 2, 8))],
    ),
    "Convolution3D": (lambda: L.Convolution3D(None, 4, 2, groups=2), lambda l: [l(x(2, 2, 3, 4, 3))]),
    "ConvolutionND": (lambda: L.ConvolutionND(4, 1, 2, 2, initial_bias=NOISE), lambda l: [l(x(1, 1, 3, 3, 3, 3))]),
    "Deconvolution2D": (
        lambda: L.Deconvolution2D(4, 6, 3, 2, 1, initial_bias=NOISE, groups=2),
        lambda l: [l(x(2, 4, 3, 3))],
    ),
    "Deconvolution2D #2": (lambda: L.Deconvolution2D(None, 2, 3, 2, outsize=(8, 7)), lambda l: [l(x(2, 4, 3, 3))]),
    "Deconvolution1D": (lambda: L.Deconvolution1D(2, 4, 3, 2, initial_bias=NOISE, dilate=2), lambda l: [l(x(2, 2, 4))]),
    "Deconvolution3D": (lambda: L.Deconvolution3D(None, 4, 2), lambda l: [l(x(1, 2, 2, 3, 2))]),
    "DeconvolutionND": (
        lambda: L.DeconvolutionND(2, 2, 4, 3, groups=2, initial_bias=NOISE),
        lambda l: [l(x(1, 2, 3, 3))],
    ),
    "DepthwiseConvolution2D": (
        lambda: L.DepthwiseConvolution2D(3, 2, 3, pad=1, initial_bias=NOISE),
        lambda l: [l(x(2, 3, 4, 4))],
    ),
    "DepthwiseConvolution2D #2": (lambda: L.DepthwiseConvolution2D(None, 2, 3), lambda l: [l(x(2, 3, 4, 4))]),
    "LocalConvolution2D": (
        lambda: L.LocalConvolution2D(2, 3, (5, 6), 3, 1, initial_bias=NOISE),
        lambda l: [l(x(2, 2, 5, 6))],
    ),
    "LocalConvolution2D #2": (lambda: L.LocalConvolution2D(None, 3, ksize=2), lambda l: [l(x(2, 2, 4, 3))]),
    "DeformableConvolution2D": (
        lambda: L.DeformableConvolution2D(2, 3, 3, 1, 1, deform_initialW=NOISE, deform_initial_bias=NOISE),
        lambda l: [l(x(2, 2, 4, 4))],
    ),
    "DeformableConvolution2D #2": (lambda: L.DeformableConvolution2D(None, 3, 3), lambda l: [l(x(2, 2, 4, 4))]),
    "MLPConvolution2D": (lambda: L.MLPConvolution2D(2, (3, 4, 2), 3, bias_init=NOISE), lambda l: [l(x(2, 2, 4, 4))]),
    "Inception": (lambda: L.Inception(2, 3, 4, 5, 2, 3, 2, bias_init=NOISE), lambda l: [l(x(2, 2, 5, 5))]),
    "InceptionBN": (lambda: L.InceptionBN(2, 3, 4, 5, 2, 3, "max", 2), lambda l: [l(x(2, 2, 5, 5))]),
    "InceptionBN #2": (lambda: L.InceptionBN(2, 0, 4, 5, 2, 3, "max", None, 2), lambda l: [l(x(2, 2, 6, 6))]),
    "InceptionBN #3": (lambda: L.InceptionBN(2, 0, 4, 5, 2, 3, "avg", None, 2), lambda l: [l(x(2, 2, 6, 6))]),
    "BatchNormalization": (
        lambda: L.BatchNormalization(3, initial_gamma=NOISE, initial_beta=NOISE, initial_avg_mean=NOISE),
        lambda l: [l(x(4, 3, 2)), l(x(4, 3, 2), finetune=True), in_test_mode(l, x(2, 3, 2))],
    ),
    "BatchNormalization #2": (
        lambda: L.BatchNormalization(axis=(0, 1), use_beta=False),
        lambda l: [l(x(4, 3, 2)), in_test_mode(l, x(2, 3, 2))],
    ),
    "BatchNormalization #3": (
        lambda: L.BatchNormalization((3, 2), use_gamma=False),
        lambda l: [l(x(4, 3, 2)), in_test_mode(l, x(2, 3, 2))],
    ),
    "BatchRenormalization": (
        lambda: L.BatchRenormalization(3, 2, 1),
        lambda l: [l(x(4, 3, 2)), l(x(4, 3, 2), True), l(x(4, 3, 2)), in_test_mode(l, x(2, 3, 2))],
    ),
    "DecorrelatedBatchNormalization": (
        lambda: L.DecorrelatedBatchNormalization(4, 2),
        lambda l: [l(x(8, 4, 2)), l(x(8, 4, 2), finetune=True), in_test_mode(l, x(2, 4, 2))],
    ),
    "LayerNormalization": (
        lambda: L.LayerNormalization(4, initial_gamma=NOISE, initial_beta=NOISE),
        lambda l: [l(x(2, 4))],
    ),
    "LayerNormalization #2": (lambda: L.LayerNormalization(), lambda l: [l(x(2, 4))]),
    "GroupNormalization": (
        lambda: L.GroupNormalization(2, 4, initial_gamma=NOISE, initial_beta=NOISE),
        lambda l: [l(x(2, 4, 3))],
    ),
    "GroupNormalization #2": (lambda: L.GroupNormalization(2), lambda l: [l(x(2, 4, 3))]),
    "LSTM": (
        lambda: L.LSTM(2, 3, bias_init=NOISE, forget_bias_init=I.Uniform()),
        lambda l: [l(x(3, 2)), l(x(2, 2)), l(x(0, 2)), l.h, l.c],
    ),
    "LSTM #2": (lambda: L.LSTM(3), lambda l: [l(x(3, 2)), l(x(3, 2))]),
    "StatelessLSTM": (
        lambda: L.StatelessLSTM(2, 3, I.Orthogonal(), I.GlorotUniform()),
        lambda l: [l(None, None, x(2, 2)), l(x(2, 3), x(2, 3), x(2, 2))],
    ),
    "GRU": (lambda: L.GRU(2, 3, bias_init=NOISE), lambda l: [l(x(2, 2)), l(x(2, 2))]),
    "StatefulGRU": (lambda: L.StatefulGRU(None, 3, I.HeUniform(), I.Orthogonal()), lambda l: [l(x(2, 2)), l(x(2, 2))]),
    "StatelessGRU": (lambda: L.StatelessGRU(2, 3), lambda l: [l(x(2, 3), x(2, 2))]),
    "StatefulMGU": (lambda: L.StatefulMGU(2, 3), lambda l: [l(x(2, 2)), l(x(2, 2))]),
    "StatelessMGU": (lambda: L.StatelessMGU(2, 3), lambda l: [l(x(2, 3), x(2, 2))]),
    "StatefulPeepholeLSTM": (lambda: L.StatefulPeepholeLSTM(2, 3), lambda l: [l(x(2, 2)), l(x(2, 2)), l.c]),
    "StatefulZoneoutLSTM": (
        lambda: L.StatefulZoneoutLSTM(2, 3),
        lambda l: [in_test_mode(l, x(2, 2)), in_test_mode(l, x(2, 2)), l.c],
    ),
    "StatefulZoneoutLSTM #2": (lambda: L.StatefulZoneoutLSTM(2, 3, 1, 0), lambda l: [l(x(2, 2)), l(x(2, 2)), l.c]),
    "ChildSumTreeLSTM": (
        lambda: L.ChildSumTreeLSTM(2, 3),
        lambda l: [
            l(x(2, 3), x(2, 3), x(2, 3), x(2, 3), x(2, 2)),
            l(x(2, 2)),
            l(None, x(2, 3), x(2, 3), None, x(2, 2)),
        ],
    ),
    "ChildSumTreeLSTM #2": (lambda: L.ChildSumTreeLSTM(3, 3), lambda l: [l(x(2, 3), x(2, 3), None)]),
    "NaryTreeLSTM": (
        lambda: L.NaryTreeLSTM(2, 3),
        lambda l: [l(x(2, 3), x(2, 3), x(2, 3), x(2, 3), x(2, 2)), l(None, x(2, 3), x(2, 3), None, x(2, 2))],
    ),
    "NaryTreeLSTM #2": (lambda: L.NaryTreeLSTM(2, 3, 1), lambda l: [l(x(2, 3), x(2, 3), None)]),
    "BinaryHierarchicalSoftmax": (
        lambda: L.BinaryHierarchicalSoftmax(3, ((0, 1), (2, (3, 4)))),
        lambda l: [l(x(6, 3), ids(5, 6))],
    ),
    "NegativeSampling": (lambda: L.NegativeSampling(3, [5, 1, 2, 7], 3), lambda l: [l(x(4, 3), ids(4, 4))]),
    "BlackOut": (lambda: L.BlackOut(3, [5, 1, 2, 7], 3), lambda l: [with_samples(l, ids(4, 4, 3))(x(4, 3), ids(4, 4))]),
    "CRF1d": (
        lambda: L.CRF1d(3, NOISE),
        lambda l: [
            l([x(2, 3), x(1, 3)], [ids(3, 2), ids(3, 1)]),
            l([x(1, 3), x(3, 3), x(2, 3)], [ids(3, 1), ids(3, 3), ids(3, 2)], transpose=True),
            l.argmax([x(2, 3), x(1, 3)]),
            l.argmax([x(3, 3), x(2, 3), x(1, 3)], True),
        ],
    ),
    "Linear with SpectralNormalization": (
        lambda: L.Linear(3, 4).add_hook(link_hooks.SpectralNormalization(2, use_gamma=True, factor=2)),
        lambda l: [l(x(2, 3)), l(x(2, 3)), in_test_mode(l, x(2, 3))],
    ),
    "Deconvolution2D with SpectralNormalization": (
        lambda: L.Deconvolution2D(2, 3, 2).add_hook(link_hooks.SpectralNormalization()),
        lambda l: [l(x(2, 2, 3, 3))],
    ),
    "Convolution2D with WeightStandardization": (
        lambda: L.Convolution2D(2, 3, 2).add_hook(link_hooks.WeightStandardization()),
        lambda l: [l(x(2, 2, 3, 3))],
    ),
    "Sequential": (
        lambda: chainer.Sequential(L.Linear(3, 3), F.relu, L.Linear(3, 3).repeat(2)),
        lambda l: [l(x(2, 3))],
    ),
    "NStepRNNTanh": (
        lambda: L.NStepRNNTanh(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(2, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepBiRNNTanh": (
        lambda: L.NStepBiRNNTanh(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(4, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepRNNReLU": (
        lambda: L.NStepRNNReLU(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(2, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepBiRNNReLU": (
        lambda: L.NStepBiRNNReLU(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(4, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepGRU": (
        lambda: L.NStepGRU(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(2, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepBiGRU": (
        lambda: L.NStepBiGRU(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(4, 4, 3), sequences()), l(None, sequences())],
    ),
    "NStepLSTM": (
        lambda: L.NStepLSTM(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(2, 4, 3), x(2, 4, 3), sequences()), l(None, None, sequences())],
    ),
    "NStepBiLSTM": (
        lambda: L.NStepBiLSTM(2, 2, 3, 0, initial_bias=NOISE),
        lambda l: [l(x(4, 4, 3), x(4, 4, 3), sequences()), l(None, None, sequences())],
    ),
}


def leaves(tree):
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list | tuple) else [tree]


def saved(link):
    serializer = chainer.serializers.DictionarySerializer()
    serializer.save(link)
    return dict(sorted(serializer.target.items()))


def joined(arrays):
    host = chainer.get_device("@numpy")
    return np.concatenate([np.zeros(0, "f"), *(np.ravel(host.send(chainer.as_array(a))).astype("f") for a in arrays)])


def observe(name, device):
    make, call = CASES[name]
    np.random.seed(0)
    inputs.seed(0)
    link = make().to_device(device)
    with chainer.using_config("test_device", device):
        call(link)
        initial = joined(param for _, param in sorted(link.namedparams()))
        for _, param in sorted(link.namedparams()):
            param.array[...] = x(*param.shape).array / 2
        getattr(link, "reset_state", int)()
        outputs = leaves(call(link))
        link.cleargrads()
        sum(F.sum(y * x(*y.shape)) for y in outputs if isinstance(y, chainer.Variable) and y.size).backward()
    layout = [(key, value.shape, value.dtype.name) for key, value in saved(link).items()]
    return {
        "layout": np.array(str([layout, [tuple(y.shape) for y in outputs]]), "S"),
        "initial": initial,
        "outputs": joined(outputs),
        "gradients": joined(param.grad for _, param in sorted(link.namedparams()) if param.grad is not None),
        "saved": joined(saved(link).values()),
    }


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("device", ["@numpy", "native:0"])
def test_agrees_with_chainer(name, device):
    observed = observe(name, device)
    with np.load(RECORD) as record:
        expected = {key: record[f"{name}/{key}"] for key in observed}
    assert observed["layout"] == expected["layout"]
    # Chainer left BlackOut's weights as NaN, and here they start at zero.
    np.testing.assert_array_equal(observed["initial"], np.nan_to_num(expected["initial"]))
    for key in "outputs", "gradients", "saved":
        np.testing.assert_allclose(observed[key], expected[key], 1e-4, 2e-5 * abs(expected[key]).max(initial=0))


if __name__ == "__main__":
    facts = {f"{name}/{key}": value for name in CASES for key, value in observe(name, "@numpy").items()}
    np.savez_compressed(RECORD, **facts)
