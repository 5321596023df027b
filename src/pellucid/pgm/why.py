"""Why a variable's posterior is what it is, and what could change it."""

import heapq
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.evidence import Evidence, describe_finding
from pellucid.pgm.exact.bulk import as_tables
from pellucid.pgm.exact.engine import engine_of
from pellucid.pgm.exact.flat import Flags
from pellucid.pgm.exact.pruning import with_ancestors
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats
from pellucid.pgm.reasons import Conflict, ExplainingAway, Impact, NextFinding, Reasons, Sensitivity
from pellucid.progress import Progress, silent

MAX_FINDINGS = 1000  # Each takes three queries.
NOISE = 1e-12
CONFLICT_RATIO = 2.0  # Two findings conflict if each makes the other this many times less likely.
EXPLAINING_SHIFT = math.log(1.1)  # In log odds.


def why(
    network: Network,
    evidence: Evidence,
    target: str | None,
    state: str | None,
    top: int,
    memory_mb: int | None = None,
    progress: Progress = silent,
) -> Reasons:
    """By default, of the unobserved variable that moved most and its state that rose most."""
    if top < 1:
        raise InvalidInputError(f"top is {top}. Ask for at least 1.")
    if len(evidence.findings) > MAX_FINDINGS:
        raise LimitExceededError(
            f"At most {MAX_FINDINGS:,} findings can be explained. Leave out the distant ones."
        )
    inquiry = _Inquiry(network, evidence, memory_mb, progress)
    if target is None and state is not None:
        raise InvalidInputError(f"Name the variable that has the state {state!r}.")
    inquiry.focus(
        None if target is None else network.index(target),
        None if target is None or state is None else network[target].state_names.index(state),
    )
    impacts = inquiry.impacts()
    conflict, conflicts = inquiry.conflicts()
    variable = network.variables[inquiry.target]
    return Reasons(
        target=variable.name,
        state=variable.states[inquiry.state],
        prior=float(inquiry.prior[inquiry.cell]),
        probability=inquiry.probability,
        log_evidence=inquiry.log_evidence,
        impacts=list(impacts.values()),
        conflict=conflict,
        conflicts=heapq.nlargest(top, conflicts, key=lambda pair: pair.ratio),
        explaining_away=inquiry.explaining_away(impacts, top),
        observe_next=inquiry.observe_next(top),
        sensitivities=inquiry.sensitivities(top),
    )


