"""Times single operations beside PyTorch's: ``python benchmarks/operations.py [PATTERN]``.

Both sides get the same values and allocate their result, and the results are compared before they are timed. A ratio
above 1 means that ours is faster.
"""

import argparse
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as T

import chainer
import chainer.functions as F
import chainerx as cx

rng = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    inputs: list[np.ndarray]
    ours: Callable[..., Any]
    theirs: Callable[..., Any] | None = None  # By default the same code.
    backward: bool = False


def normal(*shape: int, dtype: str = "float32") -> np.ndarray:
    return rng.standard_normal(shape).astype(dtype)


def elementwise() -> Iterator[Case]:
    for label, shape in [("small", (32, 64)), ("medium", (256, 256)), ("large", (1000, 1000))]:
        yield Case(f"add {label}", [normal(*shape), normal(*shape)], lambda a, b: a + b)
    square, images = normal(1000, 1000), normal(32, 64, 28, 28)
    for label, a, b in [
        ("row", square, normal(1000)),
        ("column", square, normal(1000, 1)),
        ("outer", normal(1000, 1), normal(1000)),
        ("channel", images, normal(64, 1, 1)),
        ("short row", normal(200_000, 3), normal(3)),
        ("short column", normal(200_000, 3), normal(200_000, 1)),
    ]:
        yield Case(f"broadcast {label}", [a, b], lambda a, b: a * b)
    yield Case("add transposed", [square, square], lambda a, b: a + b.T)
    yield Case("multiply by a scalar", [square], lambda a: a * 0.5)
    yield Case("divide", [square, abs(square) + 1], lambda a, b: a / b)
    yield Case("power", [abs(square)], lambda a: a**1.7)
    yield Case("compare", [square, square.T.copy()], lambda a, b: a > b)
    yield Case("where", [square > 0, square, -square], cx.where, torch.where)
    for name in ["exp", "tanh", "sigmoid", "relu", "erf", "sin"]:
        yield Case(name, [square], getattr(cx, name), getattr(torch, name))
    for name in ["log", "sqrt"]:
        yield Case(name, [abs(square)], getattr(cx, name), getattr(torch, name))
    yield Case("gelu", [square], F.gelu, T.gelu, backward=True)
    yield Case("exp float64", [square.astype("float64")], cx.exp, torch.exp)
    yield Case("tanh float64", [square.astype("float64")], cx.tanh, torch.tanh)


def reductions() -> Iterator[Case]:
    square, cube, images = normal(1000, 1000), normal(100, 100, 100), normal(32, 64, 28, 28)
    yield Case("sum of all", [square], lambda a: a.sum())
    for a, axes in [(square, [0, 1]), (cube, [0, 1, 2]), (normal(200_000, 5), [0, 1]), (images, [(0, 2, 3), (2, 3)])]:
        for axis in axes:
            yield Case(f"sum {a.shape} axis {axis}", [a], lambda a, axis=axis: a.sum(axis))
    for axis in [0, 1]:
        yield Case(f"max axis {axis}", [square], lambda a, i=axis: a.max(i), lambda a, i=axis: a.amax(i))
        yield Case(f"argmax axis {axis}", [square], lambda a, i=axis: a.argmax(i))
        yield Case(f"var axis {axis}", [square], lambda a, i=axis: a.var(i), lambda a, i=axis: a.var(i, correction=0))
        for name in ["cumsum", "logsumexp", "softmax", "log_softmax"]:
            ours, theirs = (lambda a, i=axis, f=f: f(a, i) for f in (getattr(cx, name), getattr(torch, name)))
            yield Case(f"{name} axis {axis}", [square], ours, theirs)
    yield Case("softmax of short rows", [normal(3072, 48)], F.softmax, lambda a: a.softmax(1), backward=True)
    labels = rng.integers(0, 5000, 200)
    yield Case("cross-entropy", [normal(200, 5000), labels], F.softmax_cross_entropy, T.cross_entropy, backward=True)


def moves() -> Iterator[Case]:
    square = normal(1000, 1000)
    for shape, axes in [
        ((1000, 1000), (1, 0)),
        ((1024, 1024), (1, 0)),
        ((32, 64, 28, 28), (0, 2, 3, 1)),
        ((32, 64, 64, 3), (0, 3, 1, 2)),
        ((32, 3, 64, 64), (0, 2, 3, 1)),
        ((16, 48, 4, 24), (0, 2, 1, 3)),
    ]:
        ours, theirs = lambda a, p=axes: a.transpose(p).copy(), lambda a, p=axes: a.permute(p).contiguous()
        yield Case(f"transpose {shape} to {axes}", [normal(*shape)], ours, theirs)
    yield Case("copy", [square], lambda a: a.copy(), torch.clone)
    yield Case("copy every other", [square], lambda a: a[:, ::2].copy(), lambda a: a[:, ::2].clone())
    for count, shape, axis in [(4, (500, 500), 0), (4, (500, 500), 1), (35, (20, 200), 0), (3, (100_000, 2), 1)]:
        ours, theirs = lambda *a, i=axis: cx.concatenate(a, i), lambda *a, i=axis: torch.cat(a, i)
        yield Case(f"concatenate {count} of {shape} axis {axis}", [normal(*shape) for _ in range(count)], ours, theirs)
    for axis in [0, 1]:
        inputs = [square, rng.integers(0, 1000, 1000)]
        ours, theirs = lambda a, k, i=axis: a.take(k, i), lambda a, k, i=axis: a.index_select(i, k)
        yield Case(f"gather axis {axis}", inputs, ours, theirs)
        ours, theirs = lambda a, k, i=axis: cx._core.add_at(a, k, i, a), lambda a, k, i=axis: a.index_add(i, k, a)
        yield Case(f"scatter axis {axis}", inputs, ours, theirs)
    inputs = [rng.integers(0, 10_000, (35, 20)), normal(10_000, 200)]
    yield Case("embedding", inputs, F.embed_id, T.embedding, backward=True)


