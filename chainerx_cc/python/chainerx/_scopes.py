"""Scopes for the default context and device, for graphs, and for whether operations are recorded."""

from collections.abc import Sequence
from typing import Any, Self

from chainerx import _core
from chainerx._arguments import DeviceLike
from chainerx._core import Backend, BackpropId, Context, ContextError, Device


def get_backend(name: str, /) -> Backend:
    """The default context's backend of that name, such as ``"native"``."""
    return _core.get_default_context().get_backend(name)


def get_device(device: DeviceLike = None, index: int | None = None) -> Device:
    """The device given as itself, as ``"native:0"``, or as a backend's name and an index. None is the default."""
    if isinstance(device, str):
        context = _core.get_default_context()
        return context.get_device(device) if index is None else context.get_device(device, index)
    if index is not None or not (device is None or isinstance(device, Device)):
        raise TypeError(f"a device is a chainerx.Device, a name, or a backend's name and an index; got {device!r}")
    return _core.get_default_device() if device is None else device


def _context_or_default(context: object) -> Context:
    if context is None:
        return _core.get_default_context()
    if not isinstance(context, Context):
        raise TypeError(f"expected a chainerx.Context, got {context!r}")
    return context


class _DefaultsScope:
    """Puts this thread's default context and device back on exit. It may be entered again, even inside itself."""

    def __init__(self) -> None:
        self._outer: list[tuple[Context | None, Device | None]] = []

    def __exit__(self, *args: object) -> None:
        context, device = self._outer.pop()
        _core.set_default_context(context)
        _core.set_default_device(device)


class ContextScope(_DefaultsScope):
    """What ``context_scope`` returns."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = _context_or_default(context)

    def __enter__(self) -> None:
        self._outer.append(_core.thread_defaults())
        _core.set_default_context(self._context)


class DeviceScope(_DefaultsScope):
    """What ``using_device`` returns."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._device = device

    @property
    def device(self) -> Device:
        """The device that the scope makes the default."""
        return self._device

    def __enter__(self) -> Self:
        outer = _core.thread_defaults()
        _core.set_default_device(self.device)
        self._outer.append(outer)
        return self


def context_scope(context: Context, /) -> ContextScope:
    """Makes a context this thread's default within a ``with`` block."""
    return ContextScope(context)


def using_device(device: DeviceLike, index: int | None = None, /) -> DeviceScope:
    """Makes a device this thread's default within a ``with`` block."""
    return DeviceScope(get_device(device, index))


class BackpropScope:
    """What ``backprop_scope`` returns."""

    def __init__(self, backprop_name: str, context: Context | None = None) -> None:
        self._name = backprop_name
        self._context = _context_or_default(context)
        self._ids: list[BackpropId] = []

    def __enter__(self) -> BackpropId:
        self._ids.append(self._context.make_backprop_id(self._name))
        return self._ids[-1]

    def __exit__(self, *args: object) -> None:
        self._context.release_backprop_id(self._ids.pop())


def backprop_scope(backprop_name: str, context: Context | None = None) -> BackpropScope:
    """Opens a new graph for a ``with`` block and gives its id, which expires when the block ends.

    A gradient taken on this graph can still be differentiated on those that were opened before it.
    """
    return BackpropScope(backprop_name, context)


_Graphs = Context | BackpropId | Sequence[BackpropId] | None


class _BackpropMode:
    _enabled: bool

    def __init__(self, graphs: _Graphs = None) -> None:
        self._ids: list[BackpropId] | None = None
        if graphs is None or isinstance(graphs, Context):
            self._context = _context_or_default(graphs)
            return
        ids: list[Any] = list(graphs) if isinstance(graphs, Sequence) else [graphs]
        if not all(isinstance(each, BackpropId) for each in ids):
            raise TypeError(f"expected a context, a backprop id or a sequence of ids; got {graphs!r}")
        self._ids = ids
        self._context = ids[0].context if ids else _core.get_default_context()
        if any(each.context is not self._context for each in ids):
            raise ContextError("the backprop ids of one mode must belong to one context")

    def __enter__(self) -> None:
        _core.push_backprop_mode(self._enabled, self._context, self._ids)

    def __exit__(self, *args: object) -> None:
        _core.pop_backprop_mode()


class NoBackpropMode(_BackpropMode):
    """What ``no_backprop_mode`` returns."""

    _enabled = False


class ForceBackpropMode(_BackpropMode):
    """What ``force_backprop_mode`` returns."""

    _enabled = True


def no_backprop_mode(context: _Graphs = None) -> NoBackpropMode:
    """Stops this thread recording operations within a ``with`` block: on a context's graphs, or on the given ids."""
    return NoBackpropMode(context)


def force_backprop_mode(context: _Graphs = None) -> ForceBackpropMode:
    """Records operations again inside ``no_backprop_mode``, which takes the same arguments."""
    return ForceBackpropMode(context)


def is_backprop_required(backprop_id: BackpropId | Context | None = None, context: Context | None = None) -> bool:
    """Whether this thread records operations on a graph, by default the context's default graph."""
    if isinstance(backprop_id, BackpropId):
        return _core.is_backprop_enabled(backprop_id.context, backprop_id)
    return _core.is_backprop_enabled(_context_or_default(context if backprop_id is None else backprop_id), None)
