"""A fitted model's parameters as small tables, for people to read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pellucid.pgm.emissions.product import Emissions
from pellucid.pgm.graph.dag import Dag
from pellucid.pgm.mixtures import Mixture
from pellucid.pgm.parameters import Floats
from pellucid.pgm.sequences.chains import MarkovChain
from pellucid.pgm.sequences.hmm import HiddenMarkovModel
from pellucid.pgm.sequences.state_space import StateSpaceModel

_WIDEST, _LONGEST = 8, 40  # Past these, the model's file is the better place to look.

Row = tuple[str, Floats]
Summary = list[list[str]]  # The header, then the rows.


def summarise(model: Any) -> Summary:
    """The parameters by class or state, or a network's arrows. Empty for too wide a model."""
    if isinstance(model, Mixture):
        return _table(model.classes, [("share", model.prior), *_emitted(model.emissions)])
    if isinstance(model, HiddenMarkovModel):
        moves = zip((f"next: {state}" for state in model.states), model.transitions.T, strict=True)
        return _table(model.states, [("start", model.start), *moves, *_emitted(model.emissions)])
    if isinstance(model, MarkovChain):
        runs = np.ndindex(*[len(model.symbols)] * model.order)
        after = (" ".join(["after", *(model.symbols[k] for k in run)]) for run in runs)
        return _table(
            model.symbols, list(zip(after, model.transitions[: _LONGEST + 1], strict=False))
        )
    if isinstance(model, StateSpaceModel):
        moves = zip((f"next {state}" for state in model.states), model.transition, strict=True)
        seen = zip(model.columns, model.observation, strict=True)
        rows = [*moves, *seen, ("noise variance", np.diag(model.transition_noise))]
        return _table(model.states, rows) if model.states[0].startswith("hidden") else []
    arrows = [[child, ", ".join(parents)] for child, parents in Dag(model).parents.items()]
    return [["variable", "parents"], *_cut(arrows)]


def _emitted(emissions: Emissions) -> Iterator[Row]:
    for family in emissions.families:
        first = family.features[0]
        if first.categories:
            labels = (f"{first.name} = {category}" for category in first.categories)
            yield from zip(labels, family["probabilities"].T, strict=True)
        elif first.kind == "normal":
            means, variances = (m.reshape(len(family), -1).T for m in family.moments())
            for feature, mean, variance in zip(family.features, means, variances, strict=True):
                yield from [(f"{feature.name}: mean", mean), (f"{feature.name}: sd", variance**0.5)]
        else:
            yield from ((f"{first.name}: {key}", row) for key, row in family.parameters.items())


def _table(columns: Sequence[str], rows: Sequence[Row]) -> Summary:
    if len(columns) > _WIDEST:
        return []
    cells = [[name, *(f"{value:.4g}" for value in row)] for name, row in rows[: _LONGEST + 1]]
    return [["", *columns], *_cut(cells)]


def _cut(rows: list[list[str]]) -> list[list[str]]:
    return rows if len(rows) <= _LONGEST else [*rows[:_LONGEST], ["..."] * len(rows[0])]
