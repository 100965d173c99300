"""Every public name has a docstring, which names the optional parameters, and whose examples are true."""

import doctest
import functools
import importlib
import inspect
import operator
import pathlib
import re
import runpy

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L

PACKAGES = ["chainer", "chainerx", "chainermn", "onnx_chainer"]
public_modules = runpy.run_path(str(pathlib.Path(__file__).parents[2] / "tools" / "reference.py"))["public_modules"]

# What the most libraries built on Chainer use, and the main names that Chainer lacked.
NEED_EXAMPLES = {
    "chainer.functions": """
        absolute accuracy argmax average average_pooling_2d batch_matmul batch_normalization binary_accuracy broadcast
        broadcast_to cast clip concat convolution_2d copy dropout elu exp expand_dims flatten huber_loss identity
        leaky_relu linear local_response_normalization log log_softmax matmul max max_pooling_2d mean
        mean_absolute_error mean_squared_error normalize pad_sequence relu reshape resize_images scale select_item
        separate sigmoid sigmoid_cross_entropy softmax softmax_cross_entropy softplus split_axis sqrt square squeeze
        stack sum swapaxes tanh transpose unpooling_2d where

        adaptive_average_pooling_2d argsort cholesky cosine_similarity eigh fused_convolution fused_deconvolution
        fused_linear gelu irfft log_sigmoid logaddexp norm one_hot qr rfft rms_normalization roll rotary_embedding
        scaled_dot_product_attention segment_max segment_mean segment_softmax segment_sum silu slogdet solve sort std
        svd take_along_axis topk tril triu
    """,
    "chainer.links": """
        BatchNormalization Convolution1D Convolution2D Deconvolution2D EmbedID LSTM LayerNormalization Linear NStepLSTM

        Ensemble InstanceNormalization KeyValueCache LoRA MultiHeadAttention RMSNormalization
    """,
    "chainer.optimizers": "Adam MomentumSGD SGD AdamW LBFGS",
    "chainer.initializers": "Constant HeNormal LeCunUniform Normal Uniform Zero",
    "chainer.serializers": "load_npz save_npz load_pretrained load_safetensors save_pretrained save_safetensors",
    "chainer.transforms": "hessian hvp jacobian jvp per_example_grads vjp vmap",
    "chainer": """
        Chain ChainList Function FunctionNode Link Parameter Sequential Variable backend.get_array_module
        cuda.get_array_module cuda.get_device cuda.get_device_from_array cuda.get_device_from_id cuda.to_cpu cuda.to_gpu
        dataset.DatasetMixin dataset.concat_examples grad iterators.SerialIterator no_backprop_mode report
        training.Extension training.StandardUpdater training.Trainer training.extensions.Evaluator
        training.extensions.LogReport training.extensions.PrintReport training.extensions.ProgressBar
        training.extensions.snapshot training.extensions.snapshot_object training.make_extension using_config
        utils.type_check.expect

        Link.astype Link.freeze Link.replace_links autocast compile_inference no_init profile seed static_graph
        static_update summarize training.extensions.ExponentialMovingAverage training.extensions.TensorBoardReport
        training.extensions.WarmupCosineShift
    """,
    "chainerx": "trace",
    "onnx_chainer": "export",
}


def is_ours(value):
    return str(getattr(value, "__module__", None)).startswith(("chainer", "onnx_chainer"))


def public_objects(module):
    """What a package exports or a module defines, and the methods and properties of those that are classes."""
    yield module.__name__, module
    for name, value in list(vars(module).items()):
        if "__all__" in vars(module):
            exported = name in module.__all__
        else:
            exported = "__path__" in vars(module) or getattr(value, "__module__", None) == module.__name__
        if name.startswith("_") or not (exported and is_ours(value)):
            continue
        if inspect.isroutine(value) or inspect.isclass(value):
            yield f"{value.__module__}.{name}", value
        for base in filter(is_ours, value.__mro__) if inspect.isclass(value) else []:
            for key, member in vars(base).items():
                # Test runners show a docstring in place of a test's name.
                if not key.startswith(("_", "test_")) and (inspect.isroutine(member) or isinstance(member, property)):
                    yield f"{base.__module__}.{base.__name__}.{key}", getattr(base, key)


