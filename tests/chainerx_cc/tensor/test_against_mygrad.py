"""Random programs of views, updates and backward passes give the same tensors here and in MyGrad."""

import random

import mygrad
import numpy as np
import pytest

import chainerx.tensor

VIEWS = [
    lambda t: t[...],
    lambda t: t.T,
    lambda t: t[::-1],
    lambda t: t[1:],
    lambda t: t[..., :2],
    lambda t: t[0, ...],
    lambda t: t[None][0, ...],
    lambda t: t.reshape(-1),
]
RESULTS = [
    lambda t, u: +t,
    lambda t, u: np.sin(t) * u,
    lambda t, u: t - u,
    lambda t, u: t * 0.5 + t.sum(),
    lambda t, u: t[np.zeros(2, int)],
]
UPDATES = [
    lambda t, u: t.__iadd__(u),
    lambda t, u: t.__imul__(np.cos(u)),
    lambda t, u: t.__setitem__(..., u),
    lambda t, u: t.__setitem__(0, u.mean()),
    lambda t, u: t.__setitem__(np.zeros(2, int), u[np.array([0, -1])] * 0.5 if u.ndim else u),
    lambda t, u: np.tanh(u, out=t),
    lambda t, u: np.multiply(t, u, out=t, where=np.arange(t.size).reshape(t.shape) % 2 == 0),
    # Not on views: after that MyGrad, unlike NumPy, stops updating their siblings.
    lambda t, u: setattr(t, "shape", (1, *t.shape)) if t.ndim < 3 and t.base is None else None,
]


def step(tensors, rng):
    """Runs one random statement. Returns the tensor to keep, if it makes one."""
    t = rng.choice(tensors)
    u = rng.choice([other for other in tensors if other.shape == t.shape])
    kind = rng.random()
    if t.ndim == 0 or t.size == 0:
        return t + u
    if kind < 0.35:
        return rng.choice(VIEWS)(t)
    if kind < 0.6:
        return rng.choice(RESULTS)(t, u)
    for holder in (*tensors, t.base):  # MyGrad fails an assertion if it updates a family that holds a gradient
        if holder is not None:
            holder.null_grad()
    rng.choice(UPDATES)(t, u)
    return None


def snapshot(tensors):
    def position(base):
        return None if base is None else next((i for i, t in enumerate(tensors) if t is base), "hidden")

    return [(t.data.copy(), None if t.grad is None else t.grad.copy(), position(t.base), t.constant) for t in tensors]


def run(mg, seed):
    """The state of every tensor after each statement."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    tensors = [mg.tensor(values.normal(size=(3, 3)), constant=constant) for constant in (False, False, True)]
    for _ in range(3):
        for _ in range(8):
            if (made := step(tensors, rng)) is not None:
                tensors.append(made)
            yield snapshot(tensors)
        # A tensor left out of the loss keeps a graph whose inputs are cleared, so it is dropped afterwards.
        chosen = rng.sample(tensors, rng.randint(2, len(tensors)))
        mg.add_sequence(*[(t * values.normal(size=t.shape)).sum() for t in chosen]).backward()
        yield snapshot(tensors)
        tensors = [t for t in tensors if t.creator is None]


@pytest.mark.filterwarnings("ignore:Setting the shape")
@pytest.mark.parametrize("block", range(6))
def test_random_programs(block):
    for seed in range(50 * block, 50 * block + 50):
        with mygrad.mem_guard_off:  # its guard sometimes leaves an array locked, depending on addresses
            reference = list(run(mygrad, seed))
        for line, (ours, theirs) in enumerate(zip(run(chainerx.tensor, seed), reference, strict=True)):
            for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
                place = f"seed {seed}, statement {line}, tensor {i}"
                assert a[2:] == b[2:] and (a[1] is None) == (b[1] is None), place
                for actual, expected in zip(a[:2], b[:2]):
                    if expected is not None:
                        assert actual.shape == expected.shape and np.allclose(actual, expected, 1e-9, 1e-11), place
