"""The places in the state that code can write to, and patterns that say what to write there in another call."""

import collections
import copy
import dataclasses
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from chainer.graph_optimizations import _scope
from chainer.graph_optimizations._scope import Scope
from chainer.link import Link
from chainer.variable import Variable

MISSING = object()
_MUTABLE = (list, dict, set, collections.deque)
_REBUILT = (*_MUTABLE, collections.OrderedDict, collections.defaultdict)


class Place(NamedTuple):
    kind: str  # "items" is all that a container holds; the others have a name: "dict", "global" and "attribute".
    name: str = ""


ITEMS = Place("items")
Contents = dict[Place, Any]


def is_record(value: object) -> bool:
    """Whether it is an object that is nothing but its attributes."""
    cls = type(value)
    is_plain = dataclasses.is_dataclass(cls) and cls.__new__ is object.__new__ and not hasattr(cls, "__del__")
    return cls is types.SimpleNamespace or (is_plain and not isinstance(value, Link | Variable))


def items_of(container: Any) -> tuple[Any, ...]:
    """For a dictionary, its keys and values in turn, and for a record, the names and values of its attributes."""
    if not isinstance(container, (*_MUTABLE, tuple, frozenset)):
        slots = (name for name in _scope.slots_of(type(container)) if hasattr(container, name))
        container = {name: getattr(container, name) for name in slots} | getattr(container, "__dict__", {})
    return tuple(itertools.chain(*container.items()) if isinstance(container, dict) else container)


def contents(owner: Any, scope: Scope) -> Contents:
    """The described places of one of the state's objects."""
    if isinstance(owner, types.CellType):
        try:
            return {Place("attribute", "cell_contents"): owner.cell_contents}
        except ValueError:
            return {}
    if isinstance(owner, type):
        return {Place("attribute", name): inspect.getattr_static(owner, name, MISSING) for name in scope[owner].shared}
    if type(owner) is types.ModuleType:
        return {Place("dict", name): vars(owner).get(name, MISSING) for name in scope[owner].names}
    found: Contents = {}
    if isinstance(owner, types.FunctionType):
        treatment, names, _ = scope[id(owner.__code__)]
        found = {Place("global", name): owner.__globals__.get(name, MISSING) for name in names}
        if treatment != _scope.MENTIONED:
            return found
    elif isinstance(owner, Variable):
        treatment = _scope.MENTIONED
    else:
        treatment = scope[type(owner)].treatment
        found = {Place("attribute", name): getattr(owner, name, MISSING) for name in _scope.slots_of(type(owner))}
        if isinstance(owner, _MUTABLE):
            found[ITEMS] = items_of(owner)
    attributes = {} if isinstance(owner, types.MethodType) else getattr(owner, "__dict__", {})
    for name, value in list(attributes.items()):
        if name not in scope.ignored and (treatment != _scope.MENTIONED or name in scope.mentioned):
            found[Place("dict", name)] = value
    return found


def changes(before: Contents, after: Contents) -> Iterator[tuple[Place, Any]]:
    """The places that hold other objects than they did, with their new values."""
    for place in before | after:
        old, new = before.get(place, MISSING), after.get(place, MISSING)
        if old is not new and not (place == ITEMS and len(old) == len(new) and all(map(operator.is_, old, new))):
            yield place, new


def put(owner: Any, place: Place, value: Any) -> None:
    kind, name = place
    if kind == "items" and not isinstance(owner, _MUTABLE):
        for name, item in zip(value[::2], value[1::2]):
            object.__setattr__(owner, name, item)
    elif kind == "items":
        # A subclass's own methods had their effects when the call was recorded, and those are written separately.
        base: Any = next(cls for cls in type(owner).__mro__ if cls in _REBUILT)
        base.clear(owner)
        if isinstance(owner, dict):
            for key, item in zip(value[::2], value[1::2]):
                base.__setitem__(owner, key, item)
        else:
            (base.update if isinstance(owner, set) else base.extend)(owner, value)
    elif kind == "attribute":
        base = type if isinstance(owner, type) else object
        base.__delattr__(owner, name) if value is MISSING else base.__setattr__(owner, name, value)
    else:
        namespace = owner.__globals__ if kind == "global" else vars(owner)
        if value is MISSING:
            namespace.pop(name, None)
        else:
            namespace[name] = value


def rebuilt(like: tuple[Any, ...], items: Sequence[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(like), items)


def replace_all(owner: Any, scope: Scope, replace: Callable[[Any], Any]) -> None:
    """Puts ``replace(value)`` in each place."""
    _replace(owner, contents(owner, scope), replace)


def replace_items(container: Any, replace: Callable[[Any], Any]) -> None:
    """The same for all that a new container or record holds."""
    _replace(container, {ITEMS: items_of(container)}, replace)


def _replace(owner: Any, before: Contents, replace: Callable[[Any], Any]) -> None:
    after = {place: tuple(map(replace, old)) if place == ITEMS else replace(old) for place, old in before.items()}
    for place, value in changes(before, after):
        put(owner, place, value)


@dataclasses.dataclass(frozen=True, slots=True)
class Ref:
    """Stands in a pattern for something that each call has its own of."""

    source: str  # "arrays" or "objects" of the state, "numbers" or "outputs".
    index: int


@dataclasses.dataclass(frozen=True, slots=True)
class Build:
    """Stands for a container that each call makes. Where it appears twice, the ``index`` is the same."""

    index: int
    cls: type
    items: tuple[Any, ...]
    make: Callable[[], Any] | None = dataclasses.field(compare=False)  # Gives an empty one, if it is mutable.

    @classmethod
    def of(cls, container: Any, index: int, items: tuple[Any, ...]) -> "Build":
        kind = type(container)
        if isinstance(container, _MUTABLE):
            empty = copy.copy(container)
            empty.clear()
            return cls(index, kind, items, empty.copy)
        return cls(index, kind, items, functools.partial(kind.__new__, kind) if is_record(container) else None)


def can_build(value: object) -> bool:
    if isinstance(value, tuple):
        return not getattr(value, "__dict__", None)
    return type(value) in (*_REBUILT, frozenset) or is_record(value)


def leaves(value: object, seen: set[int] | None = None) -> Iterator[Any]:
    """Everything inside that a pattern would not build."""
    seen = set() if seen is None else seen
    if not can_build(value):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for item in items_of(value):
            yield from leaves(item, seen)


def outputs_in(pattern: Any) -> set[int]:
    """The indices of the outputs in a pattern, or in lists and tuples of them."""
    if type(pattern) is Ref:
        return {pattern.index} if pattern.source == "outputs" else set()
    parts = pattern.items if type(pattern) is Build else pattern if isinstance(pattern, list | tuple) else ()
    return set().union(*map(outputs_in, parts))


class Values(dict[object, Any]):
    """One call's list for each source of a Ref, and the containers that it has built."""

    def fill(self, pattern: Any) -> Any:
        if type(pattern) is Ref:
            return self[pattern.source][pattern.index]
        if type(pattern) is not Build:
            return pattern
        if pattern.make is None:
            base: Any = tuple if issubclass(pattern.cls, tuple) else frozenset
            return base.__new__(pattern.cls, map(self.fill, pattern.items))
        if pattern.index not in self:
            container = self[pattern.index] = pattern.make()
            put(container, ITEMS, [self.fill(item) for item in pattern.items])
        return self[pattern.index]
