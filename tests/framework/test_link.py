import copy
import functools
import pickle
import threading

import numpy as np
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import Chain, ChainList, Link, Parameter, Sequential, optimizers, serializers
from chainer.backends.cuda import to_cpu


class Model(Chain):
    def __init__(self):
        super().__init__()
        self.add_persistent("shift", np.ones(2, "f"))
        self.add_persistent("count", 3)
        with self.init_scope():
            self.own = Parameter(chainer.initializers.Normal(1), 2)
            self.tail = ChainList(L.Linear(3, 1), L.Linear(None, 1, nobias=True))
            self.head = L.Linear(2, 3)

    def forward(self, x):
        return self.tail[0](self.head(x * self.own + self.shift))


def values(link):
    return {path: param.array.tolist() for path, param in link.namedparams(False)}


def train(model):
    x = model.device.send(np.ones((1, 2), "f"))
    optimizers.SGD(0.1).setup(model).update(lambda: F.sum(model(x)))


def test_walking_order():
    model = Model()
    paths = ["/own", "/head/W", "/head/b", "/tail/0/W", "/tail/0/b", "/tail/1/W"]
    assert [path for path, _ in model.namedparams()] == paths
    assert [id(param) for param in model.params()] == [id(param) for _, param in model.namedparams()]
    assert len(list(model.params(include_uninit=False))) == 5
    assert [path for path, _ in model.namedlinks()] == ["/", "/head", "/tail", "/tail/0", "/tail/1"]
    assert list(model.links(skipself=True)) == [model.head, model.tail, *model.tail]
    assert [child.name for child in model.children()] == ["head", "tail"]
    with pytest.warns(UserWarning, match="/tail/1/W"):
        assert model.count_params() == 15


def test_a_childs_own_params_method_is_used():
    class OnlyBias(L.Linear):
        def params(self, include_uninit=True):
            yield self.b

    model = Chain(inner=Chain(layer=OnlyBias(2, 2)))
    assert [param.name for param in model.params()] == ["b"]


def test_registering_and_deleting():
    link = Link(a=2, b=((2, 3), "d"), c=None)
    assert (link.a.dtype, link.b.dtype, link.b.shape, link.c.array) == ("f", "d", (2, 3), None)
    link.outside = Parameter(0, 1)
    link.register_persistent("a")
    del link.c
    assert (link._params, link._persistent) == ({"b"}, {"a"})
    for add in link.add_param, functools.partial(link.add_persistent, value=1):
        with pytest.raises(AttributeError, match="already"):
            add("b")
    with pytest.raises(AttributeError):
        link.register_persistent("absent")


def test_children_are_checked():
    model = Model()
    with model.init_scope(), pytest.raises(AttributeError, match="head"):
        model.head = Link()
    with model.tail.init_scope(), pytest.raises(TypeError, match="append"):
        model.tail.extra = Link()
    for container in lambda: Chain(a=1), lambda: ChainList(1):
        with pytest.raises(TypeError, match="Link"):
            container()
    del model.tail
    assert list(model.children()) == [model["head"]] and not model.within_init_scope


def test_a_missing_init_is_reported():
    class Forgetful(Link):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match="super"):
        Forgetful()()
    with pytest.raises(RuntimeError, match="super"), Forgetful().init_scope():
        pass


def test_a_mixins_call_is_used():
    class Doubler:
        def __call__(self, x):
            return 2 * x

    class Mixed(Chain, Doubler):
        pass

    assert Mixed()(2) == 4


def test_a_chain_list_is_a_list():
    a, b, c, d = (Link() for _ in range(4))
    links = ChainList(a, b)
    links.insert(0, c)
    links[1:2] = [d, a]
    del links[0]
    assert list(links) == [d, a, b] and [link.name for link in links] == ["0", "1", "2"]
    assert links.pop() is b and links.index(a) == 1 and len(links) == 2
    with pytest.raises(TypeError):
        links["a"] = b


def test_a_sharing_copy_has_its_own_gradients_and_registry(device):
    model = Model().to_device(device)
    other = model.copy()
    other.add_param("extra", 1, initializer=0)
    model.cleargrads()
    before = values(model)
    del other.extra
    train(other)
    assert values(model) == values(other) != before
    assert all(param.grad is None for param in model.params())
    assert other.head is not model.head and other.head.name == "head" and other._params is not model._params


