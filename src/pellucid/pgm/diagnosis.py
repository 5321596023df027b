"""A classifier's predictions as evidence, for a network or a hidden Markov model.

A classifier gives P(label | photo), which holds the prior that it was trained under. Dividing
that out leaves a likelihood, so that only the network's own prior counts.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import InvalidInputError, suggest
from pellucid.pgm.names import Names, fold
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import Floats, distributions, finite
from pellucid.pgm.posterior import Posterior, States, Targets
from pellucid.progress import Progress, silent

if TYPE_CHECKING:
    from pellucid.pgm.sequences.hmm import Beliefs, HiddenMarkovModel, Path

INDEPENDENT, AVERAGE = COMBINATIONS = ("independent", "average")
UNIFORM, REST = "uniform", "*"
_LEAST_PROBABILITY = 1e-38  # A float32 zero has underflowed; it does not rule a state out.


class LabelMap:
    """Turns class probabilities into likelihoods of states.

    A key of `mapping` is a label, a class index, a range such as `281-285`, or `*` for all the
    rest. A label that is itself a state's name needs no entry. `prior` is `uniform`, or the
    training set's counts or shares: by label, or else by state.
    """

    def __init__(
        self, labels: Sequence[str], mapping: Mapping[str, str], prior: str | Mapping[str, float]
    ) -> None:
        self.labels, self.prior = tuple(labels), prior
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, label in enumerate(self.labels):
            self._positions[fold(label)].append(position)
        self._mapped = self._spread(mapping)
        if isinstance(prior, str) and fold(prior) != UNIFORM:
            raise InvalidInputError(
                "State the classifier's training prior: 'uniform' if its classes were balanced, "
                "or each label's count or share."
            )

    def _find(self, key: str) -> list[int]:
        if key in self.labels:
            return [position for position, label in enumerate(self.labels) if label == key]
        if fold(key) in self._positions:
            return self._positions[fold(key)]
        if span := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", key.strip()):
            first, last = int(span[1]), int(span[2] or span[1])
            return list(range(first, last + 1)) if last < len(self.labels) else []
        return []

    def _spread(self, by_key: Mapping[str, Any]) -> list[Any]:
        """One value a label, or None."""
        values: dict[int, Any] = {}
        for key, value in by_key.items():
            positions = [] if key == REST else self._find(str(key))
            if not positions and key != REST:
                raise InvalidInputError(
                    f"The classifier has no label {key!r}. {suggest(str(key), self.labels)}"
                )
            for position in positions:
                if values.setdefault(position, value) != value:
                    raise InvalidInputError(f"{self.labels[position]!r} is given twice. Keep one.")
        return [values.get(position, by_key.get(REST)) for position in range(len(self.labels))]

    def _members(self, states: Names) -> Floats:
        """Which state each label belongs to, as a matrix of labels by states."""
        members, unmapped = np.zeros((len(self.labels), len(states.exact))), []
        for position, (label, state) in enumerate(zip(self.labels, self._mapped, strict=True)):
            if state is None and states.find(label) is None:
                unmapped.append(repr(label))
            else:
                members[position, states.index(label if state is None else state)] = 1
        if unmapped:
            more = f" and {len(unmapped) - 5:,} more" if len(unmapped) > 5 else ""
            raise InvalidInputError(
                f"No {states.kind} is given for {', '.join(unmapped[:5])}{more}. Map every "
                "label to a state; '*' stands for all the rest."
            )
        for state, position in states.exact.items():
            if not members[:, position].any():
                raise InvalidInputError(
                    f"No label maps to {state!r}, a {states.kind}, so a photo's likelihood there "
                    "is unknown. Map a label to it, or add a variable with the classifier's states."
                )
        return members

    def _state_prior(self, states: Names, members: Floats) -> Floats:
        if isinstance(self.prior, str):
            return members.sum(axis=0)
        by_state = {states.find(key): weight for key, weight in self.prior.items()}
        weights: list[Any]
        if set(by_state) == set(states.exact.values()) and len(by_state) == len(self.prior):
            weights, members = [by_state[k] for k in range(len(by_state))], np.eye(len(by_state))
        else:
            weights = self._spread(self.prior)
            if None in weights:
                raise InvalidInputError(
                    f"The training prior leaves out {self.labels[weights.index(None)]!r}. Give a "
                    "weight for every label, or for every state."
                )
        shares = finite(weights, (-1,), "the training prior")
        if shares.min() < 0 or (shares @ members).min() <= 0:
            raise InvalidInputError("Give every state a training prior above zero.")
        return shares @ members

    def likelihoods(self, probabilities: ArrayLike, states: Names) -> Floats:
        """P(photo | state) up to a factor, one row a photo. Rows can be averaged as they are."""
        members = self._members(states)
        classes = distributions(probabilities, (-1, len(self.labels)), "the class probabilities")
        prior = self._state_prior(states, members)
        return np.maximum(classes @ members, _LEAST_PROBABILITY) / (prior / prior.sum())


@dataclass(frozen=True)
class PhotoEffect:
    """What one photo says of its variable, and the posteriors if it alone is left out.

    `moved` is how far the photo takes each target from there: the total variation distance.
    """

    variable: str
    likelihoods: dict[str, float]
    without: Posterior
    moved: dict[str, float]


@dataclass(frozen=True)
class Diagnosis:
    """`before` has the other findings but no photo."""

    posterior: Posterior
    before: Posterior
    photos: list[PhotoEffect]


def require_combination(variables: Sequence[str], combine: str) -> None:
    if combine and combine not in COMBINATIONS:
        raise InvalidInputError(f"Photos cannot be {combine!r}. {suggest(combine, COMBINATIONS)}")
    if not combine and len(set(variables)) < len(variables):
        raise InvalidInputError(
            "Several photos show one variable. Say how to combine them: 'independent' if each "
            "is fresh evidence, or 'average' if they are views of the same thing."
        )


def diagnose(
    network: Network,
    probabilities: ArrayLike,
    labels: LabelMap,
    variable: str | Sequence[str],
    given: States | None = None,
    targets: Targets = None,
    *,
    combine: str = "",
    progress: Progress = silent,
    **findings: Any,
) -> Diagnosis:
    """Posteriors given a row of class probabilities for each photo, and any other findings.

    `variable` is what the photos show: one name, or one a photo.
    """
    rows = finite(probabilities, (-1, len(labels.labels)), "the class probabilities")
    typed = [variable] * len(rows) if isinstance(variable, str) else variable
    if len(typed) != len(rows):
        raise InvalidInputError(f"Name one variable, or one for each of the {len(rows)} photos.")
    shown = [network[name].name for name in typed]
    require_combination(shown, combine)
    table = {name: labels.likelihoods(rows, network[name].state_names) for name in set(shown)}
    stated = {
        network[name].name: w for name, w in (findings.pop("likelihoods", None) or {}).items()
    }
    if both := sorted(set(stated) & set(shown)):
        raise InvalidInputError(f"{both[0]!r} has both photos and a likelihood. Give only one.")

    wanted = targets if targets is None or isinstance(targets, str) else list(targets)

    def ask(photos: Sequence[int]) -> Posterior:
        weights = dict(stated)
        for name, likelihoods in table.items():
            if own := [photo for photo in photos if shown[photo] == name]:
                weights[name] = _combined(likelihoods[own], combine).tolist()
        return network.query(given, wanted, likelihoods=weights, **findings)

    everything = range(len(rows))
    posterior, effects = ask(everything), []
    for photo, name in enumerate(shown):
        progress(photo / len(rows), "weighing each photo")
        without = ask([other for other in everything if other != photo])
        moved = {
            target: sum(abs(p - without[target][state]) for state, p in beliefs.items()) / 2
            for target, beliefs in posterior.items()
        }
        own = dict(zip(network[name].states, table[name][photo].tolist(), strict=True))
        effects.append(PhotoEffect(name, own, without, moved))
    return Diagnosis(posterior, ask([]), effects)


def _combined(likelihoods: Floats, combine: str) -> Floats:
    if combine == AVERAGE:
        return likelihoods.mean(axis=0)
    logs = np.log(likelihoods).sum(axis=0)
    return np.exp(np.maximum(logs - logs.max(), -600))


def smooth_predictions(
    model: "HiddenMarkovModel", probabilities: ArrayLike, labels: LabelMap
) -> tuple["Beliefs", "Path"]:
    """Each frame's state given all the frames, and the likeliest run of states.

    The predictions stand in for the model's emissions, so it needs none.
    """
    from pellucid.pgm.sequences.hmm import Beliefs
    from pellucid.pgm.sequences.series import Layout

    scores = np.log(labels.likelihoods(probabilities, model.state_names))
    layout = Layout(np.array([len(scores)]))
    found = model.infer(scores.copy, layout, "smooth", ended=True)
    beliefs = Beliefs(model.states, found.beliefs, found.log_likelihoods)
    return beliefs, model.best_path(scores.copy, layout)
