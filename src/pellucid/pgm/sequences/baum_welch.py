"""Fitting hidden Markov models."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import InvalidInputError
from pellucid.pgm.em import Expectation, Fitted, Search, climb, ranked, seed_emissions
from pellucid.pgm.emissions.product import EmissionFitter
from pellucid.pgm.features import IGNORE, Data, Frame, used, with_role
from pellucid.pgm.mixture_fit import known_states, require_states, unused_notes
from pellucid.pgm.parameters import Floats, log_prior, normalised, require_pseudocount
from pellucid.pgm.sequences.hmm import HiddenMarkovModel
from pellucid.pgm.sequences.series import Layout, training_series
from pellucid.progress import Progress, silent


def fit_hmm(
    data: Data,
    states: int | None = None,
    *,
    target: str = "",
    lengths: ArrayLike | None = None,
    by: str = "",
    time: str = "",
    kinds: Mapping[str, str] | None = None,
    diagonal: bool = False,
    pseudocount: float = 0.1,
    search: Search | None = None,
    progress: Progress = silent,
) -> Fitted[HiddenMarkovModel]:
    """Baum-Welch from seeded restarts, for a number of `states`.

    Or name a `target` column that labels the state, on some steps or all. Normal columns covary
    within a state unless `diagonal`. `pseudocount` is added to every count.
    """
    require_pseudocount(pseudocount)
    if (states is None) == (not target):
        raise InvalidInputError("Give either a number of states, or a target column of states.")
    frame, search = Frame(data), search or Search()
    if target:
        target = frame.name_of(target)
        names, labels = known_states(frame, target, kinds)
        kinds, search = {**(kinds or {}), target: IGNORE}, replace(search, restarts=1)
    columns, series = training_series(frame, kinds, lengths, by, time)
    layout, steps = series.layout, len(series.values)
    fitter = EmissionFitter.of(used(columns), series.values, joint=not diagonal)
    if states is None:
        known = layout.arrange(labels, gap=0.0)
    else:
        require_states(states, steps, "states")
        names, known = [f"state{number + 1}" for number in range(states)], None
    size = len(names)

    def begin(random: np.random.Generator) -> HiddenMarkovModel:
        if known is None:
            emissions = seed_emissions(fitter, size, random)
        else:
            emissions = fitter.fit(known + 1e-9 / steps, None, 1.0)
        staying = random.uniform(0, 0.95)
        moves = staying * np.eye(size) + (1 - staying) * random.dirichlet(np.full(size, 3), size)
        return HiddenMarkovModel(names, normalised(np.ones(size)), moves, emissions.families)

    best = climb(begin, _Step(fitter, layout, pseudocount, known), steps, search, progress)
    model = best.model
    if known is None:
        order = ranked(model.emissions)
        moves, emissions = model.transitions[np.ix_(order, order)], model.emissions.reordered(order)
        model = HiddenMarkovModel(names, model.start[order], moves, emissions.families)
    beliefs = model.infer(lambda: model.emissions.scores(fitter.values), layout, "smooth", True)
    notes = [*layout.notes, *best.notes, *unused_notes(names, np.ones(steps) @ beliefs.beliefs)]
    return replace(best, model=model, columns=with_role(columns, target, "target"), notes=notes)


def refit_hmm(
    model: HiddenMarkovModel,
    data: Data,
    lengths: ArrayLike | None = None,
    *,
    pseudocount: float = 0.1,
    search: Search | None = None,
    progress: Progress = silent,
) -> Fitted[HiddenMarkovModel]:
    """Baum-Welch from `model`, with no restarts. A move that it bars stays barred."""
    require_pseudocount(pseudocount)
    series = model.read(data, lengths)
    fitter = EmissionFitter.like(model.emissions, series.values)
    step, once = _Step(fitter, series.layout, pseudocount), replace(search or Search(), restarts=1)
    best = climb(lambda random: model, step, len(series.values), once, progress)
    return replace(best, columns=model.features)


class _Step:
    """One iteration. A row of `known` marks that step's state, or is all zeros."""

    def __init__(
        self,
        fitter: EmissionFitter,
        layout: Layout,
        pseudocount: float,
        known: Floats | None = None,
    ) -> None:
        self.fitter, self.layout, self.pseudocount = fitter, layout, pseudocount
        self.barred = None if known is None else (known == 0) & known.any(axis=1, keepdims=True)

    def __call__(self, model: HiddenMarkovModel) -> Expectation[HiddenMarkovModel]:
        pseudocount, bounds, size = self.pseudocount, self.layout.bounds, len(model.states)

        def score() -> Floats:
            scores = model.emissions.scores(self.fitter.values)
            if self.barred is not None:
                scores[self.barred] = -np.inf
            return scores

        found = model.infer(score, self.layout, "count", ended=True)
        moves, counts = model.transitions, found.pairs
        if model.ends is not None:
            moves = np.column_stack([moves, model.ends])
            counts = np.column_stack([counts, found.beliefs[bounds[1:] - 1].sum(axis=0)])

        def maximise() -> HiddenMarkovModel:
            emissions = self.fitter.fit(found.beliefs, model.emissions, pseudocount)
            start = found.beliefs[bounds[:-1]].sum(axis=0) + pseudocount * (model.start > 0)
            rows = counts + pseudocount * (moves > 0)
            rows = normalised(np.where(rows.any(axis=1, keepdims=True), rows, moves))
            ends = None if model.ends is None else rows[:, size]
            return HiddenMarkovModel(
                model.states, normalised(start), rows[:, :size], emissions.families, ends
            )

        prior = sum(log_prior(table, pseudocount) for table in (model.start, moves))
        prior += model.emissions.log_prior(pseudocount)
        return Expectation(float(found.log_likelihoods.sum()), prior, maximise)
