"""Trains a Wasserstein GAN with a gradient penalty to draw points on a ring. Needs the `plot` extra."""

import argparse
import pathlib

import numpy as np
from matplotlib.figure import Figure

import chainer
import chainer.functions as F
import chainer.links as L

BATCH, NOISE, CRITIC_STEPS, PENALTY = 128, 4, 5, 0.1


def ring(n):
    angle, radius = np.random.uniform(0, 2 * np.pi, n), np.random.normal(2, 0.05, n)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32)


def mlp(outputs):
    hidden = chainer.Sequential(L.Linear(None, 64), F.leaky_relu).repeat(3)
    return chainer.Sequential(hidden, L.Linear(64, outputs))


def generate(generator, n):
    return generator(generator.device.send(np.random.randn(n, NOISE).astype(np.float32)))


def critic_loss(critic, real, fake):
    """The critic scores real points above fake ones, and is held to a slope of 1 on the lines between them."""
    share = critic.device.send(np.random.rand(len(real), 1).astype(np.float32))
    between = chainer.Variable(share * real + (1 - share) * fake)
    # The gradient becomes part of the graph, so that the loss can be differentiated through it.
    (gradient,) = chainer.grad([critic(between).sum()], [between], enable_double_backprop=True)
    slope = F.sqrt(F.batch_l2_norm_squared(gradient))
    return critic(fake).mean() - critic(real).mean() + PENALTY * F.square(slope - 1).mean()


def sliced_distance(a, b):
    """The Wasserstein distance between two sets of points, averaged over their projections on 16 lines."""
    angles = np.linspace(0, np.pi, 16, endpoint=False)
    lines = np.stack([np.cos(angles), np.sin(angles)])
    return np.abs(np.sort(a @ lines, axis=0) - np.sort(b @ lines, axis=0)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", "-n", type=int, default=3000, help="generator updates; 300 for a brief run")
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result", help="folder for the picture")
    args = parser.parse_args()
    chainer.seed(0)

    generator, critic = mlp(2).to_device(args.device), mlp(1).to_device(args.device)
    generator_optimizer = chainer.optimizers.Adam(beta1=0.5, beta2=0.9).setup(generator)
    critic_optimizer = chainer.optimizers.Adam(beta1=0.5, beta2=0.9).setup(critic)
    real = ring(2000)

    for step in range(args.steps):
        generator_optimizer.alpha = critic_optimizer.alpha = 1e-3 * (1 - step / args.steps)
        for _ in range(CRITIC_STEPS):
            with chainer.no_backprop_mode():
                points = generate(generator, BATCH).array
            critic_optimizer.update(critic_loss, critic, args.device.send(ring(BATCH)), points)
        generator_optimizer.update(lambda: -critic(generate(generator, BATCH)).mean())
        if step % 300 == 0 or step == args.steps - 1:
            print(f"step {step}: distance {sliced_distance(real, np.asarray(generate(generator, len(real)))):.3f}")

    figure = Figure(figsize=(5, 5))
    axes = figure.add_subplot(aspect="equal")
    axes.scatter(*real.T, s=3, label="real")
    axes.scatter(*np.asarray(generate(generator, len(real))).T, s=3, label="generated")
    axes.legend(loc="center")
    args.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.out / "gan.png")


if __name__ == "__main__":
    main()