def is_documented(value):
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)  # Only methods inherit theirs.
    if text and text.startswith(f"{getattr(value, '__name__', None)}("):
        text = text.partition("\n")[2]  # The extension puts the signature first.
    return bool(text and text.strip())


@functools.cache
def objects_of(package):
    return {name: value for module in public_modules(package) for name, value in public_objects(module)}


def takes_arguments(value):
    """Whether it is a function, or a class with a constructor, that is written in Python."""
    parts = [value.__init__, value.__new__] if inspect.isclass(value) else [value]
    return any(inspect.isfunction(inspect.unwrap(getattr(part, "__func__", part))) for part in parts)


def unexplained(value):
    """The optional parameters that ``help`` shows neither as code nor as an entry under "Args:"."""
    texts = [value.__doc__, inspect.getdoc(value.__init__)] if inspect.isclass(value) else [inspect.getdoc(value)]
    parts = [part for text in texts for part in doctest.DocTestParser().parse(inspect.cleandoc(text or ""))]
    prose = "\n".join(part for part in parts if isinstance(part, str))
    mentions = re.findall(r"``(.+?)``", prose, re.DOTALL) + re.findall(r"^    (\w+(?:, \w+)*): ", prose, re.MULTILINE)
    named = set(re.findall(r"\w+", " ".join(mentions)))
    parameters = inspect.signature(value).parameters.values()
    return [each.name for each in parameters if each.default is not each.empty and each.name not in named]


@pytest.mark.parametrize("package", PACKAGES)
def test_public_names_have_docstrings(package):
    objects = objects_of(package)
    assert len(objects) > (5 if package == "onnx_chainer" else 50)
    missing = sorted(name for name, value in objects.items() if not is_documented(value))
    assert not missing, "\n".join(missing)


def test_optional_parameters_are_explained():
    values = objects_of("chainer") | dict(public_objects(importlib.import_module("onnx_chainer")))
    values = {name: value for name, value in values.items() if takes_arguments(value)}
    for module in F, L, chainer.optimizers:
        exported = [getattr(module, name) for name in dir(module) if not name.startswith("_")]
        assert {value for value in exported if callable(value) and is_ours(value)} <= set(values.values())
    missing = [f"{name}: {', '.join(names)}" for name, value in values.items() if (names := unexplained(value))]
    assert not missing, "\n".join(missing)


def test_formulas_keep_their_lines():
    """The formatter unindents a block that is all there is after the summary, and the site would join its lines."""
    formula = re.compile(r"\n\n\w+ [-+]?= .*\n\w+ [-+]?= ")
    assert not [name for name, value in objects_of("chainer").items() if formula.search(inspect.getdoc(value) or "")]


def test_a_parameter_in_passing_or_in_an_example_is_not_explained():
    def function(x, axis=0, keepdims=False, eps=0.1, low=0, high=1):
        """Divides by ``x + eps`` along the axis.

        Args:
            low, high: The range.

        >>> function(1, keepdims=True)  # ``keepdims``
        """

    assert unexplained(function) == ["axis", "keepdims"]


@pytest.mark.parametrize("module", NEED_EXAMPLES)
def test_the_most_used_names_have_examples(module):
    owner, names = importlib.import_module(module), NEED_EXAMPLES[module].split()
    assert not [name for name in names if ">>> " not in operator.attrgetter(name)(owner).__doc__]


@pytest.mark.parametrize("package", PACKAGES)
def test_the_examples_are_true(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {value.__doc__: name for name, value in objects_of(package).items() if ">>> " in (value.__doc__ or "")}
    runner, report = doctest.DocTestRunner(verbose=False), []
    for text, name in names.items():
        np.random.seed(0)
        scope = {"np": np, "chainer": chainer, "F": F, "L": L, package: importlib.import_module(package)}
        runner.run(doctest.DocTestParser().get_doctest(text, scope, name, None, None), out=report.append)
    assert not runner.failures, "".join(report)
    assert package != "chainer" or runner.tries > 200