class _Inquiry:
    """The exact queries behind one report."""

    def __init__(
        self, network: Network, evidence: Evidence, memory_mb: int | None, progress: Progress
    ) -> None:
        self.network, self.evidence, self.engine = network, evidence, engine_of(network)
        self.memory_mb, self.progress = memory_mb, progress
        self.findings = sorted(evidence.findings)
        self.known = self.engine.flags([*evidence.observed, *evidence.forced])
        self.asked = 0

    def ask(self, evidence: Evidence, targets: Sequence[int] | None) -> tuple[Floats, float]:
        self.asked += 1
        self.progress(self.asked / (self.asked + 2 * len(self.findings) + 10))
        return self.engine.marginals(evidence, targets, self.memory_mb)

    def without(self, *dropped: int) -> Evidence:
        return self.evidence.only(finding for finding in self.findings if finding not in dropped)

    def focus(self, target: int | None, state: int | None) -> None:
        if self.known.all() or (target is not None and self.known[target]):
            raise InvalidInputError(
                "That variable's state is given, so there is nothing to explain. "
                "Name one that is not observed."
            )
        if target is None and not self.findings:
            raise InvalidInputError("Name the variable to explain, or give some findings.")
        self.posterior, self.log_evidence = self.ask(self.evidence, None)
        self.prior, _ = self.ask(self.evidence.only(()), None if target is None else [target])
        rise = self.posterior - self.prior
        if target is None:
            moved = np.bincount(self.engine.owners, np.abs(rise))
            target = int(np.where(self.known, -1, moved).argmax())
        self.target, self.cells = target, self.engine.cells(target)
        if state is None:
            moved = rise[self.cells].max() > NOISE
            state = int((rise if moved else self.posterior)[self.cells].argmax())
        self.state, self.cell = state, self.cells.start + state
        self.probability = float(self.posterior[self.cell])

    def impacts(self) -> dict[int, Impact]:
        """By variable, largest first."""
        impacts = {}
        log_all = self.log_evidence - self.evidence.log_scale
        for finding in self.findings:
            without, log_others = self.ask(self.without(finding), [self.target])
            alone, log_alone = self.ask(self.evidence.only([finding]), [self.target])
            impacts[finding] = Impact(
                variable=self.network.names[finding],
                finding=self.describe(finding),
                shift=_tidy(np.abs(without - self.posterior)[self.cells].sum() / 2),
                without=float(without[self.cell]),
                alone=float(alone[self.cell]),
                conflict=_tidy(log_alone + log_others - log_all),
            )
        return dict(sorted(impacts.items(), key=lambda item: -item[1].shift))

    def conflicts(self) -> tuple[float, list[Conflict]]:
        """Jensen's measure over all the findings, and the pairs that are unlikely together."""
        weights = self.engine.weights(self.evidence)

        def chances(given: Iterable[int], others: Sequence[int]) -> list[float]:
            weighed = self.ask(self.evidence.only(given), others)[0] * weights
            return [max(weighed[self.engine.cells(other)].sum(), 1e-300) for other in others]

        alone = dict(zip(self.findings, chances((), self.findings), strict=True))
        pairs = []
        for place, first in enumerate(self.findings[:-1]):
            later = self.findings[place + 1 :]
            for second, chance in zip(later, chances([first], later), strict=True):
                if (ratio := float(alone[second] / chance)) >= CONFLICT_RATIO:
                    pairs.append(Conflict(self.describe(first), self.describe(second), ratio))
        log_all = self.log_evidence - self.evidence.log_scale
        return _tidy(sum(map(math.log, alone.values())) - log_all), pairs

    def explaining_away(self, impacts: dict[int, Impact], top: int) -> list[ExplainingAway]:
        """Findings that lower the state only because they account for an effect that raised it."""
        above = {variable: self.ancestors(variable) for variable in (self.target, *impacts)}
        effects = [f for f in impacts if f != self.target and above[f][self.target]]
        lowering = [
            finding
            for finding, impact in impacts.items()
            if not above[finding][self.target] and _fell(impact.without, self.probability)
        ]
        found = {}
        for finding, effect in itertools.product(lowering[:top], effects[:top]):
            rivals = above[finding] & above[effect] & ~above[self.target]
            if finding in found or not rivals.any():
                continue
            others = [other for other in effects if other != effect]
            # Another observed effect could stand in for this one, so try without those too.
            for dropped in ([effect], [effect, *others]):
                neither = self.ask(self.without(finding, *dropped), [self.target])[0][self.cell]
                only_cause = self.ask(self.without(*dropped), [self.target])[0][self.cell]
                raised = impacts[finding].without
                own_pull = _log_odds(neither) - _log_odds(only_cause)
                pull = _log_odds(raised) - _log_odds(self.probability)
                if _fell(raised, neither) and pull - own_pull > EXPLAINING_SHIFT:
                    cause = next(v for v in reversed(self.network.order) if rivals[v])
                    found[finding] = ExplainingAway(
                        cause=self.network.names[cause],
                        finding=self.describe(finding),
                        effect=self.describe(effect),
                        before=float(neither),
                        raised=raised,
                    )
                    break
        return list(found.values())

    def observe_next(self, top: int) -> list[NextFinding]:
        bits = np.zeros(len(self.network))
        for state, chance in enumerate(self.posterior[self.cells]):
            if chance > 0:
                given, _ = self.ask(self.evidence.observing(self.target, state), None)
                both = (given > 0) & (self.posterior > 0)
                terms = given[both] * (np.log2(given[both]) - np.log2(self.posterior[both]))
                bits += chance * np.bincount(self.engine.owners[both], terms, len(bits))
        entropy, bits[self.target] = bits[self.target], 0
        return [
            NextFinding(self.network.names[v], float(bits[v]), min(float(bits[v] / entropy), 1.0))
            for v in np.argsort(-bits, kind="stable")[:top]
            if bits[v] > NOISE
        ]

    def sensitivities(self, top: int) -> list[Sensitivity]:
        """Entries of 0 and 1 state logic, not estimates, and are left out."""
        if not NOISE < self.probability < 1 - NOISE:
            return []
        # An entry times the slope in it is P(state) * (P(family | state) - P(family)).
        gains = np.zeros(len(self.engine.flat.entries))
        supposed = self.evidence.observing(self.target, self.state)
        wanted = self.ancestors(self.target, *self.findings)
        for evidence, sign in ((supposed, 1), (self.evidence, -1)):
            self.engine.add_counts(evidence, gains, sign * self.probability, wanted, self.memory_mb)
        candidates = []
        for variable, gain in zip(
            self.network.variables, as_tables(self.network, gains), strict=True
        ):
            entries, gain = np.atleast_2d(variable.table), np.atleast_2d(gain)
            gain = np.where(np.abs(gain) > 1e-15, gain, 0)
            with np.errstate(divide="ignore", invalid="ignore"):
                slopes = gain / entries - (gain.sum(axis=-1, keepdims=True) - gain) / (1 - entries)
            slopes[(entries == 0) | (entries > 1 - NOISE)] = 0
            # One entry speaks for its row, since moving it moves the rest.
            slopes = slopes.reshape(-1, slopes.shape[-1])
            states = np.abs(slopes).round(9).argmax(axis=1)
            steepest = slopes[np.arange(len(slopes)), states]
            for row in np.argsort(-np.abs(steepest), kind="stable")[:top]:
                if abs(steepest[row]) > NOISE:
                    candidates.append(
                        (float(steepest[row]), variable, row * slopes.shape[1] + states[row])
                    )
        found = []
        for slope, variable, entry in heapq.nlargest(top, candidates, key=lambda c: abs(c[0])):
            *given, state = np.unravel_index(entry, variable.table.shape)
            labels = zip(variable.parents, given, strict=True)
            parents = {name: self.network[name].states[place] for name, place in labels}
            value = float(variable.table.flat[entry])
            found.append(Sensitivity(variable.name, variable.states[state], parents, value, slope))
        return found

    def ancestors(self, *variables: int) -> Flags:
        return with_ancestors(self.engine.structure(self.evidence), self.engine.flags(variables))

    def describe(self, finding: int) -> str:
        return describe_finding(self.network, self.evidence, finding)


def _tidy(value: float) -> float:
    return float(value) if abs(value) > NOISE else 0.0


def _log_odds(probability: float) -> float:
    return math.log(max(probability, 1e-300)) - math.log(max(1 - probability, 1e-15))


def _fell(before: float, after: float) -> bool:
    return _log_odds(before) - _log_odds(after) > EXPLAINING_SHIFT
