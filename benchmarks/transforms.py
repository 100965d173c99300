"""Times chainer.transforms against torch.func, with JAX beside them, on the same float32 models and weights.

Each framework has a process of its own, and they take turns. A figure is the best time of a call. Nothing keeps a graph
for the weights, except in the ensemble, which takes a step of SGD.
"""

import argparse
import functools
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Cases = dict[str, Callable[[], Any]]
MEMBERS, RATE = 32, 0.01
RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, "float32")


def weights(*shapes: tuple[int, ...], stack: tuple[int, ...] = ()) -> list[np.ndarray]:
    """A weight of each shape, each followed by its bias."""
    return [a for s in shapes for a in (normal(*stack, *s) / float(np.prod(s[1:])) ** 0.5, normal(*stack, s[0]) / 10)]


def dense(*sizes: int, stack: tuple[int, ...] = ()) -> list[np.ndarray]:
    return weights(*((after, before) for before, after in itertools.pairwise(sizes)), stack=stack)


WEIGHTS = {
    "wide": dense(128, 256, 256, 10),
    "field": dense(32, 128, 128, 32),
    "classifier": dense(784, 128, 10),
    "cnn": weights((16, 1, 3, 3), (32, 16, 3, 3), (10, 32 * 7 * 7)),
    "ensemble": dense(16, 64, 64, 10, stack=(MEMBERS,)),
}
DATA = {
    "rows": normal(64, 128),
    "tangents": normal(64, 128),
    "point": normal(32),
    "points": normal(64, 32),
    "pixels": normal(64, 784),
    "images": normal(64, 1, 28, 28),
    "features": normal(64, 16),
    "labels": RNG.integers(0, 10, 64),
}


def rechain(device: str, static: bool = False) -> Cases:
    import chainer
    import chainer.functions as F
    import chainer.links as L
    from chainer import transforms as T

    class Layers(chainer.ChainList):
        def __init__(self, activation: Callable[[Any], Any], *layers: Any) -> None:
            super().__init__(*layers)
            self.activation = activation

        def forward(self, x: Any) -> Any:
            for layer in self[:-1]:
                x = self.activation(layer(x))
            return self[-1](x)

    def loaded(link: Any, arrays: list[np.ndarray]) -> Any:
        for param, array in zip(link.params(), arrays, strict=True):
            param.array[...] = array
        return link.to_device(device)

    def mlp(name: str) -> Any:
        model = Layers(F.tanh, *(L.Linear(w.shape[-1], w.shape[-2]) for w in WEIGHTS[name][::2]))
        return loaded(L.Ensemble(model, MEMBERS) if name == "ensemble" else model, WEIGHTS[name])

    def pooled(h: Any) -> Any:
        return F.max_pooling_2d(F.relu(h), 2)

    wide, field, classifier, ensemble = map(mlp, ("wide", "field", "classifier", "ensemble"))
    first, second = L.Convolution2D(1, 16, 3, pad=1), L.Convolution2D(16, 32, 3, pad=1)
    cnn = loaded(Layers(pooled, first, second, L.Linear(32 * 7 * 7, 10)), WEIGHTS["cnn"])
    data = {name: chainer.get_device(device).send(array) for name, array in DATA.items()}
    optimizer = chainer.optimizers.SGD(RATE).setup(ensemble)

    def case(model: Any, function: Callable[..., Any], *names: str, backprop: bool = False) -> Callable[[], Any]:
        class Holder(chainer.Chain):
            def forward(self, *arrays: Any) -> Any:
                return function(model, *arrays)

        if static:
            Holder.forward = chainer.static_graph(Holder.forward)  # type: ignore[method-assign]
        call = functools.partial(Holder(model=model), *(data[name] for name in names))
        return call if backprop else chainer.no_backprop_mode()(call)

    def at_point(model: Any) -> Callable[[Any], Any]:
        return lambda x: model(x[None])[0]

    def per_example(model: Any, x: Any, t: Any) -> Any:
        return list(T.per_example_grads(lambda x, t: F.softmax_cross_entropy(model(x), t), model, x, t).values())

    def summed_loss(model: Any, x: Any, t: Any) -> Any:
        return F.sum(T.vmap(F.softmax_cross_entropy, (0, None))(model(x), t))

    loss = case(ensemble, summed_loss, "features", "labels", backprop=True)

    def step() -> Any:
        ensemble.cleargrads()
        (total := loss()).backward()
        optimizer.update()
        return total

    return {
        "jvp": case(wide, lambda model, x, v: T.jvp(model, (x,), (v,))[1], "rows", "tangents"),
        "Jacobian": case(field, lambda model, x: T.jacobian(at_point(model))(x), "point"),
        "Hessian": case(field, lambda model, x: T.hessian(lambda x: F.sum(model(x[None]) ** 2))(x), "point"),
        "Batch of Jacobians": case(field, lambda model, x: T.vmap(T.jacobian(at_point(model)))(x), "points"),
        "Per-example gradients, MLP": case(classifier, per_example, "pixels", "labels"),
        "Per-example gradients, CNN": case(cnn, per_example, "images", "labels"),
        "Ensemble step": step,
    }


