"""Errors that only the device can see: an index or a label out of range.

Waiting for each such kernel would stall every step. Instead the kernel skips the bad item and writes a record to host
memory, which the driver looks at after each launch and each wait. So the error is raised as soon as the device has got
that far, and always before a result is read through the core.
"""

import ctypes

import cupy

_Fault = ctypes.c_int64 * 3  # kind, value and bound, as in kernels/common.cuh
_ERRORS = {
    1: (IndexError, "index {} is out of range for an axis of length {}"),
    2: (ValueError, "softmax_cross_entropy: label {} is neither one of the {} classes nor the ignored label"),
}
_HINT = "it may come from an earlier operation; CUDA_LAUNCH_BLOCKING=1 raises it at its source"

_records: dict[int, ctypes.Array[ctypes.c_int64]] = {}


def address(device: int) -> int:
    """Where the device's kernels report. With unified addressing, they use the host's own pointer."""
    if device not in _records:
        runtime = cupy.cuda.runtime
        pinned = runtime.hostAlloc(ctypes.sizeof(_Fault), runtime.hostAllocMapped | runtime.hostAllocPortable)
        record = _Fault.from_address(pinned)
        record[0] = 0
        _records.setdefault(device, record)
    return ctypes.addressof(_records[device])


def check(device: int) -> None:
    """Raises the error that the device, which must be current, has reported. It is raised once."""
    record = _records.get(device)
    if record is None or not record[0]:
        return
    cupy.cuda.runtime.deviceSynchronize()  # Queued kernels may be about to report the same item again.
    kind, value, bound = record
    record[0] = 0
    if kind:  # unless another thread has raised it meanwhile
        error, message = _ERRORS[kind]
        raise error(f"{message.format(value, bound)} (found on cuda:{device}: {_HINT})")
