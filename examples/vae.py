"""Trains a variational autoencoder on the shipped digits, and draws digits from it. Needs the `plot` extra."""

import argparse
import pathlib

import matplotlib.image
import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L
from chainer.distributions import Bernoulli, Normal
from chainer.iterators import SerialIterator


class VAE(chainer.Chain):
    def __init__(self, latent, hidden=400):
        super().__init__()
        with self.init_scope():
            self.encoder = chainer.Sequential(L.Linear(784, hidden), F.silu, L.Linear(hidden, 2 * latent))
            self.decoder = chainer.Sequential(L.Linear(latent, hidden), F.silu, L.Linear(hidden, 784))

    def forward(self, x):
        """The negative evidence lower bound, in nats for each image."""
        mean, log_scale = F.split_axis(self.encoder(x), 2, axis=1)
        posterior = Normal(mean, log_scale=log_scale)
        prior = Normal(self.xp.zeros_like(mean.array), self.xp.ones_like(mean.array))
        likelihood = Bernoulli(logit=self.decoder(posterior.sample()))  # The sample is differentiable.
        return (chainer.kl_divergence(posterior, prior).sum() - likelihood.log_prob(x).sum()) / len(x)


def save_grid(path, rows):
    images = np.reshape(rows, (len(rows), -1, 28, 28))
    matplotlib.image.imsave(path, np.block([list(row) for row in images]), cmap="gray")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epoch", "-e", type=int, default=30, help="passes over the data; 2 for a brief run")
    parser.add_argument("--latent", type=int, default=10, help="dimensions of the code")
    parser.add_argument("--device", "-d", type=chainer.get_device, default="native:0", help="or @numpy, cuda:0, ...")
    parser.add_argument("--out", "-o", type=pathlib.Path, default="result", help="folder for the picture")
    args = parser.parse_args()
    chainer.seed(0)
    train, test = chainer.datasets.get_mnist_sample(withlabel=False)
    test = args.device.send(test)

    model = VAE(args.latent).to_device(args.device)
    optimizer = chainer.optimizers.Adam(2e-3).setup(model)
    for epoch in range(1, args.epoch + 1):
        for batch in SerialIterator(train, 100, repeat=False):
            optimizer.update(model, chainer.dataset.concat_examples(batch, args.device))
        with chainer.no_backprop_mode():
            print(f"epoch {epoch}: test loss {model(test):.1f}")

    # The rows are test digits, their reconstructions, and then draws from the prior.
    digits = test[:12]
    codes = args.device.send(np.random.randn(4, 12, args.latent).astype(np.float32))
    decoded = [F.sigmoid(model.decoder(z)) for z in [model.encoder(digits)[:, : args.latent], *codes]]
    args.out.mkdir(parents=True, exist_ok=True)
    save_grid(args.out / "vae.png", [np.asarray(row) for row in [chainer.as_variable(digits), *decoded]])


if __name__ == "__main__":
    main()
