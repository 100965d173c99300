"""The warning for code whose result may differ between runs."""

import warnings

from chainer.configuration import config


def nondeterministic(f_name: str) -> None:
    """Warns, naming the caller, if ``config.warn_nondeterministic`` is set."""
    if config.warn_nondeterministic:
        message = "Potentially non-deterministic code is being executed while config.warn_nondeterministic set."
        warnings.warn(f"{message} Source: {f_name}", stacklevel=2)
