"""What bindings/foreign_backend.cc calls. All work goes to CuPy's current stream, and only reading waits for it."""

from typing import Any

import cupy

from chainerx.cuda import _faults
from chainerx.cuda._entries import ENTRIES
from chainerx.cuda._launch import Arrays, Attrs
from chainerx.cuda._memory import download, on_device, upload


class Driver:
    """Memory is a ``cupy.cuda.MemoryPointer``, and devices are given by number."""

    entries = ENTRIES

    def __init__(self, device_count: int) -> None:
        self.device_count = device_count

    def allocate(self, device: int, size: int) -> Any:
        with on_device(device):
            return cupy.cuda.alloc(size)

    def upload(self, memory: Any, address: int, host: memoryview) -> None:
        with on_device(memory.device_id):
            upload(memory, address, host)

    def download(self, memory: Any, address: int, host: memoryview) -> None:
        with on_device(memory.device_id):
            download(memory, address, host)
            _faults.check(memory.device_id)

    def synchronize(self, device: int) -> None:
        with on_device(device):
            cupy.cuda.runtime.deviceSynchronize()
            _faults.check(device)

    def accepts(self, name: str, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> bool:
        """Whether an optional kernel takes this call. If not, its operation runs as its composite form."""
        return name in self.entries

    def run(self, name: str, inputs: tuple[Any, ...], outputs: tuple[Any, ...], attrs: tuple[Any, ...]) -> None:
        device = next(y for y in outputs if y is not None).device.index  # A gradient that nothing needs is absent.
        with on_device(device):
            self.entries[name](inputs, outputs, attrs)
            _faults.check(device)
