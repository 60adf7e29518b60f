"""Fisher's discriminant of two groups, with every cell held out of the fit that places it.

In many dimensions a cell pulls its group's centre towards itself, so any two small groups would look separate.
Throughout, the first `n_first` rows are one group and the others the second.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import special
from scipy.linalg import lapack

from ..linalg import TINY
from ..parallel import kernel

_WINSORISED = 0.2
_PRIOR_CELLS = 5
_ENOUGH_FOR_VARIANCE, _MOST_TIMES_POOLED = 10, 3


@kernel
def centred(points: np.ndarray, n_first: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row less its group's mean, and the line from the first mean to the second."""
    n_cells, n_axes = points.shape
    means = np.zeros((2, n_axes), dtype=np.float32)
    for cell in range(n_cells):
        side = int(cell >= n_first)
        share = np.float32(1 / (n_cells - n_first if side else n_first))
        for axis in range(n_axes):
            means[side, axis] += share * points[cell, axis]
    residuals = np.empty((n_cells, n_axes), dtype=np.float32)
    for cell in range(n_cells):
        side = int(cell >= n_first)
        for axis in range(n_axes):
            residuals[cell, axis] = points[cell, axis] - means[side, axis]
    return residuals, means[1] - means[0]


def held_out_positions(points: np.ndarray, n_first: int, ridge: float) -> np.ndarray:
    """Each cell's distance from the groups' midpoint, along the discriminant that was fitted without it.

    The groups count about equally towards the covariance. It is shrunk by `ridge` times its mean variance, and by more
    when there are few cells for the number of axes.
    """
    n_axes = points.shape[1]
    sizes = np.array([n_first, len(points) - n_first])
    weights = 1 / (sizes + n_axes)
    weights /= weights @ sizes

    residuals, line = centred(points, n_first)
    first, second = residuals[:n_first], residuals[n_first:]
    covariance = float(weights[0]) * (first.T @ first) + float(weights[1]) * (second.T @ second)
    shrinkage = (ridge + n_axes * (weights**2 @ sizes)) * covariance.trace() / n_axes
    covariance.flat[:: n_axes + 1] += shrinkage + 1e-6 * (line @ line) + 1e-20
    whitening = lapack.strtri(lapack.spotrf(covariance)[0])[0]
    return _leave_each_out(residuals @ whitening, line @ whitening, n_first, weights)


@kernel
def _leave_each_out(residuals: np.ndarray, line: np.ndarray, n_first: int, weights: np.ndarray) -> np.ndarray:
    """The positions, from whitened residuals and the weight of a cell of each group in the covariance.

    Leaving a cell out takes a term of rank one from the covariance, so Sherman and Morrison's formula gives every fit
    from one. The line becomes `line - sign * shift * residual`, and the cell lies at `sign * line / 2 + reach *
    residual` from the new midpoint.
    """
    length = np.sum(line * line)
    positions = np.empty(len(residuals))
    for cell in range(len(residuals)):
        side = int(cell >= n_first)
        sign = 2 * side - 1
        size = len(residuals) - n_first if side else n_first
        shift = 1 / (size - 1)
        reach = 1 + shift / 2
        along = leverage = np.float32(0)
        for axis in range(len(line)):
            along += residuals[cell, axis] * line[axis]
            leverage += residuals[cell, axis] ** 2
        removed = weights[side] * size * shift
        gain = removed / max(1 - removed * leverage, 1e-3)

        line_by_residual = along - sign * shift * leverage
        cell_by_residual = sign * along / 2 + reach * leverage
        line_by_cell = sign * (length - sign * shift * along) / 2 + reach * line_by_residual
        line_by_line = length - 2 * sign * shift * along + shift**2 * leverage
        product = line_by_cell + gain * line_by_residual * cell_by_residual
        positions[cell] = product / np.sqrt(max(line_by_line + gain * line_by_residual**2, TINY))
    return positions


def centres_and_spread(positions: np.ndarray, n_first: int) -> tuple[float, float, float]:
    """The two groups' winsorised means, and the root of their mean variance.

    Winsorising keeps doublets and stray cells from hiding a split. A small group's variance is drawn to the pooled
    one, and that of a handful of cells is held near it.
    """
    sides = positions[:n_first], positions[n_first:]
    means, variances = zip(*(_winsorised_moments(np.sort(side)) for side in sides), strict=True)
    squares = [
        len(side) * variance / _normal_variance(len(side)) for side, variance in zip(sides, variances, strict=True)
    ]
    pooled = sum(squares) / len(positions)
    total = 0.0
    for side, sum_of_squares in zip(sides, squares, strict=True):
        variance = (sum_of_squares + _PRIOR_CELLS * pooled) / (len(side) + _PRIOR_CELLS)
        total += (
            variance if len(side) >= _ENOUGH_FOR_VARIANCE else min(max(variance, pooled), _MOST_TIMES_POOLED * pooled)
        )
    return means[0], means[1], (total / 2) ** 0.5 + 1e-6


@kernel
def _winsorised_moments(ordered: np.ndarray) -> tuple[float, float]:
    trimmed = int(_WINSORISED * len(ordered))
    total = squares = 0.0
    for place in range(len(ordered)):
        value = ordered[min(max(place, trimmed), len(ordered) - 1 - trimmed)]
        total += value
        squares += value**2
    mean = total / len(ordered)
    return mean, max(squares / len(ordered) - mean**2, 0.0)


@cache
def _normal_variance(n: int) -> float:
    """What winsorising leaves of a standard normal's variance in n cells, by Blom's order statistics."""
    return _winsorised_moments(special.ndtri((np.arange(n) + 0.625) / (n + 0.25)))[1]
