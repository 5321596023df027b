"""The answer to "why?". The library and the client return the same one."""

from dataclasses import dataclass

from pellucid.pgm.posterior import EXACT

DEFAULT_TOP = 10


@dataclass(frozen=True)
class Impact:
    """How one finding bears on the target."""

    variable: str
    finding: str
    shift: float  # Total variation distance between the target's posterior with it and without.
    without: float  # P(state | the other findings).
    alone: float  # P(state | this finding).
    conflict: float  # log P(finding) - log P(finding | the others): positive if they dispute it.


@dataclass(frozen=True)
class Conflict:
    """Two findings, each of which makes the other `ratio` times less likely."""

    first: str
    second: str
    ratio: float


@dataclass(frozen=True)
class ExplainingAway:
    """`effect` raised the state from `before` to `raised`; `finding` points to another cause."""

    cause: str
    finding: str
    effect: str
    before: float
    raised: float


@dataclass(frozen=True)
class NextFinding:
    """What observing a variable is expected to say about the target."""

    variable: str
    bits: float  # Their mutual information given the evidence.
    share: float  # Of the target's remaining entropy.


@dataclass(frozen=True)
class Sensitivity:
    """How P(state) changes with a table entry, the rest of its row keeping their proportions."""

    variable: str
    state: str
    given: dict[str, str]
    value: float
    slope: float


@dataclass(frozen=True)
class Reasons:
    """Why the findings took P(`target` = `state`) from `prior` to `probability`.

    `conflict` is the log of the product of the findings' own probabilities over P(evidence). It
    is positive where they are less likely together than if they were unrelated.
    """

    target: str
    state: str
    prior: float
    probability: float
    log_evidence: float
    impacts: list[Impact]
    conflict: float
    conflicts: list[Conflict]
    explaining_away: list[ExplainingAway]
    observe_next: list[NextFinding]
    sensitivities: list[Sensitivity]
    method: str = EXACT
