"""How much each modality should count."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..graph.walk import Walk
from ..linalg import TINY
from .entropy import knee, spectral_entropy
from .low_rank import FEWEST_AXES
from .views import View, walk_on

SAMPLE = 3_000
"""Modalities are judged on this many cells, so that the verdict does not drift with the size of the data."""
CONFIRMED = 0.05
_FEWEST_SHARED = 50


class Verdict(NamedTuple):
    """For each modality: its diffusion time, its structure, the most that another confirms, and its weight."""

    times: np.ndarray
    structure: np.ndarray
    confirmed: np.ndarray
    weights: np.ndarray

    def unpaired(self) -> np.ndarray:
        """Which modalities have clear structure of their own, yet are set aside because none is confirmed."""
        return (self.structure > 4 * CONFIRMED) & (self.confirmed < CONFIRMED) & (self.weights < 1)


def _explained(points: np.ndarray, walk: Walk, t: int) -> float:
    """The share of the points' variance that is left after t steps of the walk."""
    centred = points - points.mean(axis=0)
    total = np.sum(centred**2)
    return float((total - np.sum((centred - walk.apply(centred, t)) ** 2)) / (total + TINY))


def _own_structure(points: np.ndarray, walk: Walk, rng: np.random.Generator) -> tuple[int, float]:
    """The entropy's knee, by which noise has diffused away, and what then survives beyond a Gaussian cloud's share.

    A cloud of few dimensions mixes slowly without holding any structure, hence the comparison. The few axes of a tiny
    panel are discounted as well: their values are discrete, and clumps of equal values look like types.
    """
    t = knee(spectral_entropy(walk, rng))
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False).astype(np.float32)
    cloud = rng.standard_normal((len(points), len(spreads)), dtype=np.float32) * spreads
    by_chance = _explained(cloud, walk_on(cloud), t)
    beyond_chance = max(_explained(points, walk, t) - by_chance, 0) / max(1 - by_chance, 0.05)
    return t, beyond_chance * min(1, points.shape[1] / FEWEST_AXES) ** 2


def weigh(views: Sequence[View], rng: np.random.Generator, paired: np.ndarray | bool = False) -> Verdict:
    """Weigh modalities by the structure that they hold, as far as another modality bears it out.

    One modality leads, with weight 1: the one with most structure. Each other gets its structure, up to twice what
    another's walk confirms, as a share of the leader's and at most 1. Two modalities that share nothing cannot say
    which is mispaired, so RNA's structure counts double for the lead. A modality known to be rightly
    `paired` needs no confirmation.
    """
    order = rng.permutation(len(views[0].measured))
    seed = rng.integers(2**31)
    walks: dict[tuple[int, bytes], Walk] = {}

    def sample(measured: np.ndarray) -> np.ndarray:
        return np.sort(order[measured[order]][:SAMPLE])

    def walk(m: int, cells: np.ndarray) -> Walk:
        if (m, cells.tobytes()) not in walks:
            walks[m, cells.tobytes()] = walk_on(views[m].points[cells])
        return walks[m, cells.tobytes()]

    times, structure, confirmed = np.zeros(len(views), dtype=int), np.zeros(len(views)), np.full(len(views), np.nan)
    for m, view in enumerate(views):
        cells = sample(view.measured)
        times[m], structure[m] = _own_structure(view.points[cells], walk(m, cells), np.random.default_rng(seed))
    for pair in combinations(range(len(views)), 2):
        cells = sample(views[pair[0]].measured & views[pair[1]].measured)
        if len(cells) >= _FEWEST_SHARED:
            shuffle = np.random.default_rng(seed).permutation(len(cells))
            for m, other in (pair, pair[::-1]):
                points, judge, t = views[m].points[cells], walk(other, cells), times[other]
                gain = _explained(points, judge, t) - _explained(points[shuffle], judge, t)
                confirmed[m] = np.fmax(confirmed[m], max(gain, 0))

    claims = structure * [1 + view.is_rna for view in views]
    if len(views) > 2 and np.count_nonzero(confirmed > CONFIRMED) >= 2:
        claims = claims * (confirmed > CONFIRMED)
    leading = claims == claims.max()
    merit = np.where(leading | paired, structure, np.fmin(structure, 2 * confirmed))
    weights = np.where(leading, 1, np.minimum(merit / (structure[leading].max() + TINY), 1))
    return Verdict(times, structure, confirmed, weights)
