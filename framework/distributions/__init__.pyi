# Written by tools/stubs.py.
from typing import Any
from chainer.distributions.bounded import Beta as Beta, Dirichlet as Dirichlet, Uniform as Uniform
from chainer.distributions.discrete import (
    Bernoulli as Bernoulli, Categorical as Categorical, Geometric as Geometric, OneHotCategorical as OneHotCategorical,
    Poisson as Poisson
)
from chainer.distributions.gaussian import (
    LogNormal as LogNormal, MultivariateNormal as MultivariateNormal, Normal as Normal
)
from chainer.distributions.independent import Independent as Independent
from chainer.distributions.location_scale import Cauchy as Cauchy, Gumbel as Gumbel, Laplace as Laplace
from chainer.distributions.positive import (
    Chisquare as Chisquare, Exponential as Exponential, Gamma as Gamma, Pareto as Pareto
)
from . import (
    bounded as bounded, discrete as discrete, gaussian as gaussian, independent as independent,
    location_scale as location_scale, positive as positive, utils as utils
)
bernoulli: Any
beta: Any
categorical: Any
cauchy: Any
chisquare: Any
dirichlet: Any
exponential: Any
gamma: Any
geometric: Any
gumbel: Any
laplace: Any
log_normal: Any
multivariate_normal: Any
normal: Any
one_hot_categorical: Any
pareto: Any
poisson: Any
uniform: Any
