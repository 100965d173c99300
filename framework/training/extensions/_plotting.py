"""Figures that are drawn straight to files."""

import warnings
from typing import Any

from chainer._support.atomic import replacing
from chainer._support.extras import require


def available() -> bool:
    """Whether matplotlib is installed. If not, a warning says how to get it."""
    try:
        require("matplotlib", "plot")
    except ImportError as error:
        warnings.warn(f"no plots will be drawn, since {error}", stacklevel=3)
        return False
    return True


def tidy(axes: Any, grid: bool) -> None:
    """Gives axes a light grid, and whole numbers along the bottom where there is room for that."""
    from matplotlib.ticker import MaxNLocator

    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if grid:
        axes.grid(alpha=0.3)


def save(figure: Any, path: str) -> None:
    """Replaces the file in one step, since someone may be looking at it."""
    import os

    from matplotlib import rcParams

    if not os.path.splitext(path)[1]:
        path += "." + rcParams["savefig.format"]
    with replacing(path, durable=False) as scratch:
        figure.savefig(scratch, bbox_inches="tight")
