"""Gated recurrent units that advance one step in each call."""

from typing import Any

from chainer import functions as F
from chainer.link import Chain
from chainer.links._state import StatefulWithOutput, zeros
from chainer.links.dense import Linear
from chainer.types import InitializerSpec, VariableLike
from chainer.variable import Variable

__all__ = ["GRU", "GRUBase", "MGUBase", "StatefulGRU", "StatefulMGU", "StatelessGRU", "StatelessMGU"]


class GRUBase(Chain):
    """A GRU's layers: those named W act on the input, and those named U on the state. Each has a bias.

    A step is:

        r = sigmoid(W_r x + U_r h)
        z = sigmoid(W_z x + U_z h)
        h = z * tanh(W x + U (r * h)) + (1 - z) * h
    """

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        init: InitializerSpec = None,
        inner_init: InitializerSpec = None,
        bias_init: InitializerSpec = None,
    ) -> None:
        """Makes the six linear layers.

        Args:
            in_size: The features of x, which is (batch, in_size). If None, the first input decides.
            out_size: The number of units: h is (batch, out_size).
            init, inner_init: Initialize the weights of the W layers and of the U layers; by default ``LeCunNormal``.
            bias_init: Initializes all the biases; by default zeros.
        """
        super().__init__()
        self.state_size = out_size
        for gate in "_r", "_z", "":
            self.add_link("W" + gate, Linear(in_size, out_size, initialW=init, initial_bias=bias_init))
            self.add_link("U" + gate, Linear(out_size, out_size, initialW=inner_init, initial_bias=bias_init))

    def _step_(self, h: Any, x: Any) -> Variable:
        update, candidate = self["W_z"](x), self["W"](x)
        if h is None:
            return F.sigmoid(update) * F.tanh(candidate)
        reset = F.sigmoid(self["W_r"](x) + self["U_r"](h))
        return F.linear_interpolate(F.sigmoid(update + self["U_z"](h)), F.tanh(candidate + self["U"](reset * h)), h)


class StatelessGRU(GRUBase):
    """A GRU whose caller keeps the state: ``h = gru(h, x)``. ``GRUBase`` has the formulas."""

    def forward(self, h: VariableLike | None, x: VariableLike) -> Variable:
        """The next state."""
        return self._step_(h, x)


class StatefulGRU(GRUBase, StatefulWithOutput):
    """A GRU that keeps its state ``h`` between calls, until ``reset_state``. ``GRUBase`` has the formulas."""

    def __init__(
        self,
        in_size: int | None,
        out_size: int,
        init: InitializerSpec = None,
        inner_init: InitializerSpec = None,
        bias_init: InitializerSpec = 0,
    ) -> None:
        super().__init__(in_size, out_size, init, inner_init, bias_init)

    def forward(self, x: VariableLike) -> Variable:
        """The next state. The first step has no terms from the U layers, not even their biases."""
        self.h = self._step_(self.h, x)
        return self.h


class GRU(StatefulGRU):
    """The same as ``StatefulGRU``."""

    def forward(self, x: VariableLike, *more: VariableLike) -> Variable:
        if more:
            raise ValueError("GRU keeps its own state and takes only x: to pass h and x, use StatelessGRU")
        return super().forward(x)


class MGUBase(Chain):
    """A minimal gated unit's layers.

    ``f = sigmoid(W_f [h, x])``, and the next h is ``f * tanh(W_h [f * h, x]) + (1 - f) * h``.

    x has ``n_inputs`` features and h has ``n_units``. The weights start from ``LeCunNormal``, and the biases at zero.
    """

    def __init__(self, n_inputs: int, n_units: int) -> None:
        super().__init__()
        with self.init_scope():
            self.W_f = Linear(n_inputs + n_units, n_units)
            self.W_h = Linear(n_inputs + n_units, n_units)

    def _step_(self, h: Any, x: Any) -> Variable:
        gate = F.sigmoid(self.W_f(F.concat([h, x])))
        return F.linear_interpolate(gate, F.tanh(self.W_h(F.concat([gate * h, x]))), h)


class StatelessMGU(MGUBase):
    """A minimal gated unit whose caller keeps the state: ``h = mgu(h, x)``. ``MGUBase`` has the formulas."""

    def forward(self, h: VariableLike | None, x: VariableLike) -> Variable:
        """The next state."""
        return self._step_(h, x)


class StatefulMGU(MGUBase, StatefulWithOutput):
    """A minimal gated unit that keeps its state ``h`` of ``out_size`` units. ``MGUBase`` has the formulas."""

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__(in_size, out_size)
        self.state_size = out_size

    def forward(self, x: VariableLike) -> Variable:
        """The next state."""
        self.h = self._step_(zeros(self, (len(x), self.state_size), x.dtype) if self.h is None else self.h, x)
        return self.h
