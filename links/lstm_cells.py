"""LSTMs that advance one step in each call."""

import functools
import itertools
import math
from typing import Any, Never

from chainer import backend, initializers
from chainer import functions as F
from chainer.initializer import Initializer
from chainer.initializers.generation import is_skipped, no_init
from chainer.link import Chain
from chainer.links._removed import refuse_removed
from chainer.links._state import StatefulWithCell, zeros
from chainer.links.dense import Linear
from chainer.types import InitializerSpec, NdArray, VariableLike
from chainer.variable import Parameter, Variable, as_array

__all__ = [
    "LSTM", "ChildSumTreeLSTM", "LSTMBase", "NaryTreeLSTM", "StatefulPeepholeLSTM", "StatefulZoneoutLSTM",
    "StatelessLSTM",
]  # fmt: skip


class _ByGate(Initializer):
    """Runs an initializer on each gate's share of an LSTM's weights or biases."""

    def __init__(self, *by_gate: InitializerSpec) -> None:
        super().__init__()
        self.by_gate = [initializers._get_initializer(init) for init in by_gate]

    def __call__(self, array: NdArray) -> None:
        for gate in range(4):
            self.fill(array, gate)

    def fill(self, array: NdArray, gate: int) -> None:
        size = len(array) // 4
        share = array.reshape(1, size, 4, 1)[:, :, gate] if array.ndim == 1 else array[gate * size : (gate + 1) * size]
        self.by_gate[gate](share)


class LSTMBase(Chain):
    """An LSTM's layers. The gates of ``F.lstm`` are ``upward(x) + lateral(h)``, and only ``upward`` has a bias."""

    def __init__(
        self,
        in_size: int | None,
        out_size: Any = None,
        lateral_init: InitializerSpec = None,
        upward_init: InitializerSpec = None,
        bias_init: InitializerSpec = None,
        forget_bias_init: InitializerSpec = None,
    ) -> None:
        """Makes the two linear layers. Each weight initializer is run once for each quarter of its matrix.

        Args:
            in_size: The features of x, which is (batch, in_size). If None or left out, the first input decides.
            out_size: The number of units: c and h are (batch, out_size).
            lateral_init, upward_init: Initialize the weights on h and on x; by default ``LeCunNormal``.
            bias_init: Initializes the biases of the candidate and the input and output gates; by default zeros.
            forget_bias_init: Initializes that of the forget gate; by default ones.
        """
        super().__init__()
        if out_size is None:
            in_size, out_size = None, in_size
        self.state_size = out_size
        self.lateral_init, self.upward_init = lateral_init, upward_init
        self.bias_init = 0 if bias_init is None else bias_init
        self.forget_bias_init = 1 if forget_bias_init is None else forget_bias_init
        with self.init_scope():
            self.upward = Linear(in_size, 4 * self.state_size, initialW=0)
            self.lateral = Linear(out_size, 4 * self.state_size, nobias=True, initialW=0)
        for param, initializer in self._initializers_():  # For whatever draws one of them again by itself.
            param.initializer, param._undrawn_ = initializer, True
        if in_size is not None:
            self._initialize_params()

    def _initializers_(self) -> list[tuple[Parameter, _ByGate]]:
        return [
            (self.lateral.W, _ByGate(*[self.lateral_init] * 4)),
            (self.upward.W, _ByGate(*[self.upward_init] * 4)),
            (self.upward.b, _ByGate(self.bias_init, self.bias_init, self.forget_bias_init, self.bias_init)),
        ]

    def _initialize_params(self) -> None:
        fills = []
        for param, initializer in self._initializers_():
            param._undrawn_ = any(map(is_skipped, initializer.by_gate))
            array = backend.from_chx(as_array(param))
            fills.append(None if param._undrawn_ else functools.partial(initializer.fill, array))
        with self.device.create_context():
            for together in (
                fills[:2],
                fills[2:],
            ):  # The two matrices take turns, so that a seed gives Chainer's weights.
                for gate, fill in itertools.product(range(4), filter(None, together)):
                    fill(gate)

    def _reinitialize_(self) -> None:
        super()._reinitialize_()
        if self.upward.W.is_initialized:
            self._initialize_params()

    def _step_(self, c: Any, h: Any, x: Any) -> tuple[Variable, Variable]:
        if self.upward.W._stored_array_ is None:
            with no_init():
                self.upward._initialize_params(math.prod(x.shape[1:]))
            self._initialize_params()
        gates = self.upward(x)
        if h is not None:
            gates = gates + self.lateral(h)
        return F.lstm(zeros(self, (len(x), self.state_size), x.dtype) if c is None else c, gates)


