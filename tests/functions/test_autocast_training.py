"""Models that are trained with their products rounded to bfloat16 end where they do in float32."""

import numpy as np
import pytest
from bfloat16_modes import PAIRED_MODES, bfloat16_mode

import chainer
import chainer.functions as F
import chainer.links as L

WORDS, WIDTH, LENGTH = 32, 64, 32


class Block(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.first, self.second = L.LayerNormalization(WIDTH), L.LayerNormalization(WIDTH)
            self.project, self.mix = L.Linear(WIDTH, 3 * WIDTH), L.Linear(WIDTH, WIDTH)
            self.up, self.down = L.Linear(WIDTH, 2 * WIDTH), L.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = F.separate(self.project(self.first(x)).reshape(-1, LENGTH, 3, 2, 32).transpose(2, 0, 3, 1, 4))
        hidden = np.triu(np.full((LENGTH, LENGTH), -1e9, "float32"), 1)
        heads = F.softmax(F.matmul(q, k, transb=True) / 32**0.5 + hidden, 3) @ v
        x = x + self.mix(heads.transpose(0, 2, 1, 3).reshape(x.shape))
        return x + self.down(F.gelu(self.up(self.second(x))))


def transformer():
    """Two blocks, on text in which a word depends on the last but one."""
    odds = np.random.dirichlet(np.full(WORDS, 0.1), WORDS).cumsum(1)
    text = np.random.randint(WORDS, size=(2048, LENGTH + 1))
    for i in range(2, LENGTH + 1):
        text[:, i] = (odds[text[:, i - 2], :-1] < np.random.rand(len(text), 1)).sum(1)
    model = chainer.ChainList(L.EmbedID(WORDS, WIDTH), L.EmbedID(LENGTH, WIDTH), Block(), Block(), L.Linear(WORDS))

    def loss(rows):
        words, places, first, second, predict = model
        x = (words(text[rows, :-1]) + places(np.arange(LENGTH))).reshape(-1, WIDTH)
        return F.softmax_cross_entropy(predict(second(first(x))), text[rows, 1:].ravel())

    return model, loss


def cnn():
    """Three strided layers, on digits."""
    images, labels = chainer.dataset.concat_examples(chainer.datasets.get_mnist_sample(ndim=3)[0][:2048])
    model = chainer.Sequential()
    for channels in 16, 32, 32:
        convolution = L.Convolution2D(None, channels, 3, stride=2, pad=1)
        model += chainer.Sequential(convolution, L.BatchNormalization(channels), F.relu)
    model.append(L.Linear(10))
    return model, lambda rows: F.softmax_cross_entropy(model(images[rows]), labels[rows], label_smoothing=0.1)


def losses(make, dtype, steps=200, seed=0):
    """On examples that it was not trained on, before and after."""
    np.random.seed(seed)
    model, loss = make()
    optimizer, unseen = chainer.optimizers.Adam().setup(model), np.arange(1792, 2048)
    before = loss(unseen).item()
    for step in range(steps):
        optimizer.alpha = 0.01 * (1 - step / steps)
        with chainer.autocast(dtype):
            optimizer.update(loss, np.random.randint(1792, size=32 if make is cnn else 8))
    return before, loss(unseen).item()


@pytest.mark.parametrize("make", [transformer, cnn])
def test_the_loss_ends_within_two_percent(make):
    with bfloat16_mode(PAIRED_MODES[-1]):
        (before, wide), (_, narrow) = losses(make, None), losses(make, "bfloat16")
    print(f"{make.__name__}: from {before:.4f} to {wide:.4f} in float32, and {narrow:.4f} under autocast")
    assert wide < 0.6 * before
    assert 0 < abs(narrow - wide) < 0.02 * wide
