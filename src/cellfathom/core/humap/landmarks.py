"""The landmark hierarchy: each level is a subset of the one below, with a graph made by random walks on that one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..graph.walk import Walk
from ..linalg import TINY, csr_arrays
from ..parallel import kernel, over_rows, remembered
from ..seeds import draw_seed, uniform

FRACTION, TOP_SIZE = 0.2, 1_000
"""By default each level keeps a fifth of the one below, until one has at most this many landmarks."""
_STEPS_TO_RANK, _WALKS, _LONGEST_WALK, _NEIGHBOURS = 10, 12, 30, 20


@dataclass(frozen=True)
class Level:
    """The cells of one level, rising, and their symmetric graph.

    `shares` has a row for each point of the level below: the share of its walks that ended at each landmark of this
    one. `parents` is the landmark with the largest share. `influence` counts the cells that a landmark stands for.
    """

    cells: np.ndarray
    graph: sparse.csr_array
    influence: np.ndarray
    shares: sparse.csr_array
    parents: np.ndarray

    @remembered
    def walk(self) -> Walk:
        """The walk on the graph, which serves both to choose the next level and to lay out this one."""
        return Walk.on(self.graph)


def default_fractions(n_cells: int) -> list[float]:
    """One level for the smallest data, and one more for each fivefold beyond `TOP_SIZE`."""
    return [FRACTION] * max(1, int(np.ceil(np.log(n_cells / TOP_SIZE) / -np.log(FRACTION) - 1e-9)))


def build(graph: sparse.csr_array, fractions: Sequence[float], beta: float, rng: np.random.Generator) -> list[Level]:
    """All levels, from level 0, which holds every cell."""
    everyone = np.arange(graph.shape[0])
    levels = [Level(everyone, graph, np.ones(len(everyone), dtype=np.int64), sparse.csr_array((0, 0)), everyone[:0])]
    for fraction in fractions:
        levels.append(_next_level(levels[-1], fraction, beta, draw_seed(rng)))
    return levels


def _next_level(below: Level, fraction: float, beta: float, seed: int) -> Level:
    walk = below.walk
    n = len(below.cells)
    rank = np.argsort(np.argsort(walk.visits(_STEPS_TO_RANK), kind="stable"))
    chosen = _choose(walk.steps, rank, int(fraction * n))
    number = np.full(n, -1, dtype=np.int32)
    number[chosen] = np.arange(len(chosen))

    indptr, indices, chances = csr_arrays(walk.local.graph)
    ends = np.empty((n, _WALKS), dtype=np.int32)
    cumulative, marks = np.cumsum(chances, dtype=np.float64), map(walk.local.there, (number, rank))
    over_rows(_walk_to_landmarks, n, indptr, indices, cumulative, *marks, seed, ends)
    ends = walk.local.back(ends)
    reached = sparse.csr_array(
        (np.full(ends.size, 1 / _WALKS, np.float32), ends.ravel(), np.arange(n + 1) * _WALKS), shape=(n, len(chosen))
    )
    reached.sum_duplicates()
    is_landmark = sparse.csr_array((np.ones(len(chosen), np.float32), (chosen, number[chosen])), shape=reached.shape)
    shares = sparse.csr_array(reached.multiply((number < 0)[:, None]) + is_landmark)
    parents = strongest(shares, 1).indices

    neighbourhoods = reached + is_landmark
    if beta > 0:
        nearby = strongest(walk.steps, max(1, round(beta * walk.steps.nnz / n)))[:, chosen]
        neighbourhoods = neighbourhoods + nearby.astype(bool).astype(np.float32) / 4
    influence = np.bincount(parents, below.influence, len(chosen)).astype(np.int64)
    return Level(below.cells[chosen], _similarity(neighbourhoods, below.influence), influence, shares, parents)


def _choose(steps: sparse.csr_array, rank: np.ndarray, n_landmarks: int) -> np.ndarray:
    """The points least likely to step to a more visited one.

    The most visited points overall crowd into dense regions. This takes them evenly from everywhere, and always takes
    every local peak, so each connected component and each well-separated type has a landmark on every level.
    """
    uphill = rank[steps.indices] > np.repeat(rank, np.diff(steps.indptr))
    outflow = np.add.reduceat(steps.data * uphill, steps.indptr[:-1])
    return np.sort(np.lexsort((-rank, outflow))[: max(n_landmarks, np.count_nonzero(outflow == 0))])


@kernel
def _walk_to_landmarks(
    start: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    number: np.ndarray,
    rank: np.ndarray,
    seed: int,
    ends: np.ndarray,
) -> None:
    """Walk from each point to the first landmark met. A walk that tires climbs in rank, which leads to a peak."""
    for origin in range(start, stop):
        for attempt in range(_WALKS):
            point, counter = origin, (seed << 31) + (origin * _WALKS + attempt) * _LONGEST_WALK
            for step in range(_LONGEST_WALK):
                first, end = indptr[point], indptr[point + 1]
                drawn, entry = cumulative[end - 1] - uniform(counter + step), first
                for earlier in cumulative[first : end - 1]:
                    entry += earlier < drawn
                point = indices[entry]
                if number[point] >= 0:
                    break
            while number[point] < 0:
                for other in indices[indptr[point] : indptr[point + 1]]:
                    point = other if rank[other] > rank[point] else point
            ends[origin, attempt] = number[point]


def _similarity(neighbourhoods: sparse.csr_array, influence: np.ndarray) -> sparse.csr_array:
    """How far landmarks' neighbourhoods overlap, with the strongest overlaps of each kept.

    A landmark's overlap with itself stays in. It keeps the few links of an isolated landmark as weak as they are,
    where calibrating each row, as UMAP does, would tie a rare type firmly to whatever lies nearest.
    """
    overlaps = sparse.csr_array(neighbourhoods.T @ neighbourhoods.multiply(influence[:, None].astype(np.float32)))
    scale = sparse.diags_array(1 / np.sqrt(overlaps.sum(axis=1) + np.float32(TINY)))
    kept = strongest(sparse.csr_array(scale @ overlaps @ scale), _NEIGHBOURS + 1)
    return sparse.csr_array(kept.maximum(kept.T))


@kernel
def _strongest(
    start: int, stop: int, indptr: np.ndarray, data: np.ndarray, kept_indptr: np.ndarray, kept: np.ndarray
) -> None:
    for row in range(start, stop):
        first, filled, room = kept_indptr[row], 0, kept_indptr[row + 1] - kept_indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            if filled < room or data[entry] > data[kept[first + room - 1]]:
                slot, filled = min(filled, room - 1), min(filled + 1, room)
                while slot > 0 and data[kept[first + slot - 1]] < data[entry]:
                    kept[first + slot] = kept[first + slot - 1]
                    slot -= 1
                kept[first + slot] = entry


def strongest(matrix: sparse.csr_array, k: int) -> sparse.csr_array:
    """Keep the k largest entries of each row."""
    indptr, indices, data = csr_arrays(matrix)
    kept_indptr = np.concatenate([[0], np.cumsum(np.minimum(np.diff(indptr), k))])
    kept = np.empty(kept_indptr[-1], dtype=np.int64)
    over_rows(_strongest, matrix.shape[0], indptr, data, kept_indptr, kept)
    return sparse.csr_array((data[kept], indices[kept], kept_indptr), shape=matrix.shape)