@pytest.mark.parametrize(
    "duplicate", [lambda m: m.copy("copy"), copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_deep_copy_trains_on_its_own(device, duplicate):
    model = Model().to_device(device)
    train(model)
    before = values(model)
    other = duplicate(model)
    assert values(other) == before and other.device == other.own.device == device
    train(other)
    assert values(model) == before
    train(model)
    assert values(model) == values(other) != before


def test_moving_a_sharing_copy_leaves_the_original():
    model = Model()
    other = model.copy().to_device("native:1")
    other.tail[1].W.initialize((1, 1))
    assert {param.device.name for param in model.params()} == {"@numpy"} and model.tail[1].W.array is None


def test_gradients_that_were_never_cleared():
    layer = L.Linear(2)
    assert np.isnan(layer.b.grad).all()
    with pytest.raises(RuntimeError, match="cleargrads"):
        layer.W.grad  # noqa: B018


def test_an_init_copy_draws_again(device):
    model = Model().to_device(device)
    old, new = values(model), values(model.copy("init"))
    assert [path for path in old if old[path] == new[path]] == ["/head/b", "/tail/0/b"]
    with pytest.raises(ValueError, match="mode"):
        model.copy("other")


def test_repeat():
    layer = L.Linear(2, 2)
    assert len(layer.repeat(0)) == 0
    assert layer.repeat(2, "share")[1].W.array is layer.W.array
    first, second = layer.repeat(2)
    assert values(first) != values(second)


@pytest.mark.parametrize("persistent", [True, False])
def test_copyparams_across_devices(device, persistent):
    source, target = Model(), Model().to_device(device)
    source.shift[:], source.count = 5, 7
    source.tail[1](np.ones((1, 4), "f"))
    shift = target.shift
    target.copyparams(source, persistent)
    assert values(target) == values(source) and target.shift is shift
    assert (shift.tolist(), target.count) == (([5, 5], 7) if persistent else ([1, 1], 3))


def test_addgrads_adds_a_tied_parameter_once(device):
    def tied(gradient):
        layer = L.Linear(1, 1, nobias=True)
        layer.W.grad = np.full((1, 1), gradient, "f")
        return Sequential(layer, layer).to_device(device)

    model = tied(1)
    model.addgrads(tied(2))
    assert model[0].W.grad.tolist() == [[3]]


def test_moving():
    model = Model()
    W = model.head.W.array
    assert model.to_chx().xp is model.tail[1].xp is chainerx and isinstance(model.shift, chainerx.ndarray)
    assert np.shares_memory(model.from_chx().head.W.array, W) and model.xp is np
    model.to_device("native:1")
    model.tail[1](chainerx.ones((1, 2), "float32", device="native:1"))
    assert {param.device.name for param in model.params()} == {"native:1"}
    with pytest.deprecated_call():
        assert model.to_cpu().device.name == "@numpy"


def test_an_old_override_of_to_cpu_is_called_once():
    calls = []
    with pytest.deprecated_call():

        class Old(Link):
            def to_cpu(self):
                calls.append(self)
                return self.to_device("@numpy")

    Chain(child=Old()).to_device("@numpy")
    assert len(calls) == 1
    with pytest.raises(TypeError, match="final"):
        type("Wrong", (Link,), {"to_device": None})


def test_loading_sizes_lazy_layers_on_their_device(device, tmp_path):
    def make():
        return Sequential(L.Linear(2), L.BatchNormalization(axis=0))

    saved = make()
    saved(np.random.randn(4, 3).astype("f"))
    serializers.save_npz(tmp_path / "model.npz", saved)
    loaded = make().to_device(device)
    serializers.load_npz(tmp_path / "model.npz", loaded)
    assert values(loaded) == values(saved) and device.is_array_supported(loaded[1].avg_var)
    np.testing.assert_array_equal(to_cpu(loaded[1].avg_var), saved[1].avg_var)


def test_printing():
    assert str(Chain(b=L.Linear(2, 3), a=ChainList(Link(), Chain()))) == (
        "Chain(\n  (a): ChainList(\n    (0): Link(),\n    (1): Chain(),\n  ),\n"
        "  (b): Linear(in_size=2, out_size=3, nobias=False),\n)"
    )
    assert "(0): <built-in function abs>," in str(Sequential(abs))


class Recorder(chainer.LinkHook):
    def __init__(self, name, events):
        self.name, self.events = name, events

    def added(self, link):
        self.events.append((self.name, "added", link))

    def deleted(self, link):
        self.events.append((self.name, "deleted", link))

    def forward_preprocess(self, args):
        self.events.append((self.name, args.forward_name, args.args))

    def forward_postprocess(self, args):
        self.events.append((self.name, "gave", args.out))


def test_hooks_see_calls_in_their_own_thread():
    events = []
    link = Sequential(abs)
    link.add_hook(Recorder("local", events))
    with Recorder("global", events):
        link(-1)
        thread = threading.Thread(target=Sequential(abs), args=[-2])
        thread.start()
        thread.join()
        with pytest.raises(KeyError), Recorder("global", events):
            pass
    link.delete_hook("local")
    link(-3)
    assert events == [
        ("local", "added", link),
        ("global", "added", None),
        ("global", "forward", (-1,)),
        ("local", "forward", (-1,)),
        ("global", "gave", 1),
        ("local", "gave", 1),
        ("global", "deleted", None),
        ("local", "deleted", link),
    ]
    with pytest.raises(KeyError):
        link.delete_hook("local")
    with pytest.raises(TypeError):
        link.add_hook(abs)


def test_sequential_spreads_tuples():
    assert Sequential(divmod, max)(17, 5) == 3
    with pytest.raises(RuntimeError, match="empty"):
        Sequential()(1)


@pytest.mark.parametrize(
    ("layout", "numbers"),
    [("LL", "01"), ("LLLL", "0321"), ("LfLfL", "021"), ("fLfLfLfL", "0132"), ("fffLLLLLL", "012354")],
)
def test_sequential_numbers_its_links_as_chainer_does(layout, numbers):
    model = Sequential(*(Link() if kind == "L" else abs for kind in layout))
    for each in model, model.copy(), model.copy("copy"):
        assert "".join(layer.name for layer in each if layer is not abs) == numbers


def test_copyparams_pairs_the_layers_of_sequentials():
    source, target = Sequential(*(L.Linear(1, 1) for _ in range(3))), Sequential()
    for _ in range(3):
        target.insert(0, L.Linear(1, 1))
    target.copyparams(source)
    assert list(map(values, target)) == list(map(values, source))


def test_editing_a_sequential():
    a, b, c = L.Linear(1, 1), L.Linear(1, 2), L.Linear(1, 3)
    model = Sequential(F.relu, a, F.relu, c)
    model.insert(2, b)
    assert list(model.children()) == [a, c, b] and model[2] is b
    model[1] = F.tanh
    assert [path for path, _ in model.namedparams()] == ["/0/W", "/0/b", "/1/W", "/1/b"]
    assert model.count(F.relu) == model.count_by_layer_type("relu") == model.count_by_layer_type("Linear") == 2
    model.remove_by_layer_type("relu")
    model.remove(b)
    assert list(model) == [F.tanh, c] and c.name == "0" and F.tanh in model
    model += Sequential(Sequential(a), abs)
    assert list((model + model).flatten()) == [F.tanh, c, a, abs] * 2
    assert model.pop() is abs
    model[-1], model[:1] = a, [b, abs]
    model[1::2] = [min, max]
    assert list(model) == [b, min, c, max] and list(model.children()) == [b, c]
    model.clear()
    assert not list(model.params())


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda s: s.append(1), ValueError),
        (lambda s: s + [abs], ValueError),
        (lambda s: s.insert(2, abs), IndexError),
        (lambda s: s.remove(max), ValueError),
        (lambda s: s.__setitem__(1, abs), ValueError),
        (lambda s: s.copyparams(Link()), ValueError),
    ],
)
def test_sequential_refuses(misuse, error):
    model = Sequential(abs)
    with pytest.raises(error):
        misuse(model)
    assert list(model) == [abs]


