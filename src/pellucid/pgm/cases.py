"""Asking one question of every row of a table, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, PellucidError, suggest
from pellucid.pgm.case_answers import CaseAnswers
from pellucid.pgm.evidence import Evidence
from pellucid.pgm.exact.bulk import Cases, Lanes, case_evidence
from pellucid.pgm.exact.engine import engine_of, impossible_evidence
from pellucid.pgm.exact.solution import Tick
from pellucid.pgm.formats import read_evidence
from pellucid.pgm.formats.source import Source, source_name
from pellucid.pgm.names import Names
from pellucid.pgm.network import Network
from pellucid.pgm.posterior import EXACT, LIKELIHOOD_WEIGHTING
from pellucid.pgm.questions import Method, estimate_marginals
from pellucid.pgm.tables import UNKNOWN, Column, Table, open_table
from pellucid.progress import Progress, silent
from pellucid.suffixes import suffix_of

BATCH_CELLS = 250_000  # Numbers in one batch of answers.
BATCH_ROWS_ONE_BY_ONE = 200


def answer_cases(
    network: Network,
    source: Source | Table,
    shared: Evidence,
    targets: Sequence[int] | None,
    keep: Iterable[str],
    method: Method,
    progress: Progress = silent,
    name: str | None = None,
) -> Iterator[CaseAnswers]:
    """Each row's cells are its findings, on top of the `shared` evidence."""
    kept = [keep] if isinstance(keep, str) else keep
    if not isinstance(source, Table) and suffix_of(source_name(source, name)) == ".evid":
        source = _evidence_table(source, network, source_name(source, name))
    if isinstance(source, Table):
        solver = _Solver(network, source.names, shared, targets, kept, method)
        yield from solver.answer_table(source, progress, 0.0, 1.0)
        return
    with open_table(source, name) as reader:
        solver, done = _Solver(network, reader.names, shared, targets, kept, method), 0.0
        for batch in reader:
            yield from solver.answer_table(batch, progress, done, reader.fraction)
            done = reader.fraction


def _evidence_table(source: Source, network: Network, name: str) -> Table:
    """A UAI evidence file, with a column for each variable that it observes."""
    cases = read_evidence(source, network, name)
    observed = dict.fromkeys(variable for case in cases for variable in case)
    columns = [Column.of(variable, [case.get(variable) for case in cases]) for variable in observed]
    return Table(name, tuple(columns), np.arange(len(cases)) + 1)


