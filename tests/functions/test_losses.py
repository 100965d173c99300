"""Losses and metrics against their formulas."""

import itertools

import numpy as np
import pytest
from arrays import host, i32
from scipy import special, stats
from table import Op, fixed, floats, function_tests, ints

import chainer
import chainer.functions as F
from chainer.utils.type_check import InvalidType


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def cross_entropy(x, t, normalize=True, class_weight=None, ignore_label=-1, reduce="mean"):
    counted = t != ignore_label
    labels = np.where(counted, t, 0)
    loss = -np.take_along_axis(special.log_softmax(x, 1), labels[:, None], 1)[:, 0] * counted
    if class_weight is not None:
        loss = loss * class_weight[labels]
    return loss if reduce == "no" else loss.sum() / max(counted.sum() if normalize else len(x), 1)


def sigmoid_cross_entropy(x, t, normalize=True, reduce="mean"):
    loss = -special.log_expit(np.where(t == 1, x, -x)) * (t != -1)
    return loss if reduce == "no" else loss.sum() / ((t != -1).sum() if normalize else len(x))


def soft_sigmoid_cross_entropy(x, t):
    return -np.mean(t * special.log_expit(x) + (1 - t) * special.log_expit(-x))


def hinge(x, t, norm="L1", reduce="mean"):
    loss = np.maximum(1 - x * (2 * np.eye(x.shape[1])[t] - 1), 0) ** int(norm[1])
    return loss if reduce == "no" else loss.sum() / len(x)


def black_out(x, t, W, samples, reduce="mean"):
    p = special.softmax(np.einsum("nd,nsd->ns", x, W[np.column_stack([t, samples])]), 1)
    loss = -np.log(p[:, 0]) - np.log(1 - p[:, 1:]).sum(1)
    return loss if reduce == "no" else loss.mean()


def sampler(shape):
    return np.random.randint(0, 5, shape).astype("int32")


def negative_sampling(x, t, W, sampler, size, reduce="sum"):
    noise = np.einsum("nd,nsd->ns", x, W[sampler((len(x), size + 1))[:, 1:]])
    loss = -(special.log_expit((x * W[t]).sum(1)) + special.log_expit(-noise).sum(1)) * (t != -1)
    return loss if reduce == "no" else loss.sum()


def contrastive(a, b, y, margin):
    distance = np.linalg.norm(a - b, axis=1)
    return (np.where(y, distance, np.maximum(margin - distance, 0)) ** 2).mean() / 2


def clustering(embeddings, labels, near, far, count, norm):
    pixels = embeddings.transpose(0, 2, 3, 1)
    centres = np.zeros((len(labels), count, pixels.shape[-1]))
    strays = [[] for _ in range(count)]
    for n, k in np.ndindex(len(labels), count):
        if len(members := pixels[n][labels[n] == k + 1]):
            centres[n, k] = members.mean(0)
            strays[k].extend(np.maximum(np.linalg.norm(members - centres[n, k], norm, 1) - near, 0) ** 2)
    gaps = [np.linalg.norm(a - b, norm) for image in centres for a, b in itertools.combinations(image, 2)]
    return (
        sum(np.mean(costs) for costs in strays if costs) / count,
        (np.maximum(2 * far - np.array(gaps), 0) ** 2).mean(),
        0.001 * np.linalg.norm(np.hstack(centres), norm, 1).mean() / len(labels),
    )


def ctc(xs, t, blank, input_length=None, label_length=None, reduce="mean"):
    """Adds up every alignment."""
    p, losses = special.softmax(np.stack(xs, 1), 2), []
    for n, labels in enumerate(t.tolist()):
        steps = len(xs) if input_length is None else input_length[n]
        wanted = labels if label_length is None else labels[: label_length[n]]
        paths = itertools.product(range(p.shape[2]), repeat=steps)
        valid = [path for path in paths if [s for s, _ in itertools.groupby(path) if s != blank] == wanted]
        losses.append(-np.log(sum(p[n, range(steps), path].prod() for path in valid)))
    return np.array(losses) if reduce == "no" else np.mean(losses)


