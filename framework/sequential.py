"""A model that is a list of links and functions."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, Self, SupportsIndex

from chainer.link import ChainList, Link, twin_of

Layer = Callable[..., Any]


def _check_callable(layer: Any) -> None:
    if not callable(layer):
        raise ValueError(f"a layer must be callable, but {layer!r} is not")


def _check_sequential(other: Any) -> None:
    if not isinstance(other, Sequential):
        raise ValueError(f"expected another Sequential, not {type(other)}")


def _type_name(layer: Layer) -> str:
    return getattr(layer, "__name__", type(layer).__name__)


def _describe(layer: Layer, show: Callable[[Any], str]) -> str:
    if _type_name(layer) == "<lambda>":
        import contextlib
        import inspect

        with contextlib.suppress(OSError):
            return inspect.getsource(layer).strip().rstrip(",")
    return _type_name(layer) if show is repr and isinstance(layer, FunctionType) else show(layer)


@dataclasses.dataclass
class _Tail:
    """The range of the children whose names are worked out when they are read."""

    start: int
    end: int


class Sequential(ChainList):
    """Calls its layers in turn. A layer is a link or any function; a tuple it returns becomes the next's arguments.

    Indices count all layers. In paths and saved files only the links are numbered, and as in Chainer not in the order
    they run: three links in a row are named "0", "2" and "1". A link's ``name`` gives its number.

    >>> model = chainer.Sequential(L.Linear(3, 8), F.relu, L.Linear(8, 2))
    >>> model(np.ones((5, 3), np.float32)).shape
    (5, 2)
    """

    _tail_: _Tail | None = None

    def __init__(self, *layers: Layer) -> None:
        super().__init__()
        self._layers: list[Layer] = []
        self.extend(layers)

    def forward(self, *x: Any) -> Any:
        """Passes the inputs through every layer."""
        if not self._layers:
            raise RuntimeError("an empty Sequential cannot be called")
        y: Any = x
        for layer in self._layers:
            y = layer(*y) if isinstance(y, tuple) else layer(y)
        return y

    def _number_for_(self, i: int) -> int:
        """Where among the children a link inserted at index i goes. Chainer's saved files depend on this odd rule."""
        before = range(len(self._layers))[:i]
        first_link = next((index for index in before if isinstance(self._layers[index], Link)), 0)
        return first_link + 1 if before else 0

    def _children_by_place_(self) -> dict[Any, Link]:
        return dict(enumerate(layer for layer in self._layers if isinstance(layer, Link)))

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers)

    def __contains__(self, item: object) -> bool:
        return item in self._layers

    def __getitem__(self, i: Any) -> Any:
        return self._layers[i]

    def __setitem__(self, i: Any, layer: Any) -> None:
        layers = list(layer) if isinstance(i, slice) else [layer]
        for each in layers:
            _check_callable(each)
        if not isinstance(i, slice) and i >= len(self):
            raise ValueError(f"there is no layer {i} among {len(self)}")
        if isinstance(i, slice) and i.step not in (None, 1):
            places: Any = range(len(self))[i]
            if len(places) != len(layers):
                raise ValueError(f"cannot put {len(layers)} layers in {len(places)} places")
            for place, each in zip(places, layers):
                self[place] = each
            return
        start = i.indices(len(self))[0] if isinstance(i, slice) else range(len(self))[i]
        del self[i]
        for offset, each in enumerate(layers):
            self.insert(start + offset, each)

    def __delitem__(self, i: Any) -> None:
        for layer in self._layers[i] if isinstance(i, slice) else [self._layers[i]]:
            if isinstance(layer, Link):
                del self._children[[id(child) for child in self._children].index(id(layer))]
        del self._layers[i]
        self._renumber_()

    def __add__(self, other: Any) -> "Sequential":
        _check_sequential(other)
        return Sequential(*self, *other)

    def __iadd__(self, other: Any) -> Self:
        _check_sequential(other)
        self.extend(other)
        return self

    def insert(self, i: int, layer: Layer) -> None:
        """Inserts a layer before index i."""
        if not -len(self) <= i <= len(self):
            raise IndexError(f"cannot insert at {i} among {len(self)} layers")
        _check_callable(layer)
        if isinstance(layer, Link):
            self._insert_child_(min(self._number_for_(i), len(self._children)), layer)
        self._layers.insert(i, layer)

    def _insert_child_(self, number: int, link: Link) -> None:
        # Every appended link gets the same number and moves the later ones up, so those count from the end instead.
        tail, moved = self._tail_, [link]
        if tail is None or tail.start != number:
            self._renumber_()
            tail = self._tail_ = _Tail(number, len(self._children))
            moved += self._children[number:]
        self._children.insert(number, link)
        tail.end += 1
        for index, child in enumerate(moved, number):
            vars(child).pop("name", None)
            vars(child)["_place_"] = tail, tail.end - index
        if any(type(child).name is not Link.name for child in moved):  # Its class hides the computed name.
            self._renumber_()

    def _renumber_(self, start: int = 0) -> None:
        self._tail_ = None
        super()._renumber_()

    def append(self, layer: Layer) -> None:
        """Adds a layer at the end."""
        self.insert(len(self), layer)

    def extend(self, sequential: Iterable[Layer]) -> None:
        """Adds layers at the end."""
        for layer in list(sequential):
            self.append(layer)

    def remove(self, layer: Layer) -> None:
        """Removes the first occurrence of a layer."""
        del self[self.index(layer)]

    def remove_by_layer_type(self, type_name: str) -> None:
        """Removes the links whose class, and the functions whose name, is ``type_name``."""
        for i in reversed(range(len(self))):
            if _type_name(self[i]) == type_name:
                del self[i]

    def pop(self, i: int = -1) -> Layer:
        """Removes the layer at index ``i``, by default the last, and returns it."""
        return super().pop(i)

    def clear(self) -> None:
        """Removes every layer."""
        del self[:]

    def index(self, layer: Layer, start: int | None = None, end: int | None = None) -> int:  # type: ignore[override]
        """The index of the first occurrence of a layer in ``self[start:end]``, counted from ``start``."""
        return self._layers[start:end].index(layer)

    def count(self, layer: Layer) -> int:
        """How often a layer occurs."""
        return self._layers.count(layer)

    def count_by_layer_type(self, type_name: str) -> int:
        """The number of links whose class, and functions whose name, is ``type_name``."""
        return sum(_type_name(layer) == type_name for layer in self)

    def flatten(self) -> "Sequential":
        """The same layers in one Sequential, with none nested."""
        parts = (layer.flatten() if isinstance(layer, Sequential) else [layer] for layer in self)
        return Sequential(*(layer for part in parts for layer in part))

    def copyparams(self, link: Link, copy_persistent: bool = True) -> None:
        _check_sequential(link)
        super().copyparams(link, copy_persistent)

    def _replace_child_(self, name: str, link: Link) -> None:
        old = self._children[int(name)]
        self._layers = [link if layer is old else layer for layer in self._layers]
        self._children = [link if child is old else child for child in self._children]
        self._renumber_()

    def _share_children_(self) -> None:
        self._children = [twin_of(child) for child in self._children]
        self._layers = [twin_of(layer) if isinstance(layer, Link) else copy.copy(layer) for layer in self._layers]
        self._renumber_()

    def _printable_members_(self, show: Callable[[Any], str] = str) -> Iterable[tuple[str, str]]:
        return ((str(index), _describe(layer, show)) for index, layer in enumerate(self))

    # Pickling refuses lambdas with a helpful error. Copying has no trouble with them, so it takes another way.

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if any(_type_name(layer) == "<lambda>" for layer in self):
            raise ValueError("a Sequential that holds a lambda cannot be pickled: use functools.partial instead")
        return super().__reduce_ex__(protocol)

    def __copy__(self) -> Self:
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = memo[id(self)] = object.__new__(type(self))
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result
