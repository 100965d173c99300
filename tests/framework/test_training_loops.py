"""A loop of updates neither leaks nor disturbs another thread's."""

import gc
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from arrays import assert_close, link_of, weights
from isolated import isolated
from toy_runs import examples, mlp

import chainer
import chainer.functions as F
from chainer import optimizers


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


@isolated
def test_each_graph_is_freed_without_the_collector(device):
    gc.disable()
    model = link_of(device, a=np.zeros((512, 512), np.float32))
    optimizer, peaks = optimizers.MomentumSGD().setup(model), []
    for _ in range(60):
        optimizer.update(lambda: F.sum(F.tanh(F.relu(model.a + 1) * model.a)))
        F.exp(model.a)  # A graph that never sees a backward pass.
        peaks.append(peak_megabytes())
    assert peaks[-1] - peaks[9] < 25


@isolated
def test_threads_train_their_own_models(device):
    def train(seed):
        model = mlp(seed, device)
        optimizer = optimizers.Adam(0.05).setup(model)
        for _ in range(20):
            optimizer.update(lambda: F.softmax_cross_entropy(model(x), t))
            with chainer.no_backprop_mode():
                model(x)
        return weights(model)

    x, t = chainer.dataset.concat_examples(examples()[:], device)
    alone = [train(seed) for seed in range(3)]
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(3) as pool:
        assert_close(np.stack(list(pool.map(train, range(3)))), np.stack(alone))
