"""Matrix products, which CuPy hands to cuBLAS."""

import math
from typing import Any

import cupy

from chainerx import _core
from chainerx._core import ndarray
from chainerx.cuda._copies import copy_into, dense, fill, permuted
from chainerx.cuda._launch import Arrays, Attrs, Dtype, Entry, compute_type
from chainerx.cuda._memory import to_cupy


def _matrices(x: ndarray, dtype: Dtype) -> Any:
    """cuBLAS reads one transposed matrix in place. Anything else that is not contiguous must be copied."""
    is_transposed = x.ndim == 2 and x.strides == (x.itemsize, x.itemsize * x.shape[0])
    return to_cupy(dense(permuted(x, (1, 0)), dtype)).T if is_transposed else to_cupy(dense(x, dtype))


def multiply(a: ndarray, b: ndarray, out: ndarray) -> None:
    """The arrays have equal batch axes and are not empty. The output is contiguous, and of a compute type."""
    if out.ndim > 2 and math.prod(out.shape[:-2]) == 1:
        a, b, out = (x.as_grad_stopped().reshape(x.shape[-2:]) for x in (a, b, out))
    product = cupy.dot if out.ndim == 2 else cupy.matmul  # dot is the cheaper to call.
    product(_matrices(a, out.dtype), _matrices(b, out.dtype), out=to_cupy(out))


def _unbroadcast(x: ndarray) -> ndarray:
    """The matrices that differ: a batch axis that repeats one gets length 1."""
    return x.as_grad_stopped()[tuple(slice(None) if stride else slice(1) for stride in x.strides[:-2])]


def _folded_product(a: ndarray, b: ndarray, dtype: Dtype) -> ndarray:
    """Broadcasts without the copies that CuPy would make. The result's batch axes are in no order in memory.

    A batch axis that only a has joins its rows, and one that only b has joins its columns.
    """
    rows, columns = a.ndim - 2, a.ndim - 1
    of_a = [axis for axis in range(rows) if a.shape[axis] > b.shape[axis]]
    of_b = [axis for axis in range(rows) if a.shape[axis] < b.shape[axis]]
    shared = [axis for axis in range(rows) if a.shape[axis] == b.shape[axis]]
    count, inner = math.prod(a.shape[axis] for axis in shared), a.shape[columns]
    left = permuted(a, [*shared, *of_b, *of_a, rows, columns]).reshape(count, -1, inner)
    right = permuted(b, [*shared, *of_a, rows, *of_b, columns]).reshape(count, inner, -1)
    product = _core.empty((count, left.shape[1], right.shape[2]), dtype, a.device)
    multiply(left, right, product)
    order = [*shared, *of_a, rows, *of_b, columns]
    shape = [*map(max, a.shape[:rows], b.shape[:rows]), a.shape[rows], b.shape[columns]]
    return permuted(product.reshape([shape[axis] for axis in order]), [order.index(axis) for axis in range(a.ndim)])


def _matmul(inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
    (a, b, bias), (out,) = inputs, outputs
    compute, product = compute_type(out.dtype), out
    if a.size == 0 or b.size == 0:
        fill(out, 0)
    elif any(n > 1 and not stride for x in (a, b) for n, stride in zip(x.shape[:-2], x.strides)):
        product = _folded_product(_unbroadcast(a), _unbroadcast(b), compute)
    else:
        if out.dtype != compute or not out.is_contiguous:
            product = _core.empty(out.shape, compute, out.device)
        multiply(a, b, product)
    if product is not out or bias is not None:
        copy_into(out, product, bias)


ENTRIES: dict[str, Entry] = {"matmul": _matmul}
