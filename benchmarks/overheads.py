"""Three costs that a step's time does not show: importing, long graphs, and recording a static graph."""

import functools
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy
import workloads
from contenders import rechain

import chainerx


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def user_seconds(action: Callable[[], object]) -> float:
    """Without the system's time, which for fresh pages varies tenfold in a virtual machine."""
    start = resource.getrusage(resource.RUSAGE_SELF).ru_utime
    action()
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime - start


def ratio(first: Callable[[], float], second: Callable[[], float], rounds: int) -> str:
    a, b = map(statistics.median, zip(*[(first(), second()) for _ in range(rounds)]))
    return f"{a * 1e3:.3g} ms / {b * 1e3:.3g} ms = {a / b:.2f}"


def import_time(module: str) -> float:
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    # An installed package has its bytecode, so the first of these runs must be free to write it.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


def chain(length: int) -> None:
    y = chainerx.zeros(1).require_grad()
    for _ in range(length):
        y = y + 1
    y.backward()


def chain_time(length: int, clock: str) -> float:
    """In a fresh process, so that neither length finds memory that the other has touched."""
    program = f"import overheads as o; print(o.{clock}(lambda: o.chain({length})))"
    return float(subprocess.check_output([sys.executable, "-c", program], cwd=sys.path[0]))


def recording_cost(workload: workloads.Workload) -> str:
    """What a static model's first two steps cost beyond an eager model's, over one eager step."""
    make = functools.partial(rechain, workload, workload.batch(numpy.random.default_rng(0), workload.batch_size))

    def first_two(static: bool) -> float:
        step = make("native:0", core=True, static=static)
        return seconds(step) + seconds(step)

    step = make("native:0", core=True)
    for _ in range(4):
        step()

    def extra() -> float:
        return first_two(True) - first_two(False)

    return ratio(extra, lambda: statistics.median(seconds(step) for _ in range(5)), 9 if seconds(step) > 1e-3 else 99)


def main() -> None:
    print("import chainer / import numpy:", ratio(lambda: import_time("chainer"), lambda: import_time("numpy"), 11))
    for clock in ("seconds", "user_seconds"):
        long, short = (functools.partial(chain_time, length, clock) for length in (10**6, 10**5))
        print(f"chain of 10^6 / 10^5 operations, {clock}:", ratio(long, short, 7))
    for workload in map(workloads.load().__getitem__, ["tiny", "deep", "transformer", "cnn"]):
        print(f"recording / eager step, {workload.title}: {recording_cost(workload)}")


if __name__ == "__main__":
    main()
