"""Stacks of recurrent layers that run over whole sequences."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Never

from chainer import functions as F
from chainer._graph.spec import trace_options
from chainer.link import ChainList, Link
from chainer.links._parameters import bias, weights
from chainer.links._removed import refuse_removed
from chainer.links._state import LongestFirst, zeros
from chainer.types import InitializerSpec, VariableLike
from chainer.variable import Parameter, Variable

__all__ = [
    "NStepBiGRU", "NStepBiLSTM", "NStepBiRNNReLU", "NStepBiRNNTanh", "NStepGRU", "NStepGRUBase", "NStepLSTM",
    "NStepLSTMBase", "NStepRNNBase", "NStepRNNReLU", "NStepRNNTanh",
]  # fmt: skip


class _ByLayer:
    """A list of lists of the children's parameters, which keeps a user's changes until a child gets new ones."""

    def __init__(self, letter: str) -> None:
        self._letter, self._key = letter, f"_{letter}s"

    def _parameters(self, link: "NStepRNNBase") -> list[Parameter]:
        return [getattr(layer, f"{self._letter}{j}") for layer in link for j in range(link.n_weights)]

    def __get__(self, link: Any, owner: type) -> Any:
        if link is None:
            return self
        current = self._parameters(link)
        known, table = vars(link).get(self._key, ([], []))
        if len(known) != len(current) or any(map(operator.is_not, known, current)):
            table = [current[i : i + link.n_weights] for i in range(0, len(current), link.n_weights)]
            vars(link)[self._key] = current, table
        return table

    def __set__(self, link: Any, table: list[list[Any]]) -> None:
        vars(link)[self._key] = self._parameters(link), table


class NStepRNNBase(ChainList):
    """The base of stacked recurrent layers that run over a batch of whole sequences."""

    n_weights = 2
    n_cells = 1
    use_bi_direction = False

    ws = _ByLayer("w")
    """Each child's weights, as the n_step functions take them. Replacing one changes what ``forward`` uses."""
    bs = _ByLayer("b")
    """The same for the biases."""

    def __init__(
        self,
        n_layers: int,
        in_size: int | None,
        out_size: int,
        dropout: float,
        *,
        initialW: InitializerSpec = None,
        initial_bias: InitializerSpec = None,
        **removed: Never,
    ) -> None:
        """Makes a child for each layer and direction.

        Each holds ``w0, w1, ...`` and ``b0, b1, ...``: first those of each gate on the input, then those on the state.

        Args:
            n_layers: The number of layers.
            in_size: The features of the input. If None, the first input decides.
            out_size: The units of each layer in each direction.
            dropout: In training, the dropout ratio between one layer and the next.
            initialW: An initializer, a number or an array for each weight matrix; by default ``LeCunNormal``.
            initial_bias: The same for each bias; by default zeros.
        """
        refuse_removed(self, removed, "train", "use_cudnn")
        super().__init__()
        self.n_layers, self.out_size, self.dropout = n_layers, out_size, dropout
        self.direction = 2 if self.use_bi_direction else 1
        for index in range(n_layers * self.direction):
            inputs = in_size if index < self.direction else out_size * self.direction
            layer = Link()
            with layer.init_scope():
                for j in range(self.n_weights):
                    columns = inputs if j < self.n_weights // 2 else out_size
                    setattr(layer, f"w{j}", weights(initialW, None if columns is None else (out_size, columns)))
                    setattr(layer, f"b{j}", bias(initial_bias, out_size))
            self.append(layer)

    def init_hx(self, xs: Sequence[Any]) -> Variable:
        """A state of zeros for these sequences."""
        return zeros(self, (self.n_layers * self.direction, len(xs), self.out_size), xs[0].dtype)

    def rnn(self, *args: Any) -> Any:
        """The n_step function of this kind of layer."""
        raise NotImplementedError(f"{type(self).__name__} must define rnn")

    def forward(
        self, hx: VariableLike | None, xs: Sequence[VariableLike], **removed: Never
    ) -> tuple[Variable, list[Variable]]:
        """Returns the last states and a list with each sequence's outputs.

        ``xs`` is a list of arrays of shape (length, in_size), of any lengths and in any order. ``hx`` has the shape
        (layers * directions, sequences, out_size), or is None for zeros.
        """
        refuse_removed(self, removed, "train", "use_cudnn")
        return self._run_([hx], xs)

    def _run_(self, states: list[Any], xs: Sequence[Any]) -> tuple[Any, ...]:
        if not isinstance(xs, list | tuple) or not xs:
            raise TypeError(f"xs must be a list with an array for each sequence, not {type(xs)} of length {len(xs)}")
        if trace_options.sequences_apart and len(xs) > 1:
            runs = [self._run_([s if s is None else s[:, i : i + 1] for s in states], [x]) for i, x in enumerate(xs)]
            *lasts, ys = zip(*runs)
            return *(F.concat(parts) for parts in lasts), [y for (y,) in ys]
        ws, order = self.ws, LongestFirst(xs)
        if isinstance(ws[0][0], Parameter) and not ws[0][0].is_initialized:
            for w in (w for layer in ws for w in layer if not w.is_initialized):
                w.initialize((self.out_size, math.prod(xs[0].shape[1:])))
        states = [self.init_hx(xs) if state is None else order.sort(state, 1) for state in states]
        *states, steps = self.rnn(self.n_layers, self.dropout, *states, ws, self.bs, order.to_steps(xs))
        return *(order.unsort(state, 1) for state in states), order.from_steps(steps)


