"""Links, and the containers that build models from them."""

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any

from chainer._link import Link, twin_of

__all__ = ["Chain", "ChainList", "Link"]


def _check_is_link(link: Any) -> None:
    if not isinstance(link, Link):
        raise TypeError(f"a child must be a Link, not {type(link)}")


class Chain(Link):
    """A link that holds other links by name. Assign them to attributes inside ``init_scope``."""

    def __init__(self, **links: Link) -> None:
        super().__init__()
        self._children: set[str] = set()
        for name, link in links.items():
            self.add_link(name, link)

    def __getitem__(self, name: str) -> Any:
        """The attribute of this name."""
        return getattr(self, name)

    def add_link(self, name: str, link: Link) -> None:
        """Registers a child under a name that is not yet in use."""
        self._check_unused_(name)
        _check_is_link(link)
        with self.init_scope():
            setattr(self, name, link)

    def _register_(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            if hasattr(self, name):
                raise AttributeError(f"cannot register {name!r}: {type(self).__name__} already has that attribute")
            value.name = name
            self._children.add(name)
        super()._register_(name, value)

    def __delattr__(self, name: str) -> None:
        self._children.discard(name)
        super().__delattr__(name)

    def _child_links_(self) -> Iterable[Link]:
        return map(self.__dict__.__getitem__, sorted(self._children))

    def _named_children_(self) -> Iterable[tuple[str, Link]]:
        return [(name, vars(self)[name]) for name in sorted(self._children)]

    def _share_children_(self) -> None:
        self._children = set(self._children)
        for name, child in self._named_children_():
            vars(self)[name] = twin_of(child)
            vars(self)[name].name = name


class ChainList(Link, MutableSequence[Any]):
    """A link that is a list of other links. Each is named after its index."""

    def __init__(self, *links: Link) -> None:
        super().__init__()
        self._children: list[Link] = []
        for link in links:
            self.add_link(link)

    def add_link(self, link: Link) -> None:
        """Appends a child."""
        self.append(link)

    def insert(self, index: int, link: Link) -> None:
        """Inserts a child before the index."""
        _check_is_link(link)
        start = slice(index, None).indices(len(self._children))[0]
        self._children.insert(index, link)
        self._renumber_(start)

    def __getitem__(self, index: Any) -> Any:
        return self._children[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (isinstance(index, slice) or hasattr(index, "__index__")):
            raise TypeError(f"ChainList indices must be integers or slices, not {type(index).__name__}")
        links = list(value) if isinstance(index, slice) else [value]
        for link in links:
            _check_is_link(link)
        self._children[index] = links if isinstance(index, slice) else value
        self._renumber_()

    def __delitem__(self, index: Any) -> None:
        del self._children[index]
        self._renumber_()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)

    def _renumber_(self, start: int = 0) -> None:
        for index, child in enumerate(self._children[start:], start):
            child.name = str(index)
            vars(child).pop("_place_", None)

    def _register_(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            raise TypeError(f"a ChainList has no named children: use append instead of assigning {name!r}")
        super()._register_(name, value)

    def _child_links_(self) -> Iterable[Link]:
        return self._children

    def _named_children_(self) -> Iterable[tuple[str, Link]]:
        return [(str(index), child) for index, child in enumerate(self._children)]

    def _share_children_(self) -> None:
        self._children = [twin_of(child) for child in self._children]
        self._renumber_()
