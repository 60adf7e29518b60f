"""The potential embedding of a walk, after PHATE (Moon et al., 2019), through landmarks."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..graph.neighbors import assign, kmeans
from ..graph.walk import Walk
from ..integrate.entropy import entropy_of_spectrum, knee
from ..linalg import indicator
from ..mds import mds

_LANDMARKS = 1_000
_MOST_DOUBLINGS = 4
_NEARLY_ALL = 0.9
FLOOR = 1e-7
"""Added to a probability before its logarithm is taken."""


def patches(points: np.ndarray, most: int, rng: np.random.Generator) -> sparse.csr_array:
    """Cells by patches, marking each cell's patch. With few cells, each is its own."""
    codes = np.arange(len(points)) if len(points) <= most else assign(points, kmeans(points, most, rng))
    used, codes = np.unique(codes, return_inverse=True)
    return indicator(codes, len(used)).T.tocsr()


def potential_embedding(
    graph: sparse.csr_array, points: np.ndarray, n_dims: int, t: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Embed by distances between the logarithms of t-step distributions. Returns t too.

    By default t is the entropy's knee, doubled until the walk reaches nearly all the landmarks that it soon will.
    """
    to_landmarks = sparse.csr_array(graph + sparse.eye_array(len(points), dtype=np.float32)) @ patches(
        points, _LANDMARKS, rng
    )
    spread = Walk.on(to_landmarks)
    kernel = (to_landmarks.T @ spread.steps).toarray().astype(np.float64)  # landmark to cell to landmark: symmetric
    root = np.sqrt(kernel.sum(axis=1))
    values, vectors = np.linalg.eigh(kernel / root / root[:, None])
    slowness = max(1.0, len(points) / 20_000) ** 0.5  # the larger a landmark's patch, the fewer steps leave it

    def powered(t: int) -> np.ndarray:
        return (vectors * np.clip(values, 0, 1) ** t / root[:, None]) @ (vectors.T * root)

    if t is None:
        t = round(slowness * (1 + knee(entropy_of_spectrum(values, np.ones(len(values))))))
        # Landmarks that a walk cannot yet reach all look equally far, which folds long branches.
        reachable = np.count_nonzero(powered(t * 2**_MOST_DOUBLINGS) > FLOOR)
        while np.count_nonzero(powered(t) > FLOOR) < _NEARLY_ALL * reachable:
            t *= 2
    return spread.apply(mds(-np.log(np.maximum(powered(t), 0) + FLOOR), n_dims, rng)), t
