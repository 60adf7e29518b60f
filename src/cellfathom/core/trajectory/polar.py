"""Polar coordinate embedding: an angle for every item of a forest, with a ring for each depth."""

from __future__ import annotations

import numpy as np

from ..linalg import principal_scores, unit_rows
from ..parallel import kernel
from .forest import Forest

SWEEPS = 30
_TIE_BREAK = 0.01


@kernel
def _pull(parents: np.ndarray, starts: np.ndarray, ring: int, directions: np.ndarray, pulls: np.ndarray) -> None:
    """Turn one ring to where its two neighbours pull it: centre, multiply by the links, and centre again."""
    first, last = starts[ring], starts[ring + 1]
    pulls[first:last] = 0
    if ring > 0:
        centre = directions[starts[ring - 1] : first].mean()
        for item in range(first, last):
            pulls[item] += directions[parents[item]] - centre
    if ring + 2 < len(starts):
        centre = directions[last : starts[ring + 2]].mean()
        for child in range(last, starts[ring + 2]):
            pulls[parents[child]] += directions[child] - centre
    centre = pulls[first:last].mean()
    for item in range(first, last):
        if abs(pulls[item] - centre) > 1e-9:
            directions[item] = (pulls[item] - centre) / abs(pulls[item] - centre)


@kernel
def _sweep(parents: np.ndarray, starts: np.ndarray, directions: np.ndarray, sweeps: int) -> None:
    pulls, n_rings = np.empty_like(directions), len(starts) - 1
    for _ in range(sweeps):
        for step in range(2 * n_rings - 1):
            _pull(parents, starts, n_rings - 1 - abs(n_rings - 1 - step), directions, pulls)


def embed(forest: Forest, start: np.ndarray, sweeps: int = SWEEPS) -> np.ndarray:
    """The published angles, from starting ones. Every step raises the centred agreement of parents and children."""
    order = np.argsort(forest.depth, kind="stable")
    position = np.argsort(order)
    starts = np.concatenate([[0], np.cumsum(np.bincount(forest.depth))])
    directions = np.exp(1j * start[order].astype(np.float64))
    _sweep(position[forest.parents[order]], starts, directions, sweeps)
    return np.angle(directions)[position]


@kernel
def _gather(parents: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of leaves under each item, and the sum of their directions."""
    leaves, sums = np.zeros(len(parents), np.int64), np.zeros_like(directions)
    for item in range(len(parents) - 1, -1, -1):
        if leaves[item] == 0:
            leaves[item], sums[item] = 1, directions[item]
        if parents[item] >= 0:
            leaves[parents[item]] += leaves[item]
            sums[parents[item]] += sums[item]
    return leaves, sums


@kernel
def _add_parents(parents: np.ndarray, offsets: np.ndarray) -> None:
    for item, parent in enumerate(parents):
        if parent >= 0:
            offsets[item] += offsets[parent]


def spread(forest: Forest, directions: np.ndarray) -> np.ndarray:
    """Angles from 0 to 2 pi that give each subtree a wedge by its leaves, with siblings in their directions' order."""
    parents = forest.parents
    leaves, sums = _gather(parents, directions)
    order = np.lexsort((np.angle(sums * np.where(parents >= 0, sums[parents].conj(), 1)), parents))
    before, offsets = np.cumsum(leaves[order]) - leaves[order], np.empty_like(leaves)
    offsets[order] = before - before[np.searchsorted(parents[order], parents[order])]
    _add_parents(parents, offsets)
    return (offsets + leaves / 2) * (2 * np.pi / leaves[parents < 0].sum())


def lay_out(forest: Forest, points: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """Positions in the unit disc, given each item's ring. An item alone on ring 0 is at the centre.

    The embedding puts all sibling leaves on one point. Their angles in the principal plane, where it starts, decide
    their order.
    """
    start = np.arctan2(*principal_scores(unit_rows(points), 2).T[::-1])
    angles = spread(forest, np.exp(1j * embed(forest, start)) + _TIE_BREAK * np.exp(1j * start))
    radii = rings + max(1, rings.max() / 10) * (np.count_nonzero(rings == 0) > 1)
    return (np.column_stack([np.cos(angles), np.sin(angles)]) * (radii / radii.max())[:, None]).astype(np.float32)
