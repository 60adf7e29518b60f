"""Correcting each of a query's samples towards a frozen reference, after Symphony (Kang et al., 2021).

As there, the reference is summarised by soft clusters, new cells are assigned to those, and each sample's shift in each
cluster is estimated by ridge regression and subtracted. Three things differ. The two steps alternate, so that a strong
effect is removed too. A cluster's shift is shrunk towards the sample's, and not towards none. And the covariance of
likely shifts is known: distances count less along it, and no shift is made in a direction where none is likely.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..graph.neighbors import Neighbours
from ..graph.walk import mean_over
from ..integrate.views import View
from ..linalg import TINY, members_of, row_norms
from ..seeds import sample_rows
from .frames import DAMPING, SIGMA, Assay, Frame, frames_of, lengths_of, weighted_means

_MOST_FITTED_CELLS = 4_000
_N_ROUNDS = 8
_RIDGE = 10
"""In cells: how strongly a cluster's shift is drawn to its sample's."""
_MISMATCH = 0.01
"""How far a sample's means miss the clusters' without any batch effect, as a share of the variance within clusters."""
_OWN_SHARE = 0.25
"""A cell's own share in the position that assigns it. The rest is its neighbours' in the query."""
_PLAUSIBLE = 1.25
"""How many times as surprising the shift from matched means may be as the shift from none."""


class Corrected(NamedTuple):
    """One modality's cells, normalised for comparison.

    `shifted` is the query with only each sample's common shift taken off. `surprise` is, for each new cell, the root
    mean square of that shift in standard deviations of likely ones. `severity` is the mean variance of likely shifts,
    over the variance within clusters.
    """

    reference: View
    query: View
    shifted: View
    surprise: np.ndarray
    severity: float


class _Cells(NamedTuple):
    """Some new cells in one modality's frame: their own scores, and those pooled with their neighbours'."""

    scores: np.ndarray
    pooled: np.ndarray
    measured: np.ndarray

    def take(self, rows: np.ndarray) -> _Cells:
        return _Cells(self.scores[rows], self.pooled[rows], self.measured[rows])


class _Shifts(NamedTuple):
    """A sample's shifts in one modality: the common one, and each cluster's, which includes it."""

    common: np.ndarray
    by_cluster: np.ndarray


def correct(
    assays: Sequence[Assay], samples: np.ndarray, own_neighbours: Neighbours | None, rng: np.random.Generator
) -> list[Corrected]:
    """Remove each sample's batch effect. `own_neighbours` are the cells' nearest in the query's own analysis."""
    weights = np.array([assay.weight for assay in assays], dtype=np.float32)
    frames = frames_of(assays, weights / weights.sum(), rng)
    cells = [_in_frame(assay.query, frame, own_neighbours) for assay, frame in zip(assays, frames, strict=True)]
    corrected = [part.scores.copy() for part in cells]
    shifted = [part.scores.copy() for part in cells]
    surprise = np.zeros((len(assays), len(samples)))
    for rows in members_of(samples, samples.max() + 1):
        fitted = sample_rows(rows, _MOST_FITTED_CELLS, rng)
        history = _best_fit(frames, weights, [part.take(fitted) for part in cells])
        surprise[:, rows] = _surprise(frames, history[-1])[:, None]
        for piece in np.array_split(rows, len(rows) // _MOST_FITTED_CELLS + 1):
            assignments = _replay(frames, weights, [part.take(piece) for part in cells], history)
            for number, shifts in enumerate(history[-1]):
                corrected[number][piece] -= assignments @ shifts.by_cluster
                shifted[number][piece] -= shifts.common
    return [
        Corrected(
            frame.normalised(assay.reference.points @ frame.rotation, assay.reference.measured),
            frame.normalised(corrected[number], assay.query.measured),
            frame.normalised(shifted[number], assay.query.measured),
            surprise[number],
            float(frame.shift_variances.mean()),
        )
        for number, (assay, frame) in enumerate(zip(assays, frames, strict=True))
    ]


def _in_frame(view: View, frame: Frame, own_neighbours: Neighbours | None) -> _Cells:
    scores = view.points @ frame.rotation
    if own_neighbours is None:
        return _Cells(scores, scores, view.measured)
    shares = view.measured[:, None].astype(np.float32)
    sums, totals = (_OWN_SHARE * part + (1 - _OWN_SHARE) * mean_over(own_neighbours, part) for part in (scores, shares))
    return _Cells(scores, sums / np.maximum(totals, _OWN_SHARE), view.measured)


def _best_fit(frames: Sequence[Frame], weights: np.ndarray, cells: Sequence[_Cells]) -> list[list[_Shifts]]:
    """A sample's shifts after each round, from the better of two starts.

    Starting with no shift suits a sorted sample. Starting with the means matched suits a strong effect on a sample
    like the reference. That one is taken if it fits better, and needs no much larger shift.
    """
    unshifted = [np.zeros(frame.means.shape[1], dtype=np.float32) for frame in frames]
    matched = [
        _mean(part.scores, part.measured) - _mean(frame.template.points, frame.template.measured)
        for frame, part in zip(frames, cells, strict=True)
    ]
    first, first_misfit = _fit(frames, weights, cells, unshifted)
    second, second_misfit = _fit(frames, weights, cells, matched)
    is_plausible = _surprise(frames, second[-1]).sum() <= _PLAUSIBLE * _surprise(frames, first[-1]).sum()
    return second if second_misfit < first_misfit and is_plausible else first


def _fit(
    frames: Sequence[Frame], weights: np.ndarray, cells: Sequence[_Cells], start: Sequence[np.ndarray]
) -> tuple[list[list[_Shifts]], float]:
    """The shifts at the start and after each round, and the mean squared distance to the nearest centre at the end."""
    history = [[_Shifts(shift, shift[None]) for shift in start]]
    assignments = np.ones((len(cells[0].scores), 1), dtype=np.float32)
    for _ in range(_N_ROUNDS):
        moves = [assignments @ shifts.by_cluster for shifts in history[-1]]
        distances = _distances(frames, weights, cells, moves)
        assignments = softmax(-distances / SIGMA, axis=1)
        history.append([_regress(*one, assignments) for one in zip(frames, cells, moves, strict=True)])
    return history, float(distances.min(axis=1).mean())


def _replay(
    frames: Sequence[Frame], weights: np.ndarray, cells: Sequence[_Cells], history: Sequence[Sequence[_Shifts]]
) -> np.ndarray:
    """The assignments that any of the sample's cells would have ended with, had it been among the fitted ones."""
    assignments = np.ones((len(cells[0].scores), 1), dtype=np.float32)
    for round_shifts in history[:-1]:
        moves = [assignments @ shifts.by_cluster for shifts in round_shifts]
        assignments = softmax(-_distances(frames, weights, cells, moves) / SIGMA, axis=1)
    return assignments


def _distances(
    frames: Sequence[Frame], weights: np.ndarray, cells: Sequence[_Cells], moves: Sequence[np.ndarray]
) -> np.ndarray:
    """Cells by clusters: squared distances after the moves, averaged over the modalities that each cell has."""
    shares = np.column_stack([part.measured for part in cells]) * weights
    shares /= shares.sum(axis=1, keepdims=True)
    total = np.zeros((len(shares), len(frames[0].centres)), dtype=np.float32)
    for frame, part, move, share in zip(frames, cells, moves, shares.T, strict=True):
        points = frame.normalised(part.pooled - move, part.measured).points
        total += share[:, None] * (row_norms(points)[:, None] - 2 * points @ frame.centres.T + row_norms(frame.centres))
    return total


def _regress(frame: Frame, cells: _Cells, move: np.ndarray, assignments: np.ndarray) -> _Shifts:
    """The shifts that take the assigned cells to their clusters' means. Long rows count less, as they do there."""
    lengths = lengths_of(frame.normalised(cells.scores - move, cells.measured))
    weights = assignments * (cells.measured / lengths)[:, None]
    sizes = weights.sum(axis=0)[:, None]
    residuals = weights.T @ cells.scores - sizes * frame.means
    common = residuals.sum(axis=0) / (sizes.sum() + TINY)
    by_cluster = common + (residuals - sizes * common) / (sizes + _RIDGE)
    error = _MISMATCH + 1 / max(int(cells.measured.sum()), 1)
    shrinkage = (frame.shift_variances / (frame.shift_variances + error)).astype(np.float32)
    return _Shifts(common * shrinkage, by_cluster * shrinkage)


def _surprise(frames: Sequence[Frame], shifts: Sequence[_Shifts]) -> np.ndarray:
    """For each modality, the common shift's Mahalanobis length among likely ones, per axis."""
    mean_squares = []
    for frame, shift in zip(frames, shifts, strict=True):
        undamped = shift.common**2 * (1 + DAMPING * frame.shift_variances)
        mean_squares.append(np.mean(undamped / (frame.shift_variances + _MISMATCH)) / frame.within)
    return np.sqrt(mean_squares)


def _mean(points: np.ndarray, measured: np.ndarray) -> np.ndarray:
    return weighted_means(measured[:, None].astype(np.float32), points)[0]