class _Solver:
    def __init__(
        self,
        network: Network,
        header: Sequence[str],
        shared: Evidence,
        targets: Sequence[int] | None,
        keep: Iterable[str],
        method: Method,
    ) -> None:
        self.network, self.shared, self.targets, self.method = network, shared, targets, method
        self.engine, columns = engine_of(network), Names(header, "column")
        self.kept = [header[place] for place in dict.fromkeys(map(columns.index, keep))]
        self.sources = self._match(header)
        self.columns = list(self.sources)
        answered = range(len(network)) if targets is None else targets
        self.states = {network.names[v]: network.variables[v].states for v in answered}
        every_cell = np.arange(len(self.engine.owners))
        self.cells = np.concatenate(
            [every_cell[:0], *(every_cell[self.engine.cells(v)] for v in answered)]
        )

        # What is wrong with the question itself should be said once, not on every row.
        self.engine.shrink(shared, self.engine.nothing)
        exact = method.name == EXACT
        self.lanes = Lanes.plan(self.engine, shared, self.columns, targets) if exact else None
        self.batch_rows = min(max(BATCH_CELLS // (len(self.cells) + 1), 1), 16_384)
        if not self.lanes:
            self.batch_rows = min(self.batch_rows, BATCH_ROWS_ONE_BY_ONE)

    def _match(self, header: Sequence[str]) -> dict[int, str]:
        """The column that observes each variable."""
        sources: dict[int, str] = {}
        for name in header:
            variable = self.network.variable_names.find(name)
            # A kept column of a named target holds the truth to compare with, not a finding.
            if name in self.kept and (variable is None or variable in (self.targets or ())):
                continue
            if variable is None:
                raise InvalidInputError(
                    f"The column {name!r} matches no variable. {suggest(name, self.network.names)} "
                    "To pass it through to the answers, name it with --keep."
                )
            if variable in (*sources, *self.shared.findings, *self.shared.forced):
                raise InvalidInputError(
                    f"The column {name!r} is about {self.network.names[variable]!r}, and so is "
                    "another column or a finding given for every case. Remove one of the two."
                )
            sources[variable] = name
        return sources

    def answer_table(
        self, table: Table, progress: Progress, before: float, after: float
    ) -> Iterator[CaseAnswers]:
        """The table takes the progress from `before` to `after`."""
        (cases, errors), kept = self._encode(table), table.select(self.kept)
        for start in range(0, len(table), self.batch_rows):
            rows = slice(start, start + self.batch_rows)
            failed = {row - start: errors[row] for row in range(start, rows.stop) if row in errors}
            tick = partial(progress, before + (after - before) * start / len(table))
            yield self._answer(kept.take(rows), cases[rows], failed, tick)

    def _encode(self, table: Table) -> tuple[Cases, dict[int, PellucidError]]:
        errors: dict[int, PellucidError] = {
            row: InvalidInputError(message) for row, message in table.errors.items()
        }
        cases = np.empty((len(self.sources), len(table)), np.int32)
        for states, (position, name) in zip(cases, self.sources.items(), strict=True):
            column, known = table[name], self.network.variables[position].states
            states[:] = column.encode(known)
            advice: dict[str, str] = {}
            for row in np.flatnonzero(states == UNKNOWN).tolist():
                label = column.labels[column.codes[row]]
                if label not in advice:
                    advice[label] = f"there is no state {label[:80]!r}. {suggest(label, known)}"
                errors.setdefault(row, InvalidInputError(f"Column {name!r}: {advice[label]}"))
        return cases.T, errors

    def _answer(
        self, kept: Table, cases: Cases, errors: dict[int, PellucidError], tick: Tick
    ) -> CaseAnswers:
        probabilities = np.empty((len(cases), len(self.cells)))
        log_evidence = np.empty(len(cases))
        spread = np.empty_like(probabilities) if self.method.name == LIKELIHOOD_WEIGHTING else None
        for start in range(0, len(cases), self.lanes.width if self.lanes else 1):
            tick()
            if self.lanes:
                rows = slice(start, start + self.lanes.width)
                marginals, log_totals = self.lanes.run(cases[rows])
                probabilities[rows] = marginals[self.cells].T
                log_evidence[rows] = np.minimum(log_totals, 0) + self.shared.log_scale
            elif start not in errors:
                evidence = case_evidence(self.shared, self.columns, cases[start])
                try:
                    found = estimate_marginals(self.network, evidence, self.targets, self.method)
                except (InvalidInputError, LimitExceededError) as error:
                    errors[start] = error.with_traceback(None)
                    continue
                if found.warning and spread is None:  # Standard errors speak for themselves.
                    errors[start] = InvalidInputError(found.warning)
                probabilities[start] = found.marginals[self.cells]
                log_evidence[start] = np.nan if found.log_evidence is None else found.log_evidence
                if spread is not None and found.standard_errors is not None:
                    spread[start] = found.standard_errors[self.cells]
        for row in np.flatnonzero(log_evidence == -np.inf).tolist():
            errors.setdefault(row, impossible_evidence())
        for numbers in (probabilities, log_evidence, spread):
            if numbers is not None:
                numbers[list(errors)] = np.nan
        return CaseAnswers(
            kept.lines,
            kept.columns,
            self.states,
            probabilities,
            log_evidence,
            dict(sorted(errors.items())),
            self.method.name,
            spread,
        )
