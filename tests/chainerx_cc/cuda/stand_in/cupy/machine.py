"""The state of the pretended machine, which tests may read."""

import collections
import contextlib
import threading

DEVICE_COUNT = 2
TAG_SHIFT = 60

events = collections.Counter()  # "to_host", "to_device", "wait" and "launch"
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
