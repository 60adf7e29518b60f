"""SADIRE: thinning a plane of points on a grid, so that its outline, boundaries and outliers stay."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import spatial

from .parallel import kernel

SQUARES_ACROSS = 128
FINEST = 2.0**-30
"""The smallest square, as a share of the extent: a square's number then still fits in 64 bits."""
_OUTLIER_GAP = 2  # in squares
_BISECTIONS = 8


class Selection(NamedTuple):
    """The chosen rows, the side of a square, and each point's nearest of those rows, by number and distance."""

    rows: np.ndarray
    side: float
    owners: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, rows: np.ndarray, side: float) -> Selection:
        """Give every point to its nearest chosen one."""
        distances, owners = spatial.KDTree(points[rows]).query(points)
        return cls(rows, side, owners, distances)

    def measures(self, points: np.ndarray) -> dict[str, float]:
        """The paper's redundancy (the mean gap between representatives) and coverage (the others' distance to them)."""
        chosen, others = points[self.rows], np.delete(self.distances, self.rows)
        gaps = spatial.KDTree(chosen).query(chosen, k=[2])[0] if len(chosen) > 1 else np.array([np.nan])
        others = others if len(others) else np.zeros(1)
        found = gaps.mean(), others.mean(), others.std(), others.max()
        return dict(zip(("redundancy", "coverage", "coverage_std", "coverage_max"), map(float, found), strict=True))


def extent(points: np.ndarray) -> float:
    """The longer side of the bounding box, or 1 if all points coincide."""
    return max(float(np.ptp(axis)) for axis in points.T) or 1.0


@kernel
def _least_of_each(costs: np.ndarray, codes: np.ndarray, n_codes: int) -> np.ndarray:
    best, least = np.zeros(n_codes, np.int64), np.full(n_codes, np.inf)
    for row in range(len(codes)):
        if costs[row] < least[codes[row]]:
            best[codes[row]], least[codes[row]] = row, costs[row]
    return best


@kernel
def _around(squares: np.ndarray, centre: int, height: int, reach: int) -> list[int]:
    """Where, in the rising numbers of the occupied squares, those within `reach` of one are, itself included."""
    found, y = [], squares[centre] % height
    for shift in range(-reach, reach + 1):
        column = squares[centre] - y + shift * height
        other = np.searchsorted(squares, column + max(y - reach, 0))
        while other < len(squares) and squares[other] <= column + min(y + reach, height - 1):
            found.append(other)
            other += 1
    return found


@kernel
def _thin(squares: np.ndarray, height: int, order: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    """Which squares to keep: each in turn silences its window, and the isolated stay if no kept one is close."""
    active, kept = np.ones(len(squares), np.bool_), np.zeros(len(squares), np.bool_)
    for square in order:
        if active[square]:
            window = _around(squares, square, height, reach)
            if len(window) > 1:
                kept[square] = True
                for other in window:
                    active[other] = False
    for square in order:
        if active[square]:
            is_far = True
            for other in _around(squares, square, height, _OUTLIER_GAP):
                gap = np.hypot(places[other, 0] - places[square, 0], places[other, 1] - places[square, 1])
                is_far &= not (kept[other] and gap < _OUTLIER_GAP)
            kept[square] = is_far
    return kept


def thinned(points: np.ndarray, side: float, window: int) -> np.ndarray:
    """The representatives' rows, for squares of a given side and a window of an odd number of them."""
    x, y = ((axis - axis.min()) / side for axis in points.T)
    height = int(y.max()) + 1
    codes, squares = pd.factorize(x.astype(np.int64) * height + y.astype(np.int64), sort=True)
    counts, costs = np.bincount(codes), np.zeros(len(points))
    for axis in (x, y):  # the nudge towards the square's middle settles the tie between two lone points
        means = np.bincount(codes, axis) / counts
        costs += (axis - (means + 1e-3 * (0.5 - means % 1))[codes]) ** 2
    rows = _least_of_each(costs, codes, len(squares))
    order, places = np.argsort(-counts, kind="stable"), np.column_stack([x[rows], y[rows]])
    return rows[_thin(squares, height, order, places, window // 2)]


def by_count(points: np.ndarray, target: int, window: int) -> Selection:
    """Exactly `target` representatives, or every distinct point if there are fewer.

    The count does not fall steadily with the side, so the search ends a few short, and the worst covered points join.
    """
    side = 2 * extent(points)
    rows, smallest, step, n_bisections = thinned(points, side, window), side * FINEST, 2.0, 0
    while len(rows) < min(target, len(points)) and n_bisections < _BISECTIONS and side > smallest:
        finer = thinned(points, side / step, window)
        if len(finer) <= target:
            rows, side = finer, side / step
        if len(finer) > target or n_bisections:
            step, n_bisections = np.sqrt(step), n_bisections + 1
    found = Selection.of(points, rows, side)
    while len(found.rows) < target and found.distances.any():
        found = Selection.of(points, np.append(found.rows, _farthest(points, found, target - len(found.rows))), side)
    return found


def _farthest(points: np.ndarray, found: Selection, most: int) -> np.ndarray:
    """Up to `most` of the representatives' farthest points, greedily, so that no two of them share a gap."""
    rows = _least_of_each(-found.distances, found.owners, len(found.rows))
    rows = rows[np.argsort(-found.distances[rows], kind="stable")[:most]]
    far, gaps = points[rows], found.distances[rows]
    free = gaps > 0
    for number, near in enumerate(spatial.KDTree(far).query_ball_point(far, gaps)):
        if free[number]:
            free[[other for other in near if other > number]] = False
    return rows[free]
