"""How faithful a layout is. Sampled queries are scored against all the points, so "local" stays local at any size."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse, spatial, stats
from scipy.sparse import csgraph

from .graph.locality import Local
from .graph.neighbors import nearest
from .linalg import members_of
from .parallel import each, kernel, over_rows, spans

_TIE = 1e-6  # squared distances that differ by a smaller share are equal, as far as float32 can tell


def shared_rows(**arrays: Any) -> list[np.ndarray]:
    """The arrays, checked and centred, without the rows that have a NaN in any of them."""
    found = {}
    for name, array in arrays.items():
        if sparse.issparse(array) or np.ndim(array) not in (1, 2):
            raise ValueError(f"`{name}` must be a dense array with a row for each cell, such as an entry of obsm.")
        found[name] = np.column_stack([np.asarray(array, dtype=np.float64)])
    if len(set(lengths := [len(points) for points in found.values()])) > 1:
        raise ValueError(f"{list(found)} must hold the same cells in the same order, but have {lengths} rows.")
    known = ~np.any([np.isnan(points).any(axis=1) for points in found.values()], axis=0)
    if known.sum() < 3:
        raise ValueError(f"{list(found)} share {known.sum()} rows without NaN, and at least 3 are needed.")
    centred = []
    for name, points in found.items():
        points = points[known]
        if np.isinf(points).any():
            raise ValueError(f"`{name}` has infinite values. Set those rows to NaN to leave them out.")
        if not np.ptp(points, axis=0).any():
            raise ValueError(f"All the points of `{name}` coincide, so it has no distances to compare. Recompute it.")
        centred.append(points - points.mean(axis=0))
    return centred


def _others(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """The k exact nearest others of some rows. Among duplicates a row need not be its own first neighbour."""
    found = nearest(points, k + 1, points[queries], exact=True).indices
    return np.take_along_axis(found, np.argsort(found == queries[:, None], axis=1, kind="stable")[:, :k], axis=1)


def shared_neighbours(high: np.ndarray, low: np.ndarray, queries: np.ndarray, k: int) -> float:
    """The mean share of a query's k nearest in one space that are among its k nearest in the other."""
    both = np.sort(np.hstack([_others(high, queries, k), _others(low, queries, k)]), axis=1)
    return float(np.count_nonzero(both[:, 1:] == both[:, :-1]) / (k * len(queries)))


@kernel
def _count_closer(
    start: int, stop: int, points: np.ndarray, queries: np.ndarray, limits: np.ndarray, out: np.ndarray
) -> None:
    """Count the points within each of a query's rising squared distances. Few queries at once stay in the cache."""
    for point in range(len(points)):
        for query in range(start, stop):
            squared = np.float32(0)
            for axis in range(points.shape[1]):
                squared += (points[point, axis] - queries[query, axis]) ** 2
            if squared < limits[query, -1]:
                for slot in range(limits.shape[1]):
                    out[query, slot] += squared < limits[query, slot]


def rank_agreement(judge: np.ndarray, judged: np.ndarray, queries: np.ndarray, k: int) -> float:
    """One less the scaled sum of how far beyond k the k nearest in `judged` rank in `judge`. Ties rank lowest."""
    points = np.ascontiguousarray(judge, dtype=np.float32)
    asking = points[queries]
    limits = [np.sum((points[rows] - asking) ** 2, axis=1) for rows in _others(judged, queries, k).T]
    ranks = np.zeros((len(queries), k), dtype=np.int32)  # the query counts itself, so they start at 1
    rising = np.sort(np.column_stack(limits), axis=1) * np.float32(1 - _TIE)
    over_rows(_count_closer, len(queries), points, asking, rising, ranks, size=64)
    return float(1 - 2 * np.maximum(ranks - k, 0).sum() / (len(queries) * k * (2 * len(points) - 3 * k - 1)))


def straight_correlation(high: np.ndarray, low: np.ndarray) -> float:
    """Spearman's correlation of all pairwise distances in two spaces."""
    return float(stats.spearmanr(spatial.distance.pdist(high), spatial.distance.pdist(low))[0])


def geodesic_correlation(high: np.ndarray, low: np.ndarray, sample: np.ndarray, n_sources: int, k: int) -> float:
    """Spearman's correlation of paths in `high` with distances in `low`, from the first of `sample` to the rest."""
    local = Local.of(_bridged(nearest(high, k).to_csr(), high, sample))
    ends = local.back(np.arange(len(high)))[sample]

    def paths(span: tuple[int, int]) -> np.ndarray:
        return csgraph.dijkstra(local.graph, directed=False, indices=ends[slice(*span)])[:, ends]

    lengths = np.vstack(list(each(paths, spans(n_sources, max(10_000_000 // len(high), 1)))))
    pairs = np.triu_indices(n_sources, 1, len(sample))
    return float(
        stats.spearmanr(lengths[pairs], spatial.distance.cdist(low[sample[:n_sources]], low[sample])[pairs])[0]
    )


def _bridged(graph: sparse.csr_array, points: np.ndarray, sample: np.ndarray) -> sparse.csr_array:
    """The graph with one more edge for every two components: between their closest points in the sample."""
    found, codes = np.unique(csgraph.connected_components(graph, directed=False)[1][sample], return_inverse=True)
    bridges = []
    for first, second in combinations([sample[members] for members in members_of(codes, len(found))], 2):
        gaps = spatial.distance.cdist(points[first], points[second])
        i, j = np.unravel_index(gaps.argmin(), gaps.shape)
        bridges.append((gaps[i, j], first[i], second[j]))
    if not bridges:
        return graph
    edges = graph.tocoo()  # adding two graphs would drop the edges of length zero
    lengths, rows, columns = map(np.append, (edges.data, edges.row, edges.col), zip(*bridges, strict=True))
    return sparse.csr_array((lengths, (rows.astype(np.int32), columns.astype(np.int32))), shape=graph.shape)


def procrustes_residual(first: np.ndarray, second: np.ndarray) -> float:
    """What is left between two layouts of unit size after the best shift, rotation or reflection, and scale."""
    width = max(first.shape[1], second.shape[1])
    return float(spatial.procrustes(*(np.pad(a, ((0, 0), (0, width - a.shape[1]))) for a in (first, second)))[2])
