"""Local low-rank denoising: in each patch of cells, keep the directions that stand above that patch's noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import kmeans, nearest
from ..linalg import TINY, members_of, shrinkage
from ..parallel import each, spans

_PATCH_SIZE, _MOST_PATCHES, _OVERLAP = 60, 600, 3
FEWEST_AXES = 6  # with fewer there may be no direction that is only noise, so its level is unknown


class LowRank(NamedTuple):
    """The denoised points, and for each the mean rank of its patches."""

    points: np.ndarray
    ranks: np.ndarray


def local_low_rank(points: np.ndarray, rng: np.random.Generator) -> LowRank:
    """Average each point's low-rank fits in its three nearest patches. The overlap leaves no seams."""
    n, width = points.shape
    if width < FEWEST_AXES:
        return LowRank(points.copy(), np.full(n, width, dtype=np.float32))
    centres = kmeans(points, min(n // _PATCH_SIZE, _MOST_PATCHES), rng)
    homes = nearest(centres, _OVERLAP, points).indices
    overlap = homes.shape[1]
    patches = [entries // overlap for entries in members_of(homes.ravel(), len(centres)) if len(entries)]
    total, ranks = np.zeros_like(points), np.zeros(n, dtype=np.float32)
    batches = [patches[slice(*span)] for span in spans(len(patches), 16)]
    for batch, fits in zip(batches, each(lambda some: [_fit(points[cells]) for cells in some], batches), strict=True):
        for cells, (fitted, rank) in zip(batch, fits, strict=True):
            total[cells] += fitted
            ranks[cells] += rank
    return LowRank(total / np.float32(overlap), ranks / overlap)


def _fit(patch: np.ndarray) -> tuple[np.ndarray, int]:
    """Shrink the singular values. The noise level comes from their median, so most directions must be noise."""
    mean = patch.mean(axis=0)
    centred = patch - mean
    short, long = sorted((len(patch) - 1, patch.shape[1]))
    if short < 2:
        return patch, short
    values, vectors = np.linalg.eigh(centred.T @ centred)
    aspect = short / long
    marchenko_pastur_median = 1 - aspect / 3 - 0.014 * aspect**2  # within 0.3% for every aspect
    strength = values / (max(np.median(values[-short:]), 1e-7 * values[-1]) / marchenko_pastur_median + TINY)
    keep = shrinkage(strength, aspect)
    axes = vectors[:, keep > 0]
    return mean + (centred @ axes * keep[keep > 0]) @ axes.T, axes.shape[1]