class StatelessLSTM(LSTMBase):
    """An LSTM whose caller keeps the state: ``c, h = lstm(c, h, x)``. ``F.lstm`` has the formulas."""

    def forward(self, c: VariableLike | None, h: VariableLike | None, x: VariableLike) -> tuple[Variable, Variable]:
        """The next cell and output. At the first step c and h may be None."""
        return self._step_(c, h, x)


class LSTM(LSTMBase, StatefulWithCell):
    """An LSTM that takes one step in each call, and keeps its cell ``c`` and output ``h`` until ``reset_state``.

    ``F.lstm`` has the formulas. For whole sequences, ``NStepLSTM`` is faster.

    >>> lstm = L.LSTM(3, 8)
    >>> for x in np.ones((5, 2, 3), np.float32):  # five steps of two sequences
    ...     y = lstm(x)
    >>> y.shape
    (2, 8)
    >>> lstm.reset_state()
    """

    def forward(self, x: VariableLike) -> Variable:
        """The next output. The batch may shrink as sequences end: the state of its last rows is then left alone."""
        h, batch = self.h, len(x)
        if h is not None and len(h) < batch:
            raise TypeError(f"x has {batch} rows, but the state has {len(h)}: call reset_state before a new batch")
        shrunk = h is not None and len(h) > batch
        self.c, y = self._step_(self.c, h[:batch] if shrunk else h, x)
        self.h = F.concat([y, h[batch:]], axis=0) if shrunk else y
        return y


class _LSTMVariant(StatefulWithCell):
    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__()
        self.state_size = out_size
        with self.init_scope():
            self.upward = Linear(in_size, 4 * out_size)
            self.lateral = Linear(out_size, 4 * out_size, nobias=True)

    def _gates_(self, x: Any) -> Variable:
        return self.upward(x) if self.h is None else self.upward(x) + self.lateral(self.h)

    def _or_zeros_(self, state: Any, x: Any) -> Variable:
        return zeros(self, (len(x), self.state_size), x.dtype) if state is None else state


class StatefulPeepholeLSTM(_LSTMVariant):
    """An LSTM whose gates also see the cell: the old one for input and forget, and the new one for output.

    x has the shape (batch, in_size), and the cell and output (batch, out_size). The weights start from ``LeCunNormal``,
    and the biases at zero.
    """

    def __init__(self, in_size: int | None, out_size: int) -> None:
        super().__init__(in_size, out_size)
        with self.init_scope():
            self.peep_i = Linear(out_size, out_size, nobias=True)
            self.peep_f = Linear(out_size, out_size, nobias=True)
            self.peep_o = Linear(out_size, out_size, nobias=True)

    def forward(self, x: VariableLike) -> Variable:
        """The next output."""
        a, i, f, o = F.separate(F.reshape(self._gates_(x), (len(x), self.state_size, 4)), axis=2)
        c = self._or_zeros_(self.c, x)
        self.c = F.tanh(a) * F.sigmoid(i + self.peep_i(c)) + F.sigmoid(f + self.peep_f(c)) * c
        self.h = F.sigmoid(o + self.peep_o(self.c)) * F.tanh(self.c)
        return self.h


