"""Batch correction of one modality's axes, by Harmony (Korsunsky et al., 2019).

Harmony alternates two steps. Cells are assigned softly to clusters, with a penalty on clusters that hold more of a
batch than its share. Then each batch's shift within each cluster is estimated by ridge regression, and subtracted.

The paper updates the assignments in random blocks of cells. But the penalty is one factor for each batch and cluster,
so here those factors are solved for directly, by damped Sinkhorn scaling, which needs no random order. As in Harmony's
later versions, the factors are bounded, so that a batch is not forced into a cluster of a type that it lacks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import kmeans
from ..linalg import TINY, members_of, unit_rows
from ..parallel import each, spans

SIGMA = 0.1
"""The softness of the assignments."""
THETA = 2.0
"""The strength of the diversity penalty."""
ALPHA = 0.2
"""The ridge penalty on a batch's shift, as a share of the cells that the batch is expected to have in the cluster."""

_CELLS_PER_CLUSTER = 30
_MOST_CLUSTERS = 100
_MOST_ROUNDS = 10
_N_SCALINGS = 4
_CONVERGED = 0.002
"""A round that moves the cells by less is the last. Moves are mean squares, over the variance within clusters."""
_WORTH_A_RESTART = 0.02
_CELLS_AT_ONCE = 4_096


class _Piece(NamedTuple):
    """Some cells of one batch."""

    batch: int
    rows: np.ndarray


def harmonise(scores: np.ndarray, batches: np.ndarray, seed: int) -> np.ndarray:
    """Remove the batches' shifts within each soft cluster. Rows of zeros are unmeasured cells, and stay zero."""
    measured = scores.any(axis=1)
    names, codes = np.unique(batches[measured], return_inverse=True)
    if len(names) < 2:
        return scores
    pieces = [
        _Piece(batch, members[start:stop])
        for batch, members in enumerate(members_of(codes, len(names)))
        for start, stop in spans(len(members), _CELLS_AT_ONCE)
    ]
    rng = np.random.default_rng(seed)
    points = scores[measured].astype(np.float32, copy=False)
    batch_sizes = np.bincount(codes)
    points, move = _harmony(points, pieces, batch_sizes, rng)
    if move > _WORTH_A_RESTART:  # the first clusters still follow the batches, so a fresh start removes much more
        points, _ = _harmony(points, pieces, batch_sizes, rng)
    corrected = scores.copy()
    corrected[measured] = points
    return corrected


