"""Fitting state-space models: a level, trend and season by likelihood, or free dynamics by EM."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pellucid.errors import InvalidInputError
from pellucid.pgm.em import Expectation, Fitted, Search, climb
from pellucid.pgm.features import Data, Frame, require_values, used
from pellucid.pgm.parameters import Floats, Integers, generator, require_between
from pellucid.pgm.sequences.kalman import kalman_filter
from pellucid.pgm.sequences.series import Series, training_series
from pellucid.pgm.sequences.state_space import MAX_DIMENSIONS, Matrices, StateSpaceModel
from pellucid.progress import Progress, silent, split_progress

# Both are multiples of the mean square change between steps.
_VAGUE = 1e5  # The first state's variance.
_LEAST_NOISE = 1e-8


def fit_state_space(
    data: Data,
    states: int | None = None,
    *,
    trend: bool = False,
    period: int = 0,
    lengths: ArrayLike | None = None,
    by: str = "",
    time: str = "",
    kinds: Mapping[str, str] | None = None,
    search: Search | None = None,
    progress: Progress = silent,
) -> Fitted[StateSpaceModel]:
    """Give each column a drifting level, and optionally a `trend` and a season of `period` steps.

    With `states`, learn instead that many hidden numbers that drive all the columns.
    """
    if states is not None and (trend or period):
        raise InvalidInputError("Give a number of states, or a trend and period, but not both.")
    columns, series = training_series(Frame(data), kinds, lengths, by, time, counts=False)
    features, search = used(columns), search or Search()
    for feature in features:
        if feature.kind != "normal":
            raise InvalidInputError(
                f"A state-space model takes normal columns, and {feature.name!r} is "
                f"{feature.kind}. Give it the kind 'ignore', or split sequences by it with --by."
            )
    require_values(features, series.values)
    names = [feature.name for feature in features]
    if states is None:
        fitted = _fit_structural(names, series, trend, period, search, progress)
    else:
        require_between(states, 1, MAX_DIMENSIONS, "a number of states")
        _require_rows(names, series.values, states + 2)
        begin, expect = partial(_seed, names, series, states), partial(_expect, series)
        fitted = climb(begin, expect, len(series.values), search, progress)
    return replace(fitted, columns=columns, notes=[*series.layout.notes, *fitted.notes])


def _require_rows(names: Sequence[str], values: Floats, least: int) -> None:
    for name, count in zip(names, (~np.isnan(values)).sum(axis=0), strict=True):
        if count < least:
            raise InvalidInputError(
                f"{name!r} has {count} values, and this model needs at least {least}. "
                "Give more rows, or fit a smaller model."
            )


def _components(trend: bool, period: int) -> tuple[list[str], Floats, Floats, list[int]]:
    """One column's state names, transition and observation row, and the states that drift."""
    names = ["level", *["slope"] * trend]
    season = len(names)
    names += [f"season-{lag}" if lag else "season" for lag in range(period - 1)]
    transition, observation = np.eye(len(names)), np.eye(1, len(names))
    transition[0, :season] = 1
    if period:
        transition[season:, season:] = np.eye(period - 1, k=-1)
        transition[season, season:], observation[0, season] = -1, 1
    return names, transition, observation, list(range(season + bool(period)))


def _fit_structural(
    columns: Sequence[str],
    series: Series,
    trend: bool,
    period: int,
    search: Search,
    progress: Progress,
) -> Fitted[StateSpaceModel]:
    from scipy.linalg import block_diag

    if period:
        require_between(period, 2, MAX_DIMENSIONS - 1, "a period")
    names, transition, observation, drifting = _components(trend, period)
    require_between(len(names) * len(columns), 1, MAX_DIMENSIONS, "a number of states")
    _require_rows(columns, series.values, len(names) + 2)
    parts, notes = [], []
    stages = split_progress(progress, [1] * len(columns))
    for position, (column, report) in enumerate(zip(columns, stages, strict=True)):
        values = series.values[:, position : position + 1].copy()
        part = _likeliest(
            transition, observation, drifting, values, series.layout.bounds, search, report
        )
        parts.append(part)
        found = [f"{names[k]} {part.transition_noise[k, k]:.6g}" for k in drifting]
        own = part.observation_noise.item()
        notes.append(f"Variances of {column!r}: observation {own:.6g}, {', '.join(found)}.")
    joined: list[Any] = [
        np.concatenate(blocks) if blocks[0].ndim == 1 else block_diag(*blocks)
        for blocks in zip(*parts, strict=True)
    ]
    plain = len(columns) == 1 and columns[0] not in names
    states = [name if plain else f"{column} {name}" for column in columns for name in names]
    model = StateSpaceModel(states, columns, *joined)
    model.free_parameters = len(columns) * (len(drifting) + 1)
    return Fitted(
        model, float(model.log_likelihood(series).sum()), len(series.values), (), notes=notes
    )