@pytest.mark.parametrize("mode", ["share", "copy", "init"])
def test_a_sequential_with_a_lambda_copies_but_does_not_pickle(mode):
    model = Sequential(L.Linear(1, 1, initialW=2), lambda x: x + 1)
    other = model.copy(mode)
    assert other[0] is not model[0] and next(other.children()) is other[0]
    assert other(np.ones((1, 1), "f")).item() == 3
    with pytest.raises(ValueError, match="lambda"):
        pickle.dumps(model)


def test_summary():
    shared = L.Linear(4, 4)
    model = Chain(z=L.LSTM(None, 4), a=Sequential(shared, L.BatchNormalization(4), shared), unused=L.Linear(1, 1))
    model.forward = lambda x: model.a(model.z(x))
    summary = chainer.summarize(model, np.ones((5, 3), "f"))
    rows = {row.path: (row.type_name, row.shapes, row.n_params) for row in summary.rows}
    assert list(rows)[:2] == ["/", "/z"] and list(rows).index("/a") < list(rows).index("/unused")
    assert rows["/z/upward"] == ("Linear", [(5, 16)], 64)
    assert rows["/a"] == ("Sequential", [(5, 4)], 28) and rows["/unused"][1] == []
    assert str(summary).endswith("Total: 158 parameters, 0.00 MB")
    assert model.z.h is None and not model.a[1].avg_mean.any()


def test_a_chain_inside_itself_is_an_error():
    chain = Chain()
    with chain.init_scope():
        chain.itself = chain
    with pytest.raises(RecursionError, match="inside itself"):
        chain.cleargrads()


def test_a_sequential_names_its_links_after_their_paths_however_it_is_edited():
    class Named(chainer.Link):
        name = "mine"

    rng, model = np.random.RandomState(0), chainer.Sequential()
    for _ in range(300):
        layer = [F.relu, chainer.Link(), chainer.Link(), chainer.Link(), Named()][rng.randint(4 + (len(model) > 30))]
        place, action = rng.randint(len(model) + 1), rng.randint(10)
        if action < 6:
            model.append(layer)
        elif action < 8:
            model.insert(place, layer)
        elif action == 8:
            del model[place : place + 2]
        else:
            model = model.copy(rng.choice(["share", "copy"]))
        assert all(path == f"/{link.name}" for path, link in model.namedlinks(True))


def test_appending_to_a_sequential_does_not_visit_its_other_links(monkeypatch):
    model, calls = chainer.Sequential(*(chainer.Link() for _ in range(3))), []
    monkeypatch.setattr(chainer.ChainList, "_renumber_", lambda *args: calls.append(args))
    model.extend(chainer.Link() for _ in range(20))
    assert not calls and [link.name for link in model] == ["0", *map(str, range(22, 0, -1))]
