"""The warning for code whose result may differ between runs."""

import warnings

from chainer.configuration import config


def nondeterministic(f_name: str) -> None:
    """Warns, naming the caller, if ``config.warn_nondeterministic`` is set."""
    if config.warn_nondeterministic:
        message = f"Potentially non-deterministic code runs while config.warn_nondeterministic is set. Source: {f_name}"
        warnings.warn(message, stacklevel=2)