def _likeliest(
    transition: Floats,
    observation: Floats,
    drifting: Sequence[int],
    values: Floats,
    bounds: Integers,
    search: Search,
    progress: Progress,
) -> Matrices:
    """One column's matrices, with the variances that maximise its likelihood."""
    from scipy.optimize import minimize

    seen = values[~np.isnan(values)]
    unit = float(np.mean(np.diff(seen) ** 2)) or 1.0
    start = np.eye(1, len(transition))[0] * seen[0]
    vague = np.eye(len(transition)) * _VAGUE * unit
    vague[0, 0] += 100 * seen.var()  # A later sequence may set out from anywhere in the range.

    def matrices(deviations: Floats) -> Matrices:
        """Deviations, unlike log variances, keep a useful gradient close to zero."""
        noise = np.zeros_like(transition)
        noise[drifting, drifting] = unit * deviations[1:] ** 2
        own = np.array([[unit * (deviations[0] ** 2 + _LEAST_NOISE)]])
        return Matrices(transition, noise, observation, own, start, vague)

    def loss(deviations: Floats, restart: int) -> float:
        progress(restart / search.restarts, f"restart {restart + 1}")
        total = kalman_filter(*matrices(deviations), values, bounds, False)[0].mean()
        return -float(total) - np.log(unit) / 2 if np.isfinite(total) else 1e30

    random, options = generator(search.seed), {"maxiter": search.max_iterations, "ftol": 1e-11}
    options["finite_diff_rel_step"] = 1e-4
    found = [
        minimize(
            loss,
            10 ** random.uniform(-1.5, 0, len(drifting) + 1),
            (restart,),
            "L-BFGS-B",
            "3-point",
            options=options,
        )
        for restart in range(search.restarts)
    ]
    return matrices(min(found, key=lambda result: result.fun).x)


def _seed(
    columns: Sequence[str], series: Series, size: int, random: np.random.Generator
) -> StateSpaceModel:
    spread = np.nanstd(series.values, axis=0)
    spread[spread == 0] = 1
    turn = np.linalg.qr(np.eye(size) + random.normal(0, 0.3, (size, size)))[0]
    return StateSpaceModel(
        [f"hidden{number + 1}" for number in range(size)],
        columns,
        0.9 * turn * np.sign(np.diag(turn)),
        0.2 * np.eye(size),
        random.normal(0, size**-0.5, (len(columns), size)) * spread[:, None],
        np.diag(spread**2 / 2),
        np.zeros(size),
        np.eye(size),
        np.nanmean(series.values, axis=0),
        free_parameters=size * (size + 1) // 2 + size + len(columns) * (size + 2),
    )


def _expect(series: Series, model: StateSpaceModel) -> Expectation[StateSpaceModel]:
    track, lagged = model.smooth_with_lags(series)
    means, spreads, bounds = track.means, track.covariances, series.layout.bounds
    firsts, lasts = bounds[:-1], bounds[1:] - 1

    def square(rows: Integers | slice) -> Floats:
        return spreads[rows].sum(axis=0) + means[rows].T @ means[rows]

    def maximise() -> StateSpaceModel:
        whole, moves = square(slice(None)), len(means) - len(firsts)
        transition, noise = model.transition, model.transition_noise
        if moves:
            across = lagged + means[1:].T @ means[:-1] - means[firsts[1:]].T @ means[lasts[:-1]]
            transition = np.linalg.solve(whole - square(lasts), across.T).T.astype(np.float64)
            noise = _semidefinite((whole - square(firsts) - transition @ across.T) / moves)
        rows, variances = [], []
        for column, offset in zip(series.values.T, model.offset, strict=True):
            present = ~np.isnan(column)
            seen, inputs = column[present] - offset, np.insert(means[present], 0, 1.0, axis=1)
            unsure = np.pad(np.tensordot(present, spreads, 1), (1, 0))
            row = np.linalg.solve(inputs.T @ inputs + unsure, inputs.T @ seen)
            error = (np.sum((seen - inputs @ row) ** 2) + row @ unsure @ row) / len(seen)
            rows.append(row)
            variances.append(max(error, _LEAST_NOISE * (np.mean(np.diff(seen) ** 2) or 1.0)))
        start, table = means[firsts].mean(axis=0), np.array(rows)
        # One sequence says nothing of how starts vary: their covariance would shrink to zero.
        return StateSpaceModel(
            *(model.states, model.columns, transition, noise, table[:, 1:], np.diag(variances)),
            *(start, model.start_covariance, model.offset + table[:, 0], model.free_parameters),
        )

    return Expectation(track.log_likelihood, 0.0, maximise)


def _semidefinite(matrix: Floats) -> Floats:
    """The matrix without the asymmetry and negative directions that rounding leaves."""
    sizes, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return (axes * np.maximum(sizes, 0)) @ axes.T