class StatefulZoneoutLSTM(_LSTMVariant):
    """An LSTM in which, while training, each unit may keep its old state instead of the new.

    It keeps its cell with probability ``c_ratio``, and its output with ``h_ratio``. x has the shape (batch, in_size),
    and the cell and output (batch, out_size). The weights start from ``LeCunNormal``, and the biases at zero.
    """

    def __init__(
        self, in_size: int | None, out_size: int, c_ratio: float = 0.5, h_ratio: float = 0.5, **removed: Never
    ) -> None:
        refuse_removed(self, removed, "train")
        super().__init__(in_size, out_size)
        self.c_ratio, self.h_ratio = c_ratio, h_ratio

    def forward(self, x: VariableLike) -> Variable:
        """The next output."""
        old_c, old_h = self._or_zeros_(self.c, x), self._or_zeros_(self.h, x)
        c, h = F.lstm(old_c, self._gates_(x))
        self.c = F.zoneout(old_c, c, self.c_ratio)
        self.h = F.zoneout(old_h, h, self.h_ratio)
        return self.h


class _TreeLSTM(Chain):
    def __init__(self, in_size: int, out_size: int, gates: int) -> None:
        super().__init__()
        self.in_size, self.state_size = in_size, out_size
        with self.init_scope():
            self.W_x = Linear(in_size, gates * out_size)

    def _split_(self, cshsx: tuple[Any, ...]) -> tuple[list[Any], list[Any], Any]:
        """The children's cells, their outputs and the input, with zeros for each that is None."""
        if len(cshsx) % 2 == 0:
            raise AssertionError(f"expected each child's c, each child's h, then x, but got {len(cshsx)} arguments")
        given = next((value for value in cshsx if value is not None), None)
        if given is None:
            raise ValueError("every input is None, so the batch size is unknown")
        sizes = [self.state_size] * (len(cshsx) - 1) + [self.in_size]
        *states, x = (zeros(self, (len(given), n), given.dtype) if a is None else a for a, n in zip(cshsx, sizes))
        return states[: len(states) // 2], states[len(states) // 2 :], x


class ChildSumTreeLSTM(_TreeLSTM):
    """A tree LSTM for any number of children, whose order does not matter.

    x has the shape (batch, in_size), and the cell and output (batch, out_size). The weights start from ``LeCunNormal``,
    and the biases at zero.
    """

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__(in_size, out_size, 4)
        with self.init_scope():
            self.W_h_aio = Linear(out_size, 3 * out_size, nobias=True)
            self.W_h_f = Linear(out_size, out_size, nobias=True)

    def forward(self, *cshsx: VariableLike | None) -> tuple[Variable, Variable]:
        """Takes ``c1, ..., cN, h1, ..., hN, x``, of which some may be None, and returns the parent's ``(c, h)``."""
        cs, hs, x = self._split_(cshsx)
        shared, forget = F.split_axis(self.W_x(x), [3 * self.state_size], axis=1)
        if not cs:  # a leaf is the parent of one empty child
            cs = hs = [zeros(self, forget.shape, forget.dtype)]
        gates = [shared + self.W_h_aio(sum(hs[1:], hs[0])), *(forget + self.W_h_f(h) for h in hs)]
        return F.tree_lstm(*cs, F.concat(gates))


class NaryTreeLSTM(_TreeLSTM):
    """A tree LSTM for ``n_ary`` children, each with weights of its own: ``W_h1``, ``W_h2`` and so on.

    x has the shape (batch, in_size), and the cell and output (batch, out_size). The weights start from ``LeCunNormal``,
    and the biases at zero.
    """

    def __init__(self, in_size: int, out_size: int, n_ary: int = 2) -> None:
        super().__init__(in_size, out_size, 3 + n_ary)
        self.n_ary = n_ary
        for child in range(1, n_ary + 1):
            self.add_link(f"W_h{child}", Linear(out_size, (3 + n_ary) * out_size, nobias=True))

    def forward(self, *cshsx: VariableLike | None) -> tuple[Variable, Variable]:
        """Takes ``c1, ..., cN, h1, ..., hN, x``, of which some may be None, and returns the parent's ``(c, h)``."""
        cs, hs, x = self._split_(cshsx)
        if len(cs) != self.n_ary:
            raise AssertionError(f"expected {self.n_ary} children, but got {len(cs)}")
        gates = self.W_x(x)
        for child, h in enumerate(hs, 1):
            gates = gates + self[f"W_h{child}"](h)
        return F.tree_lstm(*cs, gates)
