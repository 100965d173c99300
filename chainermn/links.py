"""Links whose work is spread over ranks."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import chainer.functions as F
import chainer.links as L
from chainer import backend
from chainer.configuration import config
from chainer.link import Chain, ChainList, Link
from chainer.variable import Variable, as_variable
from chainermn.communicators import Communicator
from chainermn.functions import allgather, pseudo_connect, recv, send
from chainerx import is_float, is_narrow

__all__ = ["MultiNodeBatchNormalization", "MultiNodeChainList", "create_mnbn_model", "create_multi_node_n_step_rnn"]

_Ranks = int | Sequence[int] | None


def _require_backend(name: str) -> None:
    if name not in ("auto", "mpi", "nccl"):
        raise ValueError(f"communication_backend must be 'auto', 'mpi' or 'nccl', not {name!r}")


class MultiNodeBatchNormalization(L.BatchNormalization):
    """Batch normalization over the joined batches of all ranks, which may differ in size.

    In training, every rank must call it. The statistics are small, so they always go through MPI, whatever
    ``communication_backend`` says.
    """

    def __init__(
        self,
        size: Any,
        comm: Communicator,
        decay: float = 0.9,
        eps: float = 2e-5,
        dtype: Any = None,
        use_gamma: bool = True,
        use_beta: bool = True,
        initial_gamma: Any = None,
        initial_beta: Any = None,
        communication_backend: str = "auto",
    ) -> None:
        _require_backend(communication_backend)
        super().__init__(size, decay, eps, dtype, use_gamma, use_beta, initial_gamma, initial_beta)
        self.comm = comm

    def forward(self, x: Any, finetune: bool = False) -> Variable:  # type: ignore[override]
        """Normalizes x. With ``finetune``, the running statistics become plain averages since ``start_finetuning``."""
        if not config.train:
            return super().forward(x, finetune=finetune)
        x = as_variable(x)
        wide = F.cast(x, "float32") if is_narrow(x.dtype) else x
        gamma, beta = (F.cast(factor, wide.dtype) for factor in self._scale_and_shift_(x))
        axes = (0, *range(1 + gamma.ndim, x.ndim)) if self.axis is None else tuple(self.axis)
        count = math.prod(x.shape[axis] for axis in axes)
        mean = F.sum(wide, axes, keepdims=True) / max(count, 1)
        spread = F.sum(F.square(wide - mean), axes, keepdims=True)

        # Each rank's spread about its own mean, and then the spread of the means: no large squares cancel.
        counts, means, spreads = F.separate(F.stack(allgather(self.comm, F.stack([mean * 0 + count, mean, spread]))), 1)
        total = F.sum(counts, 0)
        mean = F.sum(counts * means, 0) / total
        spread = F.sum(spreads + counts * F.square(means - mean), 0)
        y = (wide - mean) * (F.rsqrt(spread / total + self.eps) * gamma.reshape(mean.shape)) + beta.reshape(mean.shape)
        if not config.in_recomputing:
            self._track(mean.array, (spread / F.maximum(total - 1, 1)).array, self._next_decay_(finetune))
        return F.cast(y, x.dtype)

    def _track(self, mean: Any, var: Any, decay: float) -> None:
        for running, batch in (backend.from_chx([self.avg_mean, mean]), backend.from_chx([self.avg_var, var])):
            with backend.get_device_from_array(running).create_context():
                running[...] = decay * running + (1 - decay) * batch.reshape(running.shape)


def create_mnbn_model(link: Link, comm: Communicator, communication_backend: str = "auto") -> Link:
    """A copy of the link in which each BatchNormalization has become a MultiNodeBatchNormalization."""
    _require_backend(communication_backend)
    model = link.copy(mode="copy")
    for part in model.links():
        if type(part) is L.BatchNormalization:
            part.__class__ = MultiNodeBatchNormalization
            vars(part)["comm"] = comm
    return model


def _as_list(ranks: _Ranks) -> list[int] | None:
    return None if ranks is None else list(ranks) if isinstance(ranks, Sequence) else [ranks]


class MultiNodeChainList(ChainList):
    """This rank's stages of a model that is spread over ranks. A call runs them in the order they were added.

    It returns the output of the stage with no ``rank_out``, or a delegate if there is none. Either way ``backward`` on
    the result must be called on every rank.
    """

    def __init__(self, comm: Communicator) -> None:
        super().__init__()
        self._comm = comm
        self._routes: list[tuple[list[int] | None, list[int] | None]] = []

    def add_link(self, link: Link, rank_in: _Ranks = None, rank_out: _Ranks = None) -> None:
        """Adds a stage.

        It gets an argument from each rank in ``rank_in``, or else the call's own. Its output goes to each rank in
        ``rank_out``. This rank may be among them, to pass data to a later stage.
        """
        if rank_out is None and any(out is None for _, out in self._routes):
            raise ValueError("only one stage on a rank can give the result: the others need a rank_out")
        super().add_link(link)
        self._routes.append((_as_list(rank_in), _as_list(rank_out)))

    def forward(self, *inputs: Any) -> Any:
        """Runs this rank's links in order, receiving and sending between them."""
        comm, result = self._comm, None
        local: collections.deque[Any] = collections.deque()
        # Each transfer depends on the last, so backward makes them in reverse order on every rank and cannot deadlock.
        last = None

        def after_last(y: Any) -> Any:
            return pseudo_connect(last, *y) if isinstance(y, tuple | list) else pseudo_connect(last, y)[0]

        for link, (sources, destinations) in zip(self, self._routes, strict=True):
            arguments = list(inputs) if sources is None else []
            for source in sources or ():
                if source != comm.rank:
                    received = recv(comm, source, last, force_tuple=True)
                    last = next((x for x in received if is_float(x.dtype)), last)
                    arguments.append(received if len(received) > 1 else received[0])
                elif local:
                    arguments.append(local.popleft())
                else:
                    raise ValueError(f"a stage on rank {source} reads from that rank, but no earlier stage sends to it")
            y = link(*arguments)
            if destinations is None:
                result = y
            for destination in destinations or ():
                if destination == comm.rank:
                    local.append(y)
                else:
                    last = send(after_last(y), comm, destination)
        if local:
            raise ValueError(f"a stage on rank {comm.rank} sends to that rank, but no later stage reads from it")
        return last if result is None else result if last is None else after_last(result)


class MultiNodeNStepRNN(Chain):
    """See ``create_multi_node_n_step_rnn``."""

    actual_rnn: Any

    def __init__(self, link: Any, communicator: Communicator, rank_in: int | None, rank_out: int | None) -> None:
        if not hasattr(link, "n_cells"):
            raise ValueError(f"expected an n-step recurrent link, not {type(link).__name__}")
        super().__init__(actual_rnn=link)
        self.communicator, self.rank_in, self.rank_out = communicator, rank_in, rank_out

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        states = [None] * self.actual_rnn.n_cells
        if self.rank_in is not None:
            states = recv(self.communicator, self.rank_in, force_tuple=True)
        *states, ys = self.actual_rnn(*states, *inputs)
        return *states, ys, None if self.rank_out is None else send(states, self.communicator, self.rank_out)


def create_multi_node_n_step_rnn(
    actual_link: Any, communicator: Communicator, rank_in: int | None = None, rank_out: int | None = None
) -> MultiNodeNStepRNN:
    """Wraps an n-step recurrent link to receive its first states from ``rank_in`` and send its last to ``rank_out``.

    The result is called with the sequences alone. It returns the link's results and then a delegate, or None.
    """
    return MultiNodeNStepRNN(actual_link, communicator, rank_in, rank_out)
