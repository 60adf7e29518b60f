"""How strong a query's batch effect is, and along which of the reference's axes it can act.

A batch effect multiplies each feature by a factor of its own. Most of that lies off the reference's axes, where a
different mixture of known types leaves no trace. So its strength is measured there, and the loadings then say how
far such factors can move a cell along each axis.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..counts.blocks import Block, Matrix
from ..linalg import TINY, indicator, largest
from ..reduce.reduction import Model, read_features
from ..tuning import WIDE_PANEL

_PANEL_VARIANCE = 0.3**2
"""Of the factors in a panel of antibodies, which has too little off its axes to measure them."""
_MOST_SAMPLES = 20


def shift_covariance(
    model: Model,
    matrix: Matrix,
    table: np.ndarray,
    convert: Callable[[np.ndarray], np.ndarray],
    samples: np.ndarray,
) -> np.ndarray:
    """The covariance of the shift that a batch like the query's gives to scores. Arguments are as in `project`."""
    shared = np.unique(table[table >= 0])
    loadings = model.projection.loadings[shared].astype(np.float64)
    relative = model.projection.relative
    reference_mean = model.mean[shared].astype(np.float64)
    if relative:
        reference_mean /= reference_mean.sum()
    if len(shared) < WIDE_PANEL:
        scaled = loadings * reference_mean[:, None] if relative else loadings
        return _PANEL_VARIANCE * scaled.T @ scaled

    sums, sizes = _half_sums(model, matrix, table, convert, samples)
    sums = sums[..., shared]
    means = sums / ((sums.sum(axis=2) if relative else sizes)[..., None] + TINY)
    sample_weights = sizes.min(axis=0) * sums.any(axis=2).all(axis=0)
    if not sample_weights.any():
        return np.zeros((loadings.shape[1],) * 2)
    query_mean = np.average(means.mean(axis=0), axis=0, weights=sample_weights)
    level = (np.abs(query_mean) + np.abs(reference_mean)) / 2 + TINY
    noise = reference_mean + np.median(reference_mean) / 2 + TINY if relative else np.ones(len(shared))

    differences = (means - reference_mean) / np.sqrt(noise)
    basis = np.linalg.qr(loadings * np.sqrt(noise)[:, None])[0]
    off_axes = differences - differences @ basis @ basis.T
    products = np.sum(off_axes[0] * off_axes[1], axis=1)  # the halves share no sampling noise
    variance = max(np.average(products, weights=sample_weights), 0) / np.sum(level**2 / noise)
    scaled = loadings * level[:, None]
    return variance * scaled.T @ scaled


def _half_sums(
    model: Model, matrix: Matrix, table: np.ndarray, convert: Callable[[np.ndarray], np.ndarray], samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Transformed features, summed over every other cell of the largest samples: halves by samples by features."""
    chosen = largest(np.bincount(samples), _MOST_SAMPLES)
    groups = np.full(len(samples), -1)
    for number, sample in enumerate(chosen):
        rows = np.flatnonzero(samples == sample)
        groups[rows] = np.arange(len(rows)) % 2 * len(chosen) + number
    n_groups = 2 * len(chosen)
    n_features = len(model.mean)
    transform = model.transform

    def of_block(block: Block, groups: np.ndarray) -> np.ndarray:
        block = read_features(block._replace(data=convert(block.data)), transform=transform, table=table)
        return (indicator(groups, n_groups) @ block.to_csr(n_features)).toarray().astype(np.float64)

    sizes = np.bincount(groups[groups >= 0], minlength=n_groups)
    return matrix.sum(of_block, groups).reshape(2, len(chosen), n_features), sizes.reshape(2, -1)
