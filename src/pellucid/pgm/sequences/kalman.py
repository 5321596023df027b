"""The compiled Kalman filter and Rauch-Tung-Striebel smoother.

Covariances do not depend on the observed values, only on which are missing. Once they stop
changing, both passes reuse them and update only the means.
"""

import numpy as np
from numba import njit

from pellucid.pgm.compiled import kernel, subroutine
from pellucid.pgm.parameters import Floats, Integers

_SETTLED = 1e-14  # Relative change in a covariance that is put down to rounding.
_WORTH_BLAS = 256  # Multiplications.
_BLOCK = 16  # Rows. By blocks, BLAS can skip the half of a matrix that is zero or a mirror.

# np.dot needs the reference counting that subroutines go without.
_with_blas = njit(_nrt=True)


@_with_blas
def _blas(left: Floats, right: Floats, out: Floats) -> None:
    np.dot(left, right, out)


@_with_blas
def _symmetric_product(left: Floats, right: Floats, out: Floats) -> None:
    """The lower triangle of left right'."""
    for first in range(0, len(out), 2 * _BLOCK):
        end = min(first + 2 * _BLOCK, len(out))
        _copy(np.dot(left[first:end], right[:end].T), out[first:end])


@_with_blas
def _subtract_product(left: Floats, right: Floats, out: Floats) -> None:
    product = np.dot(np.ascontiguousarray(left), right)
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] -= product[i, j]


@subroutine
def _worth_blas(left: Floats, columns: int) -> bool:
    """BLAS pays only for large, dense matrices. Trends and seasons make sparse ones."""
    if left.size * columns < _WORTH_BLAS:
        return False
    filled = 0
    for i in range(len(left)):
        for k in range(left.shape[1]):
            filled += left[i, k] != 0
        if filled * 8 > left.size:
            return True
    return False


@subroutine
def _multiply(left: Floats, right: Floats, out: Floats) -> None:
    if _worth_blas(left, out.shape[1]):
        _blas(left, right, out)
        return
    for i in range(len(left)):
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        for k in range(left.shape[1]):
            factor = left[i, k]
            if factor != 0:
                for j in range(out.shape[1]):
                    out[i, j] += factor * right[k, j]


@subroutine
def _transpose(matrix: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = matrix[j, i]


@subroutine
def _spread(linear: Floats, covariance: Floats, noise: Floats, work: Floats, out: Floats) -> None:
    """out = linear covariance linear' + noise, leaving linear covariance in `work[0]`."""
    _multiply(linear, covariance, work[0])
    if len(out) >= 2 * _BLOCK and _worth_blas(linear, len(out)):
        _symmetric_product(linear, work[0], out)
    else:
        _transpose(work[0], work[1])
        _multiply(linear, work[1], out)
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] += noise[i, j]
    # A narrow strip at a time, as writing down whole columns misses the cache.
    for first in range(0, len(out), 8):
        for j in range(len(out)):
            for i in range(max(first, j + 1), min(first + 8, len(out))):
                out[np.uint64(j), np.uint64(i)] = out[np.uint64(i), np.uint64(j)]


@subroutine
def _cholesky(matrix: Floats) -> bool:
    """In place, in the lower triangle. A direction with no variance gets a column of zeros."""
    regular = True
    for j in range(len(matrix)):
        inverse, pivot_row = 0.0, matrix[j]
        for i in range(j, len(matrix)):
            row, rest = matrix[i], matrix[i, j]
            for k in range(j):
                rest -= row[k] * pivot_row[k]
            if i > j:
                row[j] = rest * inverse
            elif rest > 1e-15 * row[j]:
                row[j] = np.sqrt(rest)
                inverse = 1 / row[j]
            else:
                row[j], regular = 0.0, False
    return regular


@subroutine
def _substitute(root: Floats, rows: Floats, transposed: bool) -> None:
    """Solve root x = rows in place, or root' x = rows."""
    size = len(root)
    for done in range(0, size, _BLOCK):
        count = min(_BLOCK, size - done)
        top = size - done - count if transposed else done
        bottom = top + count
        if done and transposed:
            _subtract_product(root[bottom:, top:bottom].T, rows[bottom:], rows[top:bottom])
        elif done:
            _subtract_product(root[top:bottom, :top], rows[:top], rows[top:bottom])
        for step in range(count):
            i = bottom - 1 - step if transposed else top + step
            first, end = (i + 1, bottom) if transposed else (top, i)
            _eliminate(
                rows[i], root[first:end, i] if transposed else root[i, first:end], rows[first:end]
            )
            inverse = 1 / root[i, i] if root[i, i] > 0 else 0.0
            for j in range(rows.shape[1]):
                rows[i, j] *= inverse


