"""Devices and memory."""

import ctypes
import types
import weakref

import numpy

from cupy import machine
from cupy.machine import noted

_pinned = []
_pinned_sizes = {}


def _wait():
    machine.events["wait"] += 1
    machine.catch_up()


def _host_alloc(size, flags):
    _pinned.append(ctypes.create_string_buffer(b"\xff" * size))
    return ctypes.addressof(_pinned[-1])


runtime = types.SimpleNamespace(
    getDevice=noted("cuda.runtime.getDevice")(lambda: machine.thread.device),
    getDeviceCount=noted("cuda.runtime.getDeviceCount")(lambda: machine.DEVICE_COUNT),
    deviceSynchronize=noted("cuda.runtime.deviceSynchronize")(_wait),
    hostAlloc=noted("cuda.runtime.hostAlloc")(_host_alloc),
    hostAllocPortable=1,
    hostAllocMapped=2,
)


class Device:
    @noted("cuda.Device", is_method=True)
    def __init__(self, device=None):
        self.id = machine.thread.device if device is None else int(device)
        self._previous = []

    @noted("cuda.Device.use", is_method=True)
    def use(self):
        assert 0 <= self.id < machine.DEVICE_COUNT
        machine.thread.device = self.id

    @noted("cuda.Device.synchronize", is_method=True)
    def synchronize(self):
        _wait()

    def __enter__(self):
        self._previous.append(machine.thread.device)
        self.use()
        return self

    def __exit__(self, *_):
        machine.thread.device = self._previous.pop()

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id


class Event:
    def __init__(self):
        self.done = False
        machine.recorded[machine.thread.device] += 1
        machine.enqueue(lambda: setattr(self, "done", True))


class Stream:
    """There is one queue for all of them."""

    @noted("cuda.Stream.record", is_method=True)
    def record(self):
        return Event()

    @noted("cuda.Stream.synchronize", is_method=True)
    def synchronize(self):
        _wait()


get_current_stream = noted("cuda.get_current_stream")(Stream)


class PinnedMemoryPointer(bytearray):
    """A copy from it is made when the device gets to it. Once it is dropped, the pool gives it to another."""

    def __init__(self, size):
        super().__init__(size)
        self.ptr = numpy.frombuffer(self, numpy.uint8).ctypes.data
        _pinned_sizes[self.ptr] = size

    def __del__(self):
        del _pinned_sizes[self.ptr]


alloc_pinned_memory = noted("cuda.alloc_pinned_memory")(PinnedMemoryPointer)


def is_pinned(address):
    return any(0 <= address - start < size for start, size in list(_pinned_sizes.items()))


def copy_from_host(target, source, size):
    """Between host addresses. Pageable memory is read at once."""
    machine.events["to_device"] += 1
    held = None if is_pinned(source) else ctypes.string_at(source, size)

    def copy():
        assert held is not None or is_pinned(source), "pinned memory was freed before the device had read it"
        ctypes.memmove(target, source if held is None else held, size)

    machine.enqueue(copy)


class UnownedMemory:
    @noted("cuda.UnownedMemory", is_method=True)
    def __init__(self, ptr, size, owner, device_id=-1):
        assert ptr == 0 or ptr == machine.tagged(machine.untagged(ptr), device_id), "not this device's memory"
        self.ptr, self.size, self._owner, self.device_id = ptr, size, owner, device_id


class Memory:
    """The bytes of a dense NumPy array, on the current device."""

    def __init__(self, host):
        self._owner, self.size, self.device_id = host, host.nbytes, machine.thread.device
        self.ptr = machine.tagged(host.ctypes.data, self.device_id) if self.size else 0
        machine.keep(host)
        machine.contexts.add(self.device_id)
        machine.count_memory(self.size)
        weakref.finalize(self, machine.count_memory, -self.size)


class MemoryPointer:
    @noted("cuda.MemoryPointer", is_method=True)
    def __init__(self, mem, offset):
        assert 0 <= offset <= mem.size
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    @noted("cuda.MemoryPointer.copy_from_host_async", is_method=True)
    def copy_from_host_async(self, mem, size, stream=None):
        assert self.device_id == machine.thread.device and self.ptr + size <= self.mem.ptr + self.mem.size
        copy_from_host(machine.untagged(self.ptr), mem, size)


@noted("cuda.alloc")
def alloc(size):
    host = numpy.empty(size, numpy.uint8)
    if not machine.is_idle:
        host.fill(0xFF)  # All bits set is NaN, so an item that a kernel fails to write shows.
    return MemoryPointer(Memory(host), 0)
