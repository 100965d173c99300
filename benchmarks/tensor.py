"""Times a forward and a backward pass in ``chainerx.tensor`` and in MyGrad, on the same float64 programs."""

import time
from collections.abc import Callable
from typing import Any

import mygrad
import numpy as np

import chainerx.tensor


def elementwise(x: Any, w: Any) -> Any:
    return (np.exp(-x * x) * w + np.sin(x) / (1 + w * w)).sum()


def network(x: Any, w: Any) -> Any:
    hidden = np.maximum(np.tanh(x @ w) @ w.T, 0)
    return ((hidden - x) ** 2).mean()


def updates(x: Any, w: Any) -> Any:
    y = x * w
    rows = y[1:]
    rows *= x[:-1]
    y[0] = w[-1]
    return (rows.T * 2).sum()


def seconds(program: Callable[[Any, Any], Any], size: int) -> list[float]:
    """The best time of a step, which includes reading the gradients, here and in MyGrad. They take turns."""
    arrays = np.random.default_rng(0).normal(size=(2, size, size))
    best = [np.inf, np.inf]
    small = size < 100
    for _ in range(200 if small else 10):
        for i, mg in enumerate((chainerx.tensor, mygrad)):
            x, w = map(mg.tensor, arrays)
            for _ in range(20 if small else 2):
                start = time.perf_counter()
                program(x, w).backward()
                assert x.grad is not None and w.grad is not None
                best[i] = min(best[i], time.perf_counter() - start)
            if not small:
                time.sleep(0.15)  # lets NumPy's BLAS threads stop spinning
    return best


def main() -> None:
    print("| Program | Shape | chainerx.tensor (ms) | MyGrad (ms) | Speed-up |\n|---|---|---|---|---|")
    for size in (4, 1000):
        for program in (elementwise, network, updates):
            ours, theirs = seconds(program, size)
            times = f"{ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.1f}×"
            print(f"| {program.__name__} | {size} × {size} | {times} |")


if __name__ == "__main__":
    main()
