"""Choosing the clusters: cut finely, then merge whatever one population could have given."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np
from scipy import sparse

from ..graph.communities import MIN_SIZE, absorb_strays, by_size, leiden
from ..graph.neighbors import assign
from ..linalg import group_means
from ..parallel import each
from .evidence import Scores
from .merging import GLANCE, Groups, merge_unearned, shuffled_members
from .pieces import halves, rare_groups, reassigned, renumbered, whitened
from .separation import FEWEST_CELLS, judge

FINE_RESOLUTION = 12.0
_FINER = 15
_SLACKS = (0.8, 0.4, 0.0, 0.0)
"""The bar is raised in steps, and borders are tidied before each, so that close calls are made on tidy groups."""
_PRICE_OF_SEARCH = 5.0
"""A handful that was picked as the most outlying must clear the bar by this much, divided by its number of cells."""
_SHARE_OF_CLUSTER, _SHARE_OF_SELECTION = 0.5, 0.2


def choose_clusters(
    modalities: Sequence[Scores],
    graph: sparse.csr_array,
    points: np.ndarray,
    rng: np.random.Generator,
    *,
    resolution: float = FINE_RESOLUTION,
) -> np.ndarray:
    """Each cell's cluster, numbered from the largest.

    The `graph`, and the `points` that it was made from, may be smoothed: they only propose groups and place cells.
    Splits are judged on `modalities`.
    """
    shuffled = rng.permutation(graph.shape[0])
    rank = np.argsort(shuffled)

    labels = renumbered(leiden(graph, resolution, rng, finer=_FINER))

    def tidied_and_merged(labels: np.ndarray, slack: float) -> np.ndarray:
        if not labels.any():
            return labels
        # Whitening anew shortens the gradients within the groups so far, along which borders would otherwise drift.
        places = whitened(points, labels)
        groups = Groups.of(renumbered(reassigned(places, graph, labels)), places, graph, shuffled)
        return merge_unearned(groups, modalities, rank, slack).labels()

    for slack in _SLACKS:
        labels = tidied_and_merged(labels, slack)
    labels = tidied_and_merged(_with_hidden_splits(modalities, points, labels, shuffled), 0.0)
    refined = _with_rare_types(modalities, graph, labels, shuffled)
    if refined.max() > labels.max():
        labels = merge_unearned(Groups.of(refined, points, graph, shuffled), modalities, rank, 0.0).labels()
    return by_size(labels)


def _with_hidden_splits(
    modalities: Sequence[Scores], points: np.ndarray, labels: np.ndarray, shuffled: np.ndarray
) -> np.ndarray:
    """Halve each cluster for as long as that is earned.

    Shallow cells or doublets can join a piece of one type to a piece of another. The mixture is then close to both
    types, and merging lets it swallow them.
    """

    def parts(cells: np.ndarray) -> list[np.ndarray]:
        if len(cells) < 2 * FEWEST_CELLS:
            return [cells]
        best, best_margin = [cells], 0.0
        for is_second in halves(points, cells):
            first, second = cells[~is_second], cells[is_second]
            if min(len(first), len(second)) >= FEWEST_CELLS:
                split = judge(modalities, first[:GLANCE], second[:GLANCE], sizes=(len(first), len(second)))
                if split and split.margin > best_margin:
                    best, best_margin = [first, second], split.margin
        return best if len(best) == 1 else parts(best[0]) + parts(best[1])

    refined = np.empty_like(labels)
    for number, cells in enumerate(chain.from_iterable(each(parts, shuffled_members(labels, shuffled)))):
        refined[cells] = number
    return refined


def _with_rare_types(
    modalities: Sequence[Scores], graph: sparse.csr_array, labels: np.ndarray, shuffled: np.ndarray
) -> np.ndarray:
    """Split off the handfuls of outlying cells that earn it against the rest of their cluster."""
    linear = whitened(np.hstack([scores.points / np.median(scores.lengths) for scores in modalities]), labels)
    members = shuffled_members(labels, shuffled)

    def is_earned(cells: np.ndarray) -> bool:
        cluster = members[np.bincount(labels[cells]).argmax()]
        rest = np.setdiff1d(cluster[: len(cells) + GLANCE], cells)
        if not len(rest):
            return False
        split = judge(modalities, rest, cells[:GLANCE], sizes=(max(len(cluster) - len(cells), len(rest)), len(cells)))
        return split is not None and split.margin >= _PRICE_OF_SEARCH / len(cells)

    candidates = rare_groups(linear, graph, labels)
    earned = list(compress(candidates, each(is_earned, candidates)))
    refined = labels.copy()
    for number, cells in enumerate(earned, len(members)):
        refined[cells] = number
    if earned:  # the cells that lie less far off may join, unless they would blur the group
        moved = reassigned(linear, graph, refined)
        for number in range(len(members), refined.max() + 1):
            grown = np.flatnonzero((refined == number) | (moved == number) & (refined < len(members)))
            if is_earned(grown):
                refined[grown] = number
    return renumbered(refined)


def sub_clusters(
    modalities: Sequence[Scores],
    graph: sparse.csr_array,
    points: np.ndarray,
    rng: np.random.Generator,
    *,
    resolution: float | None,
    merge: bool,
    homes: np.ndarray | None = None,
) -> np.ndarray:
    """The clusters of a selection or, without `merge`, Leiden's untested pieces."""
    if merge:
        labels = choose_clusters(modalities, graph, points, rng, resolution=resolution or FINE_RESOLUTION)
        return labels if homes is None else by_size(kept_apart(labels, homes, points))
    return by_size(absorb_strays(graph, leiden(graph, resolution or 1.0, rng), MIN_SIZE))


def homes_in(overview: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """The selected cells' clusters in an overview, which a closer look must keep apart.

    A cluster counts if the selection holds most of it, or it is a good part of the selection. The few cells that a
    selection catches of any other get -1.
    """
    codes = overview[selected]
    sizes = np.bincount(overview)
    inside = np.bincount(codes, minlength=len(sizes))
    counts = (inside >= _SHARE_OF_CLUSTER * sizes) | (inside >= _SHARE_OF_SELECTION * len(codes))
    return np.where(counts[codes], codes, -1)


def kept_apart(labels: np.ndarray, homes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Divide each cluster that is the commonest one of several homes. Its other cells go with the nearest part."""
    names = np.unique(homes[homes >= 0])
    heirs = np.array([np.bincount(labels[homes == name]).argmax() for name in names], dtype=np.int64)
    divided = labels.copy()
    for heir in np.flatnonzero(np.bincount(heirs) > 1):
        cells = np.flatnonzero(labels == heir)
        belongs = homes[cells, None] == names[heirs == heir]
        parts = np.where(belongs.any(axis=1), belongs.argmax(axis=1), -1)
        nearest = assign(points[cells], group_means(points[cells], parts, belongs.shape[1]))
        divided[cells] = divided.max() + 1 + np.where(parts >= 0, parts, nearest)
    return divided