def _harmony(
    points: np.ndarray, pieces: list[_Piece], batch_sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The corrected points, and how far they were moved."""
    n_clusters = int(np.clip(len(points) // _CELLS_PER_CLUSTER, 2, _MOST_CLUSTERS))
    centres = kmeans(unit_rows(points), n_clusters, rng, rounds=10)
    penalties = np.ones((len(batch_sizes), len(centres)))
    corrected = points
    for _ in range(_MOST_ROUNDS):
        affinities = _affinities(corrected, centres, pieces)
        for _ in range(_N_SCALINGS):
            penalties = _rescaled(penalties, affinities, pieces, batch_sizes)
        occupancy, sums = _assign(affinities, penalties, points, pieces)
        centres, shifts = ridge_shifts(occupancy, sums, ALPHA * _expected(occupancy, batch_sizes))
        previous = corrected
        corrected = _subtract(shifts, affinities, points, pieces)
        del affinities  # the largest array here: free it before the next is made
        spread = _within_clusters(points, occupancy, sums)
        if _sum_of_squares(corrected - previous) < _CONVERGED * spread:
            break
    return corrected, _sum_of_squares(corrected - points) / spread


def _sum_of_squares(points: np.ndarray) -> float:
    return float(np.square(points).sum(dtype=np.float64))


def _within_clusters(points: np.ndarray, occupancy: np.ndarray, sums: np.ndarray) -> float:
    """The sum of squares about the means of each batch in each cluster."""
    explained = np.sum(np.square(sums).sum(axis=2) / (occupancy + TINY))
    return max(_sum_of_squares(points) - explained, TINY)


def _affinities(points: np.ndarray, centres: np.ndarray, pieces: list[_Piece]) -> list[np.ndarray]:
    """For each piece, a Gaussian kernel on the unit sphere between its cells and the centres, up to a factor."""
    directions = unit_rows(centres.astype(np.float32)).T * np.float32(2 / SIGMA)

    def of_piece(piece: _Piece) -> np.ndarray:
        exponents = unit_rows(points[piece.rows]) @ directions
        return np.exp(exponents, out=exponents)

    return list(each(of_piece, pieces))


def _expected(occupancy: np.ndarray, batch_sizes: np.ndarray) -> np.ndarray:
    """The cells of each batch in each cluster, if batches and clusters were independent."""
    return np.outer(batch_sizes / batch_sizes.sum(), occupancy.sum(axis=0))


def _rescaled(
    penalties: np.ndarray, affinities: list[np.ndarray], pieces: list[_Piece], batch_sizes: np.ndarray
) -> np.ndarray:
    """One step towards the diversity penalty's fixed point."""

    def occupancy_of(number: int) -> np.ndarray:
        penalty = penalties[pieces[number].batch].astype(np.float32)
        return penalty * (1 / (affinities[number] @ penalty) @ affinities[number])

    occupancy = np.zeros_like(penalties)
    for piece, part in zip(pieces, each(occupancy_of, range(len(pieces))), strict=True):
        occupancy[piece.batch] += part
    expected = _expected(occupancy, batch_sizes)
    wanted = ((2 * expected + 1) / (occupancy + expected + 1)) ** THETA
    return np.sqrt(penalties * wanted)  # a whole step would overshoot


def _assign(
    affinities: list[np.ndarray], penalties: np.ndarray, points: np.ndarray, pieces: list[_Piece]
) -> tuple[np.ndarray, np.ndarray]:
    """Turn affinities into soft assignments, in place. Returns the size and the sum of each batch in each cluster."""

    def moments_of(number: int) -> tuple[np.ndarray, np.ndarray]:
        assignments = affinities[number]
        assignments *= penalties[pieces[number].batch].astype(np.float32)
        assignments /= assignments.sum(axis=1, keepdims=True)
        return assignments.sum(axis=0), assignments.T @ points[pieces[number].rows]

    occupancy = np.zeros_like(penalties)
    sums = np.zeros((*penalties.shape, points.shape[1]))
    for piece, (sizes, totals) in zip(pieces, each(moments_of, range(len(pieces))), strict=True):
        occupancy[piece.batch] += sizes
        sums[piece.batch] += totals
    return occupancy, sums


def ridge_shifts(occupancy: np.ndarray, sums: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's weighted ridge regression on the batches: its free intercept, and each batch's shift from that.

    `occupancy` and `ridge` are batches by clusters, and `sums` has the axes as a third dimension. With one categorical
    covariate, the normal equations have this closed form.
    """
    shrinkage = (ridge / (occupancy + ridge))[..., None]
    intercepts = (shrinkage * sums).sum(axis=0) / (shrinkage * occupancy[..., None]).sum(axis=0)
    shifts = (sums - occupancy[..., None] * intercepts) / (occupancy + ridge)[..., None]
    return intercepts, shifts


def _subtract(
    shifts: np.ndarray, assignments: list[np.ndarray], points: np.ndarray, pieces: list[_Piece]
) -> np.ndarray:
    def of_piece(number: int) -> np.ndarray:
        batch, rows = pieces[number]
        return points[rows] - assignments[number] @ shifts[batch].astype(np.float32)

    corrected = np.empty_like(points)
    for piece, part in zip(pieces, each(of_piece, range(len(pieces))), strict=True):
        corrected[piece.rows] = part
    return corrected
