"""The default integration: denoise each modality, weigh it, mend its poor cells from the others, and diffuse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..graph.neighbors import Neighbours, nearest
from ..graph.walk import mean_over
from ..linalg import TINY, row_norms, unit_rows
from ..seeds import draw_seed
from .low_rank import local_low_rank
from .views import View, walk_on

_LEAST_WEIGHT = 1e-4  # so that a cell with nothing better can still be placed by a worthless modality
_SOUND = 0.9


@dataclass(frozen=True)
class Recipe:
    """The method's constants.

    `low_rank` is how far a cell moves to its local low-rank fit: the whole way would flatten each patch into an island.
    `stay` is the laziness of the one diffusion step: more smoothing draws noise out into false filaments.
    """

    low_rank: float = 0.4
    stay: float = 0.5
    by_cell: bool = True


@dataclass(frozen=True)
class Joint:
    """The cells' joint positions, their neighbours, and their weights, which sum to 1."""

    points: np.ndarray
    neighbours: Neighbours
    weights: np.ndarray


class _Denoised(NamedTuple):
    """`trust` falls from 1 once the local fit leaves twice as much of a cell as of the median cell.

    `clarity` is the share of a cell that the fit explains, over the median cell's.
    """

    points: np.ndarray
    trust: np.ndarray
    clarity: np.ndarray


def _denoise(view: View, recipe: Recipe, rng: np.random.Generator) -> _Denoised:
    own = view.points[view.measured]
    fitted = local_low_rank(own, rng).points
    out = _Denoised(np.zeros_like(view.points), view.measured.astype(np.float32), np.ones(len(view.points), np.float32))
    out.points[view.measured] = own + recipe.low_rank * (fitted - own)
    if recipe.by_cell:
        misfit, signal = row_norms(own - fitted), row_norms(fitted) + np.float32(1e-6)
        bearable, explained = 2 * np.median(misfit) + 0.02, signal / (signal + misfit)
        out.trust[view.measured] = (bearable / np.maximum(misfit, bearable)) ** 2
        out.clarity[view.measured] = np.clip(explained / np.median(explained), 0.5, 2)
    return out


def fuse(
    views: Sequence[View], weights: np.ndarray, n_neighbours: int, rng: np.random.Generator, recipe: Recipe
) -> Joint:
    """Fuse normalised views. `weights` has an entry for each modality, or a row of them for each cell."""
    seed = draw_seed(rng)
    blocks, trusts, clarities = zip(
        *(_denoise(view, recipe, np.random.default_rng(seed)) for view in views), strict=True
    )
    wanted = np.broadcast_to(weights, (len(blocks[0]), len(views))).astype(np.float32)
    wanted = np.maximum(wanted / (wanted.sum(axis=1, keepdims=True) + np.float32(TINY)), _LEAST_WEIGHT)
    scales = np.quantile(wanted, 0.9, axis=0).astype(np.float32)
    trust = np.column_stack(trusts) * wanted / scales
    trust /= trust.max(axis=1, keepdims=True)  # a cell that is poor everywhere has nothing to be mended from
    shares = scales * trust * np.column_stack(clarities)
    shares /= shares.sum(axis=1, keepdims=True)

    mended = _mend(blocks, trust, scales, n_neighbours)
    undiffused = np.hstack([np.sqrt(scale) * block for scale, block in zip(scales, mended, strict=True)])
    points = walk_on(undiffused).apply(undiffused)
    # A cell keeps more of its own measurement in the modalities in which it has more than the usual weight.
    stay = np.minimum(recipe.stay * shares * scales.sum() / scales, 1) if recipe.stay < 1 else np.ones_like(shares)
    stay = np.where(trust > _SOUND, stay, recipe.stay).astype(np.float32)
    points += np.repeat(stay, [block.shape[1] for block in blocks], axis=1) * (undiffused - points)
    return Joint(points, nearest(points, n_neighbours), shares)


def _mend(blocks: Sequence[np.ndarray], trust: np.ndarray, scales: np.ndarray, k: int) -> list[np.ndarray]:
    """Move each cell, as far as it is distrusted in a modality, to where the sound cells most like it are."""
    mended = list(blocks)
    if trust.min() > _SOUND:
        return mended
    probe = unit_rows(np.hstack([block * (trust[:, [m]] * np.sqrt(scales[m])) for m, block in enumerate(blocks)]))
    for m, block in enumerate(blocks):
        poor, sound = np.flatnonzero(trust[:, m] <= _SOUND), np.flatnonzero(trust[:, m] > _SOUND)
        if len(poor) and len(sound):
            average = mean_over(nearest(probe[sound], k, probe[poor]), block[sound])
            mended[m] = block.copy()
            mended[m][poor] += (1 - trust[poor, m, None]) * (average - block[poor])
    return mended
