"""Times the large steps on one thread and on several: ``python benchmarks/scaling.py [WORKLOAD ...]``.

On a shared machine the gain changes from second to second, so each round also times a large matrix product, and counts
only if that gains nearly all it could. A sum over 200 MB shows what the memory allows.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy
from contenders import rechain
from workloads import large

import chainerx

QUIET = 0.9  # The share of the ideal gain that the product must reach, both before and after the step.


def least_time(function: Callable[[], object], threads: int) -> float:
    chainerx.set_num_threads(threads)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def quiet_rounds(step: Callable[[], object], threads: int, wanted: int, seconds: float) -> list[tuple[float, float]]:
    """The step's times on one thread and on all, in rounds when the cores were all free."""
    a = chainerx.ones((768, 768), "float32")
    fastest, rounds, end = float("inf"), [], time.perf_counter() + seconds

    def slower_product() -> float:
        nonlocal fastest
        alone, together = least_time(lambda: a @ a, 1), threads * least_time(lambda: a @ a, threads)
        fastest = min(fastest, alone)
        return max(alone, together)

    def quiet() -> list[tuple[float, float]]:
        return [times for slowest, times in rounds if QUIET * slowest <= fastest]

    while len(quiet()) < wanted and time.perf_counter() < end:
        before = slower_product()
        times = least_time(step, 1), least_time(step, threads)
        rounds.append((max(before, slower_product()), times))
    return quiet()


def main() -> None:
    known = {workload.name: workload for workload in large.WORKLOADS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--threads", type=int, default=chainerx.get_num_threads())
    parser.add_argument("--rounds", type=int, default=9, help="quiet rounds to wait for; their median counts")
    parser.add_argument("--seconds", type=float, default=40, help="how long to wait for them, for each workload")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"there is no workload named {', '.join(unknown)}")

    def report(title: str, step: Callable[[], object]) -> None:
        if not (rounds := quiet_rounds(step, args.threads, args.rounds, args.seconds)):
            return print(f"| {title} | | | | 0 |", flush=True)
        alone, together = (1e3 * statistics.median(times) for times in zip(*rounds))
        gain = statistics.median(one / several for one, several in rounds)
        print(f"| {title} | {alone:.1f} | {together:.1f} | {gain:.2f} | {len(rounds)} |", flush=True)

    print(f"| Workload | 1 thread, ms | {args.threads} threads, ms | Gain | Quiet rounds |\n|---|--:|--:|--:|--:|")
    for name in args.workloads or known:
        workload = known[name]
        batch = workload.batch(numpy.random.default_rng(0), workload.batch_size)
        report(workload.title, rechain(workload, batch, "native:0", core=True))
    report("A sum over 200 MB", chainerx.ones(50_000_000, "float32").sum)


if __name__ == "__main__":
    main()
