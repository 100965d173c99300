"""Compiles the sources in kernels/, and packs their arguments."""

import functools
import struct
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import COMPUTE_TYPE, DTYPES

Dtype = numpy.dtype[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT64, INT64 = map(numpy.dtype, ("float32", "float64", "int64"))
MAX_NDIM, MAX_THREADS, MAX_BLOCKS = 32, 256, 2**16
OPTIONS = ("--std=c++17",)

_C_TYPES = {FLOAT32: "float", FLOAT64: "double", INT64: "int64"}
_FOLDER = Path(__file__).with_name("kernels")


compute_type = COMPUTE_TYPE.__getitem__


def _elementwise_rows(integral: bool) -> str:
    integer_forms = _core.integer_forms() if integral else {}
    lines = []
    for identifier, name, takes, operands, formula, _ in _core.elementwise_rows():
        if takes != ("floats" if integral else "integers"):
            parameters = [f"T {operand}" for operand in operands.strip("()").split(", ")]
            body = integer_forms.get(identifier, f"return {formula};")
            lines.append(f"DEVICE T {identifier}({', '.join(parameters)}) {{ {body} }}\n")
            lines.append(f"MAP{len(parameters)}({name}, {identifier})\n")
    return "".join(lines)


def source(file: str, compute: Dtype) -> str:
    dtypes = ", ".join(f"k{dtype.name.capitalize()}" for dtype in DTYPES)
    settings = (
        f"#define COMPUTE {_C_TYPES[compute]}\n#define INTEGRAL {int(compute == INT64)}\n#define DTYPES {dtypes}\n"
    )
    rows = _elementwise_rows(compute == INT64) if file == "elementwise" else ""
    return settings + (_FOLDER / "common.cuh").read_text() + (_FOLDER / f"{file}.cu").read_text() + rows


@functools.cache
def _module(file: str, compute: Dtype) -> Any:
    return cupy.RawModule(code=source(file, compute), options=OPTIONS)


@functools.cache
def _function(file: str, name: str, compute: Dtype, device: int) -> Any:
    return _module(file, compute).get_function(name)


class Kernel(NamedTuple):
    """A kernel runs on the current device. Python's ints reach it as int64 or pointers, and floats as doubles."""

    file: str
    name: str

    def over_items(self, compute: Dtype, count: int, *args: Any) -> None:
        if count:
            self._launch(compute, -(-count // MAX_THREADS), min(count, MAX_THREADS), (count, *args))

    def over_rows(self, compute: Dtype, rows: int, columns: int, *args: Any) -> None:
        if rows:
            threads = 1 << max(columns - 1, 0).bit_length()
            self._launch(compute, rows, min(threads, MAX_THREADS), (rows, columns, *args))

    def _launch(self, compute: Dtype, blocks: int, threads: int, args: tuple[Any, ...]) -> None:
        function = _function(self.file, self.name, compute, cupy.cuda.runtime.getDevice())
        function((min(blocks, MAX_BLOCKS),), (threads,), args)


@functools.cache
def _record_type(size: int) -> Dtype:
    return numpy.dtype([("bytes", f"V{size}")])


def by_value(data: bytes) -> numpy.ndarray:
    """CuPy passes a NumPy array of one record as a struct."""
    return numpy.frombuffer(data, _record_type(len(data)))


_HEAD = struct.Struct("Q8x")
_LAYOUT = struct.Struct(f"2i{2 * MAX_NDIM}q")
_NO_LAYOUT = bytes(_LAYOUT.size)


@functools.lru_cache(maxsize=4096)
def _layout(dtype: Dtype, shape: Shape, strides: Shape, target: Shape) -> bytes:
    steps = [0] * (len(target) - len(shape)) + [0 if n == 1 else stride for n, stride in zip(shape, strides)]
    merged_shape: list[int] = []
    merged_steps: list[int] = []
    for n, step in zip(target[::-1], steps[::-1]):
        if merged_shape and step == merged_shape[-1] * merged_steps[-1]:
            merged_shape[-1] *= n
        elif n != 1:
            merged_shape.append(n)
            merged_steps.append(step)
    _require_aligned(dtype, *merged_steps)
    spare = [0] * (MAX_NDIM - len(merged_shape))
    return _LAYOUT.pack(DTYPES.index(dtype), len(merged_shape) or 1, *merged_shape, *spare, *merged_steps, *spare)


def _require_aligned(dtype: Dtype, *offsets: int) -> None:
    # A misaligned access would put the device out of use until the process ends.
    if any(offset % dtype.itemsize for offset in offsets):
        raise ValueError(f"on a cuda device, the items of a {dtype} array must lie at multiples of their size")


def operand(array: ndarray, shape: Shape | None = None) -> numpy.ndarray:
    """An array as the Operand of kernels/common.cuh, broadcast to the shape if one is given."""
    address, dtype, own_shape = array.data_ptr + array.offset, array.dtype, array.shape
    if address % 8:
        _require_aligned(dtype, address)
    layout = _layout(dtype, own_shape, array.strides, own_shape if shape is None else shape)
    return by_value(_HEAD.pack(address) + layout)


def scalar(value: float, compute: Dtype) -> numpy.ndarray:
    """A number as an Operand, converted as the core converts it."""
    if compute == INT64:
        data = struct.pack("q", int(value) if -(2**63) <= value < 2**63 else -(2**63))
    else:
        data = struct.pack("d", value)
    return by_value(bytes(8) + data + _NO_LAYOUT)
