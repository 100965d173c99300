"""Devices and memory."""

import ctypes
import types

import numpy

from cupy import machine
from cupy.machine import noted

_pinned = []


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
    """Only its type is used."""


class Stream:
    """Only its type is used."""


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
        machine.keep(self)


class MemoryPointer:
    @noted("cuda.MemoryPointer", is_method=True)
    def __init__(self, mem, offset):
        assert 0 <= offset <= mem.size
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


@noted("cuda.alloc")
def alloc(size):
    # All bits set is NaN, so an item that a kernel fails to write shows.
    return MemoryPointer(Memory(numpy.frombuffer(bytearray(b"\xff") * size, numpy.uint8)), 0)
