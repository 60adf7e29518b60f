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
_LEAST_DIVERGENCE, _TIMES_THE_TYPICAL = 0.012, 6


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
    """Weighted sums of normalised cells: for each column of `weights`, a row over the features that `table` maps to."""

    def of_block(block: Block, factors: np.ndarray, weights: sparse.csr_array) -> np.ndarray:
        block = block.select(columns=table)
        return transposed_dot(
            block._replace(data=np.log1p(values.normaliser.linear(block, factors))), weights.toarray(), n_features
        )

    return values.matrix.sum(of_block, values.factors, weights).T


def in_the_features(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """How far each group of new cells is from its reference neighbours in all features, against the typical group.

    The reference's axes may lack the very direction that sets a new type apart, so this looks past them. Both
    arguments are profiles, as two halves of the cells by groups by features: the product of the halves' log ratios has
    no sampling noise on average. What all groups share is a batch effect, and is taken out.
    """
    new, old = (side / (side.sum(axis=2, keepdims=True) + TINY) for side in (new, old))
    level = (new + old).mean(axis=0) / 2
    guard = level + level.mean() / 4
    differences = (new - old) / guard
    differences -= np.median(differences.mean(axis=0), axis=0) * (len(level) > 2)
    divergence = np.sum(level * differences[0] * differences[1], axis=1).clip(0)
    return np.sqrt(divergence / max(_LEAST_DIVERGENCE, _TIMES_THE_TYPICAL * np.median(divergence)))
