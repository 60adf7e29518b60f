"""Keeping only those splits that have a gap in the density between their sides.

A clustering cuts any cloud or gradient into pieces. As in ISO-SPLIT (Magland and Barnett, 2015), two pieces are the
same population if their cells, projected on the line between their centres, show no valley.
"""

from __future__ import annotations

from itertools import combinations, product

import numpy as np
from scipy import sparse

from ..graph.communities import contracted
from ..linalg import TINY, group_means, row_norms

_FEWEST_SOUND, _PIECES_TRIED = 5, 6
_DEEP_ENOUGH = 0.6  # the valley's height over the lower peak's
_SURE_ENOUGH = 2.8  # standard errors
_FAR_ASIDE = 0.6  # of a line's length. The bend of a gradient is less, and a third type as distinct as two others 0.87


def merge_without_gap(points: np.ndarray, graph: sparse.csr_array, labels: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Merge adjacent groups, the least divided first, until a clear valley lies between all that are left.

    Only `sound` cells are evidence: shallow ones fall between the types and would fill every valley. A group made of
    them is merged last, so that it cannot serve as a bridge.
    """
    pieces, labels = labels, labels.copy()
    contact = contracted(graph, labels).toarray()
    np.fill_diagonal(contact, 0)
    has_evidence = np.bincount(labels, sound) >= np.maximum(np.bincount(labels) / 2, _FEWEST_SOUND)
    valleys: dict[tuple[int, int], tuple[float, bool]] = {}

    def merge(into: int, group: int) -> None:
        labels[labels == group] = into
        contact[into] = contact[:, into] = contact[into] + contact[group]
        contact[group] = contact[:, group] = contact[into, into] = 0

    while True:
        for a, b in combinations(np.flatnonzero(has_evidence).tolist(), 2):
            if contact[a, b] and (a, b) not in valleys:
                cells = sound & ((labels == a) | (labels == b))
                valleys[a, b] = _deepest_valley(points[cells], labels[cells] == b, pieces[cells])
        if not (unclear := {pair: height for pair, (height, is_clear) in valleys.items() if not is_clear}):
            break
        a, b = max(unclear, key=unclear.__getitem__)
        merge(a, b)
        valleys = {pair: found for pair, found in valleys.items() if a not in pair and b not in pair}
    for group in np.flatnonzero(~has_evidence).tolist():
        if contact[group].any():
            merge(int(contact[group].argmax()), group)
    return labels


def _deepest_valley(points: np.ndarray, side: np.ndarray, pieces: np.ndarray) -> tuple[float, bool]:
    """Look for a valley in two groups' cells: between their centres, and between those of their largest pieces.

    Directions in which the groups are long are damped first, or a gradient would tilt the line.
    """
    own = points - group_means(points, side.astype(int), 2)[side.astype(int)]
    variances, axes = np.linalg.eigh(own.T @ own)
    noise = variances.mean() * (1 + np.sqrt(own.shape[1] / len(own))) ** 2 + TINY
    points = points @ (axes * np.sqrt(noise / np.maximum(variances, noise)))

    def ends(group: np.ndarray) -> list[np.ndarray]:
        names, sizes = np.unique(pieces[group], return_counts=True)
        return [group, *(pieces == name for name in names[np.argsort(-sizes)[:_PIECES_TRIED]] if len(names) > 1)]

    codes = np.unique(pieces, return_inverse=True)[1]
    centres = group_means(points, codes, int(codes.max()) + 1)

    def is_clear(first: np.ndarray, second: np.ndarray) -> bool:
        cells = _along_the_line(points, centres, first, second)
        return _valley(points, first, second)[1] or _valley(points, first, second, cells)[1]

    return _valley(points, ~side, side)[0], any(is_clear(*pair) for pair in product(ends(~side), ends(side)))


def _along_the_line(points: np.ndarray, centres: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cells that are not halfway to one of those `centres` which lie far aside the line between two others.

    A third type off to the side would otherwise fill the valley. The region is convex, so it cuts none into one cloud.
    """
    start = points[first].mean(axis=0)
    line = points[second].mean(axis=0) - start
    aside = (centres - start) - np.outer((centres - start) @ line / (line @ line + TINY), line)
    aside = aside[row_norms(aside) > _FAR_ASIDE**2 * (line @ line)]
    return (points @ aside.T < start @ aside.T + row_norms(aside) / 2).all(axis=1)


def _valley(
    points: np.ndarray, first: np.ndarray, second: np.ndarray, counted: np.ndarray | slice = slice(None)
) -> tuple[float, bool]:
    """The emptiest window between two centres over the emptier centre's, and whether that is a clear valley.

    Each cell is left out of its own centre, or in many dimensions it would pull that centre towards itself.
    """
    start, end = points[first].mean(axis=0), points[second].mean(axis=0)
    positions = (points - start) @ (end - start)
    positions[first] += row_norms(points[first] - start) / (first.sum() - 1)
    positions[second] -= row_norms(points[second] - end) / (second.sum() - 1)
    low, high = np.median(positions[first]), np.median(positions[second])
    if high <= low:
        return np.inf, False
    counts = np.sum(
        np.abs((positions[counted, None] - low) / (high - low) - np.array([0, 1, 0.35, 0.5, 0.65])) < 0.2, axis=0
    )
    peak, floor = counts[:2].min(), counts[2:].min()
    is_clear = floor < _DEEP_ENOUGH * peak and np.sqrt(2) * (np.sqrt(peak) - np.sqrt(floor)) > _SURE_ENOUGH
    return (floor + 1) / (peak + 1), bool(is_clear)
