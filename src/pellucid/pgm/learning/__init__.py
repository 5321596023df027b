"""Learning discrete and linear-Gaussian networks from a table."""

from pellucid.pgm.learning.discrete import fit_network
from pellucid.pgm.learning.gaussian import fit_gaussian

__all__ = ["fit_gaussian", "fit_network"]
