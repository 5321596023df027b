"""A discrete network from a table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, suggest
from pellucid.pgm.em import Fitted, Search
from pellucid.pgm.learning.counts import BIC, SCORES, Codes, Counts, Score, too_large
from pellucid.pgm.learning.estimation import fill_gaps, fit_tables, uniform_network
from pellucid.pgm.learning.search import hill_climb, require_few
from pellucid.pgm.learning.structure import (
    CHOW_LIU,
    EXACT,
    HILL_CLIMB,
    Arrow,
    Constraints,
    Parents,
    as_table,
    parents_of,
    stated_parents,
    unused_columns,
)
from pellucid.pgm.names import Names, fold
from pellucid.pgm.network import Network
from pellucid.pgm.parameters import generator
from pellucid.pgm.tables import MISSING, MISSING_MARKERS, Column, Table
from pellucid.progress import Progress, part_of, silent, split_progress

MAX_LEARNED_STATES = 1_000
_MOST_NUMERIC_STATES = 50  # With more, a column of numbers is a measurement.
_STRUCTURE_ROUNDS = 4

States = dict[str, Sequence[str]]


def fit_network(
    table: Any,
    *,
    structure: str | Network | Mapping[str, Sequence[str]] = HILL_CLIMB,
    required: Iterable[Arrow] = (),
    forbidden: Iterable[Arrow] = (),
    max_parents: int | None = None,
    score: str = BIC,
    prior: float = 1.0,
    latent: Mapping[str, int] | None = None,
    missing: Collection[str] = MISSING_MARKERS,
    categorical: Collection[str] = (),
    restarts: int = 5,
    max_iterations: int = 500,
    tolerance: float = 1e-6,
    seed: int = 0,
    progress: Progress = silent,
) -> Fitted[Network]:
    """Learn the tables, and the arrows too unless `structure` gives them.

    `structure` is a search, each child's parents, or a network whose states are kept and whose
    variables are latent if the table lacks them. `prior` is added to every count. `latent` has
    each hidden variable's number of states; in a search, one that no required arrow mentions
    is a parent of every column. `categorical` names columns to take as states however many
    numbers they hold.
    """
    table, search = as_table(table), Search(restarts, max_iterations, tolerance, seed)
    if not 0 <= prior < 1e12:
        raise InvalidInputError(f"The prior is {prior}. Give a count of 0 or more, like 1.")
    if score not in SCORES:
        raise InvalidInputError(f"There is no score {score!r}. {suggest(score, SCORES)}")
    template = structure if isinstance(structure, Network) else None
    if template is None:
        states, rows, notes = _observed_states(table, latent or {}, missing, categorical)
    else:
        states, rows, notes = _declared_states(table, template, latent or {}, missing)
    names, required = list(states), list(required)
    if isinstance(structure, str):
        mentioned = {fold(end) for arrow in required for end in arrow}
        lonely = [name for name in latent or {} if fold(name) not in mentioned]
        required += [(name, column) for name in lonely for column in table.names]
    constraints = Constraints(names, required, forbidden, max_parents)
    parents = stated_parents(structure, names, constraints)
    searching = isinstance(structure, str)
    if parents is None:
        finder = _Finder(states, rows, constraints, score, search, part_of(progress, 0, 0.6))
        parents = finder.find(str(structure))
    network = template or uniform_network(states, parents)
    fitting = part_of(progress, 0.6 * searching, 1)
    fit = fit_tables(network, rows, prior, search, fitting, start_from_network=bool(template))
    name, learned = (template.name, template.learned_structure) if template else ("", searching)
    model = Network(fit.model.variables, name, learned)
    return replace(fit, model=model, notes=[*notes, *fit.notes])


class _Finder:
    """Searches complete rows. Gaps are drawn from the best model so far, and drawn again."""

    def __init__(
        self,
        states: States,
        rows: Codes,
        constraints: Constraints,
        score: str,
        search: Search,
        progress: Progress,
    ) -> None:
        self._states, self._rows, self._constraints = states, rows, constraints
        self._score, self._progress, self._random = score, progress, generator(search.seed)
        self._rough = Search(search.restarts, min(search.max_iterations, 50), 1e-3, search.seed)
        self._sizes = [len(labels) for labels in states.values()]

    def find(self, method: str) -> Parents:
        if method == EXACT:
            require_few(len(self._sizes))
        parents, rows = parents_of(self._constraints.required), self._rows
        for child, above in enumerate(parents):
            if too_large(self._sizes, child, above):
                raise LimitExceededError(
                    f"The required parents of {list(self._states)[child]!r} make its table too "
                    "large to learn. Require fewer."
                )
        rounds = _STRUCTURE_ROUNDS if (rows < 0).any() else 1
        for done, progress in enumerate(split_progress(self._progress, [1] * rounds)):
            if rounds > 1:
                rows = self._completed(parents, rows, part_of(progress, 0, 0))
            counts = Counts(rows, self._sizes)
            if method == CHOW_LIU:
                parents = counts.chow_liu()
            elif method == EXACT and done == rounds - 1:
                parents = counts.exact(self._score, self._constraints, progress)
            else:
                score = Score(counts, self._score)
                parents = hill_climb(score, self._constraints, self._random, progress, parents)
        return parents

    def _completed(self, parents: Parents, so_far: Codes, progress: Progress) -> Codes:
        network = uniform_network(self._states, parents)
        model = fit_tables(network, so_far, 1.0, self._rough, progress).model
        return fill_gaps(model, self._rows, self._random)


def _observed_states(
    table: Table, latent: Mapping[str, int], missing: Collection[str], categorical: Collection[str]
) -> tuple[States, Codes, list[str]]:
    Names([*table.names, *latent], "column or latent variable")
    states: States = {}
    rows = np.full((len(table), len(table.columns) + len(latent)), MISSING, np.int32)
    categorical = [categorical] if isinstance(categorical, str) else categorical
    notes, insisted = [], {table[name].name for name in categorical}
    for position, column in enumerate(table.columns):
        states[column.name], rows[:, position] = column.categories(missing)
        notes += _check_states(column, states[column.name], column.name in insisted, missing)
    for name, size in latent.items():
        if not 2 <= size <= MAX_LEARNED_STATES:
            raise InvalidInputError(f"Give the latent {name!r} 2 to {MAX_LEARNED_STATES} states.")
        states[name] = [f"s{state}" for state in range(size)]
    markers = {
        label
        for column in table.columns
        for label in set(column.labels).difference(states[column.name], [""])
    }
    if markers:
        notes.append(
            f"Took {', '.join(map(repr, sorted(markers)))} for missing values. "
            "If one is a state, say which markers are missing."
        )
    return states, _informative(rows, table), notes


def _check_states(
    column: Column, states: Sequence[str], insisted: bool, missing: Collection[str]
) -> list[str]:
    if not states:
        raise InvalidInputError(
            f"Column {column.name!r} has no values. Leave it out, or declare it latent instead."
        )
    measured = len(states) > _MOST_NUMERIC_STATES and column.is_numeric(missing)
    all_differ = len(states) == len(column) > _MOST_NUMERIC_STATES
    if len(states) > MAX_LEARNED_STATES or ((measured or all_differ) and not insisted):
        raise InvalidInputError(
            f"Column {column.name!r} has {len(states):,} different values, so it looks like a "
            "measurement or an id. Leave it out, bin it, fit the kind `gaussian`, or (up to "
            f"{MAX_LEARNED_STATES:,} values) say that it is categorical."
        )
    spellings = defaultdict(list)
    for state in states:
        spellings[fold(state)].append(repr(state))
    notes = [
        f"Kept {' and '.join(alike)} of {column.name!r} as different states."
        for alike in spellings.values()
        if len(alike) > 1
    ]
    return [*notes, f"{column.name!r} is always {states[0]!r}."] if len(states) == 1 else notes


def _declared_states(
    table: Table, network: Network, latent: Mapping[str, int], missing: Collection[str]
) -> tuple[States, Codes, list[str]]:
    if latent:
        raise InvalidInputError(
            "The network already declares its variables, and any that the table lacks is latent. "
            "Name no others."
        )
    rows, hidden = np.full((len(table), len(network)), MISSING, np.int32), []
    for position, variable in enumerate(network.variables):
        if table.column_names.find(variable.name) is None:
            hidden.append(variable.name)
        else:
            rows[:, position] = table[variable.name].encode_strictly(variable.states, missing)
    notes = unused_columns(table, network.names)
    if hidden:
        notes.append(f"Took these for latent, as they have no column: {', '.join(hidden)}.")
    return {v.name: v.states for v in network.variables}, _informative(rows, table), notes


def _informative(rows: Codes, table: Table) -> Codes:
    if not len(rows := rows[(rows >= 0).any(1)]):
        raise InvalidInputError(f"{table.name} has no values of any variable. Check its header.")
    return rows
