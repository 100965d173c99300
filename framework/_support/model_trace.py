"""Traces a model, wherever its arrays are, into a program whose weights have names."""

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

import chainerx
from chainer import backend
from chainer._graph import core_nodes
from chainer._graph.spec import trace_options
from chainer._support.core_twin import CoreTwin, is_array, on_core
from chainer.configuration import using_config
from chainer.function_hook import _unobserved
from chainer.function_node import FunctionNode
from chainer.link import Link
from chainer.reporter import Reporter
from chainer.variable import Variable, _is_variable_or_array, as_array
from chainerx import _host
from chainerx._nesting import leaves, map_leaves
from chainerx._program import Program, TraceError, Value
from chainerx._tracing import operation

_initializing = threading.RLock()


def _place(array: chainerx.ndarray) -> object:
    return array.data_ptr + array.offset, array.shape, array.strides, array.dtype


@dataclass
class ModelTrace:
    """``program`` takes the arrays of the arguments in the order of ``arrays_in``, and returns what the model did.

    Its constants are on ``native:0``. Those that are parameters share their memory with the model's, if that is the
    host's. ``parameters`` and ``persistents`` hold those arrays by path, such as ``"/block/conv/W"``, whether or not
    the program uses them. A tied one stands under its first path. ``results`` is what the traced call returned.
    """

    program: Program
    parameters: dict[str, chainerx.ndarray]
    persistents: dict[str, chainerx.ndarray]
    results: object

    @functools.cached_property
    def _paths(self) -> dict[object, str]:
        return {_place(array): path for path, array in reversed((self.parameters | self.persistents).items())}

    def path_of(self, value: Value) -> str | None:
        """The path of a parameter or a persistent value; None for any other value."""
        return None if value.constant is None else self._paths.get(_place(value.constant))


def arrays_in(arguments: object) -> list[Any]:
    """The arrays, and those of the Variables, in nested lists, tuples and dictionaries."""
    return [as_array(item) for item in leaves([arguments]) if _is_variable_or_array(item)]


def with_arrays(arguments: Any, arrays: Sequence[Any]) -> Any:
    """The same structure around other arrays. A Variable gives way to a new Variable."""
    remaining = iter(arrays)

    def replace(item: object) -> object:
        if isinstance(item, Variable):
            return Variable(next(remaining), name=item.name, requires_grad=False)
        return next(remaining) if _is_variable_or_array(item) else item

    return map_leaves(replace, arguments)


def trace_model(
    model: Callable[..., object],
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    train: bool = False,
    whole_nodes: Collection[str] = (),
    whole_functions: Collection[str] = (),
    check_labels: bool = True,
    sequences_apart: bool = False,
) -> ModelTrace:
    """Traces ``model(*args, **kwargs)``, where the model is a link or any callable.

    Each array or Variable in the arguments, at any depth, is an input, and anything else is fixed. A twin of the model
    is run, so its statistics and state and ``numpy.random`` stay as they were, and other threads may use it meanwhile.
    Only lazy parameters change: the model gets them, as from a first call. Function hooks and debug mode see nothing.

    A FunctionNode that computes outside the core raises TraceError, unless its class is named in ``whole_nodes``. Then
    it is a primitive of that name, with the tag "node" and the arguments ``node`` and ``inputs``. Likewise a built-in
    function in ``whole_functions`` is a primitive with the tag "function", and so may work on the host. Without
    ``check_labels``, losses do not read their labels to see that they are in range. With ``sequences_apart``,
    recurrent links run one sequence at a time, so that their operations do not depend on which is the longest.
    """
    arguments = tuple(args), dict(kwargs or {})
    for index, array in enumerate(arrays := arrays_in(arguments)):
        if not is_array(array):
            raise TypeError(f"input {index} cannot be traced: it has {getattr(array, 'dtype', 'no array')}")
    twin = CoreTwin()
    function = twin(model)
    with _Silence(), _unobserved(), using_config("enable_backprop", False):
        if _initialize(model, arguments, [link for link, _ in twin.links]):
            twin = CoreTwin()
            function = twin(model)
        parameters, persistents = _weights([link for _, link in twin.links])
        results = None

        def run(*inputs: chainerx.ndarray) -> object:
            nonlocal results
            args, kwargs = with_arrays(arguments, inputs)
            return (results := map_leaves(_output, function(*args, **kwargs)))

        diverted = _diverted(
            whole_nodes, whole_functions=whole_functions, check_labels=check_labels, sequences_apart=sequences_apart
        )
        with using_config("train", train), chainerx.using_device("native:0"), diverted:
            return ModelTrace(chainerx.trace(run, *map(on_core, arrays)), parameters, persistents, results)


