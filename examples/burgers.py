"""A physics-informed network for Burgers' equation, trained by Adam and then L-BFGS.

It solves u_t + u u_x = NU u_xx for x in [-1, 1] and t in [0, 1], from u = -sin(pi x) and with u = 0 at both ends. The
loss is the equation's residual at random points; the exact solution serves only to measure the error.
"""

import argparse
import pathlib

import numpy as np
from matplotlib.figure import Figure

import chainer
import chainer.functions as F
import chainer.links as L

NU = 0.01 / np.pi


class Solution(chainer.Chain):
    def __init__(self, units=24):
        super().__init__()
        with self.init_scope():
            self.net = chainer.Sequential(L.Linear(units), F.tanh).repeat(4)
            self.out = L.Linear(1)

    def forward(self, x, t):
        # This form meets the initial and boundary conditions whatever the weights are.
        return t * (1 - x * x) * self.out(self.net(F.concat([4 * x, 2 * t - 1]))) - F.sin(np.pi * x)


def residual_loss(model, x, t):
    x, t = chainer.Variable(x), chainer.Variable(t)
    u = model(x, t)
    # Each row of u depends on its own point alone, so the gradient of the sum holds every point's derivative.
    u_x, u_t = chainer.grad([F.sum(u)], [x, t], enable_double_backprop=True)
    (u_xx,) = chainer.grad([F.sum(u_x)], [x], enable_double_backprop=True)
    return F.mean(F.square(u_t + u * u_x - NU * u_xx))


def exact(x, t):
    """The Cole-Hopf solution, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    y = np.pi * (x - np.sqrt(4 * NU * t) * nodes)
    density = weights * np.exp(-np.cos(y) / (2 * np.pi * NU))
    return -(np.sin(y) * density).sum(1, keepdims=True) / density.sum(1, keepdims=True)


def plot(path, xs, ts, predicted, wanted):
    figure = Figure(figsize=(10, 4), layout="constrained")
    field, slices = figure.subplots(1, 2)
    figure.colorbar(field.pcolormesh(ts, xs, predicted.T, cmap="RdBu_r"))
    field.set(xlabel="t", ylabel="x", title="The network's u")
    for row in 25, 50, 100:
        slices.plot(xs, predicted[row], linewidth=3, label=f"t = {ts[row]:.2f}")
    slices.plot(xs, wanted[[25, 50, 100]].T, "k--", linewidth=1, label=["exact", None, None])
    slices.set(xlabel="x", ylabel="u")
    slices.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adam", type=int, default=500, help="Adam's steps")
    parser.add_argument("--lbfgs", type=int, default=30, help="L-BFGS updates, of 100 steps each")
    parser.add_argument("--points", type=int, default=2000, help="points at which the equation is enforced")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result", help="folder for the picture")
    args = parser.parse_args()
    chainer.seed(args.seed)

    def columns(*arrays):
        return [args.device.send(array.reshape(-1, 1).astype(np.float32)) for array in arrays]

    # The points crowd around x = 0, where a shock forms.
    x, t = np.random.uniform(-1, 1, args.points), np.random.uniform(0, 1, args.points)
    points = columns(x * abs(x), t)
    xs, ts = np.linspace(-1, 1, 256), np.linspace(0, 1, 101)
    grid = np.meshgrid(xs, ts)
    wanted = exact(*(array.reshape(-1, 1) for array in grid)).reshape(len(ts), len(xs))
    model = Solution().to_device(args.device)

    def report(stage):
        with chainer.no_backprop_mode():
            predicted = np.asarray(model(*map(chainer.as_variable, columns(*grid)))).reshape(wanted.shape)
        print(f"{stage}: relative L2 error {np.linalg.norm(predicted - wanted) / np.linalg.norm(wanted):.2e}")
        return predicted

    adam = chainer.optimizers.Adam(3e-3).setup(model)
    for _ in range(args.adam):
        adam.update(residual_loss, model, *points)
    predicted = report(f"Adam {args.adam}")

    lbfgs = chainer.optimizers.LBFGS(max_iter=100, tolerance_change=0).setup(model)
    for update in range(1, args.lbfgs + 1):
        lbfgs.update(residual_loss, model, *points)
        if update % 5 == 0 or update == args.lbfgs:
            predicted = report(f"L-BFGS {update}, loss {lbfgs.loss:.2e}")
    plot(args.out / "burgers.png", xs, ts, predicted, wanted)


if __name__ == "__main__":
    main()