def path_scores(cost, xs):
    """For each sequence, the score of every labelling."""
    for n in range(len(xs[0])):
        steps = [x[n] for x in xs if n < len(x)]
        yield {
            path: sum(x[k] for x, k in zip(steps, path)) + sum(cost[move] for move in itertools.pairwise(path))
            for path in itertools.product(range(len(cost)), repeat=len(steps))
        }


def crf(cost, xs, ys, reduce="mean"):
    losses = [
        special.logsumexp(list(scores.values())) - scores[tuple(y[n] for y in ys if n < len(y))]
        for n, scores in enumerate(path_scores(cost, xs))
    ]
    return np.array(losses) if reduce == "no" else np.mean(losses)


def viterbi(cost, xs):
    best = [max(scores.items(), key=lambda item: item[1]) for scores in path_scores(cost, xs)]
    steps = [i32([path[i] for path, _ in best if i < len(path)]) for i in range(len(xs))]
    return np.array([score for _, score in best]), steps


def argmax_crf1d(cost, xs):
    score, path = F.argmax_crf1d(cost, xs)
    assert all(labels.dtype == "int32" for labels in path)
    return score, [chainer.as_variable(labels) for labels in path]


def r2(pred, true, sample_weight=None, multioutput="uniform_average"):
    def mean(a):
        return np.average(a, 0, sample_weight)

    score = 1 - mean((pred - true) ** 2) / mean((true - mean(true)) ** 2)
    return score if multioutput == "raw_values" else score.mean()


LOGITS, LABELS = floats(-2, 2, (4, 3), avoid=(-1, 1)), i32([2, -1, 0, 1])
IMAGES, PIXEL_LABELS = floats(-2, 2, (2, 3, 2, 2)), ints(-1, 3, (2, 2, 2))
WEIGHT = np.array([0.5, 2, 1], "float32")
TARGETS = fixed(np.array([[0.25, 0.25, 0.5], [0, 1, 0], [0.5, 0.5, 0], [0.125, 0.75, 0.125]]))
BINARY = i32([[0, 1, -1], [1, 1, 0]])
TWO = [floats(), floats(-3, 3)]
STEPS = [floats(shape=(3, 3))] * 4
CHAIN = [floats(shape=(3, 3)), [floats(shape=(n, 3)) for n in (4, 3, 3, 1)]]
CHAIN_LABELS = [ints(0, 3, (n,)) for n in (4, 3, 3, 1)]
SAMPLED = [floats(shape=(4, 3)), i32([2, 4, 0, 1]), floats(shape=(5, 3))]

