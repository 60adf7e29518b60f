"""Linking each item to the most similar earlier one, and the trees that result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import nearest
from ..linalg import unit_rows
from ..parallel import kernel

_COMPARED_AT_ONCE = 512


class Links(NamedTuple):
    """Each item's best earlier item, or -1; their cosine; and that after decay. Items are in order of time."""

    parents: np.ndarray
    similarity: np.ndarray
    score: np.ndarray

    def forest(self, threshold: float) -> Forest:
        """The trees that are left when only links above the threshold count."""
        parents = np.where(self.score > threshold, self.parents, -1)
        return Forest(parents, *_descend(parents))


class Forest(NamedTuple):
    """Each item's parent (an earlier row, or -1 for a root), its depth and the row of its root."""

    parents: np.ndarray
    depth: np.ndarray
    root: np.ndarray


@kernel
def _descend(parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, root = np.zeros(len(parents), np.int64), np.arange(len(parents))
    for item, parent in enumerate(parents):
        if parent >= 0:
            depth[item], root[item] = depth[parent] + 1, root[parent]
    return depth, root


def link(points: np.ndarray, times: np.ndarray, decay: float) -> Links:
    """Find each item's best strictly earlier one. `times` must be rising. Of equals the first wins.

    The items are halved between two times, again and again, and each later half searches its earlier half. So the
    search is as exact as `nearest`, and costs n log n for any number of distinct times.
    """
    directions, n = unit_rows(points.astype(np.float64)), len(points)
    links = Links(np.full(n, -1), np.full(n, np.nan), np.full(n, np.nan))
    pending = [(0, n)]
    while pending:
        start, stop = pending.pop()
        if times[start] == times[stop - 1]:
            continue
        if stop - start <= _COMPARED_AT_ONCE:
            middle = int(np.searchsorted(times, times[start], "right"))
            ages = times[middle:stop, None] - times[start:stop]
            scores = directions[middle:stop] @ directions[start:stop].T
            scores *= np.exp(-decay * np.maximum(ages, 0)) if decay else 1
            best = np.where(ages > 0, scores, -np.inf).argmax(axis=1)
        else:
            steps = start + 1 + np.flatnonzero(np.diff(times[start:stop]))
            middle = int(steps[np.abs(steps - (start + stop) / 2).argmin()])
            fading = np.exp(-decay * (times[middle - 1] - times[start:middle]))
            best = _largest_product(directions[start:middle], fading, directions[middle:stop])
            pending += [(start, middle), (middle, stop)]
        _offer(np.arange(middle, stop), start + best, directions, times, decay, *links)
    return links


def _largest_product(points: np.ndarray, lengths: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """One more axis brings shortened points back to length 1, and then the largest product is the nearest point."""
    lengths = lengths * points.any(axis=1)
    padded = np.column_stack([points * lengths[:, None], np.sqrt(1 - lengths**2)])
    return nearest(padded, 1, np.pad(queries, ((0, 0), (0, 1)))).indices[:, 0]


def _offer(
    items: np.ndarray,
    candidates: np.ndarray,
    directions: np.ndarray,
    times: np.ndarray,
    decay: float,
    parents: np.ndarray,
    similarity: np.ndarray,
    score: np.ndarray,
) -> None:
    """Keep the candidates that beat those offered before, which are always earlier."""
    cosine = np.einsum("ij,ij->i", directions[items], directions[candidates]).clip(-1, 1)
    faded = cosine * np.exp(-decay * (times[items] - times[candidates]))
    better = ~(faded <= score[items])
    items = items[better]
    parents[items], similarity[items], score[items] = candidates[better], cosine[better], faded[better]
