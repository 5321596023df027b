"""A linear-Gaussian network from a table, by way of its mean and covariance."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.em import Expectation, Fitted, Search, climb
from pellucid.pgm.gaussian import GaussianNetwork, GaussianVariable, require_dimensions
from pellucid.pgm.learning.search import best_graph, hill_climb
from pellucid.pgm.learning.structure import (
    CHOW_LIU,
    EXACT,
    HILL_CLIMB,
    Arrow,
    Constraints,
    Parents,
    as_table,
    stated_parents,
    unused_columns,
)
from pellucid.pgm.parameters import Floats, Integers, generator
from pellucid.pgm.tables import MISSING_MARKERS
from pellucid.progress import Progress, silent

_LEAST_NOISE = 1e-9  # As a share of a column's variance, so that densities stay finite.
_BATCH_NUMBERS = 200_000

Moments = tuple[Floats, Floats]  # A mean and a covariance.


def fit_gaussian(
    table: Any,
    *,
    structure: str | GaussianNetwork | Mapping[str, Sequence[str]] = HILL_CLIMB,
    required: Iterable[Arrow] = (),
    forbidden: Iterable[Arrow] = (),
    max_parents: int | None = None,
    missing: Collection[str] = MISSING_MARKERS,
    max_iterations: int = 500,
    tolerance: float = 1e-6,
    seed: int = 0,
    progress: Progress = silent,
) -> Fitted[GaussianNetwork]:
    """Maximum likelihood, with EM for gaps, and arrows by BIC unless `structure` gives them.

    A network as `structure` can have vector variables, whose columns are `x[0]`, `x[1]`...
    """
    table, search = as_table(table), Search(1, max_iterations, tolerance, seed)
    template = structure if isinstance(structure, GaussianNetwork) else None
    names, columns = (template.names, template.columns) if template else (table.names,) * 2
    require_dimensions(len(columns))
    constraints = Constraints(names, required, forbidden, max_parents)
    parents = stated_parents(structure, names, constraints)
    data = _Data(columns, np.array([table[column].numbers(missing) for column in columns]).T)
    if parents is None:
        parents = _search(data, str(structure), constraints, search, progress)
    spans = template.spans.values() if template else (slice(v, v + 1) for v in range(len(names)))
    blocks = [list(range(span.start, span.stop)) for span in spans]
    regress = partial(_regress, names, blocks, parents)

    def expect(model: GaussianNetwork) -> Expectation[GaussianNetwork]:
        log_likelihood, moments = data.expect((model.mean, model.covariance))
        return Expectation(log_likelihood, 0.0, lambda: regress(moments))

    start = data.expect(data.independent)[1]
    fit = climb(lambda _: regress(start), expect, data.rows, search, progress)
    notes = [*unused_columns(table, columns), *fit.notes]
    if exact := [v.name for v in fit.model.variables if np.linalg.eigvalsh(v.covariance)[0] < 1e-8]:
        notes.append(f"These are exact functions of their parents: {', '.join(exact)}.")
    searched = isinstance(structure, str)
    name, learned = (template.name, template.learned_structure) if template else ("", searched)
    model = GaussianNetwork(data.in_own_units(fit.model), name, learned)
    return replace(fit, model=model, notes=notes)


class _Data:
    """Standardised columns, so that no unit of measure swamps another."""

    def __init__(self, names: Sequence[str], values: Floats) -> None:
        values = values[~np.isnan(values).all(1)]
        seen = ~np.isnan(values)
        for name, column, present in zip(names, values.T, seen.T, strict=True):
            if (
                not present.any()
                or not 1e-100 < np.ptp(column[present].clip(-1e101, 1e101)) < 1e100
            ):
                raise InvalidInputError(
                    f"Column {name!r} needs two or more different numbers, between 1e-100 and "
                    "1e100 apart. Leave it out, or rescale it."
                )
        self.rows = len(values)
        self._centre, self._scale = np.nanmean(values, 0), np.nanstd(values, 0)
        self.independent = np.zeros(len(names)), np.eye(len(names))
        self._log_scale = float(seen.sum(0) @ np.log(self._scale))
        standard = np.nan_to_num((values - self._centre) / self._scale)
        self._batches = list(_batches(standard, ~seen))

    def expect(self, moments: Moments) -> tuple[float, Moments]:
        """The log-likelihood of what was seen, and the moments of the rows once completed."""
        mean, covariance = moments
        precision, log_determinant = np.linalg.inv(covariance), np.linalg.slogdet(covariance)[1]
        total, products, cost = np.zeros_like(mean), np.zeros_like(covariance), 0.0
        for weights, rows, gaps in self._batches:
            counts, centred = weights**2, rows - weights[:, None] * mean
            corners = gaps[:, :, None], gaps[:, None, :]
            spreads = np.linalg.inv(precision[corners])  # Of each row's gaps, given the rest.
            np.put_along_axis(centred, gaps, 0, axis=1)
            pull = np.take_along_axis(centred @ precision, gaps, axis=1)
            np.put_along_axis(centred, gaps, -np.einsum("rij,rj->ri", spreads, pull), axis=1)
            scatter = centred.T @ centred
            total += weights @ centred
            products += scatter
            np.add.at(products, corners, counts[:, None, None] * spreads)
            constant = log_determinant + (len(mean) - gaps.shape[1]) * math.log(2 * math.pi)
            cost += np.vdot(scatter, precision) + counts @ (
                constant - np.linalg.slogdet(spreads)[1]
            )
        shift = total / self.rows
        updated = mean + shift, products / self.rows - np.outer(shift, shift)
        return float(-cost / 2 - self._log_scale), updated

    def in_own_units(self, model: GaussianNetwork) -> list[GaussianVariable]:
        variables = []
        for variable in model.variables:
            scale, weights = self._scale[model.spans[variable.name]], {}
            intercept = self._centre[model.spans[variable.name]] + scale * variable.intercept
            for parent, weight in variable.weights.items():
                weights[parent] = scale[:, None] * weight / self._scale[model.spans[parent]]
                intercept -= weights[parent] @ self._centre[model.spans[parent]]
            noise = variable.covariance * np.outer(scale, scale)
            variables.append(GaussianVariable(variable.name, intercept, weights, noise))
        return variables


def _batches(rows: Floats, gaps: NDArray[np.bool_]) -> Iterator[tuple[Floats, Floats, Any]]:
    """Weights, weighted rows and the columns of their gaps, with as many gaps in each row."""
    missing, width = gaps.sum(1), rows.shape[1]
    for count in np.unique(missing).tolist():
        block = np.column_stack([np.ones(np.sum(missing == count)), rows[missing == count]])
        if not count:  # A QR factor has the same sums of products, in no more rows than columns.
            block = np.asarray(np.linalg.qr(block, "r"))
        columns = gaps[missing == count].nonzero()[1].reshape(len(block), count)
        step = max(_BATCH_NUMBERS // max(count**2, width), 1)
        for start in range(0, len(block), step):
            part = slice(start, start + step)
            yield block[part, 0], block[part, 1:], columns[part]


def _regress(
    names: Sequence[str], blocks: list[list[int]], parents: Parents, moments: Moments
) -> GaussianNetwork:
    mean, covariance = moments
    variables = []
    for name, own, above in zip(names, blocks, parents, strict=True):
        inputs = [column for parent in above for column in blocks[parent]]
        shared = covariance[np.ix_(inputs, own)]
        slopes = np.linalg.lstsq(covariance[np.ix_(inputs, inputs)], shared, 1e-11)[0].T
        spread, axes = np.linalg.eigh(covariance[np.ix_(own, own)] - slopes @ shared)
        noise = axes * spread.clip(_LEAST_NOISE) @ axes.T
        parts = np.split(slopes, np.cumsum([len(blocks[parent]) for parent in above]), axis=1)
        weights = {names[parent]: part for parent, part in zip(above, parts, strict=False)}
        variables.append(GaussianVariable(name, mean[own] - slopes @ mean[inputs], weights, noise))
    return GaussianNetwork(variables)


def _search(
    data: _Data, method: str, constraints: Constraints, search: Search, progress: Progress
) -> Parents:
    """Scores families on the covariance that fits best with no independence assumed."""
    ridge = _LEAST_NOISE * data.independent[1]

    def expect(moments: Moments) -> Expectation[Moments]:
        log_likelihood, (mean, covariance) = data.expect(moments)
        return Expectation(log_likelihood, 0.0, lambda: (mean, covariance + ridge))

    rough = Search(1, min(search.max_iterations, 50), 1e-4, search.seed)
    covariance = climb(
        lambda _: data.independent, expect, data.rows, rough, lambda *_, **__: progress(0)
    ).model[1]
    bic = _Bic(covariance, data.rows)
    if method == EXACT:
        return best_graph(bic, constraints, progress)
    if method == CHOW_LIU:
        return _strongest_tree(covariance)
    return hill_climb(bic, constraints, generator(search.seed), progress)


class _Bic:
    """Of families, less the terms that every graph shares."""

    def __init__(self, covariance: Floats, rows: int) -> None:
        self._covariance, self._rows = covariance, rows

    def of(self, child: int, parents: tuple[int, ...]) -> float:
        return float(self._scores(np.array([*parents, child])))

    def with_each(self, child: int, parents: tuple[int, ...], extras: Integers) -> Floats:
        families = np.tile([0, *parents, child], (len(extras), 1))
        families[:, 0] = extras
        return self._scores(families)

    def _scores(self, families: Integers) -> Floats:
        """Along the last axis are the parents, then the child."""
        joint = self._covariance[families[..., None], families[..., None, :]]
        noise_sd, parents = np.linalg.cholesky(joint)[..., -1, -1], families.shape[-1] - 1
        overfits = parents > (self._rows - 2) / 2
        penalty = parents * (math.log(self._rows) / 2 + (1e9 if overfits else 0))
        return -self._rows * np.log(noise_sd) - penalty


def _strongest_tree(covariance: Floats) -> Parents:
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    scale = np.sqrt(covariance.diagonal())
    tree = minimum_spanning_tree(2 - np.abs(covariance) / np.outer(scale, scale))
    _, above = breadth_first_order(tree, 0, directed=False)
    return [(int(parent),) if parent >= 0 else () for parent in above]
