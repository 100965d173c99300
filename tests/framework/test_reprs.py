import numpy as np

import chainer
import chainer.functions as F
import chainer.links as L


class Net(chainer.Chain):
    def __init__(self, units, dropout=0.5):
        super().__init__()
        self.units, self.dropout = units, dropout
        with self.init_scope():
            self.body = chainer.Sequential(L.Convolution2D(3, 4, 3, pad=1), F.relu, L.LayerNormalization(4, eps=0.1))
            self.head = L.Linear(units, nobias=True)


def test_a_nested_link_shows_settings_and_shapes():
    assert repr(Net(2)).splitlines() == [
        "Net(units=2)",
        "  body: Sequential()",
        "    0: Convolution2D(in_channels=3, out_channels=4, ksize=3, pad=(1, 1)) [W: (4, 3, 3, 3), b: (4,)]",
        "    1: relu",
        "    2: LayerNormalization(eps=0.1) [beta: (4,), gamma: (4,)]",
        "  head: Linear(out_size=2, nobias=True) [W: lazy]",
    ]


def test_it_follows_initializing_casting_and_freezing():
    link = L.Linear(2).to_device("native:0")
    link(link.device.send(np.ones((1, 3), np.float32)))
    link.astype("float16").W.requires_grad = False
    assert repr(link).endswith("[W: (2, 3) float16 frozen, b: (2,) float16]")
    assert repr(L.Ensemble(L.Linear(3, 2), 5)).startswith(
        "Ensemble(n=5) of Linear(in_size=3, out_size=2) [W: (5, 2, 3)"
    )


def test_str_is_still_chainers():
    text = "Sequential(\n  (0): Linear(in_size=3, out_size=2, nobias=False),\n)"
    assert str(chainer.Sequential(L.Linear(3, 2))) == text


def test_half_made_and_circular_links_print():
    link = L.Linear.__new__(L.Linear)
    assert repr(link) == "<Linear, before Link.__init__>"
    chainer.Link.__init__(link)
    assert repr(link) == "Linear()"
    chain = chainer.Chain()
    chain.add_link("itself", chain)
    assert repr(chain) == "Chain()\n  itself: ..."


def test_an_optimizer_shows_hyperparameters_and_progress():
    optimizer = chainer.optimizers.MomentumSGD(0.1)
    assert repr(optimizer) == "MomentumSGD(lr=0.1, momentum=0.9)"
    optimizer.setup(link := L.Linear(3, 2)).add_hook(chainer.optimizer_hooks.WeightDecay(0.1))
    optimizer.update(lambda: F.sum(link.W))
    optimizer.lr = 0.5
    assert repr(optimizer) == "MomentumSGD(lr=0.5, momentum=0.9) [target: Linear, t: 1, hooks: WeightDecay]"
    assert repr(chainer.Optimizer()) == "Optimizer()"


def test_devices_show_their_names():
    class Remote(chainer.backend.Device):
        name = "remote:1"

    assert repr(Remote()) == "<Remote remote:1>"
    assert [repr(chainer.get_device(name)) for name in ("@numpy", "native:0")] == [
        "<CpuDevice (numpy)>",
        "<ChainerxDevice native:0>",
    ]
