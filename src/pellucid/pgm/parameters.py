"""Checks on the numbers that define a model, whether typed by hand, stored or fitted."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pellucid.errors import InvalidInputError, LimitExceededError
from pellucid.pgm.network import NOTED_DRIFT, ROUNDING_DRIFT, ROW_SUM_TOLERANCE

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_STATES = 2_000  # Classes, clusters or hidden states.
MAX_CELLS = 250_000_000  # In any one array of results: rows times states, say. 2 GB.


def finite(values: ArrayLike, shape: tuple[int, ...], what: str) -> Floats:
    """A copy of `values` as finite numbers of the given shape, where -1 is any size but 0."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise InvalidInputError(f"Give {what} as numbers, in rows of equal length.") from None
    fits = array.ndim == len(shape) and array.size
    if not fits or any(want not in (-1, got) for want, got in zip(shape, array.shape, strict=True)):
        wanted = " x ".join("n" if size < 0 else str(size) for size in shape)
        found = " x ".join(map(str, array.shape)) or "one bare number"
        raise InvalidInputError(f"Give {what} as {wanted} numbers, not {found}.")
    if not np.isfinite(array).all():
        raise InvalidInputError(f"Give {what} as finite numbers.")
    return array


def distributions(
    values: ArrayLike, shape: tuple[int, ...], what: str, notes: list[str] | None = None
) -> Floats:
    """Probabilities along the last axis. Rows that are a little off are renormalised.

    If any was off by more than rounding, `notes` gets a line that says so.
    """
    array = finite(values, shape, what)
    totals = array.sum(axis=-1, keepdims=True)
    drift = np.abs(totals - 1)
    wrong = (drift[..., 0] > ROW_SUM_TOLERANCE + 1e-12) | (array < 0).any(axis=-1)
    if wrong.any():
        where = f"Row {wrong.argmax() + 1} of {what}" if array.ndim > 1 else f"The list of {what}"
        raise InvalidInputError(f"{where} must hold probabilities that sum to 1. Correct it.")
    if notes is not None and drift.max() > NOTED_DRIFT:
        notes.append(f"Renormalised {what} (off by at most {drift.max():.2g}).")
    return array / np.where(drift > ROUNDING_DRIFT, totals, 1)


def covariances(values: ArrayLike, shape: tuple[int, ...], what: str) -> Floats:
    """Symmetric matrices, in the last two axes, with no negative variance in any direction."""
    array = finite(values, shape, what)
    spread = np.sqrt(np.abs(np.diagonal(array, axis1=-2, axis2=-1)))
    spread[spread == 0] = 1
    unit = array / spread[..., None] / spread[..., None, :]
    if np.abs(unit - unit.swapaxes(-1, -2)).max() > 1e-5 or np.linalg.eigvalsh(unit).min() < -1e-8:
        raise InvalidInputError(f"Give {what} as a symmetric, positive semi-definite matrix.")
    return (array + array.swapaxes(-1, -2)) / 2


def normalised(counts: Floats) -> Floats:
    """Counts as probabilities along the last axis. A row that was never seen is uniform."""
    counts = np.where(counts.sum(axis=-1, keepdims=True) > 0, counts, 1.0)
    return counts / counts.sum(axis=-1, keepdims=True)


def log(probabilities: Floats) -> Floats:
    """The logarithm, where that of zero is an expected minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def log_prior(probabilities: Floats, pseudocount: float) -> float:
    """The term that a pseudocount adds to the objective that EM climbs."""
    return (
        pseudocount * float(np.log(probabilities[probabilities > 0]).sum()) if pseudocount else 0.0
    )


def require_between(value: float, low: float, high: float, what: str) -> None:
    if not low <= value <= high:
        raise InvalidInputError(f"Give {what} between {low:,} and {high:,}, not {value:,}.")


def require_pseudocount(pseudocount: float) -> None:
    require_between(pseudocount, 0, 1_000_000, "a pseudocount")


def require_room(rows: int, width: int) -> None:
    """Refuse, before anything is allocated, a result of more than `MAX_CELLS` numbers."""
    if rows < 0:
        raise InvalidInputError(f"Give a number of rows from 0, not {rows}.")
    if rows * width > MAX_CELLS:
        raise LimitExceededError(
            f"{rows:,} rows of {width:,} numbers each are past the limit of {MAX_CELLS:,} "
            "numbers. Use fewer rows at a time, or a smaller model."
        )


def generator(seed: int | None) -> np.random.Generator:
    if seed is not None and seed < 0:
        raise InvalidInputError(f"Give a seed of 0 or more, not {seed}.")
    return np.random.default_rng(seed)
