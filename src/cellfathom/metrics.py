"""Quality measures for any embedding.

Each takes two arrays with a row for each cell, in the same order, and leaves out the rows that have a NaN in either.
So a level of the map or a drill-down is scored as it is stored.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .core import checks, quality
from .core.seeds import Seed, sample_rows

__all__ = ["continuity", "demap", "disparity", "distance_correlation", "neighborhood_preservation", "trustworthiness"]

_SAMPLE = 2_000
_FEWEST_SOURCES = 100


def neighborhood_preservation(
    high: ArrayLike, low: ArrayLike, *, n_neighbors: int = 30, n_queries: int = _SAMPLE, rng: Seed = 0
) -> float:
    """The share of a cell's nearest neighbours in the data that are among its nearest on the map, from 0 to 1.

    Parameters
    ----------
    high
        The cells in the space that was mapped, such as `obsm["X_integrated"]`.
    low
        The same cells on the map.
    n_neighbors
        The size of a neighbourhood, not counting the cell itself.
    n_queries
        At most this many cells are scored, each against all the others. With no more cells, the result is exact.
    rng
        A seed or a generator, for choosing them.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> cf.metrics.neighborhood_preservation(maps["X_integrated"], maps["X_humap"]) > 0.5
    True
    """
    data, layout = quality.shared_rows(high=high, low=low)
    checks.whole("n_neighbors", n_neighbors, 1, len(data) - 1)
    return quality.shared_neighbours(data, layout, _queries(len(data), n_queries, rng), n_neighbors)


def trustworthiness(
    high: ArrayLike, low: ArrayLike, *, n_neighbors: int = 15, n_queries: int = _SAMPLE, rng: Seed = 0
) -> float:
    """Whether neighbours on the map are near in the data: 1 if all are, and about 0.5 for a random map.

    The arguments are `neighborhood_preservation`'s. `n_neighbors` must be below half the number of cells.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> cf.metrics.trustworthiness(maps["X_integrated"], maps["X_humap"]) > 0.9
    True
    """
    data, layout = quality.shared_rows(high=high, low=low)
    return _rank_agreement(data, layout, n_neighbors, n_queries, rng)


def continuity(
    high: ArrayLike, low: ArrayLike, *, n_neighbors: int = 15, n_queries: int = _SAMPLE, rng: Seed = 0
) -> float:
    """Whether neighbours in the data are near on the map: `trustworthiness` with the two spaces swapped.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> cf.metrics.continuity(maps["X_integrated"], maps["X_humap_1"]) > 0.9
    True
    """
    data, layout = quality.shared_rows(high=high, low=low)
    return _rank_agreement(layout, data, n_neighbors, n_queries, rng)


def demap(
    high: ArrayLike, low: ArrayLike, *, n_neighbors: int = 30, n_queries: int | None = None, rng: Seed = 0
) -> float:
    """Spearman's correlation of path lengths along the data's neighbour graph with distances on the map.

    If the graph falls apart, every two parts are joined where they come closest, so that all pairs of cells count.

    Parameters
    ----------
    high, low, rng
        As in `neighborhood_preservation`.
    n_neighbors
        Each cell's neighbours in the graph.
    n_queries
        The cells that paths start from. By default all of up to 2,000 cells, which is exact, falling to 100 of 40,000
        or more. Paths end at 2,000 cells, or at `n_queries` if that is more.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> cf.metrics.demap(maps["X_integrated"], maps["X_humap"]) > 0.3
    True
    """
    data, layout = quality.shared_rows(high=high, low=low)
    checks.whole("n_neighbors", n_neighbors)
    checks.whole("n_queries", n_queries)
    n_sources = min(n_queries or max(_SAMPLE**2 // len(data), _FEWEST_SOURCES), len(data))
    sample = np.random.default_rng(rng).permutation(len(data))[: max(n_sources, _SAMPLE)]
    return quality.geodesic_correlation(data, layout, sample, n_sources, n_neighbors)


def distance_correlation(high: ArrayLike, low: ArrayLike, *, n_queries: int = _SAMPLE, rng: Seed = 0) -> float:
    """Spearman's correlation of distances in the data and on the map, over all pairs of at most `n_queries` cells.

    The arguments are `neighborhood_preservation`'s. This is not Székely's statistic of the same name.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> round(cf.metrics.distance_correlation(maps["X_humap"], 2 * maps["X_humap"]), 6)
    1.0
    """
    data, layout = quality.shared_rows(high=high, low=low)
    checks.whole("n_queries", n_queries, 3)
    rows = _queries(len(data), n_queries, rng)
    return quality.straight_correlation(data[rows], layout[rows])


def disparity(first: ArrayLike, second: ArrayLike) -> float:
    """How far two layouts differ on the cells that they share, from 0 (the same shape) to 1.

    This is Procrustes' residual: it is blind to shifts, rotations, reflections and scale. All shared cells are used.

    Examples
    --------
    >>> maps = cf.datasets.processed().obsm
    >>> cf.metrics.disparity(maps["X_humap"], maps["X_humap_1"]) < 0.05
    True
    """
    return quality.procrustes_residual(*quality.shared_rows(first=first, second=second))


def _queries(n_cells: int, n_queries: int, rng: Seed) -> np.ndarray:
    checks.whole("n_queries", n_queries)
    return sample_rows(n_cells, n_queries, np.random.default_rng(rng))


def _rank_agreement(judge: np.ndarray, judged: np.ndarray, n_neighbors: int, n_queries: int, rng: Seed) -> float:
    checks.whole("n_neighbors", n_neighbors, 1, (len(judge) - 1) // 2)
    return quality.rank_agreement(judge, judged, _queries(len(judge), n_queries, rng), n_neighbors)
