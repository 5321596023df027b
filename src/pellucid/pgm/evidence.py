"""What a query is told, checked and turned from names into positions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pellucid.errors import ImpossibleEvidenceError, InvalidInputError
from pellucid.pgm.network import Network, Variable, require_causal
from pellucid.pgm.parameters import Floats
from pellucid.pgm.posterior import Exclusions, Likelihoods, States, Targets


@dataclass(slots=True)
class Evidence:
    """Findings and interventions by position. A variable is in one of the three at most."""

    observed: dict[int, int] = field(default_factory=dict)
    weighted: dict[int, Floats] = field(default_factory=dict)  # Each peaks at 1.
    forced: dict[int, int] = field(default_factory=dict)
    log_scale: float = 0.0  # What the weights were divided by.

    @property
    def findings(self) -> list[int]:
        return [*self.observed, *self.weighted]

    def only(self, variables: Iterable[int]) -> "Evidence":
        """The same interventions, with the findings on `variables` alone."""
        kept = set(variables)
        return Evidence(
            {variable: state for variable, state in self.observed.items() if variable in kept},
            {variable: weights for variable, weights in self.weighted.items() if variable in kept},
            self.forced,
        )

    def observing(self, variable: int, state: int) -> "Evidence":
        weighted = {other: weights for other, weights in self.weighted.items() if other != variable}
        return replace(self, observed={**self.observed, variable: state}, weighted=weighted)


def resolve_evidence(
    network: Network,
    given: States | None = None,
    excluded: Exclusions | None = None,
    do: States | None = None,
    likelihoods: Likelihoods | None = None,
    assume_causal: bool = False,
) -> Evidence:
    """Findings of several kinds on one variable multiply."""
    evidence = Evidence(_positions(network, given or {}))
    if excluded or likelihoods:
        _add_weights(network, evidence, excluded or {}, likelihoods or {})
    if do:
        require_causal(network.learned_structure, assume_causal)
        evidence.forced = _positions(network, do)
        for variable in evidence.forced.keys() & evidence.findings:
            raise InvalidInputError(
                f"{network.names[variable]!r} is both set by an intervention and observed. "
                "Keep one of the two."
            )
    return evidence


def resolve_targets(network: Network, targets: Targets) -> list[int] | None:
    """Positions in the order asked for, each once. None stands for every variable."""
    if targets is None:
        return None
    names = [targets] if isinstance(targets, str) else targets
    return list(dict.fromkeys(map(network.index, names)))


def describe_finding(network: Network, evidence: Evidence, position: int) -> str:
    """A finding as a person would write it."""
    variable = network.variables[position]
    if position in evidence.observed:
        return f"{variable.name}={variable.states[evidence.observed[position]]}"
    weights = dict(zip(variable.states, evidence.weighted[position].tolist(), strict=True))
    if set(weights.values()) == {0, 1}:
        return f"{variable.name} not {' or '.join(s for s in weights if not weights[s])}"
    return f"{variable.name}={','.join(f'{s}:{weight:.3g}' for s, weight in weights.items())}"


def _positions(network: Network, states: States) -> dict[int, int]:
    positions: dict[int, int] = {}
    for name in states:
        variable = network.variable_names.index(name)
        state = network.variables[variable].state_names.index(states[name])
        if positions.setdefault(variable, state) != state:
            raise InvalidInputError(
                f"{network.names[variable]!r} is given two different states. Keep one."
            )
    return positions


def _add_weights(
    network: Network, evidence: Evidence, excluded: Exclusions, likelihoods: Likelihoods
) -> None:
    factors = [(name, _likelihood(network[name], given)) for name, given in likelihoods.items()]
    for name, states in excluded.items():
        variable = network[name]
        labels = (
            states if isinstance(states, Iterable) and not isinstance(states, str) else [states]
        )
        allowed = np.ones(len(variable.states))
        allowed[[variable.state_names.index(label) for label in labels]] = 0
        factors.append((name, allowed))
    for name, factor in factors:
        position = network.index(name)
        weights = factor * evidence.weighted.get(position, 1.0)
        peak = (
            weights[evidence.observed[position]] if position in evidence.observed else max(weights)
        )
        if peak == 0:
            raise ImpossibleEvidenceError(
                f"The findings on {network.names[position]!r} rule out every one of its states. "
                "Remove or correct one of them."
            )
        evidence.log_scale += math.log(peak)
        if position not in evidence.observed:
            evidence.weighted[position] = weights / peak


def _likelihood(variable: Variable, given: Mapping[str, float] | Sequence[float]) -> Floats:
    if isinstance(given, Mapping):
        by_position = variable.state_names.by_position(given)
        if missing := [s for place, s in enumerate(variable.states) if place not in by_position]:
            raise InvalidInputError(
                f"The likelihood on {variable.name!r} has no weight for {', '.join(missing)}. "
                "Give one for every state; 0 rules a state out."
            )
        given = [by_position[place] for place in range(len(variable.states))]
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if (
        weights.shape != (len(variable.states),)
        or not (np.isfinite(weights) & (weights >= 0)).all()
    ):
        raise InvalidInputError(
            f"The likelihood on {variable.name!r} needs a finite weight, 0 or more, for each of "
            f"its states: {', '.join(variable.states)}."
        )
    return weights
