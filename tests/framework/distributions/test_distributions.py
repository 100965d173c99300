"""Every distribution against scipy.stats, and every divergence against its defining integral or sum."""

import dataclasses
import unittest
from collections.abc import Callable

import numpy
import pytest
from arrays import host
from scipy import special, stats

import chainer
import chainer.distributions as D
from chainer import gradient_check, testing

BATCH = (2, 3)


def real(*event):
    return lambda: numpy.random.uniform(-1, 1, BATCH + event)


def between(low, high, *event):
    return lambda: numpy.random.uniform(low, high, BATCH + event)


def simplex():
    return numpy.random.dirichlet([4, 4, 4], BATCH)


def factor():
    return numpy.tril(real(3, 3)()) / 2 + numpy.eye(3)


def labels(p):
    return stats.rv_discrete(values=(range(3), p))


@dataclasses.dataclass
class Case:
    cls: type
    draws: dict[str, Callable]
    scipy: Callable
    defines: str

    def params(self):
        return {name: draw() for name, draw in self.draws.items()}

    def members(self, params):
        """Each index of the batch, and SciPy's distribution there."""
        return [(i, self.scipy(*(value[i] for value in params.values()))) for i in numpy.ndindex(BATCH)]


MOMENTS = "mean variance stddev entropy "
TAILS = "cdf log_cdf survival_function log_survival_function icdf "
positive, unit = between(1, 2), between(0.2, 0.8)
CASES = [
    Case(D.Bernoulli, {"p": unit}, stats.bernoulli, MOMENTS),
    Case(D.Bernoulli, {"logit": real()}, lambda logit: stats.bernoulli(special.expit(logit)), MOMENTS),
    Case(D.Beta, {"a": positive, "b": positive}, stats.beta, MOMENTS),
    Case(D.Categorical, {"p": simplex}, labels, "entropy"),
    Case(D.Categorical, {"logit": real(3)}, lambda logit: labels(special.softmax(logit)), "entropy"),
    Case(D.Cauchy, {"loc": real(), "scale": positive}, stats.cauchy, TAILS + "entropy"),
    Case(D.Chisquare, {"k": between(1, 5)}, stats.chi2, MOMENTS),
    Case(D.Dirichlet, {"alpha": between(1, 4, 3)}, stats.dirichlet, "mean variance entropy"),
    Case(D.Exponential, {"lam": positive}, lambda lam: stats.expon(0, 1 / lam), MOMENTS + TAILS),
    Case(D.Gamma, {"k": positive, "theta": positive}, lambda k, theta: stats.gamma(k, 0, theta), MOMENTS),
    Case(D.Geometric, {"p": unit}, stats.geom, MOMENTS),
    Case(D.Gumbel, {"loc": real(), "scale": positive}, stats.gumbel_r, MOMENTS),
    Case(D.Laplace, {"loc": real(), "scale": positive}, stats.laplace, MOMENTS + TAILS),
    Case(D.LogNormal, {"mu": real(), "sigma": unit}, lambda mu, s: stats.lognorm(s, 0, numpy.exp(mu)), MOMENTS),
    Case(
        D.MultivariateNormal,
        {"loc": real(3), "scale_tril": factor},
        lambda m, t: stats.multivariate_normal(m, t @ t.T),
        "mean covariance entropy",
    ),
    Case(D.Normal, {"loc": real(), "scale": positive}, stats.norm, MOMENTS + TAILS),
    Case(D.Normal, {"loc": real(), "log_scale": real()}, lambda m, s: stats.norm(m, numpy.exp(s)), MOMENTS + TAILS),
    Case(D.OneHotCategorical, {"p": simplex}, lambda p: stats.multinomial(1, p), "mean entropy"),
    Case(D.Pareto, {"scale": positive, "alpha": between(5, 7)}, lambda s, a: stats.pareto(a, 0, s), MOMENTS),
    Case(D.Poisson, {"lam": between(1, 5)}, stats.poisson, "mean variance stddev"),
    Case(D.Uniform, {"low": real(), "high": between(2, 3)}, lambda a, b: stats.uniform(a, b - a), MOMENTS + TAILS),
    Case(D.Uniform, {"loc": real(), "scale": positive}, stats.uniform, MOMENTS + TAILS),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join([case.cls.__name__, *case.draws]))
each_device = pytest.mark.parametrize("device", ["@numpy", "native:0"])
STATISTICS = {"mean": "mean", "variance": "var", "stddev": "std", "entropy": "entropy", "covariance": "cov"}
METHODS = {
    "cdf": "cdf",
    "log_cdf": "logcdf",
    "survival_function": "sf",
    "log_survival_function": "logsf",
    "icdf": "ppf",
}


def make(case, params, device="@numpy", dtype="d"):
    return case.cls(**{name: chainer.get_device(device).send(v.astype(dtype)) for name, v in params.items()})


