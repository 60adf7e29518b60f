"""The default integration: denoise each modality, weigh it, mend its poor cells from the others, and diffuse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.neighbors import Neighbours, nearest
from ..graph.walk import Walk
from ..linalg import TINY, row_norms, unit_rows
from ..seeds import draw_seed
from .low_rank import local_low_rank
from .views import View, walk_on

TOWARDS_LOW_RANK = 0.4
"""How far a cell moves to its local low-rank fit. The whole way would flatten each patch into an island."""
STAY = 0.3
"""The laziness of the one diffusion step on the joint graph. More steps blur rare types into common ones."""
_LEAST_WEIGHT = 1e-4  # so that a cell with nothing better can still be placed by a worthless modality


@dataclass(frozen=True)
class Joint:
    """The cells' joint positions, their neighbours there, and each cell's weights, which sum to 1."""

    points: np.ndarray
    neighbours: Neighbours
    weights: np.ndarray


def denoise_view(view: View, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each cell moved towards its local low-rank fit, and its reliability, from 0 to 1.

    A cell is fully reliable until the fit leaves twice as much of it unexplained as of the median cell.
    """
    own = view.points[view.measured]
    fitted = local_low_rank(own, rng).points
    misfit = row_norms(own - fitted)
    bearable = 2 * np.median(misfit) + 0.02
    points, reliability = np.zeros_like(view.points), np.zeros(len(view.points), dtype=np.float32)
    points[view.measured] = own + TOWARDS_LOW_RANK * (fitted - own)
    reliability[view.measured] = (bearable / np.maximum(misfit, bearable)) ** 2
    return points, reliability


def fuse(views: Sequence[View], weights: np.ndarray, n_neighbours: int, rng: np.random.Generator) -> Joint:
    """Fuse normalised views. `weights` has an entry for each modality, or a row of them for each cell."""
    seed = draw_seed(rng)
    blocks, reliabilities = zip(*(denoise_view(view, np.random.default_rng(seed)) for view in views), strict=True)
    wanted = np.broadcast_to(weights, (len(blocks[0]), len(views))).astype(np.float32)
    wanted = np.maximum(wanted / (wanted.sum(axis=1, keepdims=True) + np.float32(TINY)), _LEAST_WEIGHT)
    scales = np.quantile(wanted, 0.9, axis=0).astype(np.float32)
    trust = np.column_stack(reliabilities) * np.minimum(wanted / scales, 1)
    trust /= trust.max(axis=1, keepdims=True)  # a cell that is poor everywhere has nothing to be mended from

    mended = _mend(blocks, trust, scales, n_neighbours)
    points = np.hstack([np.sqrt(scale) * block for scale, block in zip(scales, mended, strict=True)])
    points = STAY * points + (1 - STAY) * walk_on(points).apply(points)
    shares = trust * scales
    return Joint(points, nearest(points, n_neighbours), shares / shares.sum(axis=1, keepdims=True))


def _mend(blocks: Sequence[np.ndarray], trust: np.ndarray, scales: np.ndarray, k: int) -> list[np.ndarray]:
    """Move each cell, as far as it is distrusted in a modality, to where the sound cells most like it are."""
    mended = list(blocks)
    if trust.min() > 0.9:
        return mended
    probe = unit_rows(np.hstack([block * (trust[:, [m]] * np.sqrt(scales[m])) for m, block in enumerate(blocks)]))
    for m, block in enumerate(blocks):
        poor, sound = np.flatnonzero(trust[:, m] <= 0.9), np.flatnonzero(trust[:, m] > 0.9)
        if len(poor) and len(sound):
            donors = nearest(probe[sound], k, probe[poor])
            average = Walk.on(donors.to_csr(np.ones_like(donors.distances), len(sound))).apply(block[sound])
            mended[m] = block.copy()
            mended[m][poor] += (1 - trust[poor, m, None]) * (average - block[poor])
    return mended
