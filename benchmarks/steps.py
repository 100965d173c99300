"""Times whole training steps beside PyTorch and JAX.

Each contender has a process of its own, so that it has its own peak memory and no other's threads spin beside it.
The processes take turns, and each figure is that of the fastest turn. Ratios are PyTorch's time over the contender's.
"""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy
import workloads
from contenders import CONTENDERS, can_run
from workloads import large

WARM_UP_STEPS = 4


def peak_megabytes() -> float:
    # Linux carries ru_maxrss over from the parent process, but not VmHWM.
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024


def serve(pipe: Connection, name: str, contender: str, device: str, scale: int) -> None:
    """Answers each number of seconds that it is sent with the time of one step, and the peak memory in MB."""
    workload = workloads.load()[name]
    batch = workload.batch(numpy.random.default_rng(0), workload.batch_size * scale)
    step = CONTENDERS[contender](workload, batch, device)
    for _ in range(WARM_UP_STEPS):
        step()
    pipe.send(None)
    while seconds := pipe.recv():
        step()  # Wakes the threads and fills the caches.
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            step()
            count += 1
        pipe.send((elapsed / count, peak_megabytes()))


def measure(workload: workloads.Workload, args: argparse.Namespace) -> dict[str, dict[str, float]]:
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for contender in args.contenders:
        if can_run(contender, workload, args.device):
            pipes[contender], far_end = context.Pipe()
            task = far_end, workload.name, contender, args.device, args.scale
            context.Process(target=serve, args=task, daemon=True).start()
            far_end.close()
    for pipe in pipes.values():
        pipe.recv()

    rounds: dict[str, list[tuple[float, float]]] = {contender: [] for contender in pipes}
    for _ in range(args.rounds):
        for contender, pipe in pipes.items():
            time.sleep(0.03)  # Lets the previous contender's threads stop spinning.
            pipe.send(args.seconds)
            rounds[contender].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(0)
    return {c: {"seconds": min(t for t, _ in r), "megabytes": r[-1][1]} for c, r in rounds.items()}


def gemm_peak(device: str) -> float:
    """The best rate of a large float32 product, in FLOP/s."""
    import chainerx

    rates = []
    for side in [768, 2048] * 20:
        a = chainerx.ones((side, side), "float32", device)
        a.device.synchronize()
        start = time.perf_counter()
        a @ a
        a.device.synchronize()
        rates.append(2 * side**3 / (time.perf_counter() - start))
    return max(rates)


def lead(figures: dict[str, dict[str, float]], bfloat16: bool) -> float | None:
    """PyTorch's best time over ours."""
    times = {name: figure["seconds"] for name, figure in figures.items() if bfloat16 or "bf16" not in name}
    theirs = [seconds for name, seconds in times.items() if name.startswith("torch")]
    ours = [seconds for name, seconds in times.items() if not name.startswith(("torch", "jax"))]
    return min(theirs) / min(ours) if theirs and ours else None


def summarize(results: list[dict[str, dict[str, float]]], label: str) -> None:
    for bfloat16 in (False, True):
        if leads := [ratio for figures in results if (ratio := lead(figures, bfloat16))]:
            print(
                f"{label}, best against best {'with' if bfloat16 else 'without'} bfloat16: "
                f"{statistics.geometric_mean(leads):.2f}x in the geometric mean, {min(leads):.2f}x at least"
            )


def main() -> None:
    known = workloads.load()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--contenders", nargs="+", default=["torch", "core", "numpy"], choices=CONTENDERS)
    parser.add_argument(
        "--all", dest="contenders", action="store_const", const=list(CONTENDERS), help="every contender"
    )
    parser.add_argument(
        "--without", nargs="+", default=[], choices=CONTENDERS, help="such as torch-bf16, which some processors emulate"
    )
    parser.add_argument(
        "--device", default="native:0", help="native:0, or cuda:N; the memory shown is always the host's"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of one turn")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the batch size")
    parser.add_argument("--json", type=Path, help="where to write the results, for chart.py")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"there is no workload named {', '.join(unknown)}")
    args.contenders = [contender for contender in args.contenders if contender not in args.without]

    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(args.threads)
    if hasattr(os, "sched_setaffinity"):  # JAX has no thread setting.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    chosen = [known[name] for name in args.workloads or known]
    if any(workload.flops for workload in chosen):
        peak = gemm_peak(args.device)
        print(f"{args.threads} threads; GEMM peak {peak / 1e9:.0f} GFLOP/s")

    results: dict[str, Any] = {}
    for workload in chosen:
        print(workload.title)
        results[workload.title] = figures = measure(workload, args)
        for contender, figure in figures.items():
            line = f"  {contender:18}{figure['seconds'] * 1e3:10.3f} ms{figure['megabytes']:7.0f} MB"
            if "torch" in figures:
                line += f"{figures['torch']['seconds'] / figure['seconds']:7.2f}x"
            if workload.flops:
                line += f"{workload.flops * workload.batch_size * args.scale / figure['seconds'] / peak:6.0%} of peak"
            print(line, flush=True)
        if {"core", "core-1-thread"} <= figures.keys():
            gain = figures["core-1-thread"]["seconds"] / figures["core"]["seconds"]
            print(f"  {args.threads} threads are {gain:.2f}x as fast as one")
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    summarize([results[w.title] for w in large.WORKLOADS if w.title in results], "The large models")


if __name__ == "__main__":
    main()
