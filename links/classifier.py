"""A predictor together with its loss."""

from collections.abc import Callable
from typing import Any

from chainer import functions as F
from chainer import reporter
from chainer.link import Chain

__all__ = ["Classifier"]


class Classifier(Chain):
    """Returns ``lossfun(predictor(x), t)``, and reports it as "loss" and ``accfun``'s result as "accuracy".

    The last results are kept in ``y``, ``loss`` and ``accuracy``. Set ``compute_accuracy = False`` to skip the last.

    Args:
        predictor: The model, which gets every argument but the labels.
        lossfun: A function of the model's output and the labels; by default ``F.softmax_cross_entropy``.
        accfun: Another; by default ``F.accuracy``.
        label_key: The position or the keyword of the labels among the arguments; by default the last.

    >>> model = L.Classifier(L.Linear(3, 2, initialW=0))
    >>> loss = model(np.ones((2, 3), np.float32), np.array([0, 1]))
    >>> round(loss.item(), 3), model.accuracy.item()
    (0.693, 0.5)
    """

    compute_accuracy = True

    def __init__(
        self,
        predictor: Callable[..., Any],
        lossfun: Callable[..., Any] = F.softmax_cross_entropy,
        accfun: Callable[..., Any] = F.accuracy,
        label_key: int | str = -1,
    ) -> None:
        if not isinstance(label_key, int | str):
            raise TypeError(f"label_key must be an int or a str, not {type(label_key)}")
        super().__init__()
        self.lossfun, self.accfun, self.label_key = lossfun, accfun, label_key
        self.y: Any = None
        self.loss: Any = None
        self.accuracy: Any = None
        with self.init_scope():
            self.predictor = predictor

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The loss of one batch."""
        inputs, key = list(args), self.label_key
        try:
            t = kwargs.pop(key) if isinstance(key, str) else inputs.pop(key)
        except LookupError:
            raise ValueError(f"label_key is {key!r}, but there is no such argument") from None
        results = self.__dict__  # Link.__setattr__ is slow enough to show in a small model's step
        results["y"] = results["loss"] = results["accuracy"] = None  # frees the last graph before the next is built
        y = results["y"] = self.predictor(*inputs, **kwargs)
        loss = results["loss"] = self.lossfun(y, t)
        observed = {"loss": loss}
        if self.compute_accuracy:
            observed["accuracy"] = results["accuracy"] = self.accfun(y, t)
        reporter.report(observed, self)
        return loss
