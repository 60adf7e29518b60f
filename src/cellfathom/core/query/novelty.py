"""Telling when new cells are like none of a reference's. A novelty above 1 says that they are."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..counts.blocks import Block
from ..counts.values import Values
from ..graph.neighbors import Neighbours, nearest
from ..graph.walk import mean_over
from ..linalg import TINY, row_norms, transposed_dot
from ..seeds import sample_rows

_CELLS_TO_CALIBRATE, _MOST_POOLED = 4_000, 20
_ROOM_FOR_BATCH = 1.5
_LEAST_DIVERGENCE, _TIMES_THE_TYPICAL, _LEAST_SHIFT = 0.012, 6, 0.02


def on_the_axes(
    old: np.ndarray, targets: np.ndarray, new: np.ndarray, found: Neighbours, rng: np.random.Generator
) -> np.ndarray:
    """How far each new cell lies off its reference neighbours, against how far reference cells lie off theirs.

    A single cell's offset is mostly noise. So offsets are averaged over the cells around it, where noise cancels and a
    new type's offset does not.
    """
    pooled = min(_MOST_POOLED, len(new) // 20)

    def offsets(points: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        own = points - mean_over(neighbours, targets)
        return row_norms((own + pooled * mean_over(nearest(points, pooled), own)) / (pooled + 1) if pooled else own)

    sample = old[sample_rows(len(old), _CELLS_TO_CALIBRATE, rng)]
    others = nearest(targets, found.indices.shape[1], sample)
    return np.sqrt(offsets(new, found) / (np.quantile(offsets(sample, others), 0.99) + TINY)) / _ROOM_FOR_BATCH


def profiles(values: Values, weights: sparse.csr_array, table: np.ndarray, n_features: int) -> np.ndarray:
    """Sums of normalised cells, logged and linear: for each column of `weights`, a row over `table`'s features."""
    normaliser = values.normaliser

    def of_block(block: Block, factors: np.ndarray, weights: sparse.csr_array) -> np.ndarray:
        block, dense = block.select(columns=table), weights.toarray()
        linear = normaliser.linear(block, factors)
        return np.stack(
            [transposed_dot(block._replace(data=v), dense, n_features).T for v in (np.log1p(linear), linear)]
        )

    return values.matrix.sum(of_block, values.factors, weights)


def in_the_features(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """How far each group of new cells is from its reference neighbours in all features, against the typical group.

    The reference's axes may lack the very direction that sets a new type apart, so this looks past them. Both
    arguments are logged profiles, as two halves of the cells by groups by features. What all groups share may be a
    batch effect, and is not held against them.
    """
    level, differences = _differences(new, old)
    shared = np.median(differences.mean(axis=0), axis=0) * (len(level) > 2)
    divergence = np.minimum(_divergence(level, differences), _divergence(level, differences - shared))
    return np.sqrt(divergence / max(_LEAST_DIVERGENCE, _TIMES_THE_TYPICAL * np.median(divergence)))


def as_a_whole(new: np.ndarray, old: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group, how far the whole query is shifted from its neighbours, against how much those vary.

    A shift that many types share is a batch effect. In a sorted query it may just as well be a new type. The profiles
    are linear, so that depth does not count.
    """
    all_new, all_old = new.sum(axis=1, keepdims=True), old.sum(axis=1, keepdims=True)
    own, whole, variety = (
        _divergence(*_differences(*pair)) for pair in ((new, old), (all_new, all_old), (old, all_old))
    )
    return np.sqrt(np.minimum(own, whole) / max(np.average(variety, weights=sizes), _LEAST_SHIFT))


def _differences(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's share of two profiles, and each half's relative difference in it."""
    first, second = (side / (side.sum(axis=2, keepdims=True) + TINY) for side in (first, second))
    level = (first + second).mean(axis=0) / 2
    return level, (first - second) / (level + level.mean() / 4)


def _divergence(level: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """The product of the two halves' differences, which has no sampling noise on average."""
    return np.sum(level * differences[0] * differences[1], axis=1).clip(0)
