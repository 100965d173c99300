"""The memory guard: an array is read-only for as long as a graph needs its values.

NumPy lets a view become writeable only after the array that owns its memory, so an owner and its views share one lock.
"""

import weakref

from numpy import ndarray

_locks: "dict[int, weakref.ref[Lock]]" = {}  # by the owner's id


class Lock:
    """Keeps arrays read-only until the last reference to it is gone."""

    __slots__ = ("__weakref__", "owner", "views")

    def __init__(self, owner: ndarray) -> None:
        self.owner = owner
        self.views: dict[int, weakref.ref[ndarray]] = {}
        _locks[id(owner)] = weakref.ref(self)
        owner.setflags(write=False)

    def __del__(self, locks: "dict[int, weakref.ref[Lock]]" = _locks) -> None:  # globals are gone at shutdown
        locks.pop(id(self.owner), None)
        self.owner.setflags(write=True)
        for reference in self.views.values():
            if (view := reference()) is not None:
                view.setflags(write=True)


def _is_broadcast(array: ndarray) -> bool:
    return 0 in array.strides and any(size > 1 and not stride for size, stride in zip(array.shape, array.strides))


def _can_restore(owner: ndarray) -> bool:
    if not owner.flags.writeable:
        return False
    if owner.base is not None:
        try:
            owner.setflags(write=True)
        except ValueError:  # NumPy never unlocks memory lent by an object that is not a buffer
            return False
    return True


def lock(array: ndarray) -> Lock | None:
    """Locks an array and its owner, unless that was read-only already."""
    if (reference := _locks.get(id(array))) is not None:
        return reference()
    owner = array.base
    if owner is None or not isinstance(owner, ndarray):
        return Lock(array) if _can_restore(array) else None
    # A view taken from a locked array has inherited its flag.
    reference = _locks.get(id(owner))
    restore = array.flags.writeable or (reference is not None and not _is_broadcast(array))
    held = lock(owner) if reference is None else reference()
    if held is not None and restore:
        held.views[id(array)] = weakref.ref(array)
        array.setflags(write=False)
    return held


def is_writeable(array: ndarray) -> bool:
    """Whether the array could be written but for the guard."""
    return array.flags.writeable or id(array) in _locks or (id(array.base) in _locks and not _is_broadcast(array))
