"""Merging adjacent groups, the least separated first, until every split that is left is earned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, spatial

from ..linalg import TINY, csr_arrays, group_means, members_of
from ..parallel import each, kernel
from .evidence import Scores
from .separation import LEAST_SUPPORT, Split, judge

_BY_CONTACT, _BY_DISTANCE = 3, 1
GLANCE, _CLOSE_LOOK = 300, 1_500
_CLEAR = 3.0
_MUCH_LARGER = 4


@dataclass(frozen=True)
class Groups:
    """A partition: each group's cells in random order, its centre, and the graph's weight between every two."""

    members: list[np.ndarray]
    centres: np.ndarray
    contact: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, points: np.ndarray, graph: sparse.csr_array, shuffled: np.ndarray) -> Groups:
        """`shuffled` is a permutation of the cells. A group's first cells in that order are its sample."""
        n_groups = labels.max() + 1
        contact = np.zeros((n_groups, n_groups))
        _add_contact(*csr_arrays(graph), labels, contact)
        return cls(shuffled_members(labels, shuffled), group_means(points, labels, n_groups), contact)

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each group."""
        return np.array([len(cells) for cells in self.members])

    def labels(self) -> np.ndarray:
        """Each cell's group."""
        labels = np.empty(self.sizes.sum(), dtype=np.int64)
        labels[np.concatenate(self.members)] = np.repeat(np.arange(len(self.members)), self.sizes)
        return labels

    def joined(self, targets: np.ndarray, rank: np.ndarray) -> Groups:
        """The partition in which groups with the same target are one. `rank` is each cell's place in the shuffle."""
        belongs = np.unique(targets)[:, None] == targets
        members = [np.concatenate([self.members[part] for part in np.flatnonzero(row)]) for row in belongs]
        members = [cells[np.argsort(rank[cells], kind="stable")] for cells in members]
        shares = belongs * self.sizes / (belongs @ self.sizes)[:, None]
        return Groups(members, shares @ self.centres, belongs @ self.contact @ belongs.T)

    def adjacent(self) -> list[tuple[int, int]]:
        """Each group with those that it has most contact with, and with the one whose centre is nearest."""
        allowed = ~np.eye(len(self.members), dtype=bool)
        volumes = self.contact.sum(axis=1) + TINY
        affinity = self.contact / np.sqrt(volumes) * allowed
        distances = np.where(allowed, spatial.distance.cdist(self.centres, self.centres), np.inf)
        chosen = (_ranks(-affinity) < _BY_CONTACT) & (affinity > 0) | (_ranks(distances) < _BY_DISTANCE) & allowed
        return [(int(a), int(b)) for a, b in np.argwhere(np.triu(chosen | chosen.T))]

    def samples(self, pair: tuple[int, int], most: int = _CLOSE_LOOK) -> tuple[np.ndarray, np.ndarray]:
        """At most so many cells of each of two groups."""
        return self.members[pair[0]][:most], self.members[pair[1]][:most]

    def split(self, pair: tuple[int, int], modalities: Sequence[Scores], slack: float = 0.0) -> Split | None:
        """Judge two groups on a small sample, and again on a large one unless the answer is clear."""
        sizes = [len(self.members[group]) for group in pair]
        split = judge(modalities, *self.samples(pair, GLANCE), sizes=sizes, slack=slack)
        if (
            slack
            or max(sizes) <= GLANCE
            or (split and not split.is_tail and abs(split.support - LEAST_SUPPORT) > _CLEAR)
        ):
            return split
        return judge(modalities, *self.samples(pair), sizes=sizes)


def shuffled_members(labels: np.ndarray, shuffled: np.ndarray) -> list[np.ndarray]:
    """Each group's cells, in the order of a permutation of all cells."""
    return [shuffled[places] for places in members_of(labels[shuffled], labels.max() + 1)]


@kernel
def _add_contact(
    indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for cell in range(len(labels)):
        for entry in range(indptr[cell], indptr[cell + 1]):
            out[labels[cell], labels[indices[entry]]] += weights[entry]


def _ranks(values: np.ndarray) -> np.ndarray:
    return values.argsort(axis=1, kind="stable").argsort(axis=1)


def merge_unearned(groups: Groups, modalities: Sequence[Scores], rank: np.ndarray, slack: float) -> Groups:
    """Merge groups whose separation is more than `slack` too low.

    Each round merges all pairs that are each other's least separated, as in reciprocal-nearest-neighbour clustering.
    """
    splits: dict[tuple[int, ...], Split | None] = {}
    while True:
        first_cells = np.array([cells[0] for cells in groups.members])
        sizes = groups.sizes
        pairs = groups.adjacent()
        # Groups only grow, so a first cell and a size name one for good.
        names = {(a, b): (first_cells[a], sizes[a], first_cells[b], sizes[b]) for a, b in pairs}
        unjudged = [pair for pair in pairs if names[pair] not in splits]
        judged = each(lambda pair, groups=groups: groups.split(pair, modalities, slack), unjudged)  # type: ignore[misc]
        splits.update(zip((names[pair] for pair in unjudged), judged, strict=True))

        separations = np.full((len(sizes), len(sizes)), np.inf)
        for a, b in pairs:
            if (split := splits[names[a, b]]) and split.margin < -slack:
                separations[a, b] = separations[b, a] = split.separation
        if np.isinf(separations).all():
            return groups
        groups = groups.joined(_targets(separations, sizes), rank)


def _targets(separations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The group that each joins, or itself. A small group that none would join need not wait for a much larger one."""
    groups = np.arange(len(sizes))
    wants = np.isfinite(separations).any(axis=1)
    closest = np.where(wants, separations.argmin(axis=1), groups)
    is_mutual = (closest[closest] == groups) & (closest < groups)
    is_satellite = (_MUCH_LARGER * sizes < sizes[closest]) & ~np.isin(groups, closest[wants])
    targets = np.where(is_mutual | is_satellite, closest, groups)
    return targets[targets]
