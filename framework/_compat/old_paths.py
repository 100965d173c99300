"""Chainer's one-function module paths, such as ``chainer.functions.connection.linear``.

Here such names are grouped by topic. An old path is a module with no contents of its own: it looks each name up in
its *home*, the real package above it. So old imports, attribute chains and pickles keep working.
"""

import importlib
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each package, without "chainer.", and the old modules in it.
_TABLE = {
    "": "_backprop_utils _environment_check _version",
    "dataset.tabular": "_asmode _concat _join _slice _transform _with_converter from_data",
    "datasets": """_mnist_helper concatenated_dataset dict_dataset fashion_mnist kuzushiji_mnist transform_dataset
        tuple_dataset""",
    "distributions": """bernoulli beta categorical cauchy chisquare dirichlet exponential gamma geometric gumbel
        laplace log_normal multivariate_normal normal one_hot_categorical pareto poisson uniform""",
    "function_hooks": "cuda_profile cupy_memory_profile",
    "functions": "activation array connection evaluation loss math noise normalization pooling rnn theano util",
    "functions.activation": """clipped_relu crelu elu hard_sigmoid leaky_relu log_softmax maxout prelu relu rrelu selu
        sigmoid softmax softplus swish tanh""",
    "functions.array": """as_strided broadcast cast concat copy depth2space diagonal dstack expand_dims flatten flip
        fliplr flipud get_item hstack im2col moveaxis pad pad_sequence permutate repeat reshape resize_images rollaxis
        scatter_add select_item separate space2depth spatial_transformer_grid spatial_transformer_sampler split_axis
        squeeze stack swapaxes tile transpose transpose_sequence vstack where""",
    "functions.connection": """bilinear convolution_2d convolution_nd deconvolution_2d deconvolution_nd
        deformable_convolution_2d_sampler depthwise_convolution_2d dilated_convolution_2d embed_id linear
        local_convolution_2d shift""",
    "functions.evaluation": "accuracy binary_accuracy classification_summary r2_score",
    "functions.loss": """absolute_error black_out contrastive crf1d cross_covariance ctc decov discriminative_loss hinge
        huber_loss mean_absolute_error mean_squared_error negative_sampling sigmoid_cross_entropy softmax_cross_entropy
        squared_error triplet vae""",
    "functions.math": """arctanh average basic_math batch_l2_norm_squared bias ceil cholesky clip cumprod cumsum det
        digamma einsum erf erfc erfcinv erfcx erfinv exponential exponential_m1 fft fix floor fmod hyperbolic identity
        inv lgamma linear_interpolate log_ndtr logarithm_1p logsumexp matmul maximum minimum minmax ndtr ndtri polygamma
        prod scale sign sparse_matmul sqrt square sum tensordot trigonometric zeta""",
    "functions.noise": "dropout gaussian gumbel_softmax simplified_dropconnect zoneout",
    "functions.normalization": """batch_normalization batch_renormalization decorrelated_batch_normalization
        group_normalization l2_normalization layer_normalization local_response_normalization""",
    "functions.pooling": """average_pooling_2d average_pooling_nd average_pooling_nd_kernel max_pooling_nd
        max_pooling_nd_kernel pooling_2d pooling_nd pooling_nd_kernel roi_average_align_2d roi_average_pooling_2d
        roi_max_align_2d roi_max_pooling_2d roi_pooling_2d spatial_pyramid_pooling_2d unpooling_2d unpooling_nd
        upsampling_2d""",
    "functions.rnn": "lstm n_step_gru n_step_lstm n_step_rnn slstm tree_lstm",
    "functions.theano": "theano_function",
    "functions.util": "forget",
    "initializers": "constant normal orthogonal sampling uniform",
    "iterators": "_statemachine multiprocess_iterator multithread_iterator",
    "links": "activation caffe connection loss model normalization rnn theano",
    "links.activation": "maxout prelu simplified_dropconnect swish",
    "links.caffe": "caffe_function",
    "links.connection": """bias bilinear convolution_2d convolution_nd deconvolution_2d deconvolution_nd
        deformable_convolution_2d depthwise_convolution_2d dilated_convolution_2d embed_id highway inception inceptionbn
        linear local_convolution_2d mlp_convolution_2d parameter scale""",
    "links.loss": "black_out crf1d hierarchical_softmax negative_sampling",
    "links.model": "classifier vision",
    "links.model.vision": "googlenet resnet vgg",
    "links.normalization": """batch_normalization batch_renormalization decorrelated_batch_normalization
        group_normalization layer_normalization""",
    "links.rnn": "gru lstm mgu n_step_gru n_step_lstm n_step_rnn peephole tree_lstm zoneoutlstm",
    "links.theano": "theano_function",
    "optimizer_hooks": "gradient_clipping gradient_hard_clipping gradient_lars gradient_noise lasso weight_decay",
    "optimizers": """ada_delta ada_grad corrected_momentum_sgd momentum_sgd msvag nesterov_ag rmsprop rmsprop_graves sgd
        smorms3""",
    "testing": "_distribution_test matrix serializer",
    "training": "_updater util",
    "training.extensions": """computational_graph exponential_shift fail_on_nonnumber inverse_shift linear_shift
        micro_average multistep_shift parameter_statistics polynomial_shift step_shift value_observation
        variable_unchain warmup_shift""",
    "training.triggers": """early_stopping_trigger interval_trigger manual_schedule_trigger minmax_value_trigger
        once_trigger time_trigger""",
    "training.updaters": "standard_updater",
    "utils": "_collections conv_nd_kernel error precision",
}
CHILDREN = {f"chainer.{package}".rstrip("."): names.split() for package, names in _TABLE.items()}

