"""Linking each item to the most similar earlier one, and the trees that result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import EXACT_UP_TO, nearest
from ..linalg import unit_rows
from ..parallel import kernel

_COMPARED_AT_ONCE = 512
_NEIGHBOURS = 12
_HALVED_ALONE_UP_TO = {"items": 2 * EXACT_UP_TO, "times": 8}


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
    search is as exact as `nearest`, and costs n log n for any number of distinct times. With many items and times,
    one search for neighbours first settles most of them.
    """
    directions, n = unit_rows(points.astype(np.float64)), len(points)
    links = Links(np.full(n, -1), np.full(n, np.nan), np.full(n, np.nan))
    if n > _HALVED_ALONE_UP_TO["items"] and len(np.unique(times)) > _HALVED_ALONE_UP_TO["times"]:
        _settle_by_neighbours(directions, times, decay, links)
    pending, unsettled = [(0, n)], links.parents < 0
    while pending:
        start, stop = pending.pop()
        if times[start] == times[stop - 1]:
            continue
        if stop - start <= _COMPARED_AT_ONCE:
            middle = int(np.searchsorted(times, times[start], "right"))
            asking = middle + np.flatnonzero(unsettled[middle:stop])
            ages = times[asking, None] - times[start:stop]
            scores = directions[asking] @ directions[start:stop].T
            scores *= np.exp(-decay * np.maximum(ages, 0)) if decay else 1
            best = np.where(ages > 0, scores, -np.inf).argmax(axis=1)
        else:
            steps = start + 1 + np.flatnonzero(np.diff(times[start:stop]))
            middle = int(steps[np.abs(steps - (start + stop) / 2).argmin()])
            asking = middle + np.flatnonzero(unsettled[middle:stop])
            fading = np.exp(-decay * (times[middle - 1] - times[start:middle]))
            best = _largest_product(directions[start:middle], fading, directions[asking])
            pending += [(start, middle), (middle, stop)]
        _offer(asking, start + best, directions, times, decay, *links)
    return links


def _settle_by_neighbours(directions: np.ndarray, times: np.ndarray, decay: float, links: Links) -> None:
    """Link the items that have an earlier neighbour which nothing beyond their neighbours could beat."""
    found = nearest(directions, _NEIGHBOURS)
    ages, cosines = times[:, None] - times[found.indices], 1 - found.distances**2 / 2
    earlier = (ages > 0) & directions.any(axis=1)[found.indices]
    scores = np.where(earlier, cosines * np.exp(-decay * np.maximum(ages, 0)), -np.inf)
    best = scores.max(axis=1)
    items = np.flatnonzero((best > cosines[:, -1].clip(0)) & directions.any(axis=1))
    firsts = np.where(scores == best[:, None], found.indices, len(times)).min(axis=1)
    _offer(items, firsts[items], directions, times, decay, *links)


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
