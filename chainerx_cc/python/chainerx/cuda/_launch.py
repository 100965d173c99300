"""Compiles the sources in kernels/, and packs their arguments."""

import functools
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy

from chainerx import _core
from chainerx._core import ndarray
from chainerx._dtypes import COMPUTE_TYPE, DTYPES
from chainerx.cuda._memory import upload

Dtype = numpy.dtype[Any]
Shape = tuple[int, ...]
Argument = ndarray | int | float | bytes
Arrays = tuple[Any, ...]  # None stands for an absent array.
Attrs = tuple[Any, ...]
Entry = Callable[[Arrays, Arrays, Attrs], None]

FLOAT32, FLOAT64, INT64 = map(numpy.dtype, ("float32", "float64", "int64"))
MAX_NDIM, MAX_THREADS, MAX_BLOCKS, WARP = 32, 256, 2**16, 32
# A reduction is divided further, at the price of a second launch, if it has too few blocks for a large chip's
# multiprocessors and each thread would have more items than this.
ENOUGH_BLOCKS, ITEMS_PER_THREAD = 256, 32
OPTIONS = ("--std=c++17",)

_CHUNK = 8 * MAX_THREADS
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
    """A kernel runs on the current device. It takes an array as an Operand, an int as an int64, a float as a double."""

    file: str
    name: str

    def over_items(self, compute: Dtype, count: int, *args: Argument) -> None:
        if count:
            self.launch(compute, -(-count // MAX_THREADS), min(count, MAX_THREADS), count, *args)

    def over_rows(self, compute: Dtype, rows: int, columns: int, *args: Argument) -> None:
        """A block for each row."""
        if rows:
            self.launch(compute, rows, power_of_two(columns), rows, columns, *args)

    def reduce(self, compute: Dtype, rows: "Rows", *args: Argument, writes_items: bool = False) -> None:
        """For a kernel that takes Rows. ``writes_items`` says that it goes over the items again with their totals."""
        width, depth, parts = rows.division()
        tiles, partial = -(-rows.count // width), None
        passes = [(0, tiles)]
        if parts > 1:
            partial = _scratch(16 * rows.count * parts)
            passes = [(1, tiles * parts), (2, tiles * parts if writes_items else tiles)]
        for number, blocks in passes:
            head = struct.pack("8q", *rows[:3], width, rows.is_interleaved, parts, blocks, number)
            self.launch(compute, blocks, width * depth, head, flat(partial), *args)

    def over_table(self, compute: Dtype, entries: Sequence[tuple[int, bytes]], *args: Argument) -> None:
        """For a kernel that takes a Table. An entry is its number of items, which is not 0, and its other members."""
        rows, chunks, table = [], 0, None
        for size, members in entries:
            rows.append(struct.pack("2q", chunks, size) + members)
            chunks += count_chunks(size)
        if len(rows) > 1:
            table = _scratch(len(rows) * len(rows[0]))
            upload(_core.foreign_memory(table), table.data_ptr, b"".join(rows))
        if rows:
            threads = power_of_two(max(size for size, _ in entries))
            self.launch(compute, chunks, threads, len(rows), chunks, _CHUNK, flat(table), rows[0], *args)

    def launch(self, compute: Dtype, blocks: int, threads: int, *args: Argument) -> None:
        data = b"".join([arg if isinstance(arg, bytes) else _PACKERS[type(arg)](arg) for arg in args])
        function = _function(self.file, self.name, compute, cupy.cuda.runtime.getDevice())
        # CuPy passes a NumPy array of one record as a struct.
        function((min(blocks, MAX_BLOCKS),), (threads,), (numpy.frombuffer(data, _record_type(len(data))),))


def _scratch(size: int) -> ndarray:
    return _core.empty(size, "uint8", f"cuda:{cupy.cuda.runtime.getDevice()}")


def count_chunks(size: int) -> int:
    return -(-size // _CHUNK)


def power_of_two(n: int, most: int = MAX_THREADS) -> int:
    """The least that is at least n, within a limit."""
    return min(1 << max(n - 1, 0).bit_length(), most)


class Rows(NamedTuple):
    """What a kernel reduces, as in kernels/common.cuh. Rows are interleaved if neighbours in memory are in two."""

    count: int  # type: ignore[assignment]
    length: int
    run: int
    is_interleaved: bool

    def division(self) -> tuple[int, int, int]:
        """The rows in a block, the threads for each, and the parts that each is divided into."""
        fewest_rows = power_of_two(self.count, WARP) if self.is_interleaved else 1
        depth = power_of_two(-(-self.length // 4), MAX_THREADS // fewest_rows)
        width = power_of_two(self.count, MAX_THREADS // depth)
        tiles = -(-self.count // width)
        if tiles >= ENOUGH_BLOCKS:
            return width, depth, 1
        return width, depth, min(4 * ENOUGH_BLOCKS // tiles, -(-self.length // (depth * ITEMS_PER_THREAD)))


@functools.cache
def _record_type(size: int) -> Dtype:
    return numpy.dtype([("bytes", f"V{size}")])


_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
_FLAT = struct.Struct("Q2i")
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
    return _LAYOUT.pack(_DTYPE_NUMBERS[dtype], len(merged_shape) or 1, *merged_shape, *spare, *merged_steps, *spare)


def _require_aligned(dtype: Dtype, *offsets: int) -> None:
    # A misaligned access would put the device out of use until the process ends.
    if any(offset % dtype.itemsize for offset in offsets):
        raise ValueError(f"on a cuda device, the items of a {dtype} array must lie at multiples of their size")


def _address(array: ndarray) -> int:
    address = array.data_ptr + array.offset
    if address % 8:
        _require_aligned(array.dtype, address)
    return address


def operand(array: ndarray, shape: Shape | None = None) -> bytes:
    """An array as the Operand of kernels/common.cuh, broadcast to the shape if one is given."""
    own_shape = array.shape
    layout = _layout(array.dtype, own_shape, array.strides, own_shape if shape is None else shape)
    return _HEAD.pack(_address(array)) + layout


def scalar(value: float, compute: Dtype) -> bytes:
    """A number as an Operand, converted as the core converts it."""
    if compute == INT64:
        data = struct.pack("q", int(value) if -(2**63) <= value < 2**63 else -(2**63))
    else:
        data = struct.pack("d", value)
    return bytes(8) + data + _NO_LAYOUT


def flat(array: ndarray | None) -> bytes:
    """A contiguous array, or none, as the Flat of kernels/common.cuh. The caller holds it until the launch."""
    if array is None:
        return bytes(_FLAT.size)
    assert array.is_contiguous
    return _FLAT.pack(_address(array), _DTYPE_NUMBERS[array.dtype], array.itemsize)


ZERO = bytes(_HEAD.size) + _NO_LAYOUT  # As an Operand of any type.
_INTEGER = struct.Struct("q").pack
_PACKERS: dict[type, Callable[[Any], bytes]] = {
    ndarray: operand,
    int: _INTEGER,
    bool: _INTEGER,
    float: struct.Struct("d").pack,
}
