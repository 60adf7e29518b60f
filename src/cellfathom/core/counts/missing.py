"""Antibodies that a batch was not stained with. After an outer join they are zeros, and those are no measurements."""

from __future__ import annotations

import numpy as np

from .summary import group_sums
from .values import Values

_FEWEST_EXPECTED = 20
"""An antibody has some background in nearly every cell. It is missing where this many cells should have had counts."""


def missing_antibodies(values: Values, batches: np.ndarray) -> np.ndarray:
    """Batches by features: whether the batch lacks the antibody. All False for other assays."""
    n_batches = int(batches.max()) + 1
    if values.kind != "protein":
        return np.zeros((n_batches, values.matrix.shape[1]), dtype=bool)
    measured = np.where(values.found.n_detected > 0, batches, -1)
    sizes = np.bincount(measured[measured >= 0], minlength=n_batches)[:, None]
    detected = group_sums(values.matrix, measured, n_batches, detection=True)
    rate_elsewhere = detected.sum(axis=0) / np.maximum(np.sum(sizes * (detected > 0), axis=0), 1)
    return (detected == 0) & (sizes * rate_elsewhere >= _FEWEST_EXPECTED)