def functional(mlp: Any, cnn: Any, entropy: Any, T: Any, convert: Any, compiled: Any) -> Cases:
    """The cases in the style that torch.func and JAX share. Where there are two ways, each is timed."""
    p = {name: [convert(a) for a in arrays] for name, arrays in WEIGHTS.items()}
    data = {name: convert(array) for name, array in DATA.items()}

    def case(function: Callable[..., Any], model: str, *names: str) -> Callable[[], Any]:
        return functools.partial(compiled(function), p[model], *(data[name] for name in names))

    def per_example(model: Any) -> Any:
        return T.vmap(T.grad(lambda p, x, t: entropy(model(p, x[None]), t[None])), (None, 0, 0))

    def energy(p: Any, x: Any) -> Any:
        return (mlp(p, x) ** 2).sum()

    @compiled
    def stepped(p: Any, x: Any, t: Any) -> Any:
        grads, losses = T.vmap(T.grad_and_value(lambda p: entropy(mlp(p, x), t)))(p)
        return [w - RATE * g for w, g in zip(p, grads)], losses.sum()

    def step() -> Any:
        p["ensemble"], total = stepped(p["ensemble"], data["features"], data["labels"])
        return total

    return {
        "jvp": case(lambda p, x, v: T.jvp(functools.partial(mlp, p), (x,), (v,))[1], "wide", "rows", "tangents"),
        "Jacobian": case(T.jacrev(mlp, 1), "field", "point"),
        "Jacobian:forward": case(T.jacfwd(mlp, 1), "field", "point"),
        "Hessian": case(T.hessian(energy, 1), "field", "point"),
        "Hessian:reverse": case(T.jacrev(T.grad(energy, 1), 1), "field", "point"),
        "Batch of Jacobians": case(T.vmap(T.jacrev(mlp, 1), (None, 0)), "field", "points"),
        "Batch of Jacobians:forward": case(T.vmap(T.jacfwd(mlp, 1), (None, 0)), "field", "points"),
        "Per-example gradients, MLP": case(per_example(mlp), "classifier", "pixels", "labels"),
        "Per-example gradients, CNN": case(per_example(cnn), "cnn", "images", "labels"),
        "Ensemble step": step,
    }


def pytorch() -> Cases:
    os.environ["OMP_PROC_BIND"] = "true"  # Otherwise its threads may spin on one core after a pause.
    import torch
    from torch.nn import functional as F

    def mlp(p: Any, x: Any) -> Any:
        for w, b in zip(p[:-2:2], p[1::2]):
            x = F.linear(x, w, b).tanh()
        return F.linear(x, *p[-2:])

    def cnn(p: Any, x: Any) -> Any:
        for w, b in p[:2], p[2:4]:
            x = F.max_pool2d(F.conv2d(x, w, b, padding=1).relu(), 2)
        return F.linear(x.flatten(1), *p[4:])

    stack = [torch.tensor(a, requires_grad=True) for a in WEIGHTS["ensemble"]]
    optimizer, x, t = torch.optim.SGD(stack, RATE, fused=True), *map(torch.tensor, (DATA["features"], DATA["labels"]))

    def step() -> Any:
        optimizer.zero_grad()
        (total := torch.vmap(lambda p: F.cross_entropy(mlp(p, x), t))(stack).sum()).backward()
        optimizer.step()
        return total.detach()

    return functional(mlp, cnn, F.cross_entropy, torch.func, torch.tensor, lambda f: f) | {
        "Ensemble step:backward": step
    }


