"""What a question about discrete variables takes and gives, in the library and the client."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from pellucid.notebook import Probability, html_table

EXACT, LIKELIHOOD_WEIGHTING, LOOPY = METHODS = ("exact", "likelihood-weighting", "loopy")
DEFAULT_SAMPLES = 100_000

States = Mapping[str, str]
Exclusions = Mapping[str, str | Iterable[str]]
Likelihoods = Mapping[str, Mapping[str, float] | Sequence[float]]
Targets = str | Iterable[str] | None


class Findings(TypedDict, total=False):
    """What every question takes besides `given`, the observed states."""

    excluded: Exclusions | None  # States that are ruled out.
    likelihoods: Likelihoods | None  # P(what was seen | state) for each state, up to a factor.
    do: States | None  # Interventions.
    assume_causal: bool  # Allows `do` on a learned structure.


@dataclass(slots=True, repr=False, eq=False)
class Posterior(Mapping[str, dict[str, float]]):
    """`posterior[variable][state]` is P(variable = state | evidence).

    `log_evidence` is the natural log of P(evidence), or None where the method gives none.
    `standard_errors` and `effective_samples` come with likelihood weighting. `notes` holds any
    warnings, such as that an approximation did not converge.
    """

    marginals: Mapping[str, dict[str, float]]
    log_evidence: float | None
    method: str = EXACT
    standard_errors: Mapping[str, dict[str, float]] | None = None
    effective_samples: float | None = None
    notes: Sequence[str] = ()

    @property
    def approximate(self) -> bool:
        return self.method != EXACT

    def __getitem__(self, variable: str) -> dict[str, float]:
        return self.marginals[variable]

    def __iter__(self) -> Iterator[str]:
        return iter(self.marginals)

    def __len__(self) -> int:
        return len(self.marginals)

    def __repr__(self) -> str:
        return f"Posterior({dict(self)}, log_evidence={self.log_evidence}, method={self.method!r})"

    def _repr_html_(self) -> str:
        rows = (
            ("" if place else variable, state, Probability(probability))
            for variable, states in self.items()
            for place, (state, probability) in enumerate(states.items())
        )
        caption = self.method + (" (approximate)" if self.approximate else "")
        return html_table(("variable", "state", "probability"), rows, caption)


@dataclass(frozen=True)
class Joint:
    """`joint["yes", "no"]` is the posterior of `variables` being in those states together."""

    variables: tuple[str, ...]
    probabilities: dict[tuple[str, ...], float]
    log_evidence: float
    method: str = EXACT

    def __getitem__(self, states: str | tuple[str, ...]) -> float:
        return self.probabilities[(states,) if isinstance(states, str) else states]


@dataclass(frozen=True)
class MostProbable:
    """The likeliest combination of states, and the natural log of its posterior."""

    states: dict[str, str]
    log_probability: float
    log_evidence: float
    method: str = EXACT

    @property
    def probability(self) -> float:
        return math.exp(self.log_probability)


@dataclass(frozen=True)
class Cost:
    """What an exact answer takes. Time grows with `entries`, the size of all its tables."""

    entries: float
    memory_bytes: float
