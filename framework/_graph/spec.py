"""All that is declared about a built-in function."""

import functools
import inspect
import operator
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin

from chainer.types import VariableLike
from chainer.utils.type_check import InvalidType
from chainer.variable import Variable
from chainerx import ndarray
from chainerx._tracing import operation

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# What a function may declare about itself, and what follows from that.
TAGS = {
    "moves": "It only moves the items of its first input, so it takes any dtype.",
    "joins": "It only moves the items of all its inputs, or with 'selects', of all but the first.",
    "selects": "Its first input chooses among the others.",
    "modular": "It gives the same bits for signed and unsigned integers.",
    "linear": "Its gradient depends on no input's values, so integers have one too.",
    "positions": "Its results are indices, whatever the dtype of its inputs.",
    "indexes": "Chainer raised an IndexError for its wrong shapes, so the error here is one too.",
}


class _TraceOptions(threading.local):
    """The arguments of ``trace_model``, while this thread is in it."""

    whole_functions: Collection[str] = ()
    check_labels = True
    sequences_apart = False


trace_options = _TraceOptions()


def _with_arrays_as(annotation: Any, replacement: type) -> Any:
    """An annotation with another type wherever it has the core's array."""
    if annotation is ndarray:
        return replacement
    origin, given = get_origin(annotation), get_args(annotation)
    members = tuple(_with_arrays_as(member, replacement) for member in given)
    if members == given:
        return annotation
    return functools.reduce(operator.or_, members) if origin in (Union, UnionType) else origin[members]


@dataclass(frozen=True)
class Spec:
    """The arguments of ``chainer.builtin.function``, which explains them, and what follows from them."""

    body: Callable[..., Any]
    label: str
    inputs: tuple[str, ...]
    tags: frozenset[str]
    noise: str | None
    constructor: str | None

    def __post_init__(self) -> None:
        if unknown := self.tags - TAGS.keys():
            raise ValueError(f"the tags of a function are {', '.join(TAGS)}, not {', '.join(unknown)}")

    @property
    def name(self) -> str:
        return self.body.__name__.strip("_")

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.body)

    @property
    def public_signature(self) -> inspect.Signature:
        """What callers see: inputs are Variables or arrays, and results are Variables."""
        inputs, signature = {name.strip("[*]") for name in self.inputs}, self.signature
        parameters = [
            p.replace(annotation=_with_arrays_as(p.annotation, VariableLike)) if p.name in inputs else p
            for p in signature.parameters.values()
        ]
        return inspect.Signature(parameters, return_annotation=_with_arrays_as(signature.return_annotation, Variable))

    @property
    def traced(self) -> Callable[..., Any]:
        """The body, as an operation of traces."""
        if self.name in trace_options.whole_functions:
            return operation(self.name, "function", primitive=True)(self.body)
        return self._composite

    @functools.cached_property
    def _composite(self) -> Callable[..., Any]:
        return operation(self.name)(self.body)

    @functools.cached_property
    def places(self) -> tuple[tuple[int, str | None], ...]:
        """Each input's position and name. A var-positional has no name, and no call reaches a keyword-only one."""
        code = inspect.unwrap(self.body).__code__
        names = code.co_varnames[: code.co_argcount]
        plain = (each.strip("[]") for each in self.inputs)
        return tuple((len(names), None) if x[0] == "*" else (names.index(x) if x in names else 2**30, x) for x in plain)

    def check_count(self, count: int) -> None:
        """Refuses a wrong number of inputs for a node's ``apply``."""
        if self.inputs[-1][0] not in "*[":
            least = sum(self.signature.parameters[name].default is inspect.Parameter.empty for name in self.inputs)
            if not least <= count <= len(self.inputs):
                problem = f"{count} inputs were given, but it takes {', '.join(self.inputs)}"
                raise InvalidType(None, None, f"{self.name}: {problem}")

    def options(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The body's arguments other than its inputs, from those of the node's constructor."""
        if self.constructor is None:
            return args, kwargs
        meant = {old: new or old for old, _, new in (each.partition("=") for each in self.constructor.split())}
        if len(args) > len(meant):
            raise TypeError(f"{self.label} takes at most {len(meant)} arguments: {', '.join(meant)}")
        given = dict(**dict(zip(meant, args)), **kwargs)
        redundant = {old for old, new in meant.items() if new not in self.signature.parameters}
        return (), {meant.get(name, name): value for name, value in given.items() if name not in redundant}

    def call_with(self, inputs: list[Any], options: Arguments) -> Arguments:
        """Puts the inputs and the other arguments in the order of the body's parameters."""
        args = list(options[0])
        for index, (position, name) in enumerate(self.places):
            if name is None or len(self.places) == 1:
                args[position:position] = [inputs] if self.inputs[index][0] == "[" else inputs[index:]
            elif index < len(inputs) or position < len(args):
                args.insert(position, inputs[index] if index < len(inputs) else None)
        return tuple(args), options[1]
