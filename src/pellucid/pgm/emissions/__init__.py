"""What a class, cluster or hidden state emits: one distribution family a column."""

from pellucid.pgm.emissions.bounded import Exponential, Gamma, Uniform
from pellucid.pgm.emissions.discrete import Categorical, Poisson
from pellucid.pgm.emissions.multivariate import MultivariateNormal
from pellucid.pgm.emissions.normal import HalfNormal, LogNormal, Normal, StudentT

__all__ = [
    "Categorical",
    "Exponential",
    "Gamma",
    "HalfNormal",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "StudentT",
    "Uniform",
]