@subroutine
def _eliminate(target: Floats, factors: Floats, rows: Floats) -> None:
    """target -= factors rows."""
    for k in range(0, len(rows) - 3, 4):  # Four rows at once: a quarter of the stores.
        a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for j in range(len(target)):
            target[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for k in range(len(rows) - len(rows) % 4, len(rows)):
        a, p = rows[k], factors[k]
        for j in range(len(target)):
            target[j] -= p * a[j]


@subroutine
def _same(left: Floats, right: Floats) -> bool:
    for i in range(len(left)):
        for j in range(i + 1):
            if (left[i, j] - right[i, j]) ** 2 > _SETTLED**2 * abs(left[i, i] * left[j, j]):
                return False
    return True


@subroutine
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def kalman_filter(
    transition: Floats,
    transition_noise: Floats,
    observation: Floats,
    observation_noise: Floats,
    start_mean: Floats,
    start_covariance: Floats,
    values: Floats,
    bounds: Integers,
    keep: bool,
) -> tuple[Floats, Floats, Floats]:
    """Each step's log-likelihood and, if `keep`, the state's mean and covariance given the past.

    Without `keep`, one mean and covariance is kept a sequence: its last. A step whose
    observation has no variance gets NaN.
    """
    width, size = observation.shape
    kept = len(values) if keep else len(bounds) - 1
    steps, means = np.empty(len(values)), np.empty((kept, size))
    covariances, work = np.empty((kept, size, size)), np.empty((2, size, size))
    predicted, latest, filtered = work[0].copy(), work[0].copy(), work[0].copy()
    gain, gain_t = np.empty((width, size)), np.empty((size, width))
    root, seen = np.empty((width, width)), np.zeros(width, np.bool_)
    mean, moved, surprise, height = np.empty(size), np.empty(size), np.empty(width), 0.0
    for s in range(len(bounds) - 1):
        settled = False
        for t in range(bounds[s], bounds[s + 1]):
            unchanged = t > bounds[s]
            for i in range(width):
                unchanged &= seen[i] != np.isnan(values[t, i])
                seen[i] = not np.isnan(values[t, i])
            if t == bounds[s]:
                _copy(start_covariance, latest)
            elif not (settled and unchanged):
                _spread(transition, filtered, transition_noise, work, latest)
            settled = unchanged and (settled or _same(latest, predicted))
            if not settled:
                _copy(latest, predicted)
                _multiply(observation, predicted, gain)
                _transpose(gain, gain_t)
                _multiply(observation, gain_t, root)
                # A missing value becomes an independent one that says nothing of the state.
                for i in range(width):
                    for j in range(i + 1):
                        both = seen[i] and seen[j]
                        root[i, j] = root[i, j] + observation_noise[i, j] if both else i == j
                    for j in range(size):
                        gain[i, j] *= seen[i]
                height = 0.0 if _cholesky(root) else np.nan
                for i in range(width):
                    height -= np.log(root[i, i] * np.sqrt(2 * np.pi)) if seen[i] else 0.0
                _substitute(root, gain, False)
                _transpose(gain, gain_t)
                _multiply(gain_t, gain, filtered)
                for i in range(size):
                    for j in range(size):
                        filtered[i, j] = predicted[i, j] - filtered[i, j]
            for i in range(size):
                total = 0.0
                for j in range(size):
                    total += transition[i, j] * mean[j]
                moved[i] = start_mean[i] if t == bounds[s] else total
            steps[t] = height
            for i in range(width):
                error = values[t, i]
                for j in range(size):
                    error -= observation[i, j] * moved[j]
                for j in range(i):
                    error -= root[i, j] * surprise[j]
                surprise[i] = error / root[i, i] if seen[i] else 0.0
                steps[t] -= 0.5 * surprise[i] ** 2
            row = t if keep else s
            for i in range(size):
                total = moved[i]
                for j in range(width):
                    total += gain_t[i, j] * surprise[j]
                mean[i] = means[row, i] = total
            if keep or t == bounds[s + 1] - 1:
                _copy(filtered, covariances[row])
    return steps, means, covariances


@kernel
def smooth_back(
    transition: Floats, noise: Floats, bounds: Integers, means: Floats, covariances: Floats
) -> Floats:
    """Turn filtered states into smoothed ones. Returns the sum of cov(next state, state)."""
    size = len(transition)
    # Indexed, not unpacked: numba would forget that they are contiguous.
    square = np.zeros((9, size, size))
    filtered, predicted, root, gain, gain_t = square[0], square[1], square[2], square[3], square[4]
    change, carried, carried_sum, shifted_sum = square[5], square[6], square[7], square[8]
    work, error = np.empty((2, size, size)), np.empty(size)
    for s in range(len(bounds) - 1):
        settled = False
        for t in range(bounds[s + 1] - 2, bounds[s] - 1, -1):
            following = covariances[t + 1]
            if t == bounds[s + 1] - 2 or not _same(covariances[t], filtered):
                _copy(covariances[t], filtered)
                _spread(transition, filtered, noise, work, predicted)
                _copy(work[0], carried)
                _copy(carried, gain_t)
                _copy(predicted, root)
                _cholesky(root)
                _substitute(root, gain_t, False)
                _substitute(root, gain_t, True)
                _transpose(gain_t, gain)
                settled = False
            if settled:
                _copy(following, covariances[t])
            else:
                for i in range(size):
                    for j in range(size):
                        change[i, j] = following[i, j] - predicted[i, j]
                _spread(gain, change, filtered, work, covariances[t])
                settled = _same(covariances[t], following)
            # cov(next state, state) is carried + (gain change)', and work[0] holds gain change.
            for i in range(size):
                rest = means[t + 1, i]
                for j in range(size):
                    rest -= transition[i, j] * means[t, j]
                    carried_sum[i, j] += carried[i, j]
                    shifted_sum[i, j] += work[0, i, j]
                error[i] = rest
            for i in range(size):
                shift = 0.0
                for j in range(size):
                    shift += gain[i, j] * error[j]
                means[t, i] += shift
    return carried_sum + shifted_sum.T