# Each of these has a function called prepare, so their package cannot tell which is meant.
_HOMES = {f"chainer.links.model.vision.{net}": f"chainer.links.vision.{net}" for net in ("googlenet", "resnet", "vgg")}
# Private modules that pickles name, or that Chainer had.
_MOVED = {
    "_backend": "backends.base",
    "_backprop": "_graph.backward",
    "_core_nodes": "_graph.core_nodes",
    "_hyperparameter": "optimizer",
    "_link": "link",
    "_runtime_info": "_support.runtime_info",
    "_seed": "_support.seed",
    "_timing": "_support.timing",
    "_update_rule": "optimizer",
    "_variable_node": "variable",
    "backends._chainerx": "backends.core",
    "backends._cpu": "backends.cpu",
    "backends._gpu": "backends.gpu",
    "graph_optimizations._manager": "graph_optimizations.schedule_manager",
    "iterators._ordered": "iterators.ordered",
    "utils._expressions": "utils.type_check",
}
_HOMES |= {f"chainer.{old}": f"chainer.{new}" for old, new in _MOVED.items()}


def _is_listed(path: str) -> bool:
    package, _, name = path.rpartition(".")
    return name in CHILDREN.get(package, ()) or path in _HOMES


def _old_names(home: ModuleType) -> ModuleType | None:
    """The module with the helpers that a package keeps only for its old paths."""
    has_one = home.__name__ in ("chainer.functions", "chainer.links")
    return importlib.import_module(f"{home.__name__}._old_names") if has_one else None


def _definitions(home: ModuleType) -> Iterator[tuple[str, Any]]:
    """What the modules in a package define but it may not export, and the node classes of their functions."""
    for path, module in list(sys.modules.items()):
        if path.startswith(f"{home.__name__}.") and not isinstance(module, _OldModule):
            for name, value in list(vars(module).items()):
                if getattr(value, "__module__", None) == path:
                    yield name, value
                if isinstance(node_type := getattr(value, "node_type", None), type):
                    yield node_type.__name__, node_type


class _OldModule(ModuleType):
    def _home(self) -> ModuleType:
        if self.__name__ in _HOMES:
            return importlib.import_module(_HOMES[self.__name__])
        parent = importlib.import_module(self.__name__.rpartition(".")[0])
        return parent._home() if isinstance(parent, _OldModule) else parent

    def __getattr__(self, name: str) -> Any:
        if _is_listed(path := f"{self.__name__}.{name}"):
            return importlib.import_module(path)
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if name == "__version__" or not name.startswith("__"):
            home = self._home()
            for source in (home, _old_names(home)):
                found = getattr(source, name, None)
                if found is not None and not isinstance(found, ModuleType):
                    return found
            for key, value in _definitions(home):
                if key == name:
                    return value
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name.startswith("__") or _is_listed(f"{self.__name__}.{name}")) and hasattr(self, name):
            home = getattr(getattr(self, name), "__module__", self._home().__name__)
            message = f"{self.__name__} is only an alias, so Rechain itself will not use the new {name}: patch {home}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        exported = vars(self._home()).items()
        return CHILDREN.get(self.__name__) or [name for name, value in exported if not isinstance(value, ModuleType)]


class _Finder:
    """Both finds and loads. It comes last in ``sys.meta_path``, so a real module always wins."""

    def find_spec(self, path: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(path, loader, is_package=path in CHILDREN) if _is_listed(path) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


_FINDER = _Finder()


def install() -> None:
    """Makes the old paths importable."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)


def serve(namespace: dict[str, Any]) -> None:
    """Makes a package's old modules its attributes. Call it with ``globals()`` at the end of ``__init__.py``."""
    install()
    package, fallback = namespace["__name__"], namespace.get("__getattr__")
    # An import binds the module's name in its package. Where a function has that name, get it over with.
    for name in namespace.keys() & CHILDREN[package]:
        function = namespace[name]
        importlib.import_module(f"{package}.{name}")
        namespace[name] = function

    def __getattr__(name: str) -> Any:
        if name in CHILDREN[package]:
            return importlib.import_module(f"{package}.{name}")
        if fallback is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return fallback(name)

    namespace["__getattr__"] = __getattr__
