"""Batch correction of one modality's axes, after Harmony (Korsunsky et al., 2019).

Harmony alternates two steps. Cells are assigned softly to clusters, on the axes as corrected so far. Then each batch's
shift within each cluster is estimated by ridge regression on the original axes, and subtracted.

Harmony also penalises clusters that hold more of a batch than its share. That forces a type that only one batch has
into other types' clusters, so it is left out. Wide clusters bridge the batches instead, and narrow as they meet.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import kmeans
from ..linalg import TINY, group_means, members_of, unit_rows
from ..parallel import each, spans
from ..seeds import sample_rows

SIGMAS = (0.15, 0.15, 0.12, 0.1, 0.1, 0.1)
"""The softness of the assignments in each round. The last is Harmony's."""
RIDGE = 2.0
"""The ridge penalty on a batch's shift, in cells: the few cells that stray into a cluster do not move it."""
ISOLATED = 0.1
"""A batch whose clusters hold less than this share of the other batches' due is first moved onto their mean."""

_CELLS_PER_CLUSTER = 30
_MOST_CLUSTERS = 100
_CELLS_TO_CLUSTER = 20_000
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
    base = _isolated_batches_moved(scores[measured].astype(np.float32, copy=False), codes, pieces, rng)
    points = base
    for sigma in SIGMAS:
        assignments = _soft_clusters(points, sigma, pieces, rng)
        occupancy, sums = _moments(assignments, base, pieces)
        shifts = ridge_shifts(occupancy, sums, np.full_like(occupancy, RIDGE))[1]
        points = _subtract(shifts, assignments, base, pieces)
        # A batch's mean shift is kept, so that the ridge draws its local shifts towards that, and not towards none.
        base = base - group_means(base - points, codes, len(names)).astype(np.float32)[codes]
        del assignments  # the largest array here: free it before the next is made
    corrected = scores.copy()
    corrected[measured] = points
    return corrected


def _isolated_batches_moved(
    points: np.ndarray, codes: np.ndarray, pieces: list[_Piece], rng: np.random.Generator
) -> np.ndarray:
    """A batch that meets no other in any cluster has nothing to be aligned by but its mean."""
    occupancy = _moments(_soft_clusters(points, SIGMAS[0], pieces, rng), points, pieces)[0]
    sizes = occupancy.sum(axis=1)
    own_share = occupancy / (occupancy.sum(axis=0) + TINY)
    met = np.sum(occupancy * (1 - own_share), axis=1) / sizes
    is_isolated = met < ISOLATED * (1 - sizes / sizes.sum())
    if not is_isolated.any():
        return points
    anchor = points.mean(axis=0) if is_isolated.all() else points[~is_isolated[codes]].mean(axis=0)
    offsets = (group_means(points, codes, len(sizes)) - anchor) * is_isolated[:, None]
    moved = points - offsets.astype(np.float32)[codes]
    return moved - moved.mean(axis=0)


def _soft_clusters(
    points: np.ndarray, sigma: float, pieces: list[_Piece], rng: np.random.Generator
) -> list[np.ndarray]:
    """For each piece, its cells' shares in k-means clusters, by a Gaussian kernel on the unit sphere."""
    n_clusters = int(np.clip(len(points) // _CELLS_PER_CLUSTER, 2, _MOST_CLUSTERS))
    sample = unit_rows(points[sample_rows(len(points), _CELLS_TO_CLUSTER, rng)])
    centres = kmeans(sample, n_clusters, rng, rounds=3)
    directions = unit_rows(centres.astype(np.float32)).T * np.float32(2 / sigma)

    def of_piece(piece: _Piece) -> np.ndarray:
        shares = unit_rows(points[piece.rows]) @ directions
        np.exp(shares, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    return list(each(of_piece, pieces))


def _moments(assignments: list[np.ndarray], points: np.ndarray, pieces: list[_Piece]) -> tuple[np.ndarray, np.ndarray]:
    """The size and the sum of each batch in each cluster."""

    def of_piece(number: int) -> tuple[np.ndarray, np.ndarray]:
        return assignments[number].sum(axis=0), assignments[number].T @ points[pieces[number].rows]

    occupancy = np.zeros((pieces[-1].batch + 1, assignments[0].shape[1]))
    sums = np.zeros((*occupancy.shape, points.shape[1]))
    for piece, (sizes, totals) in zip(pieces, each(of_piece, range(len(pieces))), strict=True):
        occupancy[piece.batch] += sizes
        sums[piece.batch] += totals
    return occupancy, sums


def ridge_shifts(occupancy: np.ndarray, sums: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's weighted ridge regression on the batches: its free intercept, and each batch's shift from that.

    `occupancy` and `ridge` are batches by clusters, and `sums` has the axes as a third dimension. With one categorical
    covariate, the normal equations have this closed form.
    """
    shrinkage = (ridge / (occupancy + ridge))[..., None]
    intercepts = (shrinkage * sums).sum(axis=0) / ((shrinkage * occupancy[..., None]).sum(axis=0) + TINY)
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
