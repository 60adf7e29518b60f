"""How the clusters nest, and whether a gap or a gradient lies at each split."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial
from scipy.cluster import hierarchy

from ..graph.communities import by_size
from ..linalg import indicator, unit_rows
from ..parallel import each
from .evidence import Scores
from .merging import Groups
from .separation import Split, density_between

GAP_DENSITY = 0.45
"""There is a gap where the density falls below this share of the least that one population could have. An even
gradient gives 1, and two equal normal clouds whose centres are four standard deviations apart give a third."""


class Tree(NamedTuple):
    """One row for each split, from the last to the root.

    As in scipy's linkages, `children` below the number of clusters are clusters, and the others count on through the
    splits. Each split's figures are those of the `closest` two clusters across it. `populations` has one entry for
    each cluster.
    """

    children: np.ndarray
    closest: np.ndarray
    separation: np.ndarray
    null: np.ndarray
    support: np.ndarray
    density: np.ndarray
    is_gap: np.ndarray
    populations: np.ndarray


class _Border(NamedTuple):
    split: Split
    density: float


def leaves(children: np.ndarray) -> list[list[int]]:
    """The clusters under each cluster and then each split, from left to right."""
    under = [[cluster] for cluster in range(len(children) + 1)]
    for left, right in children:
        under.append(under[left] + under[right])
    return under


def build_tree(
    modalities: Sequence[Scores], graph: sparse.csr_array, points: np.ndarray, labels: np.ndarray, shuffled: np.ndarray
) -> Tree:
    """Join clusters along their gradients into populations, and those by average linkage of their directions."""
    groups = Groups.of(labels, points, graph, shuffled)

    def border(pair: tuple[int, int]) -> _Border:
        split = groups.split(pair, modalities)
        if split is None:
            return _Border(Split(np.nan, np.nan, np.nan), np.nan)
        return _Border(split, density_between(modalities, *groups.samples(pair)))

    pairs = groups.adjacent()
    borders = dict(zip(pairs, each(border, pairs), strict=True))
    gradients = np.zeros(groups.contact.shape)
    for (a, b), (split, density) in borders.items():
        if density >= GAP_DENSITY:
            gradients[a, b] = gradients[b, a] = 1 + max(split.separation, 0)
    components = sparse.csgraph.connected_components(gradients > 0, directed=False)[1]
    populations = by_size(np.repeat(components, groups.sizes))[np.cumsum(groups.sizes) - 1]
    children = _nesting(gradients, populations, groups)

    under = leaves(children)
    distances = spatial.distance.cdist(groups.centres, groups.centres)
    is_gap = np.array([populations[under[left][0]] != populations[under[right][0]] for left, right in children], bool)
    closest = []
    for (left, right), over_gap in zip(children, is_gap, strict=True):
        across = [(min(a, b), max(a, b)) for a in under[left] for b in under[right]]
        touching = [pair for pair in across if pair in borders and (over_gap or gradients[pair])]
        if not touching:
            touching = [min(across, key=distances.__getitem__)]
            borders[touching[0]] = border(touching[0])
        closest.append(min(touching, key=lambda pair: np.nan_to_num(borders[pair].split.separation, nan=np.inf)))

    splits = [borders[pair].split for pair in closest]
    return Tree(
        children=children,
        closest=np.array(closest, dtype=np.int64).reshape(-1, 2),
        separation=np.array([split.separation for split in splits], dtype=float),
        null=np.array([split.null for split in splits], dtype=float),
        support=np.array([split.support for split in splits], dtype=float),
        density=np.array([borders[pair].density for pair in closest], dtype=float),
        is_gap=is_gap,
        populations=populations,
    )


def _nesting(gradients: np.ndarray, populations: np.ndarray, groups: Groups) -> np.ndarray:
    """Single linkage over the separations of `gradients`, and above those the populations' own tree."""
    if len(populations) == 1:
        return np.empty((0, 2), dtype=np.int64)
    heights = np.where(gradients > 0, gradients, gradients.max() + 1)
    if populations.any():
        shares = indicator(populations, populations.max() + 1).toarray() * groups.sizes
        centres = shares @ groups.centres / shares.sum(axis=1, keepdims=True)
        directions = unit_rows(centres - centres.mean(axis=0))
        between = spatial.distance.squareform(hierarchy.cophenet(hierarchy.average(directions)))
        heights += between[np.ix_(populations, populations)]
    linkage = hierarchy.single(spatial.distance.squareform(heights, checks=False))
    return linkage[:, :2].astype(np.int64)
