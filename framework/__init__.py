"""Rechain: Chainer, written anew on a C++ core."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

import chainerx  # isort: split  (before anything imports NumPy: see there)
from chainer import backend, backends, configuration, cuda, functions, initializers, optimizer, utils, variable
from chainer._graph.backward import backward, grad
from chainer._graph.core_nodes import Fallback
from chainer._support.runtime_info import print_runtime_info
from chainer._support.seed import seed
from chainer.backend import get_array_types, get_cpu_array_types, get_device, is_arrays_compatible, using_device
from chainer.configuration import (
    DebugMode,
    autocast,
    config,
    get_compute_mode,
    get_dtype,
    global_config,
    is_debug,
    mixed16,
    set_debug,
    should_use_cudnn,
    should_use_cudnn_tensor_core,
    using_config,
)
from chainer.device_resident import DeviceResident
from chainer.function import Function, FunctionAdapter, force_backprop_mode, no_backprop_mode
from chainer.function_hook import FunctionHook, get_function_hooks
from chainer.function_node import FunctionNode
from chainer.graph_optimizations.static_graph import static_graph
from chainer.graph_optimizations.static_graph_utilities import static_code
from chainer.graph_optimizations.static_update import static_update
from chainer.inference import compile_inference
from chainer.initializer import Initializer
from chainer.initializers.generation import no_init
from chainer.link import Chain, ChainList, Link
from chainer.link_hook import LinkHook, _get_link_hooks
from chainer.model_summary import summarize
from chainer.optimizer import GradientMethod, Optimizer, UpdateRule
from chainer.profiler import profile
from chainer.reporter import DictSummary, Reporter, Summary, get_current_reporter, report, report_scope
from chainer.sequential import Sequential
from chainer.serializer import AbstractSerializer, Deserializer, Serializer
from chainer.variable import Parameter, Variable, as_array, as_variable

__version__ = "8.0.0"

disable_experimental_feature_warning = False

_DISTRIBUTION_NAMES = ("Distribution", "cross_entropy", "kl_divergence", "register_kl")
_MODULE_ALIASES = {"array": "chainer.functions.array", "basic_math": "chainer.functions.math.basic_math"}


def __getattr__(name: str) -> Any:
    """Imports the rest, such as ``chainer.training``, on first use, so that ``import chainer`` stays quick."""
    if name in _DISTRIBUTION_NAMES:
        importlib.import_module("chainer.distributions")  # Registers the divergences.
        return getattr(importlib.import_module("chainer.distribution"), name)
    if name in _MODULE_ALIASES:
        return importlib.import_module(_MODULE_ALIASES[name])
    if name.isidentifier() and not name.startswith("__") and importlib.util.find_spec(f"chainer.{name}") is not None:
        return importlib.import_module(f"chainer.{name}")
    raise AttributeError(f"module 'chainer' has no attribute {name!r}")
