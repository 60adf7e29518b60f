"""Reducing one modality."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..core.counts.values import Values
from ..core.reduce.batches import harmonise
from ..core.reduce.reduction import Reduction, reduce


def reduce_values(values: Values, batches: np.ndarray | None, n_axes: int | None, seed: int) -> Reduction | None:
    """A modality's axes, corrected for its batches. None if all its cells are alike.

    Every modality gets the same seed, so that their order does not matter.
    """
    correct = None if batches is None else partial(harmonise, batches=batches, seed=seed)
    reduction = reduce(values, np.random.default_rng(seed), n_axes=n_axes, correct=correct)
    return reduction if reduction.scores.any() else None