def layers() -> Iterator[Case]:
    images, channels = normal(32, 64, 28, 28), normal(64)
    for size, pad in [(2, 0), (3, 1)]:
        for name, ours, theirs in [
            ("max", lambda a, k=size, p=pad: F.max_pooling_2d(a, k, 2, p, cover_all=False), T.max_pool2d),
            ("average", lambda a, k=size, p=pad: F.average_pooling_2d(a, k, 2, p), T.avg_pool2d),
        ]:
            peer = lambda a, k=size, p=pad, f=theirs: f(a, k, 2, p)  # noqa: E731
            yield Case(f"{name} pooling {size}x{size}", [images], ours, peer, backward=True)
    for name, a, ours, theirs in [
        ("batch", images, F.batch_normalization, lambda a, *p: T.batch_norm(a, None, None, *p, True, eps=2e-5)),
        ("group", images, lambda a, *p: F.group_normalization(a, 8, *p), lambda a, *p: T.group_norm(a, 8, *p)),
        ("layer", normal(4096, 64), F.layer_normalization, lambda a, *p: T.layer_norm(a, [64], *p)),
    ]:
        yield Case(f"{name} normalization", [a, channels, channels], ours, theirs, backward=True)
    wide = [normal(1024, 768), normal(768), normal(768)]
    yield Case("wide layer normalization", wide, F.layer_normalization, lambda a, *p: T.layer_norm(a, [768], *p))
    yield Case("RMS normalization", wide[:2], F.rms_normalization, lambda a, g: T.rms_norm(a, [768], g, 1e-6), True)
    inputs = [normal(1, 12, 1, 64), normal(1, 4, 1000, 64), normal(1, 4, 1000, 64)]
    theirs = lambda *a: T.scaled_dot_product_attention(*a, enable_gqa=True)  # noqa: E731
    yield Case("attention of one query", inputs, F.scaled_dot_product_attention, theirs)
    inputs = [*(normal(4, 8, 256, 64) for _ in range(3)), normal(4, 1, 256, 256) > -1]
    yield Case("masked attention", inputs, F.scaled_dot_product_attention, T.scaled_dot_product_attention)
    inputs = [normal(16, 4, 48, 24) for _ in range(3)]
    yield Case("attention", inputs, F.scaled_dot_product_attention, T.scaled_dot_product_attention, backward=True)
    inputs = [normal(1, 8, 512, 64) for _ in range(3)]
    ours = lambda *a: F.scaled_dot_product_attention(*a, causal=True)  # noqa: E731
    yield Case(
        "long causal attention", inputs, ours, lambda *a: T.scaled_dot_product_attention(*a, is_causal=True), True
    )


def products() -> Iterator[Case]:
    for *batch, m, k, n in [
        (64, 48, 24, 48),
        (64, 48, 48, 24),
        (1000, 4, 4, 4),
        (8, 255, 65, 255),
        (100, 784, 1000),
        (1, 1000, 1000),
        (1000, 1000, 1),
        (1024, 1024, 1024),
    ]:
        a, b = normal(*batch, m, k), normal(*batch, k, n)
        yield Case(f"matmul {a.shape} {b.shape}", [a, b], lambda a, b: a @ b)
    yield Case("matmul float64", [normal(300, 300, dtype="float64")] * 2, lambda a, b: a @ b)


def float16() -> Iterator[Case]:
    half = normal(1000, 1000, dtype="float16")
    yield Case("float16 add", [half, half], lambda a, b: a + b)
    yield Case("float16 tanh", [half], cx.tanh, torch.tanh)
    yield Case("float16 sum", [half], lambda a: a.sum(1))
    yield Case("float16 softmax", [half], lambda a: cx.softmax(a, 1), lambda a: a.softmax(1))
    yield Case("float16 matmul", [half[:128, :128].copy()], lambda a: a @ a)
    yield Case("float16 to float32", [half], lambda a: a.astype("float32"), lambda a: a.float())
    yield Case("float16 from float32", [half.astype("float32")], lambda a: a.astype("float16"), lambda a: a.half())