class _Silence(Reporter):
    def report(self, values: Mapping[str, Any], observer: object = None) -> None:
        pass


def _output(item: object) -> object:
    array = item._stored_array_ if isinstance(item, Variable) else item
    if isinstance(array, numpy.generic):
        array = numpy.asarray(array)
    if is_array(array):
        return array if isinstance(array, chainerx.ndarray) else on_core(array)
    if array is None or isinstance(array, int | float | str):
        return array
    raise TraceError(
        f"trace: the model must return Variables or arrays, alone or in lists, tuples and dicts, "
        f"not {type(array).__name__}"
    )


def _count_lazy(link: Link) -> int:
    return sum(isinstance(param := vars(link)[name], Variable) and param.array is None for name in link._params)


def _initialize(model: Callable[..., object], arguments: Any, links: Sequence[Link]) -> bool:
    """Calls a model that has lazy parameters, and takes back all else that the call did to its links."""
    if not any(map(_count_lazy, links)):
        return False
    with _initializing, using_config("train", False), using_config("use_static_graph", False):
        before = [(link, _count_lazy(link), dict(vars(link))) for link in links]
        device = next(param.device for link in links for param in link.params())
        args, kwargs = with_arrays(arguments, [device.send(backend.from_chx(a).copy()) for a in arrays_in(arguments)])
        try:
            model(*args, **kwargs)
        finally:
            for link, count, attributes in before:
                was_sized = _count_lazy(link) < count
                for name, value in list(vars(link).items()):
                    is_state = name not in link._params and any(isinstance(v, Variable) for v in leaves([value]))
                    if name in attributes and (is_state or not was_sized):
                        vars(link)[name] = attributes[name]
                    elif is_state:
                        del vars(link)[name]
    return True


def _weights(links: Sequence[Link]) -> tuple[dict[str, chainerx.ndarray], dict[str, chainerx.ndarray]]:
    """The parameters and persistent arrays. The paths under each outermost link but the first begin with a number."""
    children = {id(child) for link in links for child in link.children()}
    roots = [link for link in links if id(link) not in children]
    parameters: dict[str, chainerx.ndarray] = {}
    persistents: dict[str, chainerx.ndarray] = {}
    seen = set()
    for index, root in enumerate(roots):
        prefix = f"/{index}" if index else ""
        for path, link in root.namedlinks():
            for names, found in (link._params, parameters), (link._persistent, persistents):
                for name in sorted(names):
                    array = as_array(getattr(link, name))
                    if isinstance(array, chainerx.ndarray) and _place(array) not in seen:
                        seen.add(_place(array))
                        found[f"{prefix}{path.rstrip('/')}/{name}"] = array
    return parameters, persistents


@contextlib.contextmanager
def _diverted(whole_nodes: Collection[str], **options: object) -> Iterator[None]:
    """Has this thread take its noise from a stream of its own, and name the nodes that a trace cannot hold."""
    stream = numpy.random.default_rng(0)

    def fall_back(node: FunctionNode, arrays: tuple[Any, ...]) -> list[Any]:
        name = node._impl_name
        if name in whole_nodes:
            return operation(name, "node", primitive=True)(_run_node)(node, list(arrays))
        raise TraceError(
            f"trace: {name} computes outside the core, where its work cannot be followed; "
            "write it with chainer.functions, or give it a forward_chainerx"
        )

    with contextlib.ExitStack() as restore:
        for owner, name, value in [
            (_host.keys, "source", lambda device: chainerx.array(stream.integers(2**63), device=device)),
            (core_nodes.tracing, "fall_back", fall_back),
            *((trace_options, name, value) for name, value in options.items()),
        ]:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def _run_node(node: FunctionNode, inputs: list[chainerx.ndarray]) -> list[Any]:
    # Copies, since a node may hand an input back.
    return [None if y is None else y.copy() for y in core_nodes.fall_back(node, tuple(inputs))]
