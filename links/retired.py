"""Links that wrapped frameworks which are no longer maintained."""

from typing import Any, NoReturn

from chainer.link import Chain, Link

__all__ = ["TheanoFunction"]


def refuse_caffe() -> NoReturn:
    raise RuntimeError("Caffe support is retired: convert the model to .npz once with Chainer 7.8.1, and load that")


class CaffeFunction(Chain):
    """Retired. Making one raises RuntimeError."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse_caffe()


class TheanoFunction(Link):
    """Retired. Making one raises RuntimeError."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise RuntimeError("Theano support is retired: write the computation with chainer.functions")