def log_density(reference, x):
    if hasattr(reference, "logpmf") and not isinstance(getattr(reference, "dist", None), stats.rv_continuous):
        return reference.logpmf(x)
    return reference.logpdf(x.T if hasattr(reference, "alpha") else x)


@each_case
@pytest.mark.parametrize(("device", "dtype", "tolerance"), [("@numpy", "d", 1e-7), ("native:0", "f", 1e-4)])
def test_against_scipy(case, device, dtype, tolerance):
    params = case.params()
    dist, members = make(case, params, device, dtype), case.members(params)
    assert dist.batch_shape == BATCH
    assert dist.xp is chainer.get_device(device).xp
    points = host(make(case, params).sample(4))
    assert points.shape == (4, *BATCH, *dist.event_shape)
    levels = numpy.random.uniform(0.05, 0.95, points.shape)

    for name in [*case.defines.split(), "log_prob", "prob"]:
        x = levels if name == "icdf" else points
        result = getattr(dist, name) if name in STATISTICS else getattr(dist, name)(chainer.get_device(device).send(x))
        assert result.dtype == dtype, name
        for i, reference in members:
            at = (slice(None), *i)
            if name in STATISTICS:
                at, expected = i, getattr(reference, STATISTICS[name])
                expected = expected() if callable(expected) else expected
            elif name in METHODS:
                expected = getattr(reference, METHODS[name])(x[at])
            else:
                expected = log_density(reference, x[at])
                expected = numpy.exp(expected) if name == "prob" else expected
            numpy.testing.assert_allclose(host(result)[at], expected, tolerance, tolerance, err_msg=name)


@each_case
def test_samples_follow_the_distribution(case):
    params = case.params()
    ours = host(make(case, params).sample((50, 40))).reshape(2000, *BATCH, -1)
    for i, reference in case.members(params):
        theirs = reference.rvs(size=2000).reshape(2000, -1)
        weights = numpy.array([1, -2, 4])[: theirs.shape[1]]
        assert stats.ks_2samp(ours[:, *i] @ weights, theirs @ weights, method="asymp").pvalue > 1e-4


@each_case
@each_device
def test_gradients(case, device):
    params, send = case.params(), chainer.get_device(device).send
    x = make(case, params, device).sample(2).array

    def log_prob(*values):
        return case.cls(**dict(zip(params, values))).log_prob(x)

    def sample(*values):
        numpy.random.seed(1)
        return case.cls(**dict(zip(params, values))).sample(2)

    values = send(list(params.values()))
    gy, ggs = send(numpy.random.randn(2, *BATCH)), send([numpy.random.randn(*v.shape) for v in values])
    gradient_check.check_backward(log_prob, values, gy, eps=1e-6)
    gradient_check.check_double_backward(log_prob, values, gy, ggs, eps=1e-6)
    if case.cls.__name__ in "Cauchy Exponential Gumbel Laplace LogNormal MultivariateNormal Pareto Uniform":
        gradient_check.check_backward(sample, values, send(numpy.random.randn(*x.shape)), eps=1e-6)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.cls not in (D.Cauchy, D.Chisquare)], ids=lambda c: c.cls.__name__
)
@each_device
def test_divergence_is_the_mean_log_ratio(case, device):
    first, second = case.params(), case.params()
    p, q = make(case, first, device), make(case, second, device)
    divergence, x = host(chainer.kl_divergence(p, q)), host(p.sample(20000))
    assert divergence.shape == BATCH
    numpy.testing.assert_allclose(host(chainer.kl_divergence(p, p)), 0, atol=1e-12)
    for (i, ours), (_, theirs) in zip(case.members(first), case.members(second)):
        ratios = log_density(ours, x[:, *i]) - log_density(theirs, x[:, *i])
        if case.cls in (D.Uniform, D.Pareto):
            (low, high), (outer_low, outer_high) = ours.support(), theirs.support()
            if low < outer_low or high > outer_high:
                assert divergence[i] == numpy.inf
                continue
        assert divergence[i] == pytest.approx(ratios.mean(), abs=5 * stats.sem(ratios) + 1e-12)


def test_cross_entropy_and_registration():
    class Mine(D.Normal): ...

    one = numpy.ones(1)
    assert chainer.cross_entropy(D.Normal(one, one), D.Normal(0 * one, one)).item() == pytest.approx(1.9189385)
    with pytest.raises(KeyError, match="Mine and Normal"):
        chainer.kl_divergence(Mine(one, one), D.Normal(one, one))
    chainer.register_kl(Mine, D.Normal)(lambda p, q: "mine")
    assert chainer.kl_divergence(Mine(one, one), D.Normal(one, one)) == "mine"