class NStepRNNTanh(NStepRNNBase):
    """Stacked layers of ``h = tanh(w0 x + b0 + w1 h + b1)``, called as ``hy, ys = rnn(hx, xs)``."""

    def rnn(self, *args: Any) -> Any:
        return functools.partial(F.n_step_rnn, activation="tanh")(*args)


class NStepRNNReLU(NStepRNNBase):
    """Stacked layers of ``h = relu(w0 x + b0 + w1 h + b1)``, called as ``hy, ys = rnn(hx, xs)``."""

    def rnn(self, *args: Any) -> Any:
        return functools.partial(F.n_step_rnn, activation="relu")(*args)


class NStepBiRNNTanh(NStepRNNBase):
    """``NStepRNNTanh`` in both directions. The outputs have ``2 * out_size`` features."""

    use_bi_direction = True

    def rnn(self, *args: Any) -> Any:
        return functools.partial(F.n_step_birnn, activation="tanh")(*args)


class NStepBiRNNReLU(NStepRNNBase):
    """``NStepRNNReLU`` in both directions. The outputs have ``2 * out_size`` features."""

    use_bi_direction = True

    def rnn(self, *args: Any) -> Any:
        return functools.partial(F.n_step_birnn, activation="relu")(*args)


class NStepGRUBase(NStepRNNBase):
    """The base of stacked GRUs."""

    n_weights = 6


class NStepGRU(NStepGRUBase):
    """Stacked GRUs over whole sequences, called as ``hy, ys = gru(hx, xs)``. ``F.n_step_gru`` has the formulas."""

    def rnn(self, *args: Any) -> Any:
        return F.n_step_gru(*args)


class NStepBiGRU(NStepGRUBase):
    """``NStepGRU`` in both directions. The outputs have ``2 * out_size`` features."""

    use_bi_direction = True

    def rnn(self, *args: Any) -> Any:
        return F.n_step_bigru(*args)


class NStepLSTMBase(NStepRNNBase):
    """The base of stacked LSTMs."""

    n_weights = 8
    n_cells = 2

    def forward(  # type: ignore[override]
        self, hx: VariableLike | None, cx: VariableLike | None, xs: Sequence[VariableLike], **removed: Never
    ) -> tuple[Variable, Variable, list[Variable]]:
        """Returns the last outputs, the last cells and a list with each sequence's outputs.

        ``xs`` is a list of arrays of shape (length, in_size), of any lengths and in any order. ``hx`` and ``cx`` have
        the shape (layers * directions, sequences, out_size), or are None for zeros.
        """
        refuse_removed(self, removed, "train", "use_cudnn")
        return self._run_([hx, cx], xs)


class NStepLSTM(NStepLSTMBase):
    """Stacked LSTMs over whole sequences, which may differ in length. ``F.n_step_lstm`` has the order of the gates.

    >>> lstm = L.NStepLSTM(n_layers=2, in_size=3, out_size=8, dropout=0.0)
    >>> hy, cy, ys = lstm(None, None, [np.ones((length, 3), np.float32) for length in (4, 6, 1)])
    >>> hy.shape, [y.shape for y in ys]
    ((2, 3, 8), [(4, 8), (6, 8), (1, 8)])
    """

    def rnn(self, *args: Any) -> Any:
        return F.n_step_lstm(*args)


class NStepBiLSTM(NStepLSTMBase):
    """``NStepLSTM`` in both directions. The outputs have ``2 * out_size`` features."""

    use_bi_direction = True

    def rnn(self, *args: Any) -> Any:
        return F.n_step_bilstm(*args)
