"""Times convolutions of many kinds beside PyTorch's in channels_last: ``python benchmarks/convolutions.py [PATTERN]``.

Each framework has a process of its own, and they take turns. A ratio above 1 means that ours is faster.
"""

import argparse
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy

# The shapes of x and W, the stride and the dilation. Filters are padded by half their span.
Layer = tuple[tuple[int, ...], tuple[int, ...], int, int]
LAYERS: dict[str, Layer] = {
    "3x3": ((16, 64, 32, 32), (64, 64, 3, 3), 1, 1),
    "3x3, small images": ((32, 512, 4, 4), (512, 512, 3, 3), 1, 1),
    "3x3, odd sizes": ((8, 37, 19, 23), (53, 37, 3, 3), 1, 1),
    "3x3, one image": ((1, 64, 56, 56), (64, 64, 3, 3), 1, 1),
    "3x3, one small image": ((1, 512, 7, 7), (512, 512, 3, 3), 1, 1),
    "3x3, stride 2": ((16, 64, 32, 32), (128, 64, 3, 3), 2, 1),
    "3x3, dilated": ((4, 64, 33, 33), (64, 64, 3, 3), 1, 2),
    "3x3, from grey": ((64, 1, 28, 28), (32, 1, 3, 3), 1, 1),
    "3x3, stride 2, from colour": ((8, 3, 224, 224), (32, 3, 3, 3), 2, 1),
    "3x3, to colour": ((8, 64, 64, 64), (3, 64, 3, 3), 1, 1),
    "3x3, 8 channels": ((8, 8, 64, 64), (8, 8, 3, 3), 1, 1),
    "3x3, 32 groups": ((8, 128, 28, 28), (128, 4, 3, 3), 1, 1),
    "5x5": ((32, 20, 12, 12), (50, 20, 5, 5), 1, 1),
    "5x5, stride 2": ((16, 64, 32, 32), (128, 64, 5, 5), 2, 1),
    "5x5, few channels": ((64, 6, 14, 14), (16, 6, 5, 5), 1, 1),
    "7x7, stride 2, from colour": ((4, 3, 224, 224), (64, 3, 7, 7), 2, 1),
    "8x8, stride 4": ((32, 4, 84, 84), (32, 4, 8, 8), 4, 1),
    "1x1, widening": ((8, 256, 14, 14), (1024, 256, 1, 1), 1, 1),
    "1x1, narrowing": ((8, 256, 56, 56), (64, 256, 1, 1), 1, 1),
    "1x1, from grey": ((16, 1, 64, 64), (32, 1, 1, 1), 1, 1),
    "1x1, stride 2": ((32, 64, 32, 32), (128, 64, 1, 1), 2, 1),
    "depthwise 3x3": ((8, 144, 56, 56), (144, 1, 3, 3), 1, 1),
    "depthwise 3x3, stride 2": ((8, 96, 112, 112), (96, 1, 3, 3), 2, 1),
    "depthwise 3x3, small images": ((8, 576, 14, 14), (576, 1, 3, 3), 1, 1),
    "depthwise 3x3, stride 2, small images": ((8, 192, 28, 28), (192, 1, 3, 3), 2, 1),
    "depthwise 3x3, tiny images": ((32, 960, 4, 4), (960, 1, 3, 3), 1, 1),
    "depthwise 3x3, dilated": ((4, 256, 33, 33), (256, 1, 3, 3), 1, 2),
    "depthwise 5x5, small images": ((8, 960, 7, 7), (960, 1, 5, 5), 1, 1),
    "depthwise 7x7": ((8, 96, 56, 56), (96, 1, 7, 7), 1, 1),
    "1-d": ((16, 128, 500), (128, 128, 5), 1, 1),
    "3-d": ((2, 32, 12, 24, 24), (32, 32, 3, 3, 3), 1, 1),
    "3-d, from grey": ((2, 1, 32, 48, 48), (16, 1, 3, 3, 3), 1, 1),
    "3-d, depthwise": ((2, 32, 12, 24, 24), (32, 1, 3, 3, 3), 1, 1),
}

Passes = tuple[Callable[[], object], Callable[[], object]]


def rechain(x: numpy.ndarray, w: numpy.ndarray, stride: int, pad: int, dilate: int, groups: int) -> Passes:
    import chainerx

    inputs = [chainerx.array(a).require_grad() for a in (x, w)]

    def forward() -> chainerx.ndarray:
        return chainerx.conv(inputs[0], inputs[1], None, stride, pad, False, dilate, groups)

    gy = forward().as_grad_stopped()
    return forward, lambda: chainerx.grad([forward()], inputs, grad_outputs=[gy])


def pytorch(x: numpy.ndarray, w: numpy.ndarray, stride: int, pad: int, dilate: int, groups: int) -> Passes:
    os.environ["OMP_PROC_BIND"] = "true"
    import torch

    layout = [torch.contiguous_format, torch.channels_last, torch.channels_last_3d][x.ndim - 3]
    inputs = [torch.tensor(a).to(memory_format=layout).requires_grad_() for a in (x, w)]
    conv = getattr(torch, f"conv{x.ndim - 2}d")

    def forward() -> torch.Tensor:
        return conv(*inputs, None, stride, pad, dilate, groups)

    gy = forward().detach()
    return forward, lambda: torch.autograd.grad(forward(), inputs, gy)


def least_time(function: Callable[[], object], duration: float) -> float:
    times, end = [], time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(times) < 2:
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def serve(pipe: Connection, make: Callable[..., Passes], duration: float) -> None:
    """Answers each layer that it is sent with the times of both passes."""
    rng = numpy.random.default_rng(0)
    while layer := pipe.recv():
        x_shape, w_shape, stride, dilate = layer
        x, w = (rng.standard_normal(shape, numpy.float32) for shape in (x_shape, w_shape))
        passes = make(x, w, stride, (w_shape[2] - 1) * dilate // 2, dilate, x_shape[1] // w_shape[1])
        pipe.send([least_time(function, duration) for function in passes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the layers whose name matches")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes; its best time counts")
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of a turn")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    context, pipes = multiprocessing.get_context("spawn"), []
    for make in rechain, pytorch:
        pipe, far_end = context.Pipe()
        context.Process(target=serve, args=(far_end, make, options.seconds), daemon=True).start()
        far_end.close()
        pipes.append(pipe)

    def turn(pipe: Connection, layer: Layer) -> list[float]:
        time.sleep(0.02)  # Lets the other side's threads stop spinning.
        pipe.send(layer)
        return list(pipe.recv())

    print("| Layer | x | W | Forward, ms | Ratio | With backward, ms | Ratio |\n|---|---|---|--:|--:|--:|--:|")
    for name, layer in LAYERS.items():
        if re.search(options.pattern, name):
            ours, theirs = numpy.min([[turn(pipe, layer) for pipe in pipes] for _ in range(options.rounds)], 0)
            shapes = ["x".join(map(str, shape)) for shape in layer[:2]]
            figures = [f"{1e3 * mine:.2f} | {peer / mine:.2f}" for mine, peer in zip(ours, theirs)]
            print(f"| {' | '.join([name, *shapes, *figures])} |", flush=True)
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