def jax_jit() -> Cases:
    import types

    import jax
    from jax import numpy as jnp

    def mlp(p: Any, x: Any) -> Any:
        for w, b in zip(p[:-2:2], p[1::2]):
            x = jnp.tanh(x @ w.T + b)
        return x @ p[-2].T + p[-1]

    def cnn(p: Any, x: Any) -> Any:
        for w, b in p[:2], p[2:4]:
            x = jax.nn.relu(jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None])
            x = x.reshape(*x.shape[:2], x.shape[2] // 2, 2, -1, 2).max((3, 5))
        return x.reshape(len(x), -1) @ p[4].T + p[5]

    def entropy(y: Any, t: Any) -> Any:
        return -jnp.take_along_axis(jax.nn.log_softmax(y), t[:, None], 1).mean()

    names = {name: getattr(jax, name) for name in ("grad", "hessian", "jacfwd", "jacrev", "jvp", "vmap")}
    T = types.SimpleNamespace(**names, grad_and_value=lambda f: lambda p: jax.value_and_grad(f)(p)[::-1])
    cases = functional(mlp, cnn, entropy, T, jnp.asarray, jax.jit)
    return {name: lambda case=case: jax.block_until_ready(case()) for name, case in cases.items()}  # type: ignore[misc]


CONTENDERS: dict[str, Callable[[], Cases]] = {
    "NumPy Variables": functools.partial(rechain, "@numpy"),
    "Core Variables": functools.partial(rechain, "native:0"),
    "static_graph": functools.partial(rechain, "native:0", static=True),
    "torch.func": pytorch,
    "jax.jit": jax_jit,
}


def serve(contender: str, pipe: Connection) -> None:
    """Sends the size of each case's first result, and then the best time of each case that it is asked for."""
    cases, sizes = CONTENDERS[contender](), {}
    for name, case in cases.items():
        first = case()
        parts = first if isinstance(first, list) else [first]
        sizes[name] = [float(np.linalg.norm(np.asarray(part, "float64").ravel())) for part in parts]
        case(), case()
    pipe.send(sizes)
    while request := pipe.recv():
        name, seconds = request
        best = np.inf
        for case in [case for way, case in cases.items() if way.partition(":")[0] == name]:
            stop = time.perf_counter() + seconds
            while (start := time.perf_counter()) < stop:
                case()
                best = min(best, time.perf_counter() - start)
        time.sleep(0.01)  # Its threads stop spinning.
        pipe.send(best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.08, help="for each turn")
    parser.add_argument("--without", nargs="*", default=[], choices=["static_graph", "jax.jit"])
    options = parser.parse_args()
    context, pipes = multiprocessing.get_context("spawn"), {}
    for contender in (each for each in CONTENDERS if each not in options.without):
        pipes[contender], theirs = context.Pipe()
        context.Process(target=serve, args=(contender, theirs), daemon=True).start()
        theirs.close()
    sizes = {contender: pipe.recv() for contender, pipe in pipes.items()}
    expected = sizes["Core Variables"]
    for contender, found in sizes.items():
        for way, size in found.items():
            np.testing.assert_allclose(size, expected[way.partition(":")[0]], 1e-3, err_msg=f"{contender}, {way}")

    best = {name: dict.fromkeys(pipes, np.inf) for name in expected}
    for _, name, (contender, pipe) in itertools.product(range(options.rounds), best, pipes.items()):
        pipe.send((name, options.seconds))
        best[name][contender] = min(best[name][contender], pipe.recv())
    for pipe in pipes.values():
        pipe.send(None)

    others = [contender for contender in pipes if contender != "torch.func"]
    ratios = {name: [times["torch.func"] / times[other] for other in others] for name, times in best.items()}
    print(f"| | torch.func (ms) | {' | '.join(others)} |\n|---|{'--:|' * len(pipes)}")
    for name, row in ratios.items():
        print(f"| {name} | {best[name]['torch.func'] * 1e3:.3g} | {' | '.join(f'{ratio:.1f}×' for ratio in row)} |")
    means = map(statistics.geometric_mean, zip(*ratios.values()))
    print(f"| Geometric mean | | {' | '.join(f'{mean:.1f}×' for mean in means)} |")


if __name__ == "__main__":
    main()
