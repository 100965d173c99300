# Written by tools/stubs.py.
from typing import Any
from chainer._graph.backward import backward as backward, grad as grad
from chainer._graph.core_nodes import Fallback as Fallback
from chainer._support.runtime_info import print_runtime_info as print_runtime_info
from chainer._support.seed import seed as seed
from chainer.backend import (
    get_array_types as get_array_types, get_cpu_array_types as get_cpu_array_types, get_device as get_device,
    is_arrays_compatible as is_arrays_compatible, using_device as using_device
)
from chainer.configuration import (
    DebugMode as DebugMode, autocast as autocast, config as config, get_compute_mode as get_compute_mode,
    get_dtype as get_dtype, global_config as global_config, is_debug as is_debug, mixed16 as mixed16,
    set_debug as set_debug, should_use_cudnn as should_use_cudnn,
    should_use_cudnn_tensor_core as should_use_cudnn_tensor_core, using_config as using_config
)
from chainer.device_resident import DeviceResident as DeviceResident
from chainer.function import (
    Function as Function, FunctionAdapter as FunctionAdapter, force_backprop_mode as force_backprop_mode,
    no_backprop_mode as no_backprop_mode
)
from chainer.function_hook import FunctionHook as FunctionHook, get_function_hooks as get_function_hooks
from chainer.function_node import FunctionNode as FunctionNode
from chainer.graph_optimizations.static_graph import static_graph as static_graph
from chainer.graph_optimizations.static_graph_utilities import static_code as static_code
from chainer.graph_optimizations.static_update import static_update as static_update
from chainer.inference import compile_inference as compile_inference
from chainer.initializer import Initializer as Initializer
from chainer.initializers.generation import no_init as no_init
from chainer.link import Chain as Chain, ChainList as ChainList, Link as Link
from chainer.link_hook import LinkHook as LinkHook, _get_link_hooks as _get_link_hooks
from chainer.model_summary import summarize as summarize
from chainer.optimizer import GradientMethod as GradientMethod, Optimizer as Optimizer, UpdateRule as UpdateRule
from chainer.profiler import profile as profile
from chainer.reporter import (
    DictSummary as DictSummary, Reporter as Reporter, Summary as Summary, get_current_reporter as get_current_reporter,
    report as report, report_scope as report_scope
)
from chainer.sequential import Sequential as Sequential
from chainer.serializer import (
    AbstractSerializer as AbstractSerializer, Deserializer as Deserializer, Serializer as Serializer
)
from chainer.variable import (
    Parameter as Parameter, Variable as Variable, as_array as as_array, as_variable as as_variable
)
__version__: str
disable_experimental_feature_warning: bool
from chainer.distribution import Distribution as Distribution
from chainer.distribution import cross_entropy as cross_entropy
from chainer.distribution import kl_divergence as kl_divergence
from chainer.distribution import register_kl as register_kl
from . import (
    backend as backend, backends as backends, builtin as builtin, computational_graph as computational_graph,
    configuration as configuration, cuda as cuda, dataset as dataset, datasets as datasets,
    device_resident as device_resident, distribution as distribution, distributions as distributions,
    function as function, function_hook as function_hook, function_hooks as function_hooks,
    function_node as function_node, functions as functions, gradient_check as gradient_check,
    graph_optimizations as graph_optimizations, inference as inference, initializer as initializer,
    initializers as initializers, iterators as iterators, legacy as legacy, link as link, link_hook as link_hook,
    link_hooks as link_hooks, links as links, memory_layouts as memory_layouts, model_summary as model_summary,
    optimizer as optimizer, optimizer_hooks as optimizer_hooks, optimizers as optimizers, profiler as profiler,
    reporter as reporter, sequential as sequential, serializer as serializer, serializers as serializers,
    testing as testing, training as training, transforms as transforms, types as types, utils as utils,
    variable as variable, warnings as warnings
)
array: Any
basic_math: Any
