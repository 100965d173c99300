"""Arguments that Chainer 1 had, and that configuration has replaced."""

from typing import Any


def refuse_removed(link: object, kwargs: dict[str, Any], *removed: str) -> None:
    """Raises ValueError for a keyword that is among the removed ones, and TypeError for any other."""
    for name in kwargs:
        if name in removed:
            raise ValueError(f"{name} is no longer an argument of {type(link).__name__}: use chainer.using_config")
        raise TypeError(f"{type(link).__name__} got an unexpected keyword argument {name!r}")
