"""Model-agnostic meta-learning (MAML) on the core's arrays, with nested backprop scopes.

It looks for initial weights from which one gradient step on ten points fits any sine wave. That step is taken on an
inner graph. It stays differentiable on the outer one, which trains the initial weights.
"""

import argparse
import itertools

import numpy as np

import chainer
import chainerx as cx

SIZES, POINTS, INNER_RATE = (1, 40, 40, 1), 10, 0.01


class InitialWeights(chainer.Link):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            for i, (inputs, outputs) in enumerate(itertools.pairwise(SIZES)):
                setattr(
                    self, f"layer{i}_W", chainer.Parameter(chainer.initializers.LeCunNormal(0.5), (outputs, inputs))
                )
                setattr(self, f"layer{i}_b", chainer.Parameter(0, (outputs, 1)))

    def for_tasks(self, n):
        """Each layer's W and b in turn, repeated for n tasks so that all of them adapt at once."""
        return [cx.broadcast_to(param.chx_array, (n, *param.shape)) for param in self.params()]


def errors(weights, x, t):
    """Each task's mean squared error."""
    for i in range(0, len(weights), 2):
        x = weights[i] @ (cx.relu(x) if i else x) + weights[i + 1]
    return cx.square(x - t).mean(axis=(1, 2))


def adapt(weights, x, t):
    with cx.backprop_scope("task") as inner:
        fast = [w.view().require_grad(inner) for w in weights]
        gradients = cx.grad([errors(fast, x, t).sum()], fast, inner)
    return [w - INNER_RATE * g for w, g in zip(weights, gradients)]


def draw_tasks(n):
    """For each of n sine waves, points to adapt to and points to be judged on."""
    amplitude, phase = np.random.uniform(0.1, 5, (n, 1, 1)), np.random.uniform(0, np.pi, (n, 1, 1))
    xs = np.random.uniform(-5, 5, (2, n, 1, POINTS))
    return [(cx.array(x, "float32"), cx.array(amplitude * np.sin(x + phase), "float32")) for x in xs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", "-n", type=int, default=10000, help="updates; 1000 for a brief run")
    parser.add_argument("--device", "-d", default="native:0", help="a device of the core: native:0, cuda:0, ...")
    args = parser.parse_args()
    chainer.seed(0)

    with cx.using_device(args.device):
        model = InitialWeights().to_device(args.device)
        optimizer = chainer.optimizers.Adam(3e-3).setup(model)
        test_support, test_query = draw_tasks(200)
        for step in range(1, args.steps + 1):
            support, query = draw_tasks(25)
            loss = errors(adapt(model.for_tasks(25), *support), *query).mean()
            model.cleargrads()
            loss.backward()
            optimizer.update()

            if step % 1000 == 0 or step == args.steps:
                weights = model.for_tasks(200)
                before, after = (errors(w, *test_query).mean().item() for w in (weights, adapt(weights, *test_support)))
                print(f"step {step}: on new waves, error before adapting {before:.2f}, after {after:.2f}")


if __name__ == "__main__":
    main()
