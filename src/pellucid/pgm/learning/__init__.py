"""Learning discrete and linear-Gaussian networks from a table."""

from pellucid.pgm.learning.discrete import fit_network
from pellucid.pgm.learning.gaussian import fit_gaussian
from pellucid.pgm.learning.structure import Learned

__all__ = ["Learned", "fit_gaussian", "fit_network"]
