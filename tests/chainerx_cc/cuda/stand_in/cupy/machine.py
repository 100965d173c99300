"""The state of the pretended machine, which tests may read."""

import collections
import contextlib
import threading
import typing

DEVICE_COUNT = 2
TAG_SHIFT = 60


class Launch(typing.NamedTuple):
    """Work for the device. CuPy's own has only a name."""

    name: str
    blocks: int = 0
    arguments: int = 0


events = collections.Counter()  # "to_host", "to_device", "wait" and "launch"
launches = collections.deque(maxlen=10**5)
recorded = collections.Counter()  # The events recorded on each device's stream.
contexts = set()  # The devices that have been used, each of which would have cost a context.
in_use = peak = 0  # bytes of device memory
is_idle = False
calls = set()  # (the name within cupy, the number of positional arguments, the keywords)
_queue = None


class _Thread(threading.local):
    device = 0


thread = _Thread()


def noted(name, is_method=False):
    def decorate(function):
        def call(*args, **kwargs):
            calls.add((name, len(args) - is_method, tuple(kwargs)))
            return function(*args, **kwargs)

        return call

    return decorate


def tagged(address, device):
    return address | (device + 1) << TAG_SHIFT


def untagged(address):
    return address & (1 << TAG_SHIFT) - 1


@contextlib.contextmanager
def lagging():
    """Kernels run as late as they can, as on a device that the host has run ahead of."""
    global _queue
    _queue = []
    try:
        yield
    finally:
        catch_up()
        _queue = None


@contextlib.contextmanager
def idle():
    """Kernels and products are counted but do nothing, so that a model may be of its real size."""
    global is_idle
    is_idle = True
    try:
        yield
    finally:
        is_idle = False


def count_launch(*description):
    events["launch"] += 1
    launches.append(Launch(*description))


def count_memory(change):
    global in_use, peak
    in_use += change
    peak = max(peak, in_use)


def enqueue(work):
    work() if _queue is None else _queue.append(work)


def keep(memory):
    """A real pool hands freed memory only to later work on the same stream."""
    enqueue(lambda: memory)


def catch_up():
    for work in _queue or ():
        work()
    if _queue:
        _queue.clear()
