"""RawModule, built by the host's C++ compiler."""

import ctypes
import functools
import hashlib
import os
import re
import struct
import subprocess
import tempfile
from pathlib import Path

import numpy

from cupy import machine
from cupy.machine import noted

INCLUDE = Path(__file__).parent.parent / "include"
_FAILURES = {
    1: "the arguments do not match the kernel's parameters",
    2: "an array is not in the current device's memory",
    3: "some threads missed a barrier",
}
_HOST_OPTIONS = ("--std=c++20", "-U_FORTIFY_SOURCE")  # A fortified jump may not change stacks.
_HEADERS = "".join(path.read_text() for path in sorted(INCLUDE.iterdir()))
_scratch = tempfile.TemporaryDirectory()


def _compile(code, *options):
    command = [os.environ.get("CXX", "c++"), "-xc++", "-", f"-I{INCLUDE}", *options, *_HOST_OPTIONS]
    result = subprocess.run(command, input=code, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def _build(code, options):
    # Processes share their libraries through CuPy's own setting.
    folder = Path(os.environ.get("CUPY_CACHE_DIR", _scratch.name))
    path = folder / f"{hashlib.sha1((_HEADERS + code).encode()).hexdigest()}.so"
    if not path.exists():
        names = re.findall(r"__attribute__\(\(used\)\) void (\w+)\(", _compile(code, "-E", "-P", *options))
        lines = [code, "#include <grid.h>"]
        lines += [
            f'extern "C" int run_{name}(const int64* h, const char* p) {{ return stand_in::Launch({name}, h, p); }}'
            for name in names
        ]
        partial = path.with_suffix(f".{os.getpid()}")
        # A kernel may have the name of a function of the C library.
        _compile("\n".join(lines), "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", partial, *options)
        partial.replace(path)
    return ctypes.PyDLL(str(path))  # It keeps the interpreter lock, since the grid's state is global.


def _packed(arg):
    """An argument's bytes and the size that grid.h expects, by CuPy's rules."""
    if type(arg) is int:
        return struct.pack("q", arg), 8
    if type(arg) is float:
        return struct.pack("d", arg), -8
    assert isinstance(arg, numpy.ndarray) and arg.size == 1, f"a kernel cannot take {type(arg)}"
    return arg.tobytes(), arg.nbytes


class RawModule:
    @noted("RawModule", is_method=True)
    def __init__(self, code, *, options=()):
        self._library = functools.cache(lambda: _build(code, options))

    @noted("RawModule.get_function", is_method=True)
    def get_function(self, name):
        @noted("RawKernel.__call__")
        def launch(grid, block, args):
            (blocks,), (threads,) = grid, block
            assert 0 < blocks < 2**31 and 0 < threads <= 1024
            data, sizes = zip(*map(_packed, args))
            header = struct.pack(f"{4 + len(args)}q", blocks, threads, machine.thread.device + 1, len(args), *sizes)

            def run():
                status = getattr(self._library(), f"run_{name}")(header, b"".join(data))
                assert status == 0, f"{name}: {_FAILURES[status]}"

            machine.count_launch(name, blocks, len(args))
            if not machine.is_idle:
                machine.enqueue(run)

        return launch
