"""The physics-informed network and the graph network learn in a brief run."""

import re

import matplotlib.image
import numpy as np
import pytest

each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])


@each_device
def test_burgers(example, device):
    printed = example("burgers.py", "--adam", 50, "--lbfgs", 2, "--points", 300, "--device", device)
    after_adam, after_lbfgs = map(float, re.findall(r"error (\S+)", printed))
    assert after_lbfgs < after_adam
    assert float(re.findall(r"loss (\S+):", printed)[0]) < 0.1  # The initial state, held still, has over 1.
    assert matplotlib.image.imread("result/burgers.png").std() > 0


def test_the_exact_solution_solves_burgers_equation(load_example):
    example = load_example("burgers.py")
    u, h = example["exact"], 1e-5
    x, t = np.random.uniform(-1, 1, (200, 1)) ** 3, np.random.uniform(0.01, 1, (200, 1))
    u_t, u_x = (u(x, t + h) - u(x, t - h)) / (2 * h), (u(x + h, t) - u(x - h, t)) / (2 * h)
    u_xx = (u(x + h, t) - 2 * u(x, t) + u(x - h, t)) / h**2
    np.testing.assert_allclose(u_t + u(x, t) * u_x, example["NU"] * u_xx, atol=1e-3)
    np.testing.assert_allclose(u(x, 0 * t), -np.sin(np.pi * x), atol=1e-12)


@each_device
def test_graph_network(example, device):
    assert float(example("graph_network.py", "--steps", 20, "--device", device).split()[-1]) > 0.9
