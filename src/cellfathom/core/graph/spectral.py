"""The slowest modes of a walk: coordinates for a graph that has none, and spectral clustering."""

from __future__ import annotations

import numpy as np

from ..linalg import sparse_dot, top_eigenpairs, unit_rows
from ..parallel import library_threads
from ..seeds import draw_seed
from .walk import Walk

_LAZY_STEPS = 8  # in each Lanczos pass: they spread out the eigenvalues that crowd below 1
_MOST_CLUSTERS_BY_GAP = 30


def slow_modes(walk: Walk, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The k largest eigenvalues and the eigenvectors of the symmetric operator. The work is bounded on any graph."""

    def lazy_power(vectors: np.ndarray) -> np.ndarray:
        for _ in range(_LAZY_STEPS):
            vectors = (vectors + sparse_dot(walk.symmetric.graph, vectors)) / 2
        return vectors

    values, vectors = top_eigenpairs(lazy_power, len(walk.degrees), k + 8, rng, passes=8)
    return 2 * np.maximum(values[:k], 0) ** (1 / _LAZY_STEPS) - 1, walk.symmetric.back(vectors[:, :k])


def diffusion_coordinates(walk: Walk, rng: np.random.Generator, k: int = 24) -> np.ndarray:
    """Points whose distances follow the graph."""
    values, vectors = slow_modes(walk, k, rng)
    return unit_rows(vectors * np.maximum(values, 0).astype(np.float32) ** 8)


def spectral_clusters(walk: Walk, n_clusters: int | None, rng: np.random.Generator) -> np.ndarray:
    """K-means on the slowest modes (Ng, Jordan and Weiss, 2001). By default, as many as lie above the widest gap."""
    from sklearn.cluster import KMeans

    values, vectors = slow_modes(walk, n_clusters or _MOST_CLUSTERS_BY_GAP + 1, rng)
    n_clusters = n_clusters or 1 + int(np.argmax(-np.diff(values)))
    with library_threads():
        return KMeans(n_clusters, n_init=4, random_state=draw_seed(rng)).fit_predict(unit_rows(vectors[:, :n_clusters]))
