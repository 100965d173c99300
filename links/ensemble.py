"""Many copies of a model, run as one."""

import contextlib
import copy
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from chainer import backend, initializers
from chainer._graph.lifting import Transform
from chainer._graph.mapping import axes_of, mapped
from chainer.configuration import using_config
from chainer.device_resident import DeviceResident, DeviceResidentsVisitor
from chainer.function import no_backprop_mode
from chainer.link import Link, twin_of
from chainer.reporter import Reporter
from chainer.types import NdArray
from chainer.variable import Parameter, Variable
from chainerx._nesting import map_leaves

__all__ = ["Ensemble"]


class _ForEachMember:
    """Fills each item of a stack with an initializer, which so sees the shape of one member."""

    def __init__(self, initializer: Any) -> None:
        self.initializer, self.dtype = initializer, getattr(initializer, "dtype", None)

    def __call__(self, array: NdArray) -> None:
        for i in range(len(array)):
            self.initializer(array[i, ...])


class _Silence(Reporter):
    def report(self, values: object, observer: object = None) -> None:
        pass


def _params_of(link: Link) -> list[Parameter]:
    """Each once, although it may be tied to several places."""
    return list({id(param): param for param in link.params()}.values())


def _persistents_of(link: Link) -> list[tuple[dict[str, Any], str]]:
    """The attributes and the name of each persistent value."""
    links = {id(each): each for each in link.links()}.values()
    return [(vars(each), name) for each in links for name in sorted(each._persistent)]


def _is_array(value: object) -> bool:
    return isinstance(value, backend.get_array_types())


def _item_of(stack: NdArray, index: int) -> NdArray:
    with backend.get_device_from_array(stack).create_context():
        return stack[index, ...].copy()


