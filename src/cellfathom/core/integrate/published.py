"""Integrated diffusion as published (Kuchroo et al., 2021): J = P_1^e_1 P_2^e_2 ..., applied and never formed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..graph.neighbors import assign, kmeans, nearest
from ..graph.spectral import slow_modes
from ..graph.walk import Walk
from ..linalg import members_of, principal_scores
from ..trajectory.potential import FLOOR, patches
from .entropy import knee, spectral_entropy
from .views import View

_KNN, _DECAY, _CUT_OFF, _MOST_NEIGHBOURS = 5, 40, 1e-4, 30
_CLUSTER_SIZE, _MODES = 20, 100
_LANDMARKS, _POWER, _AXES = 400, 3, 50


@dataclass(frozen=True)
class Product:
    """The modalities' walks, in order, with their entropy knees and their exponents."""

    walks: list[Walk]
    times: np.ndarray
    exponents: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """J values. The last modality smooths first."""
        for walk, exponent in zip(self.walks[::-1], self.exponents[::-1], strict=True):
            values = walk.apply(values, exponent)
        return values

    def coordinates(self, views: Sequence[View], rng: np.random.Generator) -> np.ndarray:
        """Points whose distances are those between the rows of -log J^3, summed over patches of cells."""
        reached = patches(np.hstack([view.normalised().points for view in views]), _LANDMARKS, rng).toarray()
        for _ in range(_POWER):
            reached = self.apply(reached)
        return principal_scores(-np.log(reached + np.float32(FLOOR)), min(_AXES, reached.shape[1]))


def adaptive_kernel(points: np.ndarray) -> sparse.csr_array:
    """exp(-(d / distance to the fifth neighbour)^40), averaged with its transpose, with ones on the diagonal."""
    found = nearest(points, _MOST_NEIGHBOURS)
    widths = np.maximum(found.distances[:, :_KNN].max(axis=1, keepdims=True), np.finfo(np.float32).eps)
    values = np.exp(-(np.minimum(found.distances / widths, 2).astype(np.float64) ** _DECAY))
    directed = found.to_csr(values * (values >= _CUT_OFF))
    return sparse.csr_array((directed + directed.T) / 2 + sparse.eye_array(len(points), dtype=np.float32))


def local_pca(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In spectral clusters of about 20 cells, keep the components before the knee of the gaps in explained variance."""
    walk = Walk.on(adaptive_kernel(points))
    modes = walk.apply(slow_modes(walk, _MODES, rng)[1])
    centres = kmeans(modes, len(points) // _CLUSTER_SIZE, rng, rounds=10)
    denoised = points.copy()
    for cells in members_of(assign(modes, centres), len(centres)):
        if len(cells) > 1:
            mean = points[cells].mean(axis=0)
            u, s, vt = np.linalg.svd(points[cells] - mean, full_matrices=False)
            gaps = -np.diff(s.astype(np.float64) ** 2 / (s @ s + 1e-30))
            rank = knee(gaps) if len(gaps) > 3 else np.count_nonzero(gaps > 0.05)
            denoised[cells] = mean + (u[:, :rank] * s[:rank]) @ vt[:rank]
    return denoised


def product(views: Sequence[View], rng: np.random.Generator, *, alternating: bool = False) -> Product:
    """The published operator or, if `alternating`, its baseline: one step each, and no denoising.

    In a modality that did not measure it, a cell stays where it is.
    """
    walks, times = [], []
    for view in views:
        points, cells = view.points[view.measured], np.flatnonzero(view.measured)
        kernel = adaptive_kernel(points if alternating else local_pca(points, rng)).tocoo()
        times.append(knee(spectral_entropy(Walk.on(kernel.tocsr()), rng)))
        shape = (len(view.points),) * 2
        walks.append(Walk.on(sparse.csr_array((kernel.data, (cells[kernel.row], cells[kernel.col])), shape=shape)))
    exponents = [1 if alternating else -(-t // min(times)) for t in times]
    return Product(walks, np.array(times), np.array(exponents))
