"""The base of hooks that put a function of a link's weights in their place during each call."""

import math
from typing import Any, NoReturn

from chainer.link import Link
from chainer.link_hook import LinkHook, _ForwardPostprocessCallbackArgs, _ForwardPreprocessCallbackArgs
from chainer.links.dense import Linear, SimplifiedDropconnect
from chainer.variable import Parameter, Variable


class WeightHook(LinkHook):
    def __init__(self, weight_name: str, name: str | None) -> None:
        self.weight_name = weight_name
        self._initialized = False
        if name is not None:
            self.name = name

    def __enter__(self) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} belongs to one link: use link.add_hook")

    def __exit__(self, *_: object) -> NoReturn:
        self.__enter__()

    def added(self, link: Any) -> None:
        if not hasattr(link, self.weight_name):
            raise ValueError(f"{type(link).__name__} has no weight named {self.weight_name!r}")
        if getattr(link, self.weight_name).array is not None:
            self._prepare_(link)

    def _is_prepared_(self, link: Link) -> bool:
        return self._initialized

    def _prepare_(self, link: Link) -> None:
        """Called once, when the weights have their shape."""
        self._initialized = True

    def _replacement_(self, link: Link) -> Variable:
        raise NotImplementedError

    def forward_preprocess(self, cb_args: _ForwardPreprocessCallbackArgs) -> None:
        link = cb_args.link
        if getattr(link, self.weight_name).array is None:
            _size_weights(link, *cb_args.args, **cb_args.kwargs)
        if not self._is_prepared_(link):
            self._prepare_(link)
        self.original_weight = getattr(link, self.weight_name)
        setattr(link, self.weight_name, self._replacement_(link))

    def forward_postprocess(self, cb_args: _ForwardPostprocessCallbackArgs) -> None:
        self._forward_failed_(cb_args)

    def _forward_failed_(self, args: _ForwardPreprocessCallbackArgs) -> None:
        # Of several hooks on one weight, only the first has seen the parameter itself.
        if isinstance(self.original_weight, Parameter):
            setattr(args.link, self.weight_name, self.original_weight)


def _size_weights(link: Any, x: Any = None, n_batch_axes: Any = None, *_: Any, **__: Any) -> None:
    if x is None:
        raise ValueError(f"{type(link).__name__} has no weights yet, and no input to take their shape from")
    if isinstance(link, Linear):
        link._initialize_params(math.prod(x.shape[link._batch_axes_(x) if n_batch_axes is None else n_batch_axes :]))
    else:
        link._initialize_params(math.prod(x.shape[1:]) if isinstance(link, SimplifiedDropconnect) else x.shape[1])
