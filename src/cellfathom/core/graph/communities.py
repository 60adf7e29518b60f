"""Partitions of a graph."""

from __future__ import annotations

import random

import numpy as np
from scipy import sparse

from ..linalg import indicator
from ..seeds import draw_seed

MIN_SIZE = 10


def leiden(graph: sparse.csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Leiden communities of a symmetric weighted graph, by modularity."""
    import igraph

    edges = sparse.triu(graph, k=1, format="coo")
    network = igraph.Graph(n=graph.shape[0])
    network.add_edges(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    igraph.set_random_number_generator(random.Random(draw_seed(rng)))
    try:
        found = network.community_leiden("modularity", edges.data.tolist(), resolution=resolution, n_iterations=2)
    finally:
        igraph.set_random_number_generator(random)
    return np.array(found.membership)


def absorb_strays(graph: sparse.csr_array, labels: np.ndarray, min_size: int) -> np.ndarray:
    """Merge each group below `min_size`, smallest first, into the group that it has the most weight towards."""
    members = indicator(labels, labels.max() + 1)
    between, sizes = sparse.csr_array(members @ graph @ members.T), np.bincount(labels)
    merged = np.arange(len(sizes))
    for group in np.argsort(sizes, kind="stable")[: np.count_nonzero(sizes < min_size)]:
        parts = merged == group
        if sizes[parts].sum() < min_size:
            towards = np.bincount(merged, between[np.flatnonzero(parts)].sum(axis=0), len(sizes))
            towards[group] = 0
            if towards.any():
                merged[parts] = towards.argmax()
    return merged[labels]


def by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber groups from 0, the largest first."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[codes]
