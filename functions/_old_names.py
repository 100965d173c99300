"""What programs import from Chainer's one-function modules besides the functions. Only the old paths load this."""

from collections.abc import Sequence
from typing import Any

import numpy

from chainer import functions as F
from chainer.builtin import Builtin
from chainer.functions import pools, stochastic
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


# A node's constructor takes its function's other arguments. These nodes' constructors took them in another order, under
# other names, or with others that the inputs make redundant.
_CONSTRUCTORS: dict[Any, str] = {
    F.convolution_nd: "ndim stride pad cover_all dilate groups",
    F.deconvolution_nd: "ndim stride pad outsize dilate groups",
    F.average_pooling_nd: "ndim ksize stride pad cover_all pad_value",
    F.average_pooling_2d: "ksize stride pad cover_all return_indices",
    pools._max_pooling: "ndim ksize stride pad cover_all return_indices",
    F.unpooling_nd: "ndim ksize stride pad outsize cover_all",
    F.batch_normalization: "eps mean var decay axis",
    F.batch_renormalization: "eps mean var decay rmax dmax update_statistics",
    F.decorrelated_batch_normalization: "groups eps mean projection decay",
    F.resize_images: "output_shape mode align_corners",
    F.simplified_dropconnect: "ratio mask use_batchwise_mask",
    F.transpose_sequence: "length",
    stochastic._dropout: "dropout_ratio mask return_mask",
    stochastic._zoneout: "zoneout_ratio",
}
_RENAMED = {
    "mean": "running_mean",
    "var": "running_var",
    "projection": "running_projection",
    "dropout_ratio": "ratio",
    "zoneout_ratio": "ratio",
}


def _set_constructor(function: Builtin, names: Sequence[str]) -> None:
    code = function.__wrapped__.__code__
    redundant = set(names) - set(_RENAMED) - set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) > len(names):
            raise TypeError(f"{type(self).__name__} takes at most {len(names)} arguments: {', '.join(names)}")
        given = dict(**dict(zip(names, args)), **kwargs)
        self._arguments_ = (), {_RENAMED.get(name, name): given[name] for name in given if name not in redundant}

    function.node_type.__init__ = __init__  # type: ignore[method-assign]


for _function, _names in _CONSTRUCTORS.items():
    _set_constructor(_function, _names.split())
