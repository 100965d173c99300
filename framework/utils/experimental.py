"""The warning for interfaces that may still change."""

import warnings

import chainer


def experimental(api_name: str) -> None:
    """Issues a FutureWarning, unless ``chainer.disable_experimental_feature_warning`` is set."""
    if not getattr(chainer, "disable_experimental_feature_warning", False):
        message = f"{api_name} is experimental. The interface can change in the future."
        warnings.warn(message, FutureWarning, stacklevel=2)
