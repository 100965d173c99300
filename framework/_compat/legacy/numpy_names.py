"""The names that NumPy has lost since 1.17, the last release before Chainer 7."""

import builtins
import contextlib
import functools
import importlib
import math
import pickle
import pkgutil
import warnings
from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .importing import STAND_INS
from .methods import set_method

# Where a value is today, under numpy, and its old names.
RENAMED = {
    ":bool_": "bool8",
    ":intp": "int0",
    ":uintp": "uint0",
    ":float64": "float_",
    ":longdouble": "longfloat",
    ":complex64": "singlecomplex",
    ":complex128": "complex_ cfloat",
    ":clongdouble": "clongfloat longcomplex",
    ":bytes_": "string_ bytes0",
    ":str_": "unicode_ str0",
    ":object_": "object0",
    ":void": "void0",
    ":inf": "Inf Infinity infty PINF",
    ":nan": "NaN NAN",
    ":all": "alltrue",
    ":any": "sometrue",
    ":asmatrix": "mat",
    ":cumprod": "cumproduct",
    ":genfromtxt": "ndfromtxt",
    ":ndim": "rank",
    ":prod": "product",
    ":round": "round_",
    ":sctypeDict": "typeDict",
    ":trapezoid": "trapz",
    ":vstack": "row_stack",
}
# Those that kept their names in another module.
MOVED = {
    "._core.numerictypes": "issctype issubclass_ issubsctype obj2sctype sctype2char sctypes",
    ".char": "chararray compare_chararrays",
    ".exceptions": """AxisError ComplexWarning ModuleDeprecationWarning RankWarning TooHardError
        VisibleDeprecationWarning""",
    ".lib": "add_docstring add_newdoc tracemalloc_domain",
    ".lib.array_utils": "byte_bounds",
    ".lib.npyio": "DataSource",
    ".rec": "format_parser",
}


def asscalar(a: np.ndarray) -> object:
    return a.item()


def alen(a: Sized) -> int:
    try:
        return len(a)
    except TypeError:
        return 1


def asfarray(a: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def in1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False, **kind: Any) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique, invert, **kind).ravel()


def msort(a: ArrayLike) -> np.ndarray:
    return np.sort(a, axis=0)


def find_common_type(array_types: Sequence[DTypeLike], scalar_types: Sequence[DTypeLike]) -> np.dtype | None:
    """The scalars count only if they are of a higher kind than the arrays."""
    if not array_types or not scalar_types:
        return np.result_type(*array_types, *scalar_types) if array_types or scalar_types else None
    arrays, scalars = np.result_type(*array_types), np.result_type(*scalar_types)
    order = "buifcSUVOMm".index
    return np.result_type(arrays, scalars) if order(scalars.kind) > order(arrays.kind) else arrays


def maximum_sctype(t: DTypeLike) -> type:
    widest = {"i": np.int64, "u": np.uint64, "f": np.longdouble, "c": np.clongdouble}
    return widest.get(np.dtype(t).kind, np.dtype(t).type)


def recfromtxt(fname: Any, dtype: DTypeLike | None = None, **options: Any) -> np.ndarray:
    table = np.genfromtxt(fname, dtype=dtype, **options)
    masked = options.get("usemask")
    return table.view(importlib.import_module("numpy.ma.mrecords").MaskedRecords if masked else np.recarray)


def itemset(self: np.ndarray, *args: Any) -> None:
    *index, value = args
    if not index and self.size != 1:
        raise ValueError(f"itemset needs an index for an array of size {self.size}")
    where = tuple(index) if len(index) > 1 else index[0] if index else 0
    (self if isinstance(where, tuple) else self.flat)[where] = value


def _of_any_rank(convert: Callable[[np.ndarray], object]) -> Callable[[np.ndarray], object]:
    """``float(a)`` and its kin took any array of one element, as ChainerRL's agents expect."""
    return lambda self: convert(np.asarray(self).reshape(()) if self.ndim and self.size == 1 else self)


class _ByType:
    def __init__(self, value: Callable[[np.dtype], object]) -> None:
        self.value = value

    def __getitem__(self, dtype: DTypeLike) -> object:
        return self.value(np.dtype(dtype))


WRITTEN: dict[str, object] = {
    **{f.__name__: f for f in (alen, asfarray, asscalar, find_common_type, in1d, maximum_sctype, msort, recfromtxt)},
    "NINF": -math.inf,
    "NZERO": -0.0,
    "PZERO": 0.0,
    "cast": _ByType(lambda dtype: lambda x: np.asarray(x).astype(dtype)),
    "fastCopyAndTranspose": lambda a: np.transpose(a).copy(),
    "loads": pickle.loads,
    "mafromtxt": functools.partial(np.genfromtxt, usemask=True),
    "nbytes": _ByType(lambda dtype: dtype.itemsize),
    "recfromcsv": functools.partial(recfromtxt, case_sensitive="lower", names=True, delimiter=","),
    "safe_eval": lambda source: importlib.import_module("ast").literal_eval(source),
}
# "from numpy import *" leaves these out.
UNEXPORTED: dict[str, object] = {
    **{name: getattr(builtins, name) for name in ("bool", "complex", "float", "int", "object", "str")},
    "long": int,
    "unicode": str,
    "math": math,
    "warnings": warnings,
}
METHODS: dict[str, Callable[..., object]] = {
    **{name: _of_any_rank(getattr(np.ndarray, name)) for name in ("__complex__", "__float__", "__int__")},
    "itemset": itemset,
    "newbyteorder": lambda self, *order: self.view(self.dtype.newbyteorder(*order)),
    "ptp": lambda self, *args, **kwargs: np.ptp(self.view(np.ndarray), *args, **kwargs),
    "tostring": np.ndarray.tobytes,
}
_parse: Callable[..., np.ndarray] = np.fromstring


def fromstring(string: Any, dtype: DTypeLike = float, count: int = -1, sep: str = "", **like: Any) -> np.ndarray:
    """Without a separator it reads binary data."""
    if sep:
        return _parse(string, dtype, count, sep=sep, **like)
    return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **like).copy()


def _lib_name(name: str) -> object:
    """``numpy.lib`` had NumPy's functions too, as in ``np.lib.pad``."""
    if f"numpy.lib.{name}" in STAND_INS:
        return importlib.import_module(f"numpy.lib.{name}")
    if name.startswith("_") or not callable(vars(np).get(name)):
        raise AttributeError(f"module 'numpy.lib' has no attribute {name!r}")
    return vars(np)[name]


def restore() -> None:
    """Adds what this release of NumPy lacks."""
    names = vars(np)
    places = {old: place for place, olds in RENAMED.items() for old in olds.split()}
    places |= {old: f"{module}:{old}" for module, olds in MOVED.items() for old in olds.split()}
    missing = {name: value for name, value in WRITTEN.items() if name not in names}
    for name in places.keys() - names.keys():
        with contextlib.suppress(ImportError, AttributeError):  # One that moves again must not break the import.
            missing[name] = pkgutil.resolve_name(f"numpy{places[name]}")
    names["__all__"] = [*np.__all__, *sorted(missing)]
    names.update(missing | {name: value for name, value in UNEXPORTED.items() if name not in names})
    if int(np.__version__.split(".")[0]) >= 2:
        names["fromstring"] = fromstring
        vars(np.lib)["__getattr__"] = _lib_name
        importlib.import_module("numpy.linalg.linalg")
        for name, method in METHODS.items():
            set_method(np.ndarray, name, method)
