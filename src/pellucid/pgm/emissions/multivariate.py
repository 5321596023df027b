"""Several normal columns that vary together, any of which may be missing."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError
from pellucid.pgm.backend import torch
from pellucid.pgm.compiled import kernel
from pellucid.pgm.emissions.family import Family, Sample, distribution, tensor
from pellucid.pgm.emissions.normal import normal_below
from pellucid.pgm.features import Feature
from pellucid.pgm.parameters import Floats, Integers, covariances, finite


@kernel
def _add_joint(
    values: Floats, mean: Floats, whiten: Floats, height: Floats, scores: Floats
) -> None:
    """States run along the last axis of `mean` and `whiten`, a lower triangle."""
    whitened = np.empty(len(height))
    for row in range(len(values)):
        for k in range(len(height)):
            scores[row, k] += height[k]
        for i in range(len(mean)):
            whitened[:] = 0.0
            for j in range(i + 1):
                for k in range(len(height)):
                    whitened[k] += whiten[i, j, k] * (values[row, j] - mean[j, k])
            for k in range(len(height)):
                scores[row, k] -= 0.5 * whitened[k] ** 2


def _patterns(values: Floats) -> Iterator[tuple[NDArray[np.bool_], Integers]]:
    """Each set of columns that is present in some row, with those rows."""
    present = ~np.isnan(values)
    packed = np.packbits(present, axis=1)
    order = np.lexsort(packed.T)
    changes = np.flatnonzero((packed[order][1:] != packed[order][:-1]).any(axis=1)) + 1
    for rows in np.split(order, changes):
        yield present[rows[0]], rows


class MultivariateNormal(Family):
    name = "multivariate-normal"

    def __init__(self, columns: Sequence[str], mean: ArrayLike, covariance: ArrayLike) -> None:
        self.features = tuple(Feature(column, "normal") for column in columns)
        width, what = len(columns), ", ".join(map(repr, columns))
        means = finite(mean, (-1, width), f"the mean of {what}")
        matrices = covariances(covariance, (len(means), width, width), f"the covariance of {what}")
        self.parameters = {"mean": means, "covariance": matrices}
        try:
            self._whole = self._factors(np.ones(width, np.bool_))
        except np.linalg.LinAlgError:
            raise InvalidInputError(
                f"The covariance of {what} is singular. Add a little to its diagonal."
            ) from None

    def _factors(self, seen: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
        root = np.linalg.cholesky(self["covariance"][:, seen][:, :, seen])
        height = -np.log(np.diagonal(root, axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(axis=1)
        whiten = np.linalg.inv(root).transpose(1, 2, 0)
        return self["mean"][:, seen].T.copy(), whiten.copy(), height

    @property
    def free_parameters(self) -> int:
        return len(self) * len(self.features) * (len(self.features) + 3) // 2

    def to_data(self) -> dict[str, Any]:
        return {"family": self.name, "columns": [f.name for f in self.features], **self._listed()}

    def add_scores(self, values: Floats, scores: Floats) -> None:
        if not np.isnan(values).any():
            _add_joint(np.ascontiguousarray(values), *self._whole, scores)
            return
        for seen, rows in _patterns(values):
            if seen.any():
                part = scores[rows]
                _add_joint(values[np.ix_(rows, seen)], *self._factors(seen), part)
                scores[rows] = part

    def to_pomegranate(self, state: int) -> Any:
        return distribution("Normal", self["mean"][state], self["covariance"][state])

    def _completed(self, state: int, sample: Sample, weights: Floats) -> tuple[Floats, Floats]:
        """Centred rows with each gap at its expectation, and the gaps' mean leftover covariance."""
        mean, covariance = self["mean"][state] - sample.centre, self["covariance"][state]
        rows_filled, leftover = sample.centred.copy(), np.zeros_like(covariance)
        for seen, rows in _patterns(sample.values):
            across, gaps = covariance[np.ix_(seen, ~seen)], np.ix_(~seen, ~seen)
            slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], across)
            offsets = rows_filled[np.ix_(rows, seen)] - mean[seen]
            rows_filled[np.ix_(rows, ~seen)] = mean[~seen] + offsets @ slopes
            leftover[gaps] += weights[rows].sum() * (covariance[gaps] - across.T @ slopes)
        return rows_filled, leftover / weights.sum()

    @classmethod
    def fit(
        cls, sample: Sample, weights: Floats, previous: Self | None, pseudocount: float
    ) -> Self:
        width, gaps = len(sample.features), np.isnan(sample.values).any()
        filled = np.nan_to_num(sample.centred) if gaps else sample.centred
        leftover = np.zeros((width, width))
        means, matrices = [], []
        for state, shares in enumerate(np.ascontiguousarray(weights.T)):
            shares = shares / shares.max() if shares.any() else np.ones(len(shares))
            if gaps and previous is not None:
                filled, leftover = previous._completed(state, sample, shares)
            fitted = distribution("Normal", np.zeros(width), np.eye(width))
            # Raised for a singular covariance, after the parameters have been updated.
            with contextlib.suppress(torch().linalg.LinAlgError):
                fitted.fit(tensor(filled), tensor(shares))
            means.append(fitted.means.numpy() + sample.centre)
            matrices.append(fitted.covs.numpy() + leftover)
        # Raising the small eigenvalues gives the likeliest covariance that is above the floor.
        unit = np.sqrt(np.outer(sample.least_variance, sample.least_variance))
        sizes, axes = np.linalg.eigh(np.array(matrices) / unit)
        raised = (axes * np.maximum(1 - sizes, 0)[:, None, :]) @ axes.swapaxes(1, 2) * unit
        return cls([feature.name for feature in sample.features], means, matrices + raised)

    def draw(self, states: Integers, random: np.random.Generator) -> Floats:
        drawn = random.standard_normal((len(states), len(self.features)))
        for state, root in enumerate(np.linalg.cholesky(self["covariance"])):
            rows = states == state
            drawn[rows] = self["mean"][state] + drawn[rows] @ root.T
        return drawn

    def moments(self) -> tuple[Floats, Floats]:
        return self["mean"], np.diagonal(self["covariance"], axis1=1, axis2=2)

    def cumulative(self, column: int, values: Floats) -> Floats:
        return normal_below(values, *(moment[:, column] for moment in self.moments()))