def rarer() -> Iterator[Case]:
    square, doubles = normal(1000, 1000), normal(500, 1000, dtype="float64")
    for shape, k in [((1000, 1000), 10), ((1, 50_000), 50), ((8192, 16), 2), ((100, 1000), 300)]:
        yield Case(f"top {k} of {shape}", [normal(*shape)], lambda a, k=k: F.topk(a, k)[0], lambda a, k=k: a.topk(k)[0])
    yield Case("lgamma", [abs(square) * 5 + 0.1], F.lgamma, torch.lgamma)
    yield Case("lgamma", [abs(square) * 5 + 0.1], F.lgamma, torch.lgamma, backward=True)
    for count, n in [(10_000, 4), (512, 16), (64, 64), (8, 128), (1, 256)]:
        matrices = normal(count, n, n) / (4 * n**0.5) + np.eye(n, dtype="float32")
        yield Case(f"det {matrices.shape}", [matrices], F.batch_det, torch.linalg.det)
        yield Case(f"inv {matrices.shape}", [matrices], F.batch_inv, torch.linalg.inv)
    for name in ["sin", "erf", "log", "arctan"]:
        yield Case(f"{name} float64", [abs(doubles)], getattr(cx, name), getattr(torch, name))
    yield Case("gelu float64", [doubles], F.gelu, T.gelu)
    yield Case("power float64", [abs(doubles)], lambda a: a**1.7)
    for name in ["arctan", "arcsinh", "erfc", "expm1"]:
        yield Case(name, [square], getattr(cx, name), getattr(torch, name))
    yield Case("elu", [square], F.elu, T.elu, backward=True)
    for shape in [(256, 1024), (2000, 100), (1, 65_536)]:
        ours, theirs = lambda *z: F.fft(z)[0], lambda *z: torch.fft.fft(torch.complex(*z)).real
        yield Case(f"fft {shape}", [normal(*shape), normal(*shape)], ours, theirs)
    for axis in [0, 1]:
        ours, theirs = lambda a, k, i=axis: F.take_along_axis(a, k, i), lambda a, k, i=axis: a.gather(i, k)
        yield Case(f"take along axis {axis}", [square, rng.integers(0, 1000, (1000, 1000))], ours, theirs)


def cases(pattern: str) -> Iterator[Case]:
    for family in (elementwise, reductions, moves, layers, products, float16, rarer):
        yield from (case for case in family() if re.search(pattern, f"{family.__name__} {case.name}"))


def prepare_ours(case: Case) -> tuple[np.ndarray, Callable[[], Any]]:
    """The result, and the function to time."""
    arrays = [cx.array(a) for a in case.inputs]
    y = chainer.as_array(case.ours(*arrays))
    if not case.backward:
        return cx.to_numpy(y), lambda: case.ours(*arrays)
    variables = [chainer.Variable(a, requires_grad=a.dtype.kind == "f") for a in arrays]
    sources, gy = [v for v in variables if v.requires_grad], chainer.as_variable(y)
    return cx.to_numpy(y), lambda: chainer.grad([case.ours(*variables)], sources, [gy])


def prepare_theirs(case: Case) -> tuple[np.ndarray, Callable[[], Any]]:
    function, tensors = case.theirs or case.ours, [torch.tensor(a) for a in case.inputs]
    y = function(*tensors)
    if not case.backward:
        return y.numpy(), lambda: function(*tensors)
    sources = [t.requires_grad_() for t in tensors if t.is_floating_point()]
    return y.numpy(), lambda: torch.autograd.grad(function(*tensors), sources, y)


def seconds(function: Callable[[], Any], duration: float) -> float:
    """The median time of one call."""
    time.sleep(0.02)  # Lets the other side's threads stop spinning.
    times, end = [], time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(times) < 3:
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def serve_theirs(pipe: Connection, options: argparse.Namespace) -> None:
    torch.set_num_threads(options.threads)
    for case in cases(options.pattern):
        pipe.recv()
        result, function = prepare_theirs(case)
        pipe.send(result)
        for _ in range(options.rounds):
            pipe.recv()
            pipe.send(seconds(function, options.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="time only the operations whose name matches")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes; its best one counts")
    parser.add_argument("--seconds", type=float, default=0.03, help="the length of a turn")
    options = parser.parse_args()
    cx.set_num_threads(options.threads)

    # PyTorch is fastest with its threads bound to cores. That would bind ours too, so it gets a process of its own.
    os.environ["OMP_PROC_BIND"] = "true"
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    context.Process(target=serve_theirs, args=(far_end, options), daemon=True).start()
    far_end.close()

    def their_turn() -> Any:
        pipe.send(None)
        return pipe.recv()

    print("| Operation | Rechain, µs | PyTorch, µs | Ratio |\n|---|--:|--:|--:|")
    for case in cases(options.pattern):
        (result, function), expected = prepare_ours(case), their_turn()
        tolerance = (1e-2 if expected.dtype == "float16" else 1e-4) * float(abs(expected).max())
        np.testing.assert_allclose(result, expected, atol=tolerance, err_msg=case.name)
        ours, theirs = np.min([(seconds(function, options.seconds), their_turn()) for _ in range(options.rounds)], 0)
        name = case.name + (", with backward" if case.backward else "")
        print(f"| {name} | {1e6 * ours:.1f} | {1e6 * theirs:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
