"""Fitting naive Bayes classifiers and mixtures to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pellucid.errors import InvalidInputError
from pellucid.pgm.em import Expectation, Fitted, Search, climb, ranked, seed_emissions
from pellucid.pgm.emissions.product import EmissionFitter
from pellucid.pgm.features import (
    IGNORE,
    Data,
    Frame,
    as_text,
    encode,
    infer_features,
    require_one_spelling,
    used,
    with_role,
)
from pellucid.pgm.mixtures import Mixture, NaiveBayes
from pellucid.pgm.parameters import (
    MAX_STATES,
    Floats,
    log,
    log_prior,
    normalised,
    require_between,
    require_pseudocount,
    require_room,
)
from pellucid.progress import Progress, silent


def fit_classifier(
    data: Data, target: str, *, kinds: Mapping[str, str] | None = None, pseudocount: float = 1.0
) -> Fitted[NaiveBayes]:
    """Naive Bayes for the column `target`. `pseudocount` is added to every category's count."""
    require_pseudocount(pseudocount)
    frame = Frame(data)
    target = frame.name_of(target)
    classes, weights = known_states(frame, target, kinds)
    columns = with_role(infer_features(frame, {**(kinds or {}), target: IGNORE}), target, "target")
    labelled = weights.any(axis=1)
    features, weights = used(columns), weights[labelled]
    fitter = EmissionFitter.of(features, encode(frame, features)[labelled], joint=False)
    emissions = fitter.fit(weights, None, pseudocount)
    model = NaiveBayes(classes, weights.mean(axis=0), emissions.families, target)
    joint = (emissions.scores(fitter.values) + log(model.prior))[weights > 0]
    unlabelled = frame.rows - len(weights)
    notes = [f"Rows with no {target!r} were left out: {unlabelled:,}."] if unlabelled else []
    return Fitted(model, float(joint.sum()), len(weights), columns, notes=notes)


def known_states(
    frame: Frame, target: str, kinds: Mapping[str, str] | None
) -> tuple[Sequence[str], Floats]:
    """A column's labels, and each row as certain of its own. An unlabelled row is all zeros."""
    labels, codes = as_text(target, frame[target]).categories()
    if not 2 <= len(labels) <= MAX_STATES:
        raise InvalidInputError(
            f"{target!r} has {len(labels):,} different values. Choose a target that has "
            f"between 2 and {MAX_STATES:,}."
        )
    if not any(name != "*" and frame.name_of(name) == target for name in kinds or ()):
        require_one_spelling(target, labels)
    require_room(len(codes), len(labels))
    return labels, (codes[:, None] == np.arange(len(labels))).astype(np.float64)


def require_states(states: int, rows: int, what: str) -> None:
    require_between(states, 1, MAX_STATES, f"a number of {what}")
    if states > rows:
        raise InvalidInputError(f"{rows} rows cannot tell {states} {what} apart. Ask for fewer.")
    require_room(rows, states)


def unused_notes(names: Sequence[str], rows: Floats) -> list[str]:
    """Warn of the states that account for under two rows."""
    spare = [name for name, count in zip(names, rows, strict=True) if count < 2]
    return [f"Hardly any row belongs to {', '.join(spare)}. Ask for fewer."] if spare else []


def fit_mixture(
    data: Data,
    clusters: int,
    *,
    kinds: Mapping[str, str] | None = None,
    diagonal: bool = False,
    pseudocount: float = 0.1,
    search: Search | None = None,
    progress: Progress = silent,
) -> Fitted[Mixture]:
    """A mixture, by EM. Normal columns covary within a cluster unless `diagonal`."""
    require_pseudocount(pseudocount)
    frame = Frame(data)
    require_states(clusters, frame.rows, "clusters")
    columns = infer_features(frame, kinds)
    fitter = EmissionFitter.of(used(columns), encode(frame, used(columns)), joint=not diagonal)
    names = [f"cluster{number + 1}" for number in range(clusters)]

    def begin(random: np.random.Generator) -> Mixture:
        families = seed_emissions(fitter, clusters, random).families
        return Mixture(names, normalised(np.ones(clusters)), families)

    def expect(model: Mixture) -> Expectation[Mixture]:
        found = model.weigh(fitter.values)

        def maximise() -> Mixture:
            emissions = fitter.fit(found.probabilities, model.emissions, pseudocount)
            prior = normalised(np.ones(frame.rows) @ found.probabilities + pseudocount)
            return Mixture(names, prior, emissions.families)

        prior = log_prior(model.prior, pseudocount) + model.emissions.log_prior(pseudocount)
        return Expectation(float(found.log_likelihood.sum()), prior, maximise)

    best = climb(begin, expect, frame.rows, search or Search(), progress)
    order = ranked(best.model.emissions)
    model = Mixture(names, best.model.prior[order], best.model.emissions.reordered(order).families)
    notes = [*best.notes, *unused_notes(names, model.prior * frame.rows)]
    return replace(best, model=model, columns=columns, notes=notes)
