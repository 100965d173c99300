"""Probability distributions, grouped by the values they take."""

from chainer._compat import old_paths
from chainer.distributions import utils
from chainer.distributions.bounded import Beta, Dirichlet, Uniform
from chainer.distributions.discrete import Bernoulli, Categorical, Geometric, OneHotCategorical, Poisson
from chainer.distributions.gaussian import LogNormal, MultivariateNormal, Normal
from chainer.distributions.independent import Independent
from chainer.distributions.location_scale import Cauchy, Gumbel, Laplace
from chainer.distributions.positive import Chisquare, Exponential, Gamma, Pareto

old_paths.serve(globals())
