"""Posteriors for consecutive rows of a table. The library and the client return the same ones."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import PellucidError
from pellucid.notebook import html_table
from pellucid.pgm.posterior import EXACT, Posterior
from pellucid.pgm.tables import Column


@dataclass(frozen=True, eq=False)
class CaseAnswers:
    """`probabilities` has a row for each case, and a column for each state in `states`.

    `answers["CO"]` is one variable's columns. A case in `errors` has NaN in place of numbers.
    """

    lines: NDArray[np.int64]  # Where each case is in its file.
    kept: Sequence[Column]
    states: Mapping[str, Sequence[str]]
    probabilities: NDArray[np.float64]
    log_evidence: NDArray[np.float64]
    errors: Mapping[int, PellucidError]
    method: str = EXACT
    standard_errors: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, variable: str) -> NDArray[np.float64]:
        return self.probabilities[:, self._columns[variable]]

    def __iter__(self) -> Iterator[Posterior | PellucidError]:
        """Each case's posterior, or what is wrong with it."""
        for row, log_evidence in enumerate(self.log_evidence.tolist()):
            yield self.errors.get(row) or Posterior(
                self._named(self.probabilities[row]),
                None if np.isnan(log_evidence) else log_evidence,
                self.method,
                None if self.standard_errors is None else self._named(self.standard_errors[row]),
            )

    def _repr_html_(self) -> str:
        chances = [f"P({name}={state})" for name, states in self.states.items() for state in states]
        rows = (
            [line, *self.probabilities[row].tolist(), self.errors.get(row)]
            for row, line in enumerate(self.lines)
        )
        return html_table(["line", *chances, "error"], rows, self.method)

    @cached_property
    def _columns(self) -> dict[str, slice]:
        ends = itertools.accumulate(map(len, self.states.values()), initial=0)
        return dict(
            zip(self.states, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)
        )

    def _named(self, row: NDArray[np.float64]) -> dict[str, dict[str, float]]:
        numbers = iter(row.tolist())
        return {
            name: dict(zip(states, numbers, strict=False)) for name, states in self.states.items()
        }