test_function = function_tests(
    [
        Op("softmax_cross_entropy", cross_entropy, [LOGITS, LABELS], edges=[1e4, -1e4, 0.0]),
        Op("softmax_cross_entropy", cross_entropy, [LOGITS, LABELS], {"reduce": "no"}),
        Op("softmax_cross_entropy", cross_entropy, [LOGITS, abs(LABELS)], {"ignore_label": None, "reduce": "no"}),
        Op(
            "softmax_cross_entropy",
            cross_entropy,
            [LOGITS, LABELS % 256],
            {"ignore_label": 255, "class_weight": WEIGHT},
        ),
        Op("softmax_cross_entropy", cross_entropy, [IMAGES, PIXEL_LABELS], id="cross-entropy-of-pixels"),
        Op("softmax_cross_entropy", cross_entropy, [IMAGES, PIXEL_LABELS], {"normalize": False}),
        Op("softmax_cross_entropy", cross_entropy, [IMAGES, PIXEL_LABELS], {"class_weight": WEIGHT, "reduce": "no"}),
        Op("softmax_cross_entropy", cross_entropy, [floats(shape=(0, 3)), i32([])], id="cross-entropy-of-nothing"),
        Op("softmax_cross_entropy", None, [IMAGES, PIXEL_LABELS], {"label_smoothing": 0.2}),
        Op(
            "softmax_cross_entropy",
            lambda x, t: -(t * special.log_softmax(x, 1)).sum(1).mean(),
            [LOGITS, TARGETS],
            id="soft-targets",
        ),
        Op(
            "softmax_cross_entropy",
            lambda x, t, **_: stats.entropy(t, special.softmax(x, 1), axis=1),
            [LOGITS, TARGETS],
            {"soft_target_loss": "kl-divergence", "reduce": "no"},
        ),
        Op("sigmoid_cross_entropy", sigmoid_cross_entropy, [floats(), BINARY]),
        Op("sigmoid_cross_entropy", sigmoid_cross_entropy, [np.zeros((2, 3)), BINARY], {"normalize": False}),
        Op("sigmoid_cross_entropy", sigmoid_cross_entropy, [floats(), BINARY], {"reduce": "no"}, edges=[1e4, -1e4]),
        Op("sigmoid_cross_entropy", soft_sigmoid_cross_entropy, [floats(), floats(0, 1)], id="soft targets"),
        Op(
            "sigmoid_cross_entropy", sigmoid_cross_entropy, [floats(), fixed(np.array([[0.0, 1, -1]] * 2))], id="floats"
        ),
        Op("hinge", hinge, [LOGITS, abs(LABELS)]),
        Op("hinge", hinge, [LOGITS, abs(LABELS)], {"norm": "L2", "reduce": "no"}),
        Op("black_out", black_out, [*SAMPLED, ints(0, 5, (4, 2))]),
        Op("black_out", black_out, [*SAMPLED, ints(0, 5, (4, 1))], {"reduce": "no"}),
        Op("negative_sampling", negative_sampling, [*SAMPLED, sampler, 3]),
        Op("negative_sampling", negative_sampling, [LOGITS, LABELS, SAMPLED[2], sampler, 2], {"reduce": "no"}),
        Op("absolute_error", lambda a, b: abs(a - b), TWO),
        Op("squared_error", lambda a, b: (a - b) ** 2, TWO),
        Op("squared_difference", lambda a, b: (a - b) ** 2, TWO),
        Op("mean_absolute_error", lambda a, b: abs(a - b).mean(), TWO),
        Op("mean_squared_error", lambda a, b: ((a - b) ** 2).mean(), TWO),
        Op("huber_loss", lambda a, b, delta: special.huber(delta, a - b).sum(1), [*TWO, 1.1]),
        Op("huber_loss", lambda a, b, *_: special.huber(1, a - b), [np.ones(2), np.ones(2), 1, "no"], id="huber-at-0"),
        Op("gaussian_kl_divergence", lambda m, v: (m**2 + np.exp(v) - v - 1).sum() / 2, TWO),
        Op(
            "gaussian_nll",
            lambda x, m, v, reduce: -stats.norm.logpdf(x, m, np.exp(v / 2)).mean(),
            [floats(), floats(shape=(3,)), floats()],
            {"reduce": "mean"},
        ),
        Op("bernoulli_nll", lambda x, y, _: np.logaddexp(0, y) - x * y, [floats(0, 1), floats(-3, 3), "no"]),
        Op("contrastive", contrastive, [LOGITS, LOGITS, i32([0, 1, 0, 0]), 3.0]),
        Op(
            "triplet",
            lambda a, p, n: np.maximum(((a - p) ** 2 - (a - n) ** 2).sum(1) + 0.2, 0).mean(),
            [LOGITS] * 3,
        ),
        Op(
            "cross_covariance",
            lambda y, z, _: np.cov(y.T, z.T, bias=True)[:3, 3:],
            [LOGITS, floats(shape=(4, 2)), "no"],
        ),
        Op("decov", lambda h: (np.triu(np.cov(h.T, bias=True), 1) ** 2).sum(), LOGITS),
        *(
            Op(
                "discriminative_margin_based_clustering_loss",
                clustering,
                [floats(shape=(2, 4, 3, 3)), ints(0, 4, (2, 3, 3)), 0.3, 1.0, 4],
                {"norm": norm},
            )
            for norm in (1, 2)
        ),
        Op("connectionist_temporal_classification", ctc, [STEPS, i32([[1, 2], [1, 1], [2, 1]]), 0]),
        Op(
            "connectionist_temporal_classification",
            ctc,
            [STEPS, i32([[1, 0], [1, -1], [9, 9]]), 2, i32([2, 4, 3]), i32([2, 1, 0])],
            {"reduce": "no"},
        ),
        Op("crf1d", crf, [*CHAIN, CHAIN_LABELS], {"reduce": "no"}),
        Op("crf1d", crf, [CHAIN[0], CHAIN[1][:1], CHAIN_LABELS[:1]]),
        Op(argmax_crf1d, viterbi, CHAIN),
        Op("accuracy", lambda y, t: (y.argmax(1) == t).mean(), [IMAGES, PIXEL_LABELS], order=0),
        Op(
            "accuracy",
            lambda y, t, ignore_label: (y.argmax(1).ravel() == t)[t != ignore_label].mean(),
            [floats(shape=(9, 2, 1)), ints(-1, 2, (9,))],
            {"ignore_label": -1},
            order=0,
        ),
        Op("binary_accuracy", lambda y, t: ((y >= 0) == t)[t != -1].mean(), [floats(), BINARY], order=0),
        Op("r2_score", r2, [LOGITS, LOGITS], order=0),
        Op("r2_score", r2, [LOGITS, LOGITS], {"multioutput": "raw_values", "sample_weight": [1, 2, 0, 3]}, order=0),
    ]
)

