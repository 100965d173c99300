"""The interface of extensions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Never

from chainer.serializer import AbstractSerializer

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer

# Within an iteration, extensions that add observations run first, then those that change them, then the rest.
PRIORITY_WRITER = 300
PRIORITY_EDITOR = 200
PRIORITY_READER = 100


class Extension:
    """Something that a Trainer calls between updates. Any function of the trainer serves too.

    ``trigger``, ``priority`` and ``name`` are the defaults for ``Trainer.extend``.

    >>> class Decay(chainer.training.Extension):
    ...     trigger = 1, "epoch"
    ...
    ...     def __call__(self, trainer):
    ...         trainer.updater.get_optimizer("main").lr *= 0.9
    >>> Decay().default_name
    'Decay'
    """

    trigger: Any = (1, "iteration")
    priority: int = PRIORITY_READER
    name: str | None = None

    @property
    def default_name(self) -> str:
        """The name to use if none is given: that of the class."""
        return type(self).__name__

    def __call__(self, trainer: "Trainer") -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def initialize(self, trainer: "Trainer") -> None:
        """Called when the run starts, after any snapshot has been loaded."""

    def on_error(self, trainer: "Trainer", exc: Exception, tb: Any) -> None:
        """Called when the loop raises an exception, before ``finalize``."""

    def finalize(self) -> None:
        """Called when the run ends, however it ends."""

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads the extension's state."""


def refuse_keywords(function: str, keywords: dict[str, Any]) -> None:
    """Raises for the keywords that ``make_extension`` and ``Trainer.extend`` do not take."""
    if "invoke_before_training" in keywords:
        raise ValueError("invoke_before_training is gone: use an initializer, or call_before_training")
    if keywords:
        raise TypeError(f"{function}() got an unexpected keyword argument {next(iter(keywords))!r}")


def make_extension(
    trigger: Any = None,
    default_name: str | None = None,
    priority: int | None = None,
    finalizer: Callable[[], object] | None = None,
    initializer: Callable[["Trainer"], object] | None = None,
    on_error: Callable[..., object] | None = None,
    **removed: Never,
) -> Callable[[Any], Any]:
    """A decorator that gives a function of the trainer the attributes of an Extension.

    Args:
        trigger: When it is called; by default after each iteration.
        default_name: Its name in the trainer; by default the function's.
        priority: Higher ones run first; by default ``PRIORITY_READER``.
        finalizer, initializer, on_error: Functions that serve as ``finalize``, ``initialize`` and ``on_error``.

    >>> @chainer.training.make_extension(trigger=(1, "epoch"))
    ... def halve_rate(trainer):
    ...     trainer.updater.get_optimizer("main").lr /= 2
    """
    refuse_keywords("make_extension", removed)

    def decorate(function: Any) -> Any:
        function.trigger = Extension.trigger if trigger is None else trigger
        function.default_name = default_name or function.__name__
        function.priority = Extension.priority if priority is None else priority
        function.finalize = finalizer
        function.initialize = initializer
        function.on_error = on_error
        return function

    return decorate
