"""The share of a data-parallel step that goes to averaging gradients: mpiexec -n 2 python mpi_share.py

The model is the MNIST example's 784-1000-1000-10 network with Adam. Averaging includes packing, unpacking and waiting
for the slowest rank.
"""

import argparse
import statistics
import time
from typing import Any

import numpy

import chainer
import chainer.functions as F
import chainer.links as L
import chainermn


def measure(comm: Any, device: Any, batch: int, steps: int) -> tuple[float, float]:
    """The median seconds of a step, and of the averaging within it."""
    layers = chainer.Sequential(L.Linear(784, 1000), F.relu, L.Linear(1000, 1000), F.relu, L.Linear(1000, 10))
    model = L.Classifier(layers).to_device(device)
    optimizer = chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(), comm).setup(model)
    rng = numpy.random.default_rng(comm.rank)
    x, t = device.send([rng.random((batch, 784), "float32"), rng.integers(0, 10, batch, "int32")])
    whole, averaging = [], []
    average = comm.multi_node_mean_grad

    def timed_average(*args: Any) -> None:
        start = time.perf_counter()
        average(*args)
        averaging.append(time.perf_counter() - start)

    comm.multi_node_mean_grad = timed_average
    for _ in range(steps + 5):
        start = time.perf_counter()
        optimizer.update(model, x, t)
        whole.append(time.perf_counter() - start)
    del comm.multi_node_mean_grad
    return statistics.median(whole[-steps:]), statistics.median(averaging[-steps:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[100, 1000], help="examples a step on each rank")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--device", choices=["native:0", "@numpy"], default="native:0")
    args = parser.parse_args()
    comm = chainermn.create_communicator()
    for batch in args.batch:
        results = comm.allgather_obj(measure(comm, chainer.get_device(args.device), batch, args.steps))
        step, averaging = numpy.mean(results, 0)
        if comm.rank == 0:
            print(
                f"{comm.size} ranks, batch {batch} each: step {step * 1e3:.1f} ms, "
                f"averaging {averaging * 1e3:.1f} ms ({averaging / step:.0%})"
            )


if __name__ == "__main__":
    main()