@pytest.mark.parametrize(
    ("cls", "params", "x", "expected"),
    [
        (D.Bernoulli, {"p": [0, 0, 1, 1]}, [0, 1, 0, 1], [0, -numpy.inf, -numpy.inf, 0]),
        (D.Bernoulli, {"logit": [-800, 800]}, [1, 1], [-800, 0]),
        (D.Beta, {"a": [1, 2], "b": [1, 2]}, [0, 1.5], [0, -numpy.inf]),
        (D.Categorical, {"p": [1, 0]}, [0, 1, -1, 2], [0, -numpy.inf, -numpy.inf, -numpy.inf]),
        (D.Gamma, {"k": [1, 2], "theta": 1}, [0, -1], [0, -numpy.inf]),
        (D.Geometric, {"p": [1, 0.5]}, [1, 0], [0, -numpy.inf]),
        (D.LogNormal, {"mu": 0, "sigma": 1}, [0, -1], [-numpy.inf, -numpy.inf]),
        (D.OneHotCategorical, {"p": [1, 0]}, [[1, 0], [0, 1]], [0, -numpy.inf]),
        (D.Pareto, {"scale": 1, "alpha": 1}, [1, -1], [0, -numpy.inf]),
        (D.Poisson, {"lam": [0, 2]}, [0, -1], [0, -numpy.inf]),
    ],
)
def test_edges_of_the_support_give_no_nan(cls, params, x, expected):
    variables = {name: chainer.Variable(numpy.array(value, float)) for name, value in params.items()}
    result = cls(**variables).log_prob(numpy.array(x))
    assert result.array.tolist() == expected
    result.grad = numpy.ones(result.shape)
    result.backward()
    assert all(numpy.isfinite(variable.grad).all() for variable in variables.values())


def test_undefined_moments():
    one = numpy.ones(1)
    with pytest.warns(RuntimeWarning, match="undefined"):
        assert numpy.isnan(D.Cauchy(one, one).mean.item())
    heavy = D.Pareto(one, numpy.array([1, 2.0]))
    assert (heavy.mean.array.tolist(), heavy.variance.array.tolist()) == ([numpy.inf, 2], [numpy.inf] * 2)


def test_binary_check():
    dist, x = D.Bernoulli(numpy.array(0.5), binary_check=True), numpy.array([1, 0.5])
    assert (dist.prob(x).array.tolist(), dist.log_prob(x).array[1]) == ([0.5, 0], -numpy.inf)


def test_parameters_broadcast_and_follow_updates():
    log_scale = chainer.Parameter(numpy.zeros(3, "f"))
    dist = D.Normal(numpy.zeros(1, "f"), log_scale=log_scale)
    assert (dist.batch_shape, dist.mean.shape, dist.stddev.array[0]) == ((3,), (3,), 1)
    assert len(set(dist.sample().array)) == 3
    log_scale.array += 1
    assert dist.stddev.array[0] == pytest.approx(numpy.e)


@pytest.mark.parametrize(
    "build",
    [
        lambda a: D.Normal(a),
        lambda a: D.Bernoulli(a, a),
        lambda a: D.Uniform(low=a, scale=a),
        lambda a: D.MultivariateNormal(a, scale_tril=a),
        lambda a: D.Independent(D.Poisson(a), 2),
        lambda a: D.Categorical(a).sample(),
    ],
)
def test_bad_parameters(build):
    with pytest.raises(ValueError, match=r"give either|does not fit|cannot"):
        build(numpy.ones(2))


@each_device
def test_independent_parts(device):
    send = chainer.get_device(device).send
    loc, tril = real(3)(), factor()
    parts = D.MultivariateNormal(send(loc), scale_tril=send(tril))
    joint = D.Independent(parts)
    assert (joint.batch_shape, joint.event_shape) == ((2,), (3, 3))
    x = joint.sample(4)
    for i in range(2):
        reference = stats.multivariate_normal(loc[i].ravel(), host(joint.covariance)[i])
        numpy.testing.assert_allclose(host(joint.log_prob(x))[:, i], reference.logpdf(host(x)[:, i].reshape(4, 9)))
        assert host(joint.entropy)[i] == pytest.approx(reference.entropy())
    other = D.MultivariateNormal(send(real(3)()), scale_tril=send(factor()))
    total = host(chainer.kl_divergence(parts, other)).sum(axis=1)
    numpy.testing.assert_allclose(host(chainer.kl_divergence(joint, D.Independent(other))), total)


@pytest.mark.parametrize("onebyone", [False, True])
@pytest.mark.parametrize("shift", [0, 1])
def test_distribution_unittest_tells_right_from_wrong(onebyone, shift):
    class Normal(testing.distribution_unittest):
        shape, sample_shape, is_variable, scipy_onebyone = (2,), (1,), True, onebyone
        dist, scipy_dist = D.Normal, stats.norm

        def setUp_configure(self):
            self.params = {"loc": numpy.array([0, 1], "f"), "scale": numpy.array([1, 2], "f")}
            self.scipy_params = {name: value + shift for name, value in self.params.items()}

        def sample_for_test(self):
            return numpy.array([[0.3, 0.7]], "f")

    result = unittest.TestResult()
    unittest.TestSuite(Normal(name) for name in dir(Normal) if name.endswith("_cpu")).run(result)
    assert (result.testsRun, result.errors, len(result.failures)) == (15, [], 12 * shift)
