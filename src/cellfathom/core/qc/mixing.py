"""How groups of cells are made up of samples, and how well the samples mix within them."""

from __future__ import annotations

import numpy as np
from scipy import sparse, stats

_LEAST_SHARE, _LEAST_ODDS_RATIO, _MOST_BY_CHANCE = 0.5, 20, 1e-3


def make_up(groups: np.ndarray, samples: np.ndarray, n_groups: int, n_samples: int) -> np.ndarray:
    """The number of cells of each group in each sample. Cells with a negative code in either are left out."""
    known = (groups >= 0) & (samples >= 0)
    pairs = groups[known].astype(np.int64) * n_samples + samples[known]
    return np.bincount(pairs, minlength=n_groups * n_samples).reshape(n_groups, n_samples)


def mixing(graph: sparse.csr_array, groups: np.ndarray, samples: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each group, its cells' share of neighbours from other samples, over what its make-up `counts` would give."""
    degrees = np.diff(graph.indptr)
    cells = np.repeat(np.arange(len(degrees)), degrees)
    foreign = np.bincount(cells, samples[cells] != samples[graph.indices], len(degrees)) / np.maximum(degrees, 1)
    observed = np.bincount(groups[groups >= 0], foreign[groups >= 0], len(counts))
    sizes = counts.sum(axis=1, keepdims=True)
    expected = np.sum(counts * (sizes - counts) / np.maximum(sizes - 1, 1), axis=1)
    return observed / np.where(expected > 0, expected, np.nan)


def dominant_samples(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The groups that come from one sample, that sample, and its share of their cells and of all others.

    The sample must hold half of the group, at 20 times its odds among the other cells, and beyond chance.
    """
    commonest = counts.argmax(axis=1)
    inside, sizes = counts.max(axis=1), counts.sum(axis=1)
    share = inside / np.maximum(sizes, 1)
    elsewhere = (counts.sum(axis=0)[commonest] - inside) / np.maximum(counts.sum() - sizes, 1)
    stands_out = share * (1 - elsewhere) > _LEAST_ODDS_RATIO * elsewhere * (1 - share)
    by_chance = stats.hypergeom.sf(inside - 1, counts.sum(), counts.sum(axis=0)[commonest], sizes) * counts.size
    flagged = np.flatnonzero((share >= _LEAST_SHARE) & stands_out & (by_chance < _MOST_BY_CHANCE))
    return flagged, commonest[flagged], share[flagged], elsewhere[flagged]
