"""Probabilistic graphical models: networks, sequences, their files and their learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid.pgm.bridge import from_pomegranate as from_pomegranate
    from pellucid.pgm.bridge import to_pomegranate as to_pomegranate
    from pellucid.pgm.case_answers import CaseAnswers as CaseAnswers
    from pellucid.pgm.em import Search as Search
    from pellucid.pgm.formats import read_evidence as read_evidence
    from pellucid.pgm.formats import read_model as read_model
    from pellucid.pgm.formats import read_network as read_network
    from pellucid.pgm.formats import write_model as write_model
    from pellucid.pgm.gaussian import GaussianNetwork as GaussianNetwork
    from pellucid.pgm.gaussian import GaussianVariable as GaussianVariable
    from pellucid.pgm.learning import fit_gaussian as fit_gaussian
    from pellucid.pgm.learning import fit_network as fit_network
    from pellucid.pgm.mixture_fit import fit_classifier as fit_classifier
    from pellucid.pgm.mixture_fit import fit_mixture as fit_mixture
    from pellucid.pgm.mixtures import Mixture as Mixture
    from pellucid.pgm.mixtures import NaiveBayes as NaiveBayes
    from pellucid.pgm.network import Network as Network
    from pellucid.pgm.network import Variable as Variable
    from pellucid.pgm.posterior import Joint as Joint
    from pellucid.pgm.posterior import MostProbable as MostProbable
    from pellucid.pgm.posterior import Posterior as Posterior
    from pellucid.pgm.questions import warm_up as warm_up
    from pellucid.pgm.reasons import Reasons as Reasons
    from pellucid.pgm.sequences.baum_welch import fit_hmm as fit_hmm
    from pellucid.pgm.sequences.baum_welch import refit_hmm as refit_hmm
    from pellucid.pgm.sequences.chains import MarkovChain as MarkovChain
    from pellucid.pgm.sequences.chains import fit_chain as fit_chain
    from pellucid.pgm.sequences.hmm import HiddenMarkovModel as HiddenMarkovModel
    from pellucid.pgm.sequences.state_space import StateSpaceModel as StateSpaceModel
    from pellucid.pgm.sequences.state_space_fit import fit_state_space as fit_state_space
    from pellucid.pgm.tables import read_table as read_table

# Imported on first use, so that reading a file does not wait for numba or scipy.
_HOMES = {
    "GaussianNetwork": "gaussian",
    "GaussianVariable": "gaussian",
    "fit_network": "learning",
    "fit_gaussian": "learning",
    "read_table": "tables",
    "read_evidence": "formats",
    "Posterior": "posterior",
    "Joint": "posterior",
    "MostProbable": "posterior",
    "Reasons": "reasons",
    "CaseAnswers": "case_answers",
    "warm_up": "questions",
    "read_model": "formats",
    "read_network": "formats",
    "write_model": "formats",
    "Network": "network",
    "Variable": "network",
    "Mixture": "mixtures",
    "NaiveBayes": "mixtures",
    "fit_classifier": "mixture_fit",
    "fit_mixture": "mixture_fit",
    "Search": "em",
    "MarkovChain": "sequences.chains",
    "fit_chain": "sequences.chains",
    "HiddenMarkovModel": "sequences.hmm",
    "fit_hmm": "sequences.baum_welch",
    "refit_hmm": "sequences.baum_welch",
    "StateSpaceModel": "sequences.state_space",
    "fit_state_space": "sequences.state_space_fit",
    "from_pomegranate": "bridge",
    "to_pomegranate": "bridge",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