class Ensemble(Link):
    """n copies of a link, each with weights of its own, that run and train as one.

    A call gives the members' results, stacked along a new first axis. Each operation runs once for all members, under
    the rules of ``chainer.transforms.vmap``, so each has its own noise and its own batch statistics. The parameters and
    persistent arrays have the paths that they have in the link, and a first axis of n. Sum the members' losses to
    train each as it would be trained alone.

    Args:
        link: The model. It is copied, and stays as it is.
        n: The number of members.
        mode: With ``"init"``, each member's parameters are drawn from their initializers. With ``"copy"``, all start
            from the link's values. Parameters that have no array yet are drawn in either case.
        in_axes: None gives every member the same arguments. Otherwise it is as for ``vmap``: 0 gives each member its
            own item of each positional argument.

    >>> ensemble = L.Ensemble(L.Linear(3, 2), 8)
    >>> ensemble(np.ones((5, 3), "float32")).shape, ensemble.W.shape
    ((8, 5, 2), (8, 2, 3))
    """

    _has_looked_for_shapes_ = False

    def __init__(self, link: Link, n: int, *, mode: str = "init", in_axes: Any = None) -> None:
        if not isinstance(link, Link):
            raise TypeError(f"Ensemble: link must be a Link, not {type(link).__name__}")
        if operator.index(n) < 1:
            raise ValueError(f"Ensemble: n must be at least 1, not {n}")
        if mode not in ("init", "copy"):
            raise ValueError(f"Ensemble: mode must be 'init' or 'copy', not {mode!r}")
        super().__init__()
        self.n, self.in_axes = operator.index(n), in_axes
        self._device = link.device
        self._link_ = link.copy("copy")
        for param in _params_of(self._link_):
            param.update_rule = None
            is_drawn = callable(param.initializer) and not isinstance(param.initializer, initializers.NaN)
            if callable(param.initializer):
                param.initializer = _ForEachMember(param.initializer)
            if param.is_initialized:
                param.array = self._stacked_(param.array)
                param.cleargrad()
                if is_drawn and mode == "init":
                    drawn = initializers.generate_array(param.initializer, param.shape, param.xp, device=param.device)
                    backend.copyto(param.array, drawn.astype(param.dtype))
        for attributes, name in _persistents_of(self._link_):
            if _is_array(attributes[name]):
                attributes[name] = self._stacked_(attributes[name])

    def _stacked_(self, array: NdArray) -> NdArray:
        device = backend.get_device_from_array(array)
        with device.create_context():
            return device.xp.broadcast_to(array, (self.n, *array.shape)).copy()

    def member(self, index: int) -> Link:
        """A link like the original one, with a copy of the weights of that member."""
        if not -self.n <= operator.index(index) < self.n:
            raise IndexError(f"Ensemble: there is no member {index} among {self.n}")
        link = copy.deepcopy(self._link_)
        for param in _params_of(link):
            param.update_rule = None
            if isinstance(param.initializer, _ForEachMember):
                param.initializer = param.initializer.initializer
            if param.is_initialized:
                param.cleargrad()
                param.array = _item_of(param.array, index)
        for attributes, name in _persistents_of(link):
            if _is_array(attributes[name]):
                attributes[name] = _item_of(attributes[name], index)
        return link

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the link returns for these arguments, for each member. What it reports is averaged over them."""
        link = self._link_
        if not self._has_looked_for_shapes_:
            self._initialize_(args, kwargs)
            self._has_looked_for_shapes_ = True
        params = [param for param in _params_of(link) if param.is_initialized]
        places = [(attributes, name) for attributes, name in _persistents_of(link) if _is_array(attributes[name])]
        if not (params or places):
            raise ValueError("Ensemble: the link has no parameters, so its members would all be the same")

        def of_member(weights: list[Variable], values: list[Variable], inputs: Sequence[Any]) -> Any:
            with _holding(params, weights, places, values):
                return link(*inputs, **kwargs)

        arguments = params, [attributes[name] for attributes, name in places], args
        call = Transform("Ensemble", self, False)
        return mapped(call, of_member, arguments, (0, 0, self.in_axes), 0, aliases={id(link): self})

    def _initialize_(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Runs a copy of one member to learn the shapes of what is made at the first call."""
        unset = (attributes[name] is None for attributes, name in _persistents_of(self._link_))
        if all(param.is_initialized for param in self.params()) and not any(unset):
            return
        probe = self.member(0)
        with no_backprop_mode(), using_config("train", False), _Silence():
            probe(*_of_first_member(args, self.in_axes), **kwargs)
        shapes = {path: param.shape for path, param in probe.namedparams(False)}
        for path, param in self._link_.namedparams():
            if not param.is_initialized and path in shapes:
                param.initialize((self.n, *shapes[path]))
        for (attributes, name), (found, _) in zip(_persistents_of(self._link_), _persistents_of(probe)):
            if attributes[name] is None and _is_array(found[name]):
                attributes[name] = self._stacked_(found[name])

    # The link's members are the ensemble's own.

    def __getattr__(self, name: str) -> Any:
        """The link's parameter, persistent value or child of that name."""
        link = vars(self).get("_link_")
        if link is not None and (name in link._params | link._persistent or name in dict(link._named_children_())):
            return getattr(link, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def _child_links_(self) -> Iterable[Link]:
        return self._link_._child_links_()

    def _named_children_(self) -> Iterable[tuple[str, Link]]:
        return self._link_._named_children_()

    def _share_children_(self) -> None:
        self._link_ = twin_of(self._link_)

    def _reinitialize_(self) -> None:
        self._link_._reinitialize_()

    def links(self, skipself: bool = False) -> Iterator[Link]:
        """The ensemble, unless ``skipself``, its copy of the link, and all inside that."""
        yield from () if skipself else (self,)
        yield from self._link_.links()

    def params(self, include_uninit: bool = True) -> Iterator[Parameter]:
        """The link's parameters, each with a first axis of n. ``include_uninit`` is as in ``Link.params``."""
        return self._link_.params(include_uninit)

    def namedparams(self, include_uninit: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Like ``params(include_uninit)``, with the paths that they have in the link."""
        return self._link_.namedparams(include_uninit)

    def copyparams(self, link: Link, copy_persistent: bool = True) -> None:
        """Takes the parameters of another ensemble of this structure, and with ``copy_persistent`` its other values."""
        if not isinstance(link, Ensemble):
            raise TypeError(f"Ensemble: copyparams needs another Ensemble, not a {type(link).__name__}")
        self._link_.copyparams(link._link_, copy_persistent)

    def device_resident_accept(self, visitor: DeviceResidentsVisitor) -> None:
        DeviceResident.device_resident_accept(self, visitor)
        self._link_.device_resident_accept(visitor)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the link's values, each with a first axis of n."""
        self._link_.serialize(serializer)

    def __str__(self) -> str:
        return f"{type(self).__name__}({self._link_}, n={self.n})"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={self.n}) of {self._link_!r}"


def _of_first_member(args: Sequence[Any], in_axes: Any) -> Sequence[Any]:
    axes = iter(axes_of("Ensemble: in_axes", in_axes, args))

    def first(item: Any) -> Any:
        axis = next(axes)
        return item if axis is None or item is None else item[(slice(None),) * (axis % item.ndim) + (0, ...)]

    return map_leaves(first, args)


@contextlib.contextmanager
def _holding(
    params: list[Parameter], weights: list[Variable], places: list[tuple[dict[str, Any], str]], values: list[Variable]
) -> Iterator[None]:
    """Puts the arrays of one member in place of the stacks."""
    cells, stacks = [param._data for param in params], [attributes[name] for attributes, name in places]
    for param, weight in zip(params, weights):
        param._data = weight._data
    for (attributes, name), value in zip(places, values):
        attributes[name] = value._stored_array_
    try:
        yield
        for (attributes, name), value in zip(places, values):
            if attributes[name] is not value._stored_array_:
                raise RuntimeError(f"Ensemble: the link gives its persistent value {name!r} another array in a call")
    finally:
        for param, cell in zip(params, cells):
            param._data, param._detached_ = cell, (None, None)
        for (attributes, name), stack in zip(places, stacks):
            attributes[name] = stack
