"""How much each modality should count."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .. import tuning
from ..graph.walk import Walk
from ..linalg import TINY
from ..tuning import CONFIRMED
from .entropy import knee, spectral_entropy
from .views import View, walk_on


class Verdict(NamedTuple):
    """For each modality: its diffusion time, its structure, the most that another confirms, and its weight.

    `discounted` marks those whose weight was cut for lack of confirmation. `entropies` are the curves whose knees the
    times are.
    """

    times: np.ndarray
    structure: np.ndarray
    confirmed: np.ndarray
    weights: np.ndarray
    discounted: np.ndarray
    entropies: np.ndarray

    def unpaired(self) -> np.ndarray:
        """Which modalities have clear structure of their own, yet are set aside because none is confirmed."""
        return (self.structure > 4 * CONFIRMED) & (self.confirmed < CONFIRMED) & self.discounted


def _explained(points: np.ndarray, walk: Walk, t: int) -> float:
    """The share of the points' variance that is left after t steps of the walk."""
    centred = points - points.mean(axis=0)
    total = np.sum(centred**2)
    return float((total - np.sum((centred - walk.apply(centred, t)) ** 2)) / (total + TINY))


def _own_structure(points: np.ndarray, walk: Walk, t: int, rng: np.random.Generator) -> float:
    """The share of the variance that survives t steps, beyond that of a Gaussian cloud.

    A cloud of few dimensions mixes slowly without holding any structure, hence the comparison. The few axes of a tiny
    panel are discounted as well: their values are discrete, and clumps of equal values look like types.
    """
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False).astype(np.float32)
    cloud = rng.standard_normal((len(points), len(spreads)), dtype=np.float32) * spreads
    by_chance = _explained(cloud, walk_on(cloud), t)
    beyond_chance = max(_explained(points, walk, t) - by_chance, 0) / max(1 - by_chance, CONFIRMED)
    return beyond_chance * min(1, points.shape[1] / tuning.FEWEST_AXES) ** 2


def weigh(views: Sequence[View], rng: np.random.Generator, paired: np.ndarray | bool = False) -> Verdict:
    """Weigh modalities by the structure that they hold, as far as another modality bears it out.

    The modality with most structure leads. Each other is discounted to the share of its structure that
    another's walk confirms. Two modalities that share nothing cannot say which is mispaired, so RNA is favoured for the
    lead. A modality known to be rightly `paired` needs no confirmation.

    Among modalities of clear structure, each effective dimension gets the same variance. Otherwise one that has its
    variance in a few directions would decide all neighbours. Below that, the weight falls with the structure's square.
    But a modality with more structure than another outweighs it at least in that ratio, unless it holds a few plain
    values, which another tool may already have smoothed.
    """
    order = rng.permutation(len(views[0].measured))
    seed = rng.integers(2**31)
    walks: dict[tuple[int, bytes], Walk] = {}

    def sample(measured: np.ndarray) -> np.ndarray:
        return np.sort(order[measured[order]][: tuning.JUDGED_CELLS])

    def walk(m: int, cells: np.ndarray) -> Walk:
        if (m, cells.tobytes()) not in walks:
            walks[m, cells.tobytes()] = walk_on(views[m].points[cells])
        return walks[m, cells.tobytes()]

    times, structure, confirmed = np.zeros(len(views), dtype=int), np.zeros(len(views)), np.full(len(views), np.nan)
    entropies = []
    for m, view in enumerate(views):
        cells = sample(view.measured)
        generator = np.random.default_rng(seed)
        entropies.append(spectral_entropy(walk(m, cells), generator))
        times[m] = knee(entropies[m])  # by then, noise has diffused away
        structure[m] = _own_structure(view.points[cells], walk(m, cells), times[m], generator)
    for pair in combinations(range(len(views)), 2):
        cells = sample(views[pair[0]].measured & views[pair[1]].measured)
        if len(cells) > 2 * tuning.N_NEIGHBOURS:
            shuffle = np.random.default_rng(seed).permutation(len(cells))
            for m, other in (pair, pair[::-1]):
                points, judge, t = views[m].points[cells], walk(other, cells), times[other]
                gain = _explained(points, judge, t) - _explained(points[shuffle], judge, t)
                confirmed[m] = np.fmax(confirmed[m], max(gain, 0))

    claims = structure * [tuning.RNA_PRIOR if view.is_rna else 1 for view in views]
    if len(views) > 2 and np.count_nonzero(confirmed > CONFIRMED) >= 2:
        claims = claims * (confirmed > CONFIRMED)
    leading = claims == claims.max()
    credit = np.where(leading | paired, 1, np.fmin(confirmed / np.maximum(structure, CONFIRMED), 1))
    clear = np.minimum(structure / tuning.CLEAR_STRUCTURE, 1) if structure.any() else 1
    weights = credit * clear**2 * [_effective_dimension(view.points[sample(view.measured)]) for view in views]
    for m, view in enumerate(views):
        weaker = (structure < structure[m]) & (structure > CONFIRMED)
        if view.directional and weaker.any():
            weights[m] = max(weights[m], credit[m] * structure[m] * np.max(weights[weaker] / structure[weaker]))
    return Verdict(times, structure, confirmed, weights / weights.max(), credit < 1, np.array(entropies))


def _effective_dimension(points: np.ndarray) -> float:
    """The participation ratio of the covariance: the number of equal axes that would spread the variance as evenly."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    scatter = centred.T @ centred
    return float((np.trace(scatter) ** 2 + TINY) / (np.sum(scatter**2) + TINY))
