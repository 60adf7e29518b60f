"""Fushimi and Satoh's measures of a forest."""

from __future__ import annotations

import numpy as np

from .forest import Forest, Links


def measures(links: Links, threshold: float, times: np.ndarray, categories: np.ndarray | None) -> dict[str, float]:
    """The measures at one threshold. Roots have no part in the two cohesions, which they would flatter."""
    forest = links.forest(threshold)
    trees, children = np.unique(forest.root, return_inverse=True)[1], np.flatnonzero(forest.parents >= 0)
    sizes = np.bincount(trees)
    return {
        "threshold": threshold,
        "n_trees": len(sizes),
        "size_gini": _mean(_gini(np.zeros_like(sizes), sizes, len(sizes))),
        "degree_exponent": _mean(_degree_exponents(forest, trees)),
        "mean_depth": _mean(np.bincount(trees, forest.depth) / sizes),
        "similarity": _mean(links.similarity[children]),
        "purity": np.nan if categories is None else _mean(_purities(trees, categories)),
        "time_gap": _mean(times[children] - times[forest.parents[children]]),
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _tally(trees: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of a tree and a value that occurs, and how often."""
    base = values.max(initial=0) + 1
    pairs, counts = np.unique(trees * base + values, return_counts=True)
    return np.unique(pairs // base, return_inverse=True)[1], pairs % base, counts


def _gini(owners: np.ndarray, counts: np.ndarray, n_classes: int) -> np.ndarray:
    """For each owner, the Gini coefficient of its counts, padded with zeros to `n_classes`. One class has none."""
    if n_classes < 2:
        return np.empty(0)
    order = np.lexsort((-counts, owners))
    owners, counts = owners[order], counts[order]
    n_larger = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return np.bincount(owners, counts * (n_classes - 1 - 2 * n_larger)) / np.bincount(owners, counts) / (n_classes - 1)


def _purities(trees: np.ndarray, categories: np.ndarray) -> np.ndarray:
    owners, present, counts = _tally(trees[categories >= 0], categories[categories >= 0])
    return _gini(owners, counts, len(np.unique(present)))


def _degree_exponents(forest: Forest, trees: np.ndarray) -> np.ndarray:
    """The slope of log count on log degree, for each tree that has several degrees."""
    has_parent = forest.parents >= 0
    degrees = np.bincount(forest.parents[has_parent], minlength=len(trees)) + has_parent
    owners, degree, counts = _tally(trees[degrees > 0], degrees[degrees > 0])
    n, x = np.bincount(owners), np.log(degree)
    x -= (np.bincount(owners, x) / n)[owners]
    return np.bincount(owners, x * np.log(counts))[n > 1] / np.bincount(owners, x * x)[n > 1]
