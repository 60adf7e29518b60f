"""Which batches share cell populations, and so can be corrected towards one another.

Two samples that each hold one other type look just like one type with a batch effect. A shift between batches can be
called a batch effect only where there is evidence that they hold the same cells.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ..linalg import TINY, members_of, row_norms
from ..seeds import sample_rows

FEWEST_CELLS = 20
"""A smaller batch gives no evidence. It goes with the others if the study is corrected as a whole."""
_MOST_CELLS = 2_000
_CORE = 0.9
"""The share of a batch, nearest to its median, that is judged: doublets and strays are no population."""
_N_AXES = 6
_OVERLAP = 2.0
"""Batches whose means lie within this many standard deviations overlap too much to be two types."""
_STRUCTURED = 2.0
"""Main axes that hold this many times the other axes' variance show that a batch has several populations."""
_INSIDE = 2.0
"""A batch lies inside another if its squared distance to that one's nearest cells is within this times their spread."""
_NEARER = 0.6
"""It must also be this much nearer to those cells than to that one's mean."""
_MOST_BATCHES = 2 / 3


class _Cloud(NamedTuple):
    """One batch's core cells. `factors` are its main axes, scaled to their variance above that of the next ones."""

    points: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> _Cloud:
        distances = row_norms(points - np.median(points, axis=0))
        core = points[distances <= np.quantile(distances, _CORE)].astype(np.float64)
        covariance = np.atleast_2d(np.cov(core.T))
        variances, axes = np.linalg.eigh(covariance)
        n_axes = max(min(_N_AXES, len(variances) // 2), 1)
        excess = np.maximum(variances[-n_axes:] - variances[-min(2 * n_axes, len(variances))], 0)
        return cls(core, core.mean(axis=0), covariance, axes[:, -n_axes:] * np.sqrt(excess))

    @property
    def signal(self) -> float:
        return float(np.sum(self.factors**2))

    @property
    def noise(self) -> float:
        return float(np.trace(self.covariance)) - self.signal + TINY


def batch_sets(scores: np.ndarray, batches: np.ndarray, n_batches: int, rng: np.random.Generator) -> np.ndarray:
    """For each batch, the number of the set of batches that it can be corrected with. Rows of zeros are unmeasured.

    Batches that are close are always in one set. Those that only look related are joined if that ties most of the study
    together. Otherwise the samples were sorted, and a likeness between two of them is that of two related types.
    """
    members = members_of(np.where(scores.any(axis=1), batches, -1), n_batches)
    judged = np.flatnonzero([len(rows) >= FEWEST_CELLS for rows in members])
    if len(judged) < 2:
        return np.zeros(n_batches, dtype=np.int64)
    points = scores * scores.std(axis=0) ** (2 / 3)  # the axes were flattened: give the strong ones their weight back
    clouds = [_Cloud.of(points[sample_rows(members[batch], _MOST_CELLS, rng)]) for batch in judged]
    are_close, look_related = _evidence(clouds)

    sets = n_batches + np.arange(n_batches)
    loose = connected_components(are_close | look_related, directed=False)[1]
    largest = np.bincount(loose).argmax()
    if np.mean(loose == largest) > _MOST_BATCHES:
        sets[:] = largest
        sets[judged] = loose
    else:
        sets[judged] = connected_components(are_close, directed=False)[1]
    return np.unique(sets, return_inverse=True)[1]


def _evidence(clouds: list[_Cloud]) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of batches: whether they are close, and whether they look related.

    They are close if they overlap, or differ by less than the variation that both show. They look related if both have
    several populations along the same axes, or if one lies inside another that has several.
    """
    means = np.array([cloud.mean for cloud in clouds])
    factors = np.array([cloud.factors for cloud in clouds])
    noises = np.array([cloud.noise for cloud in clouds])
    errors = np.array([np.trace(cloud.covariance) / len(cloud.points) for cloud in clouds])
    squared_shifts, along_shift, shared, inside = np.zeros((4, len(clouds), len(clouds)))
    for number, cloud in enumerate(clouds):
        shifts = means - cloud.mean
        squared_shifts[number] = row_norms(shifts) - errors - errors[number]
        along_shift[number] = np.sum(shifts @ cloud.covariance * shifts, axis=1) / (row_norms(shifts) + TINY)
        shared[number] = np.linalg.norm(cloud.factors.T @ factors, "nuc", axis=(1, 2))
        inside[number] = _holds(cloud, means)

    overlap = squared_shifts < _OVERLAP**2 * (along_shift + along_shift.T) / 2
    are_close = (squared_shifts < shared) | (overlap & _are_plain(clouds))
    same_populations = shared > _STRUCTURED * np.sqrt(np.outer(noises, noises))
    return are_close, overlap | same_populations | (inside > 0)


def _are_plain(clouds: list[_Cloud]) -> np.ndarray:
    """Pairs of single populations. In a batch of several, the spread along a shift says little about overlap."""
    is_plain = np.array([cloud.signal < _STRUCTURED * cloud.noise for cloud in clouds])
    return np.outer(is_plain, is_plain)


def _holds(cloud: _Cloud, means: np.ndarray) -> np.ndarray:
    """Whether a batch of several populations has one near each of some places."""
    if cloud.signal < _STRUCTURED * cloud.noise:
        return np.zeros(len(means), dtype=bool)
    n_nearest = max(len(cloud.points) // 50, 5)
    distances = row_norms(cloud.points) - 2 * means @ cloud.points.T
    nearest = np.argpartition(distances, n_nearest, axis=1)[:, :n_nearest]
    gaps = row_norms(cloud.points[nearest].mean(axis=1) - means)
    return gaps < np.minimum(_INSIDE * cloud.signal, _NEARER * row_norms(cloud.mean - means))
