"""A base class that tests a distribution against its counterpart in ``scipy.stats``."""

import unittest
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from chainer._support.allclose import assert_allclose
from chainer.backends import cuda
from chainer.testing import attr
from chainer.variable import Variable

_TARGETS = (
    "batch_shape", "cdf", "entropy", "event_shape", "icdf", "log_cdf", "log_prob", "log_survival", "mean", "prob",
    "sample", "stddev", "support", "survival", "variance",
)  # fmt: skip
_DRAWS = 100_000


class distribution_unittest(unittest.TestCase):
    """Has a CPU test and a GPU test for each name in ``test_targets``.

    A subclass has ``shape`` (of the batch), ``sample_shape`` and ``is_variable``, usually from ``parameterize``. Its
    ``setUp_configure`` sets ``dist``, ``params``, ``scipy_dist`` and ``scipy_params``, and may change ``test_targets``,
    ``support``, ``event_shape``, ``continuous`` and ``options`` (more arguments for ``dist``). ``scipy_onebyone`` is
    for a SciPy distribution that takes no batch of parameters. ``methodName`` is the test to run, as for any TestCase.
    """

    scipy_onebyone = False

    shape: tuple[int, ...]
    sample_shape: tuple[int, ...]
    is_variable: bool
    dist: Any
    params: dict[str, Any]
    scipy_dist: Any
    scipy_params: dict[str, Any]

    def setUp_configure(self) -> None:
        """Describes the distribution under test."""
        raise NotImplementedError(f"{type(self).__name__} must define setUp_configure")

    def sample_for_test(self) -> numpy.ndarray:
        """Returns points of the support, of shape ``sample_shape + shape + event_shape``."""
        raise NotImplementedError(f"{type(self).__name__} must define sample_for_test")

    def setUp(self) -> None:
        self.support = "real"
        self.event_shape: tuple[int, ...] = getattr(self, "event_shape", ())
        self.continuous = True
        self.test_targets = set(_TARGETS)
        self.options: dict[str, Any] = {}
        self.setUp_configure()
        if unknown := set(self.test_targets) - set(_TARGETS):
            raise ValueError(f"unknown test targets: {sorted(unknown)}")
        if self.is_variable:
            self.params = {name: Variable(value) for name, value in self.params.items()}

    def scipy_onebyone_params_iter(self) -> Iterator[dict[str, Any]]:
        """SciPy's parameters for each member of the batch."""
        for index in numpy.ndindex(self.shape):
            yield {name: value[index] for name, value in self.scipy_params.items()}

    @property
    def cpu_dist(self) -> Any:
        """The distribution with its parameters as given."""
        return self.dist(**self.params, **self.options)

    @property
    def gpu_dist(self) -> Any:
        """The distribution with its parameters on the GPU."""
        params = {
            name: Variable(cuda.to_gpu(value.array)) if self.is_variable else cuda.to_gpu(value)
            for name, value in self.params.items()
        }
        return self.dist(**params, **self.options)

    def _dist(self, is_gpu: bool) -> Any:
        return self.gpu_dist if is_gpu else self.cpu_dist

    def _gather(self, results: list[Any], outer: tuple[int, ...], inner: tuple[int, ...]) -> numpy.ndarray:
        """Joins a result for each member of the batch into ``outer + shape + inner``."""
        stacked = numpy.stack([numpy.reshape(result, outer + inner) for result in results], len(outer))
        return stacked.reshape(outer + self.shape + inner)

    def _check_statistic(self, is_gpu: bool, name: str, scipy_name: str) -> None:
        actual, method = getattr(self._dist(is_gpu), name), getattr(self.scipy_dist, scipy_name)
        if self.scipy_onebyone:
            results = [method(**params) for params in self.scipy_onebyone_params_iter()]
            expected = self._gather(results, (), () if name == "entropy" else self.cpu_dist.event_shape)
        else:
            expected = method(**self.scipy_params)
        assert_allclose(actual.array, expected)

    def _check_at(self, is_gpu: bool, name: str, scipy_name: str, points: Any = None) -> None:
        points = self.sample_for_test() if points is None else points
        actual = getattr(self._dist(is_gpu), name)(cuda.to_gpu(points) if is_gpu else points)
        method = getattr(self.scipy_dist, scipy_name)
        if self.scipy_onebyone:
            samples = (slice(None),) * len(self.sample_shape)
            members = zip(numpy.ndindex(self.shape), self.scipy_onebyone_params_iter())
            results = [method(points[samples + index], **params) for index, params in members]
            expected = self._gather(results, self.sample_shape, ())
        else:
            expected = method(points, **self.scipy_params)
        assert_allclose(actual.array, expected)

    def check_batch_shape(self, is_gpu: bool) -> None:
        """Compares ``batch_shape`` with this case's ``shape``."""
        self.assertEqual(self._dist(is_gpu).batch_shape, self.shape)

    def check_event_shape(self, is_gpu: bool) -> None:
        """Compares ``event_shape`` with this case's."""
        self.assertEqual(self._dist(is_gpu).event_shape, self.event_shape)

    def check_support(self, is_gpu: bool) -> None:
        """Compares ``support`` with this case's."""
        self.assertEqual(self._dist(is_gpu).support, self.support)

    def check_entropy(self, is_gpu: bool) -> None:
        """Compares the entropy with SciPy's."""
        self._check_statistic(is_gpu, "entropy", "entropy")

    def check_mean(self, is_gpu: bool) -> None:
        """Compares the mean with SciPy's."""
        self._check_statistic(is_gpu, "mean", "mean")

    def check_stddev(self, is_gpu: bool) -> None:
        """Compares the standard deviation with SciPy's."""
        self._check_statistic(is_gpu, "stddev", "std")

    def check_variance(self, is_gpu: bool) -> None:
        """Compares the variance with SciPy's."""
        self._check_statistic(is_gpu, "variance", "var")

    def check_cdf(self, is_gpu: bool) -> None:
        """Compares the CDF with SciPy's."""
        self._check_at(is_gpu, "cdf", "cdf")

    def check_log_cdf(self, is_gpu: bool) -> None:
        """Compares the CDF's logarithm with SciPy's."""
        self._check_at(is_gpu, "log_cdf", "logcdf")

    def check_survival(self, is_gpu: bool) -> None:
        """Compares the survival function with SciPy's."""
        self._check_at(is_gpu, "survival_function", "sf")

    def check_log_survival(self, is_gpu: bool) -> None:
        """Compares the survival function's logarithm with SciPy's."""
        self._check_at(is_gpu, "log_survival_function", "logsf")

    def check_prob(self, is_gpu: bool) -> None:
        """Compares the density or mass with SciPy's."""
        self._check_at(is_gpu, "prob", "pdf" if self.continuous else "pmf")

    def check_log_prob(self, is_gpu: bool) -> None:
        """Compares the log density or mass with SciPy's."""
        self._check_at(is_gpu, "log_prob", "logpdf" if self.continuous else "logpmf")

    def check_icdf(self, is_gpu: bool) -> None:
        """Compares the inverse CDF with SciPy's."""
        levels = numpy.random.uniform(1e-5, 1 - 1e-5, self.sample_shape + self.shape).astype(numpy.float32)
        self._check_at(is_gpu, "icdf", "ppf", levels)

    def check_sample(self, is_gpu: bool) -> None:
        """Compares the statistics of many draws with SciPy's."""
        outer = (_DRAWS, *self.sample_shape)
        actual = cuda.to_cpu(self._dist(is_gpu).sample(sample_shape=outer).array)
        if self.scipy_onebyone:
            results = [self.scipy_dist.rvs(size=outer, **params) for params in self.scipy_onebyone_params_iter()]
            expected = self._gather(results, outer, self.cpu_dist.event_shape)
        else:
            expected = self.scipy_dist.rvs(size=outer + self.shape, **self.scipy_params)
        for statistic in (numpy.mean, numpy.std):
            ours, theirs = (statistic(draws, axis=0, dtype=numpy.float64) for draws in (actual, expected))
            assert_allclose(ours, theirs, atol=3e-2, rtol=3e-2)


def _test_of(target: str, is_gpu: bool) -> Callable[[distribution_unittest], None]:
    def test(self: distribution_unittest) -> None:
        if target not in self.test_targets:
            self.skipTest(f"{target!r} is not in test_targets")
        getattr(self, f"check_{target}")(is_gpu)

    return test


for _target in _TARGETS:
    setattr(distribution_unittest, f"test_{_target}_cpu", _test_of(_target, False))
    setattr(distribution_unittest, f"test_{_target}_gpu", attr.gpu(_test_of(_target, True)))
