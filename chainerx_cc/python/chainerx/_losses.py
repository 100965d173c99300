"""Losses, none of which is reduced, and accuracy."""

from chainerx import _core
from chainerx._arguments import as_float, require_arrays
from chainerx._core import DimensionError, DtypeError, ndarray
from chainerx._creation import arange
from chainerx._dtypes import is_float, widen

_IGNORED = -1


def absolute_error(x1: ndarray, x2: ndarray) -> ndarray:
    """``|x1 - x2|``."""
    return _core.absolute(_core.subtract(x1, x2))


def squared_error(x1: ndarray, x2: ndarray) -> ndarray:
    """``(x1 - x2) ** 2``."""
    return _core.square(_core.subtract(x1, x2))


def huber_loss(x1: ndarray, x2: ndarray, delta: float) -> ndarray:
    """Half the squared error within ``delta`` of the target, and linear in the error beyond it."""
    error = _core.subtract(x1, x2)
    slope = _core.minimum(_core.maximum(error, -delta), delta)
    return slope * (error - 0.5 * slope)


def gaussian_kl_divergence(mean: ndarray, ln_var: ndarray) -> ndarray:
    """The divergence of each normal distribution from the standard one."""
    mean, ln_var = as_float("gaussian_kl_divergence", mean), as_float("gaussian_kl_divergence", ln_var)
    dtype = _core.result_type(mean, ln_var)
    mean, ln_var = widen(mean), widen(ln_var)
    return (0.5 * (_core.square(mean) + (_core.expm1(ln_var) - ln_var))).astype(dtype, copy=False)


def logistic_loss(x: ndarray, t: ndarray) -> ndarray:
    """``softplus(x) - x * t``, arranged so that large logits do not cancel."""
    positive = (x >= 0).astype(x.dtype)
    certain = _core.logical_and(_core.isinf(x), positive == t)  # Costs nothing, where inf * 0 would be NaN.
    return _core.softplus(x * (1 - 2 * positive)) + _core.where(certain, 0, x) * (positive - t)


def sigmoid_cross_entropy(x1: ndarray, x2: ndarray) -> ndarray:
    """The cross-entropy of logits x1 and targets x2, elementwise. A target of -1 gives no loss."""
    require_arrays("sigmoid_cross_entropy", x2)
    logits = as_float("sigmoid_cross_entropy", x1)
    x = widen(logits)
    t = x2.astype(_core.result_type(x, x2), copy=False)
    counted = t != _IGNORED
    loss = _core.where(counted, logistic_loss(_core.where(counted, x, 0), t), 0)
    return loss.astype(_core.result_type(logits, x2), copy=False)


def _require_labels(routine: str, x: ndarray, t: ndarray) -> None:
    require_arrays(routine, x, t)
    if x.ndim != 2 or t.shape != x.shape[:1]:
        raise DimensionError(f"{routine}: needs scores (N, C) and labels (N,), got shapes {x.shape} and {t.shape}")


def softmax_cross_entropy(x1: ndarray, x2: ndarray) -> ndarray:
    """The cross-entropy of each row of logits x1 and its label in x2. A label of -1 gives no loss."""
    _require_labels("softmax_cross_entropy", x1, x2)
    return _core.cross_entropy(as_float("softmax_cross_entropy", x1), x2, _IGNORED, False)


def hinge(x1: ndarray, x2: ndarray, norm: float = 1.0) -> ndarray:
    """The one-against-all hinge loss of each score in x1, to the power ``norm``, for labels x2."""
    _require_labels("hinge", x1, x2)
    x = as_float("hinge", x1)
    is_label = x2[:, None] == arange(x.shape[1], device=x.device)
    margin = _core.strict_relu(1 + _core.where(is_label, -x, x))
    return margin if norm == 1 else margin**norm


def accuracy(y: ndarray, t: ndarray, ignore_label: int | None = None) -> ndarray:
    """The share of labels t that are the highest of their scores along y's axis 1; 0 if every label is ignored."""
    require_arrays("accuracy", y, t)
    dtype = y.dtype if is_float(y.dtype) else "float32"
    if is_float(t.dtype) and (t != _core.floor(t)).any():
        raise DtypeError(f"accuracy: labels must be whole numbers, but these of {t.dtype} have fractions")
    t = t.astype("int64", copy=False)
    correct = y.argmax(1).reshape(t.shape) == t
    if ignore_label is None:
        return correct.astype("float64").mean().astype(dtype)
    counted = t != ignore_label
    return ((correct & counted).sum().astype("float64") / _core.maximum(counted.sum(), 1)).astype(dtype)
