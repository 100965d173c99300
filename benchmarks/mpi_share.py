"""The share of a data-parallel step that goes to averaging gradients: mpiexec -n 2 python mpi_share.py

Steps of three kinds take turns: with no averaging, with averaging after the backward pass, and with buckets during it.
The share is what a step takes beyond the first kind, so it includes packing, waiting and whatever slows the pass.
"""

import argparse
import math
import time
from typing import Any

import numpy

import chainer
import chainer.functions as F
import chainer.links as L
import chainermn


def make_model(layers: int) -> chainer.Link:
    """With 3 layers, the MNIST example's 784-1000-1000-10 network."""
    hidden = chainer.Sequential(L.Linear(1000), F.relu).repeat(layers - 1)
    return L.Classifier(hidden + chainer.Sequential(L.Linear(10)))


def measure(comms: list[Any], device: Any, layers: int, batch: int, steps: int) -> numpy.ndarray:
    """The median seconds that the slowest rank takes for a step, without a communicator and then with each."""
    optimizers: list[Any] = [chainer.optimizers.Adam()]
    optimizers += [chainermn.create_multi_node_optimizer(chainer.optimizers.Adam(), comm) for comm in comms]
    for optimizer in optimizers:
        optimizer.setup(make_model(layers).to_device(device))
    rng = numpy.random.default_rng(comms[0].rank)
    x, t = device.send([rng.random((batch, 784), "float32"), rng.integers(0, 10, batch, "int32")])
    seconds = numpy.zeros((steps + 3, len(optimizers)))
    for row in seconds:
        for i, optimizer in enumerate(optimizers):
            comms[0].mpi_comm.Barrier()
            start = time.perf_counter()
            optimizer.update(optimizer.target, x, t)
            row[i] = time.perf_counter() - start
    return numpy.median(numpy.max(comms[0].allgather(seconds[-steps:]), 0), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[3], help="depths of the network")
    parser.add_argument("--batch", type=int, nargs="+", default=[100, 1000], help="examples a step on each rank")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--device", choices=["native:0", "@numpy"], default="native:0")
    args = parser.parse_args()
    after, during = chainermn.create_communicator(), chainermn.create_communicator()
    after.bucket_bytes = math.inf
    for layers in args.layers:
        for batch in args.batch:
            alone, *others = measure([after, during], chainer.get_device(args.device), layers, batch, args.steps)
            shares = [f"{step * 1e3:.1f} ms ({1 - alone / step:.0%})" for step in others]
            if after.rank == 0:
                print(
                    f"{after.size} ranks, {layers} layers, batch {batch} each: no averaging {alone * 1e3:.1f} ms, "
                    f"after the pass {shares[0]}, during it {shares[1]}"
                )


if __name__ == "__main__":
    main()
