"""What programs import from Chainer's one-function modules besides the functions. Only the old paths load this."""

from collections.abc import Sequence
from typing import Any

import numpy

from chainer import functions as F
from chainer.types import NdArray
from chainer.variable import Variable

# basic_math's operators, under the names of the methods that they are.
neg, sub, rsub, mul = Variable.__neg__, Variable.__sub__, Variable.__rsub__, Variable.__mul__
div, rdiv, floordiv = Variable.__truediv__, Variable.__rtruediv__, Variable.__floordiv__
rfloordiv, pow, rpow, rmatmul = Variable.__rfloordiv__, Variable.__pow__, Variable.__rpow__, Variable.__rmatmul__


def fbeta_score(y: Any, t: Any, label_num: int | None = None, beta: float = 1.0, ignore_label: int = -1) -> Any:
    """The F-beta score and the number of labels, for each class: see ``classification_summary``."""
    return F.classification_summary(y, t, label_num, beta, ignore_label)[2:]


# Helpers on arrays. They were private, but many hand-written functions began as a copy of a module that used them.


def _pair(x: Any) -> Any:
    return x if hasattr(x, "__getitem__") and not numpy.isscalar(x) else (x, x)


def _log_softmax(x: NdArray, axis: int = 1) -> NdArray:
    return F.log_softmax(x, axis).array


def _sigmoid(x: NdArray, xp: Any = None) -> NdArray:
    return F.sigmoid(x).array


def _matmul(a: NdArray, b: NdArray, transa: bool = False, transb: bool = False, transout: bool = False) -> NdArray:
    product = F.matmul(a, b, transa, transb).array
    return product.swapaxes(-1, -2) if transout and product.ndim > 1 else product


def _extract_gates(x: NdArray) -> list[NdArray]:
    """Views of an LSTM's four gates, which are interleaved along axis 1."""
    return [x[:, gate::4] for gate in range(4)]


def _lstm(x: Any, h: Any, c: Any, w: Sequence[Any], b: Sequence[Any]) -> tuple[Variable, Variable]:
    """One step of one layer of ``n_step_lstm``: the next h and c."""
    hy, cy, _ = F.n_step_lstm(1, 0.0, F.expand_dims(h, 0), F.expand_dims(c, 0), [w], [b], [x])
    return hy[0], cy[0]


def _gru(x: Any, h: Any, c: Any, w: Sequence[Any], b: Sequence[Any]) -> tuple[Variable, None]:
    """The same for ``n_step_gru``, which has no cell."""
    return F.n_step_gru(1, 0.0, F.expand_dims(h, 0), [w], [b], [x])[0][0], None
