"""The two public functions."""

import copy
import functools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy
import onnx
from onnx import helper, numpy_helper

import chainer
from chainer._support import atomic
from chainer._support.model_trace import ModelTrace, arrays_in, trace_model, with_arrays
from chainerx._nesting import leaves, map_leaves
from onnx_chainer import _external, _probes, _writing
from onnx_chainer._converters import ON_HOST
from onnx_chainer._graph import ExportError, Tensor, using
from onnx_chainer._lowering import Lowering, weight_name, weight_names
from onnx_chainer._merging import Merger

MINIMUM_OPSET_VERSION = 13
MAXIMUM_OPSET_VERSION = 23
# ONNX Runtime runs the operators of these only up to opset 21.
_WITHOUT_LATER_KERNELS = ("random_uniform", "roi_average_align_2d")

_Names: TypeAlias = str | Sequence[str] | Mapping[str, str] | None
_Converters: TypeAlias = Mapping[str, Callable[[_external.FunctionConverterParams], Iterable[onnx.NodeProto]]]
_HOST = chainer.backend.CpuDevice()


def _call_arguments(args: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(args, dict):
        return (), args
    if isinstance(args, list | tuple):
        return tuple(args), {}
    if not arrays_in(args):
        raise ValueError(f"args must be an array or a Variable, or a list, tuple or dict of them, not {type(args)}")
    return (args,), {}


def _one_for_each(option: str, given: Any, values: object, is_one: Callable[[object], bool]) -> list[Any]:
    """An option's item for each array in ``values``. It is one item, a list, or a dict with keys of ``values``."""

    def flat(item: Any) -> list[Any]:
        return (
            [item] if is_one(item) or not isinstance(item, list | tuple) else [x for part in item for x in flat(part)]
        )

    count = len(arrays_in(values))
    if isinstance(given, Mapping):
        keys = [key for key in values if arrays_in(values[key])] if isinstance(values, dict) else []
        if set(given) != set(keys):
            raise ValueError(f"{option} has the keys {list(given)}, but those of the arrays are {keys}")
        given = [given[key] for key in keys]
    items = flat(given)
    if len(items) != count or not all(map(is_one, items)):
        raise ValueError(f"{option} must have one entry for each of {count} arrays, but is {given!r}")
    return items


def _names(option: str, given: _Names, values: object, stem: str) -> list[str]:
    if given is None:
        return [f"{stem}_{index}" for index in range(len(arrays_in(values)))]
    return _one_for_each(option, given, values, lambda name: isinstance(name, str) and name != "")


def _is_shape(item: object) -> bool:
    return isinstance(item, list | tuple) and not any(isinstance(size, list | tuple) for size in item)


class _Tracer:
    """Traces the model on arrays that take the place of the example's."""

    def __init__(self, model: Callable[..., object], args: object, train: bool, external: Iterable[str]) -> None:
        functions = {*ON_HOST, *(name.removeprefix("F.") for name in external if name.startswith("F."))}
        self._trace = functools.partial(
            trace_model, model, train=train, whole_nodes=set(external), whole_functions=functions, check_labels=False
        )
        self.arguments = _call_arguments(args)
        self.arrays = [_HOST.send(array) for array in arrays_in(self.arguments)]

    def example(self) -> ModelTrace:
        """Chainer gave the model Variables in place of arrays, and models may count on either."""
        given = self.arguments
        self.arguments = map_leaves(lambda item: chainer.as_variable(item) if arrays_in(item) else item, given)
        try:
            return self(self.arrays)
        except (TypeError, AttributeError):
            self.arguments = given
        return self(self.arrays)

    def __call__(self, arrays: Sequence[numpy.ndarray], sequences_apart: bool = False) -> ModelTrace:
        return self._trace(*with_arrays(self.arguments, arrays), sequences_apart=sequences_apart)


def _dimensions(shapes: Sequence[tuple[int, ...]], sizes: Sequence[_probes.Sizes], name: str) -> list[int | str | None]:
    if len(set(map(len, shapes))) > 1:
        raise ExportError(f"export: a dynamic axis cannot be followed, because {name} has shapes such as {shapes}")
    symbols = {tuple(each[symbol] for each in sizes): symbol for symbol in sizes[0]}
    return [lengths[0] if len(set(lengths)) == 1 else symbols.get(lengths) for lengths in zip(*shapes)]


def _merge(found: Sequence[tuple[_probes.Sizes, Lowering]]) -> list[Tensor]:
    described, graphs = [_probes.describe(sizes) for sizes, _ in found], [graph for _, graph in found]
    for sizes, graph in zip(described, graphs):
        if len(graph.outputs) != len(graphs[0].outputs):
            raise ExportError(
                f"export: a dynamic axis cannot be followed, because the model returns {len(graphs[0].outputs)} arrays "
                f"at {described[0]} and {len(graph.outputs)} at {sizes}; stack them"
            )
    return Merger([graph.inputs for graph in graphs], described).merge([graph.outputs for graph in graphs])


def _checked_opset(version: int | None) -> int:
    if version is None:
        return MAXIMUM_OPSET_VERSION
    if not isinstance(version, numbers.Integral) or not MINIMUM_OPSET_VERSION <= version <= MAXIMUM_OPSET_VERSION:
        raise ValueError(
            f"opset_version must be from {MINIMUM_OPSET_VERSION} to {MAXIMUM_OPSET_VERSION}, not {version!r}"
        )
    return int(version)


def export(
    model: Callable[..., object],
    args: object,
    filename: atomic.FilePath | IO[bytes] | None = None,
    export_params: bool = True,
    graph_name: str = "Graph",
    save_text: bool = False,
    opset_version: int | None = None,
    input_names: _Names = None,
    output_names: _Names = None,
    train: bool = False,
    return_named_inout: bool = False,
    external_converters: _Converters | None = None,
    external_opset_imports: Mapping[str, int] | None = None,
    input_shapes: Sequence[Any] | Mapping[str, Any] | None = None,
    no_testcase: bool = False,
) -> Any:
    """Traces a model and returns it as an ``onnx.ModelProto``. The model is left as it was.

    What the graph could not do as the model does raises ``chainerx.TraceError``, or its subclass ``ExportError``.

    Args:
        model: A link or any callable, on any device. It returns Variables or arrays, which may be nested.
        args: An example: one array or Variable, a list or tuple of positional arguments, or a dict of keyword
            arguments. Every array in them is an input of the graph, and other values are fixed.
        filename: A path or a binary file to write to. Weights of over 2 GB go to a second file, ``filename + ".data"``.
        export_params: If False, parameters and persistent values are inputs of the graph, and are not stored.
        graph_name: The graph's name.
        save_text: Also writes the model as text, to ``filename + ".txt"``.
        opset_version: From ``MINIMUM_OPSET_VERSION`` to ``MAXIMUM_OPSET_VERSION``. The default is the latter, or
            21 for a model that aligns regions or draws noise other than dropout's.
        input_names: A name, a list with one for each input, or a dict with the keys of ``args``. By default they are
            ``Input_0`` and so on.
        output_names: The same for the outputs, by default ``Output_0`` and so on.
        train: Exports the forward pass of training, with dropout and the statistics of each batch.
        return_named_inout: Returns ``(model, inputs, outputs)``, with dicts of the example's Variables by name.
        external_converters: By the name of a node's class, a function from ``FunctionConverterParams`` to nodes.
        external_opset_imports: The version of each domain, other than ONNX's own, that those nodes are in.
        input_shapes: A shape for each input, arranged as ``input_names``. A string in place of a size makes that
            axis dynamic, and axes of one name have one size. The model is then traced at several sizes.
        no_testcase: Has no effect.

    >>> import onnx_chainer
    >>> proto = onnx_chainer.export(L.Linear(3, 2), np.zeros((1, 3), "float32"), input_shapes=("N", 3))
    >>> [node.op_type for node in proto.graph.node], [weight.name for weight in proto.graph.initializer]
    (['Gemm'], ['param_W', 'param_b'])
    """
    opset = _checked_opset(opset_version)
    if filename is not None and not isinstance(filename, atomic.PATH_TYPES) and not hasattr(filename, "write"):
        raise TypeError(f"filename must be a path or a binary file, not {type(filename)}")
    if save_text and not isinstance(filename, atomic.PATH_TYPES):
        raise ValueError("save_text needs a path as the filename")
    external = _external.by_operation(external_converters or {})
    tracer = _Tracer(model, args, train, external)
    inputs = _names("input_names", input_names, args, "Input")
    shapes: list[_probes.Declared] = [array.shape for array in tracer.arrays]
    if input_shapes is not None:
        shapes = list(map(tuple, _one_for_each("input_shapes", input_shapes, args, _is_shape)))
    sizes = _probes.example_sizes(shapes, tracer.arrays, inputs)

    traced = tracer.example()
    outputs = _names("output_names", output_names, traced.results, "Output")
    if not outputs or any(isinstance(y, int | float | str) for y in leaves([traced.results])):
        raise ExportError(f"export: the model must return Variables or arrays, but returned {traced.results!r}")
    weights = list(weight_names(traced).values())
    if repeated := {name for name in inputs + outputs if (inputs + outputs + weights).count(name) > 1}:
        raise ValueError(
            f"inputs, outputs and weights need names of their own, but share {', '.join(sorted(repeated))}"
        )

    if opset_version is None and any(each.name in _WITHOUT_LATER_KERNELS for each in traced.program.operations):
        opset = 21

    def convert(traced: ModelTrace, sequences_apart: bool) -> tuple[_probes.Probes, list[Tensor]]:
        lower = functools.partial(Lowering, names=inputs, external=external)
        trace = functools.partial(tracer, sequences_apart=sequences_apart)
        probes = _probes.Probes(trace, lower, tracer.arrays, shapes, (sizes, lower(traced)))
        if sizes:
            probes.vary_nearby()
            _merge(probes.found)  # What fails is best known before the large sizes are tried.
            probes.vary_widely()
        return probes, _merge(probes.found)

    with using(opset=opset):
        try:
            probes, results = convert(traced, False)
        except ExportError:
            if not sizes or all(each.name != "recurrence" for each in traced.program.operations):
                raise
            # Sequences whose lengths vary apart are sorted differently at each size.
            probes, results = convert(tracer(tracer.arrays, True), True)
    writer = _writing.Writer(dict(zip(outputs, results)), inputs + weights)

    declared = [_writing.describe(name, a.dtype, shape) for name, a, shape in zip(inputs, tracer.arrays, shapes)]
    graph = helper.make_graph(writer.nodes, graph_name, declared, [])
    for index, (name, y) in enumerate(zip(outputs, results)):
        seen = [lowered.outputs[index].shape for _, lowered in probes.found]
        graph.output.append(_writing.describe(name, y.dtype, _dimensions(seen, [s for s, _ in probes.found], name)))
    for name in () if export_params else weights:
        if (array := writer.arrays.pop(name, None)) is not None:
            graph.input.append(_writing.describe(name, array.dtype, array.shape))
    proto = _model(graph, opset, external_opset_imports or {})
    _writing.finish(proto, writer.arrays, filename, save_text)
    if not return_named_inout:
        return proto
    device = chainer.backend.get_device_from_array(*arrays_in(args))
    given = [chainer.as_variable(x) for x in leaves([args]) if arrays_in(x)]
    returned = [chainer.Variable(device.send(y.copy())) for y in arrays_in(traced.results)]
    return proto, dict(zip(inputs, given)), dict(zip(outputs, returned))


def _model(graph: onnx.GraphProto, opset: int, domains: Mapping[str, int]) -> onnx.ModelProto:
    if missing := {node.domain for node in graph.node} - {"", *domains}:
        raise ValueError(f"external_opset_imports must give a version for {', '.join(sorted(missing))}")
    if domains.get("", opset) != opset:
        raise ValueError("the version of ONNX's own domain is given by opset_version, not by external_opset_imports")
    imports = [helper.make_opsetid(domain, version) for domain, version in {"": opset, **domains}.items()]
    return helper.make_model(
        graph,
        opset_imports=imports,
        ir_version=helper.find_min_ir_version_for(imports[:1]),
        producer_name="Chainer",
        producer_version=chainer.__version__,
    )


def _gradients(model: Callable[..., object], args: object, train: bool) -> dict[str, numpy.ndarray]:
    """Of the sum of all outputs, by the name of each parameter."""
    if not isinstance(model, chainer.Link):
        raise TypeError(f"output_grad needs a Link, not {type(model)}")
    twin, state = copy.deepcopy(model), numpy.random.get_state()
    positional, keywords = with_arrays(_call_arguments(args), model.device.send(arrays_in(args)))
    twin.cleargrads()
    try:
        with chainer.using_config("train", train), chainer.force_backprop_mode():
            results = [y for y in leaves([twin(*positional, **keywords)]) if getattr(y, "requires_grad", False)]
            for y in results:
                y.grad = twin.xp.ones_like(y.array)
            chainer.backward(results)
    finally:
        numpy.random.set_state(state)
    gradients = {}
    for path, param in twin.namedparams(include_uninit=False):
        gradient = _HOST.send(param.grad) if param.grad is not None else numpy.zeros(param.shape, param.dtype)
        gradients[weight_name(path)] = gradient
    return gradients


def export_testcase(
    model: Callable[..., object], args: object, out_dir: atomic.FilePath, output_grad: bool = False, **kwargs: Any
) -> None:
    """Writes ``model.onnx`` to the folder ``out_dir``, with the example in the layout of ONNX's own tests.

    The subfolder ``test_data_set_0`` gets ``input_0.pb``, ``output_0.pb`` and so on. With ``output_grad`` it also gets
    ``gradient_0.pb`` and so on: for each parameter, the gradient of the sum of all the outputs. ``model``, ``args`` and
    ``kwargs`` are as for ``export``.
    """
    folder = Path(os.fsdecode(out_dir)) / "test_data_set_0"
    folder.mkdir(parents=True, exist_ok=True)
    kwargs["return_named_inout"] = True
    _, inputs, outputs = export(model, args, folder.parent / "model.onnx", **kwargs)
    gradients = _gradients(model, args, kwargs.get("train", False)) if output_grad else {}
    for stem, arrays in {"input": inputs, "output": outputs, "gradient": gradients}.items():
        for old in folder.glob(f"{stem}_[0-9]*.pb"):
            old.unlink()
        for index, (name, array) in enumerate(arrays.items()):
            tensor = numpy_helper.from_array(_HOST.send(chainer.as_array(array)), name)
            (folder / f"{stem}_{index}.pb").write_bytes(tensor.SerializeToString())
