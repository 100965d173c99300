"""The names that PyTorch would give a model's arrays."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy

from chainer import backend
from chainer.configuration import get_dtype
from chainer.initializers.generation import no_init
from chainer.link import Link
from chainer.sequential import Sequential
from chainer.serializers._loading import to_host
from chainer.types import NdArray, Shape
from chainer.variable import Parameter

_NAMES = {"W": "weight", "b": "bias", "avg_mean": "running_mean", "avg_var": "running_var", "N": "num_batches_tracked"}
_NORMALIZATION_NAMES = {"gamma": "weight", "beta": "bias"}


@dataclasses.dataclass(frozen=True)
class Member:
    """A parameter or a persistent value of a link. A file may have it under ``key``, or else under ``own_key``."""

    link: Link
    name: str
    key: str
    own_key: str
    stack: Shape = ()  # The axes that ensembles put first.

    @property
    def param(self) -> Parameter | None:
        return vars(self.link)[self.name] if self.name in self.link._params else None

    @property
    def value(self) -> NdArray:
        """An array, a number, or None while it is lazy."""
        return getattr(self.link, self.name) if self.param is None else self.param.array

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float | numpy.number)

    @property
    def is_frozen(self) -> bool:
        return self.param is not None and not self.param.requires_grad

    @property
    def identity(self) -> object:
        """The same for members that are tied."""
        if self.value is not None and not self.is_number:
            return id(self.value)
        return (id(self.link), self.name) if self.param is None else id(self.param._data)

    @property
    def dtype(self) -> numpy.dtype[Any]:
        if self.is_number:
            return numpy.asarray(self.value).dtype
        if self.value is not None:
            return self.value.dtype
        if self.param is not None:
            return get_dtype(getattr(self.param.initializer, "dtype", None))
        return get_dtype(getattr(self.link, "_highprec_dtype", None), map_mixed16=numpy.float32)

    def shape_given(self, offered: Shape) -> Shape:
        """Its shape. A lazy member takes from the one on offer whatever its link leaves open."""
        if self.value is not None:
            return () if self.is_number else self.value.shape
        fit = getattr(self.link, "_lazy_weight_shape_", None) if self.name == "W" else None
        return offered if fit is None else (*self.stack, *fit(offered[len(self.stack) :]))

    def set_aside(self, store: IO[bytes]) -> Callable[[], None]:
        """Writes its array to the store, unless it is all zeros, and returns what puts it back after ``fill``."""
        array, param = self.value, self.param
        was_undrawn = param is not None and param._undrawn_
        has_array, start = array is not None and not self.is_number, store.tell()
        data = to_host(array).ravel().view(numpy.uint8) if has_array else numpy.empty(0, numpy.uint8)
        size = store.write(data.data) if numpy.count_nonzero(data) else 0

        def put_back() -> None:
            if has_array:
                store.seek(start)
                old = numpy.frombuffer(store.read(size), array.dtype) if size else numpy.zeros(array.size, array.dtype)
                backend.copyto(array, old.reshape(array.shape))
            if param is not None and was_undrawn:
                param._undrawn_ = True

        return put_back

    def fill(self, values: numpy.ndarray) -> None:
        if self.is_number:
            setattr(self.link, self.name, type(self.value)(values.item()))
            return
        if (param := self.param) is not None:
            if not param.is_initialized:
                with no_init():
                    param.initialize(values.shape)
            vars(param).pop("_undrawn_", None)
        elif self.value is None:
            setattr(self.link, self.name, self.link.device.send(numpy.empty(values.shape, self.dtype)))
        backend.copyto(self.value, values.astype(self.dtype, copy=False))


def _spellings(link: Link, names: list[str], has_children: bool) -> dict[str, str]:
    # A gamma beside weights or children is a scale of its own, as in ConvNeXt, and keeps its name.
    usual = _NAMES if has_children or "W" in names else _NAMES | _NORMALIZATION_NAMES
    if "avg_mean" not in names:
        usual = usual | {"N": "N"}
    spelled = {name: usual.get(name, name) for name in names}
    keys = list(spelled.values())
    return {name: key if keys.count(key) == 1 else name for name, key in spelled.items()}


def _children(link: Link) -> list[tuple[str, Link]]:
    if isinstance(link, Sequential):  # Its functions count too, as PyTorch's ReLU modules do.
        return [(str(index), layer) for index, layer in enumerate(link) if isinstance(layer, Link)]
    return list(link._named_children_())


def members(link: Link, prefix: str = "", stack: Shape = ()) -> Iterator[Member]:
    """Every parameter, persistent array and persistent number. A tied one comes once for each of its names."""
    if (stacked := vars(link).get("_link_")) is not None:  # An Ensemble's arrays are those of its link.
        yield from members(stacked, prefix, (*stack, vars(link)["n"]))
        return
    children = _children(link)
    special: dict[str, str] = getattr(link, "_published_names_", {})
    kinds = (*backend.get_array_types(), int, float, numpy.number, type(None))
    names = [name for name in sorted(link._params) if vars(link)[name] is not None]
    names += [name for name in sorted(link._persistent) if isinstance(getattr(link, name), kinds)]
    for name, key in _spellings(link, names, bool(children)).items():
        yield Member(link, name, prefix + special.get(name, key), prefix + name, stack)
    for name, child in children:
        yield from members(child, prefix + special.get(name, f"{name}."), stack)
