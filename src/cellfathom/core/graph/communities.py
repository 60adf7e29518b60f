"""Partitions of a graph."""

from __future__ import annotations

import random

import numpy as np
from scipy import sparse

from ..linalg import TINY, csr_arrays, indicator
from ..parallel import kernel
from ..seeds import draw_seed
from .locality import Local

MIN_SIZE = 10
_WHOLE_UP_TO, _FINER, _SWEEPS = 20_000, 50, 10


def leiden(
    graph: sparse.csr_array, resolution: float, rng: np.random.Generator, *, finer: float = _FINER
) -> np.ndarray:
    """Leiden communities of a symmetric weighted graph, by modularity.

    igraph visits nodes at random, which on a large graph is mostly waiting for memory. So there it gets pieces that
    were gathered at `finer` times the resolution, and afterwards single nodes move to where they fit best.
    """
    degrees = graph.sum(axis=1).astype(np.float64)
    penalty = resolution / max(degrees.sum(), TINY)
    if len(degrees) <= _WHOLE_UP_TO:
        return _igraph_leiden(graph, degrees, penalty, rng)
    local = Local.of(graph)
    graph, degrees = local.graph, local.there(degrees)
    arrays, pieces = csr_arrays(graph), np.arange(len(degrees), dtype=np.int32)
    _move_nodes(*arrays, degrees, finer * penalty, pieces)
    pieces[:] = np.unique(pieces, return_inverse=True)[1]
    labels = _igraph_leiden(contracted(graph, pieces), np.bincount(pieces, degrees), penalty, rng)[pieces].astype(
        np.int32
    )
    _move_nodes(*arrays, degrees, penalty, labels)
    return local.back(np.unique(labels, return_inverse=True)[1])


def _igraph_leiden(
    graph: sparse.csr_array, degrees: np.ndarray, penalty: float, rng: np.random.Generator
) -> np.ndarray:
    import igraph

    edges = sparse.triu(graph, k=1, format="coo")
    network = igraph.Graph(n=graph.shape[0])
    network.add_edges(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    igraph.set_random_number_generator(random.Random(draw_seed(rng)))
    try:  # with degrees as the nodes' weights, the Potts model is modularity
        found = network.community_leiden("CPM", edges.data.tolist(), resolution=penalty, node_weights=degrees.tolist())
    finally:
        igraph.set_random_number_generator(random)
    return np.array(found.membership)


@kernel
def _move_nodes(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    penalty: float,
    labels: np.ndarray,
) -> None:
    """Move each node to the neighbouring group that gains most, and look again at the neighbours that it leaves."""
    n = len(labels)
    totals, towards, waiting = np.zeros(n), np.zeros(n), np.ones(n, np.bool_)
    for node in range(n):
        totals[labels[node]] += degrees[node]
    for _ in range(_SWEEPS):
        for node in range(n):
            if not waiting[node]:
                continue
            first, end, own, cost = indptr[node], indptr[node + 1], labels[node], penalty * degrees[node]
            for entry in range(first, end):
                towards[labels[indices[entry]]] += weights[entry] * (indices[entry] != node)
            totals[own] -= degrees[node]
            best, most = own, towards[own] - cost * totals[own]
            for other in indices[first:end]:
                gain = towards[labels[other]] - cost * totals[labels[other]]
                if gain > most:
                    best, most = labels[other], gain
            for other in indices[first:end]:
                towards[labels[other]] = 0
                waiting[other] |= best != own and labels[other] != best
            labels[node], waiting[node] = best, False
            totals[best] += degrees[node]


def contracted(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """The total weight between every two groups."""
    members = indicator(labels, labels.max() + 1)
    return sparse.csr_array(members @ (graph @ members.T))


def absorb_strays(graph: sparse.csr_array, labels: np.ndarray, min_size: int) -> np.ndarray:
    """Merge each group below `min_size`, smallest first, into the group that it has the most weight towards."""
    sizes = np.bincount(labels)
    if sizes.min() >= min_size:
        return labels
    between = contracted(graph, labels)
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