on_each_device = pytest.mark.parametrize("device", [chainer.get_device(d) for d in ("@numpy", "native:0")], ids=str)


@on_each_device
def test_classification_summary(device):
    y, t = device.send([np.eye(3, dtype="float32")[[0, 1, 1, 1, 2, 0]], i32([0, 0, 1, 1, -1, 1])])
    precision, recall, score, support = map(host, F.classification_summary(y, t, 3, beta=2.0))
    np.testing.assert_allclose(precision, [1 / 2, 2 / 3, np.nan])
    np.testing.assert_allclose(recall, [1 / 2, 2 / 3, np.nan])
    np.testing.assert_allclose(score, [1 / 2, 2 / 3, np.nan])
    assert support.tolist() == [2, 3, 0]
    t = device.send(i32([0, 0, 1, 1, 0, 0]))
    for function, expected in [(F.precision, [1, 2 / 3]), (F.recall, [1 / 2, 1]), (F.f1_score, [2 / 3, 4 / 5])]:
        values, support = map(host, function(y, t))
        np.testing.assert_allclose(values, expected)
        assert support.tolist() == [4, 2]


@on_each_device
def test_float16_totals_do_not_overflow(device):
    a, t = device.send([np.full((40000, 2), 2, "float16"), np.zeros(40000, "int32")])
    assert host(F.mean_absolute_error(a, -a)) == 4
    assert host(F.mean_squared_error(a, -a)) == 16
    assert host(F.accuracy(a, t)) == host(F.accuracy(a, t, -1)) == 1
    assert host(F.hinge(a, t)) == 3
    assert host(F.sigmoid_cross_entropy(10 * a[:, 0], t)) == 20


@on_each_device
@pytest.mark.parametrize("label", [3, -2, 1000000])
def test_labels_out_of_range_are_refused(device, label):
    x, t = device.send([zeros(2, 3), i32([0, label])])
    square = device.send(zeros(3, 3))
    for call in [
        lambda: F.softmax_cross_entropy(x, t),
        lambda: F.softmax_cross_entropy(x, t, class_weight=WEIGHT),
        lambda: F.hinge(x, t),
        lambda: F.black_out(x, t, square, t[:, None] * 0),
        lambda: F.negative_sampling(x, t, square, sampler, 1),
        lambda: F.crf1d(square, [x], [t]),
        lambda: F.connectionist_temporal_classification([x], t[:, None], 1),
    ]:
        with pytest.raises(ValueError, match=str(label)):
            call()


def test_the_node_has_the_probabilities():
    assert F.softmax_cross_entropy(zeros(1, 2), i32([0])).creator.y.tolist() == [[0.5, 0.5]]
    assert F.softmax_cross_entropy(zeros(1, 2), i32([0]), cache_score=False).creator.y is None


