"""Testing a table against the independences that a graph implies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pellucid.errors import InvalidInputError, LimitExceededError, UnsupportedError, suggest
from pellucid.pgm.gaussian import GaussianNetwork
from pellucid.pgm.graph.dag import Dag
from pellucid.pgm.network import Network
from pellucid.pgm.tables import Table
from pellucid.progress import Progress, silent

DEFAULT_ALPHA = 0.05
MAX_TESTED_VARIABLES = 500  # The tests number about half the square of this.
MIN_STRATUM_ROWS = 10  # In smaller groups the statistic is far from chi-squared.

Statistic = tuple[float, int, int]  # Its value, its degrees of freedom, and the rows behind it.
Tester = Callable[[str, str, Sequence[str]], Statistic]


class Independence(NamedTuple):
    """The graph's claim that `first` is independent of `second`, given `given`."""

    first: str
    second: str
    given: tuple[str, ...]
    statistic: float
    degrees_of_freedom: int
    rows: int
    p_value: float
    adjusted_p_value: float  # By Holm's method, for the number of tests.
    rejected: bool


class IndependenceReport(NamedTuple):
    tests: tuple[Independence, ...]  # Most doubtful first.
    method: str
    untestable: int  # Claims for which the table has too few rows or too little variation.
    notes: tuple[str, ...]

    @property
    def rejected(self) -> tuple[Independence, ...]:
        return tuple(test for test in self.tests if test.rejected)


def check_independences(
    model: Network | GaussianNetwork,
    table: Table,
    alpha: float = DEFAULT_ALPHA,
    progress: Progress = silent,
) -> IndependenceReport:
    """Test each variable against each earlier non-parent, given its parents.

    If the graph is right, the chance that any claim is rejected is about `alpha` at most.
    """
    from scipy.special import chdtrc

    if not isinstance(model, Network | GaussianNetwork):
        raise UnsupportedError("Only discrete and Gaussian networks can be tested against a table.")
    if not 0 < alpha < 1:
        raise InvalidInputError(f"alpha is {alpha}. Give a level between 0 and 1, like 0.05.")
    dag = Dag(model)
    present, notes = _measured(model, table)
    if isinstance(model, Network):
        method, tester = "G-test with Williams' correction", _g_test(model, table, present)
    else:
        method, tester = "partial correlation (Bartlett)", _correlation_test(model, table, present)
    order = [node for node in dag.order if node in present]
    claims, untestable = [], 0
    for position, node in enumerate(order):
        parents = dag.parents[node]
        for other in order[:position] if present.issuperset(parents) else ():
            progress((position / len(order)) ** 2, node)
            if other not in parents:
                statistic, freedom, rows = tester(node, other, parents)
                untestable += not freedom
                if freedom:
                    p_value = float(chdtrc(freedom, statistic))
                    claims.append((node, other, parents, statistic, freedom, rows, p_value))
    claims.sort(key=lambda claim: (claim[-1], -claim[3]))
    tests, adjusted = [], 0.0
    for rank, claim in enumerate(claims):
        adjusted = min(max(adjusted, claim[-1] * (len(claims) - rank)), 1.0)
        tests.append(Independence(*claim, adjusted, adjusted < alpha))
    return IndependenceReport(tuple(tests), method, untestable, notes)


def _measured(model: Network | GaussianNetwork, table: Table) -> tuple[set[str], tuple[str, ...]]:
    """The variables that the table has, and notes on what does not match."""
    present, used = set(), set()
    for variable in model.variables:
        found = [table.column_names.find(c) for c in getattr(variable, "columns", [variable.name])]
        if None not in found:
            present.add(variable.name)
            used.update(found)
    extra = [name for position, name in enumerate(table.names) if position not in used]
    if len(present) < 2:
        hint = f" {extra[0]!r} is not one. {suggest(extra[0], model.names)}" if extra else ""
        raise InvalidInputError(f"{table.name} needs columns for two or more variables.{hint}")
    if len(present) > MAX_TESTED_VARIABLES:
        raise LimitExceededError(
            f"Up to {MAX_TESTED_VARIABLES} variables can be tested at once. Leave out some columns."
        )
    notes = []
    if absent := [name for name in model.names if name not in present]:
        notes.append(f"No column for {', '.join(absent)}: claims that need them were skipped.")
    if extra:
        notes.append(f"Ignored columns that match no variable: {', '.join(extra)}.")
    return present, tuple(notes)


def _g_test(network: Network, table: Table, present: set[str]) -> Tester:
    from scipy.special import xlogy

    codes = {name: table[name].encode_strictly(network[name].states) for name in present}
    gaps = {name: column < 0 for name, column in codes.items() if column.min() < 0}
    sizes = {name: len(network[name].states) for name in present}
    strata: dict[str, np.ndarray] = {}

    def test(first: str, second: str, given: Sequence[str]) -> Statistic:
        if first not in strata:  # One variable's tests come together, and share their groups.
            key = np.zeros(len(table), np.int64)
            for name in given:
                key = key * sizes[name] + codes[name].clip(0)
            strata.clear()
            strata[first] = np.unique(key, return_inverse=True)[1] * sizes[first] + codes[first]
        cells = strata[first] * sizes[second] + codes[second]
        if incomplete := [gaps[name] for name in (first, second, *given) if name in gaps]:
            cells = cells[~np.logical_or.reduce(incomplete)]
        size = sizes[first] * sizes[second]
        counts = np.bincount(cells, minlength=(cells.max(initial=0) // size + 1) * size)
        counts = counts.reshape(-1, sizes[first], sizes[second])
        by_first, by_second = counts.sum(2), counts.sum(1)
        freedom = ((by_first > 0).sum(1) - 1) * ((by_second > 0).sum(1) - 1)
        usable = (by_first.sum(1) >= MIN_STRATUM_ROWS) & (freedom > 0)
        counts, by_first, by_second = counts[usable], by_first[usable], by_second[usable]
        rows = by_first.sum(1)
        g = xlogy(counts, counts).sum((1, 2)) + xlogy(rows, rows)
        unevenness = np.ones(len(rows))
        for margin in (by_first, by_second):
            g -= xlogy(margin, margin).sum(1)
            unevenness *= rows * ((margin > 0) / margin.clip(1)).sum(1) - 1
        williams = 1 + unevenness / (6 * rows * freedom[usable])
        return max(float((2 * g / williams).sum()), 0), int(freedom[usable].sum()), int(rows.sum())

    return test


def _correlation_test(network: GaussianNetwork, table: Table, present: set[str]) -> Tester:
    values = {
        name: np.array([table[column].numbers() for column in network[name].columns])
        for name in present
    }

    def test(first: str, second: str, given: Sequence[str]) -> Statistic:
        data = np.concatenate([values[name] for name in (*given, first, second)])
        data = data[:, ~np.isnan(data).any(0)]
        (columns, rows), p, q = data.shape, len(values[first]), len(values[second])
        if rows < columns + 3 or not np.ptp(data, axis=1).all():
            return 0, 0, rows
        correlation, k = np.corrcoef(data), columns - p - q
        slopes = np.linalg.lstsq(correlation[:k, :k], correlation[:k, k:])[0]
        partial = correlation[k:, k:] - correlation[k:, :k] @ slopes
        apart = np.linalg.det(partial[:p, :p]) * np.linalg.det(partial[p:, p:])
        if partial.diagonal().min() < 1e-12 or apart <= 0:
            return 0, 0, rows
        wilks = np.clip(np.linalg.det(partial) / apart, 1e-300, 1)
        return float(-(rows - k - 1 - (p + q + 1) / 2) * np.log(wilks)), p * q, rows

    return test
