"""Models, optimizers and the trainer behind the checkpoint files in this folder.

The checkpoints were written by real Chainer 7.8.1. Nothing here draws random
numbers after construction, so the expected values hold for any RNG.
"""

import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L
from chainer import optimizer_hooks, optimizers, training
from chainer.training import extensions


class MLP(chainer.Chain):
    """Input sizes are left open, so loading has to initialize the weights."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.l1 = L.Linear(None, 24)
            self.l2 = L.Linear(None, 16, nobias=True)
            self.l3 = L.Linear(16, 4)

    def forward(self, x):
        return self.l3(F.tanh(self.l2(F.relu(self.l1(x)))))


class ConvBN(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv1 = L.Convolution2D(3, 6, 3, pad=1, nobias=True)
            self.bn1 = L.BatchNormalization(6)
            self.conv2 = L.Convolution2D(None, 8, (3, 2), stride=(2, 1), pad=1, groups=2)
            self.bn2 = L.BatchNormalization(axis=(0, 2, 3), decay=0.8)
            self.fc = L.Linear(None, 4)

    def forward(self, x):
        # 3x3 windows with stride 2 on 12x12: cover_all (the default) gives 6x6.
        h = F.max_pooling_2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2)
        h = F.leaky_relu(self.bn2(self.conv2(h)))
        return self.fc(F.average_pooling_2d(h, 2, stride=1, pad=1))


class Recurrent(chainer.Chain):
    """Takes token ids padded with -1; the rows are not sorted by length."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed = L.EmbedID(20, 6, ignore_label=-1)
            self.lstm = L.LSTM(None, 5)
            self.bilstm = L.NStepBiLSTM(2, 6, 5, dropout=0.0)
            self.gru = L.NStepGRU(2, 10, 7, dropout=0.0)
            self.out = L.Linear(22, 4)

    def forward(self, ids):
        lengths = (chainer.get_device("@numpy").send(ids) >= 0).sum(axis=1)
        vectors = self.embed(ids)
        self.lstm.reset_state()
        for step in F.separate(vectors, axis=1):
            last = self.lstm(step)
        seqs = [vectors[i, : int(n)] for i, n in enumerate(lengths)]
        _, cells, seqs = self.bilstm(None, None, seqs)
        hidden, _ = self.gru(None, seqs)
        return self.out(F.concat([last, cells[2], cells[3], hidden[-1]]))


class Residuals(chainer.ChainList):
    def __init__(self, width, depth):
        super().__init__()
        for _ in range(depth):
            self.add_link(chainer.Sequential(L.Linear(width, width), F.elu, L.Linear(width, width)))

    def forward(self, x):
        for block in self:
            x = x + block(x)
        return x


class Nested(chainer.Chain):
    """Sequential numbers its links only, so the functions take no index."""

    def __init__(self):
        super().__init__()
        self.add_persistent("calls", 0)
        self.add_persistent("shift", np.zeros(10, np.float32))
        block = chainer.Sequential(L.Linear(8, 8), L.BatchNormalization(8), F.sigmoid)
        with self.init_scope():
            self.gain = chainer.Parameter(1.0, (4,))
            self.body = chainer.Sequential(
                L.Linear(None, 8), F.relu, Residuals(8, 2), F.tanh, block.repeat(2), L.Linear(8, 4)
            )

    def forward(self, x):
        if chainer.config.train:
            self.calls += 1
            self.shift += 0.125
        return self.body(x - self.shift) * self.gain + 0.01 * self.calls


def floats(*shape):
    return lambda rng, n: rng.standard_normal((n,) + shape).astype(np.float32)


def tokens(rng, n):
    ids = rng.randint(0, 20, (n, 7)).astype(np.int32)
    for row in ids:
        row[rng.randint(2, 8) :] = -1
    return ids


def adam(model):
    return optimizers.Adam(alpha=0.01).setup(model)


def momentum_sgd(model):
    optimizer = optimizers.MomentumSGD(lr=0.05, momentum=0.8).setup(model)
    optimizer.add_hook(optimizer_hooks.WeightDecay(0.01))
    return optimizer


def make_trainer(x, t, device, out, stop):
    """Returns (trainer, model). 50 examples in batches of 10: 5 steps an epoch."""
    model = L.Classifier(ConvBN())
    model.to_device(device)
    iterator = chainer.iterators.SerialIterator(chainer.datasets.TupleDataset(x, t), 10)
    updater = training.StandardUpdater(iterator, momentum_sgd(model), device=device)
    trainer = training.Trainer(updater, stop, out=out)
    trainer.extend(extensions.ExponentialShift("lr", 0.7), trigger=(2, "iteration"))
    trainer.extend(extensions.observe_lr(), trigger=(1, "iteration"))
    trainer.extend(extensions.LogReport())
    return trainer, model


# name: (model class, input maker, file formats)
MODELS = {
    "mlp": (MLP, floats(10), ("npz",)),
    "convbn": (ConvBN, floats(3, 12, 12), ("npz", "h5")),
    "recurrent": (Recurrent, tokens, ("npz",)),
    "nested": (Nested, floats(10), ("npz",)),
}
# name: (optimizer maker, model name)
OPTIMIZERS = {
    "adam": (adam, "mlp"),
    "momentum_sgd": (momentum_sgd, "convbn"),
}
# The snapshot is taken in the middle of the second, reshuffled, epoch.
TRAINER = {"inputs": floats(3, 12, 12), "size": 50, "snapshot_at": 7, "stop": (2, "epoch")}