def test_soft_targets_get_no_gradient():
    x, t = chainer.Variable(zeros(1, 2)), chainer.Variable(np.array([[1, 0]], "float32"))
    F.softmax_cross_entropy(x, t).backward()
    assert x.grad.tolist() == [[-0.5, 0.5]]
    assert t.grad is None


def test_ctc_of_labels_that_cannot_fit():
    x = chainer.Variable(zeros(2, 3))
    loss = F.connectionist_temporal_classification([x, x], i32([[1, 2], [1, 1]]), 0, reduce="no")
    F.sum(loss).backward()
    np.testing.assert_allclose(loss.array, [2 * np.log(3), 1e10], 1e-6)
    np.testing.assert_allclose(x.grad, [[2 / 3, -1 / 3, -1 / 3], [0, 0, 0]], atol=1e-6)


def test_black_out_when_a_sample_takes_all_probability():
    loss = F.black_out(np.ones((1, 1), "float32"), i32([0]), np.array([[0], [200]], "float32"), i32([[1]]))
    assert loss.array == 400


def test_contrastive_gradient_of_equal_rows():
    x = chainer.Variable(zeros(2, 3))
    F.contrastive(x, zeros(2, 3), i32([0, 1])).backward()
    assert not x.grad.any()


def test_negative_sampling_returns_its_samples():
    loss, samples = F.negative_sampling(
        zeros(2, 3), i32([1, -1]), zeros(5, 3), lambda shape: np.full(shape, 4, "int32"), 2, return_samples=True
    )
    assert samples.tolist() == loss.creator.samples.tolist() == [[1, 4, 4], [-1, 4, 4]]


X, T = zeros(2, 3), i32([0, 1])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (InvalidType, "signed integers", lambda: F.softmax_cross_entropy(X, zeros(2))),
        (InvalidType, r"\(3,\)", lambda: F.softmax_cross_entropy(X, i32([0, 1, 2]))),
        (InvalidType, "class axis", lambda: F.softmax_cross_entropy(zeros(2, 3, 4), i32([[0], [1]]))),
        (InvalidType, "floats", lambda: F.softmax_cross_entropy(X.astype("int32"), T)),
        (ValueError, "reduce", lambda: F.softmax_cross_entropy(X, T, reduce="sum")),
        (ValueError, "3 classes", lambda: F.softmax_cross_entropy(X, T, class_weight=zeros(4))),
        (ValueError, "Variable", lambda: F.softmax_cross_entropy(X, T, class_weight=chainer.Variable(WEIGHT))),
        (ValueError, "label_smoothing", lambda: F.softmax_cross_entropy(X, T, label_smoothing=2)),
        (InvalidType, "shapes", lambda: F.sigmoid_cross_entropy(zeros(2, 1), T)),
        (NotImplementedError, "L3", lambda: F.hinge(X, T, "L3")),
        (InvalidType, "shapes", lambda: F.mean_squared_error(zeros(2, 1), zeros(2))),
        (InvalidType, "float64", lambda: F.mean_absolute_error(X, X.astype("float64"))),
        (InvalidType, "2 dimensions", lambda: F.huber_loss(zeros(2), zeros(2), 1)),
        (ValueError, "reduce", lambda: F.gaussian_nll(X, X, X, "max")),
        (ValueError, "margin", lambda: F.triplet(X, X, X, 0)),
        (InvalidType, "empty", lambda: F.contrastive(X[:0], X[:0], T[:0])),
        (TypeError, "list", lambda: F.connectionist_temporal_classification(X[None], T[:, None], 2)),
        (ValueError, "input_length", lambda: F.connectionist_temporal_classification([X], T[:, None], 2, T + 1)),
        (InvalidType, "longest", lambda: F.crf1d(zeros(3, 3), [X[:1], X], [T[:1], T])),
        (InvalidType, "class axis", lambda: F.accuracy(X, T[:, None])),
        (ValueError, "negative", lambda: F.precision(X, T - 2)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()
