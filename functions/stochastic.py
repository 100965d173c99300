"""Functions that add noise. Each draws one key from ``numpy.random``, so its seed decides the noise."""

from typing import Any

from chainer.builtin import constant, function, note
from chainer.configuration import config
from chainer.functions._checks import require_float
from chainer.variable import as_variable
from chainerx import _core
from chainerx import ndarray as Array
from chainerx._host import draw_key

__all__ = ["dropout"]


def _refuse_keywords(name: str, keywords: dict[str, Any]) -> None:
    if "train" in keywords:
        raise ValueError(f"{name} no longer takes train: use chainer.using_config('train', ...)")
    raise TypeError(f"{name}() got an unexpected keyword argument {next(iter(keywords))!r}")


def _require_ratio(ratio: float) -> None:
    if not 0 <= ratio < 1:
        raise ValueError(f"ratio must be at least 0 and less than 1, not {ratio}")


@function("Dropout", "x")
def _dropout(x: Array, ratio: float, mask: Any = None, return_mask: bool = False) -> Array | tuple[Array, Array]:
    _require_ratio(ratio)
    require_float(x=x)
    if mask is None:
        mask = _core.dropout_mask(draw_key(x.device), x.shape, x.dtype, ratio)
    else:
        mask = constant(mask, x).astype(x.dtype, False)
    note(mask=mask)
    return (x * mask, mask) if return_mask else x * mask


def dropout(x: Any, ratio: float = 0.5, *, mask: Any = None, return_mask: bool = False, **removed: Any) -> Any:
    """In training, zeroes each element with probability ``ratio`` and scales the rest to keep the mean.

    x is multiplied by ``mask`` if one is given. With ``return_mask`` the result is ``(y, mask)``, and the mask is None
    outside training.
    """
    if removed:
        _refuse_keywords("dropout", removed)
    if not config.train:
        return (as_variable(x), None) if return_mask else as_variable(x)
    if not return_mask:
        return _dropout(x, ratio, mask)
    if mask is not None:
        return _dropout(x, ratio, mask), mask
    y, drawn = _dropout(x, ratio, None, True)
    return y, drawn.array
