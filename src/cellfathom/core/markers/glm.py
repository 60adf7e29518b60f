"""Negative binomial regression of many features on one small design, at given dispersions.

The log of a sample's mean is its log exposure, plus the level of its block, plus its covariates' effects. Blocks, such
as the donors of a paired design, are solved for in closed form, so time is linear in the number of samples.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..parallel import kernel, over_rows

_MOST_STEPS = 50
_TOLERANCE = 0.02
"""Newton's method stops after a step that moves no log mean by more than this. The next would be about its square."""
_PSEUDOCOUNT = 1e-3
"""Shared among a feature's samples, so that a block or a side without counts has a finite level."""


class Fit(NamedTuple):
    """Arrays of features by dispersions. `effect` is the last covariate's, and `information` its precision."""

    deviance: np.ndarray
    effect: np.ndarray
    information: np.ndarray
    log_determinant: np.ndarray


def fit(
    counts: np.ndarray, exposures: np.ndarray, blocks: np.ndarray, covariates: np.ndarray, dispersions: np.ndarray
) -> Fit:
    """Maximum likelihood for each feature at each of its dispersions.

    `counts` is features by samples and `covariates` samples by columns. `exposures` and `dispersions` have a row for
    each feature, or one for all.
    """
    n_features = len(counts)
    exposures = np.broadcast_to(exposures, counts.shape)
    counts = counts + _PSEUDOCOUNT * exposures / exposures.sum(axis=1, keepdims=True)
    dispersions = np.broadcast_to(dispersions, (n_features, dispersions.shape[-1]))
    arrays = [np.array(one, dtype=np.float64, order="C") for one in (counts, exposures, covariates, dispersions)]
    out = np.empty((len(Fit._fields), *dispersions.shape))
    over_rows(_fit, n_features, *arrays, blocks.astype(np.int64), int(blocks.max()) + 1, out, size=512)
    return Fit(*out)


def adjusted_log_likelihood(counts: np.ndarray, fitted: Fit, dispersions: np.ndarray) -> np.ndarray:
    """Cox and Reid's profile likelihood of dispersions that all features share, up to a constant for each feature.

    Stirling's series takes the place of the gamma functions.
    """
    log_likelihood = -(fitted.deviance + fitted.log_determinant) / 2
    for column, dispersion in enumerate(dispersions):
        excess = dispersion * counts
        log_likelihood[:, column] -= (np.log1p(excess) / 2 + dispersion / 12 * excess / (1 + excess)).sum(axis=1)
    return log_likelihood


@kernel
def _fit(
    start: int,
    stop: int,
    counts: np.ndarray,
    exposures: np.ndarray,
    covariates: np.ndarray,
    dispersions: np.ndarray,
    blocks: np.ndarray,
    n_blocks: int,
    out: np.ndarray,
) -> None:
    """Newton's method. Each of a feature's fits starts from the one before."""
    n_samples, n_columns = covariates.shape
    means = np.empty(n_samples)
    weights = np.empty(n_samples)
    responses = np.empty(n_samples)
    steps = np.empty(n_samples)
    block_sums = np.empty((n_blocks, n_columns + 2))
    system = np.empty((n_columns, n_columns + 1))
    for row in range(start, stop):
        y = counts[row]
        block_sums[:] = 0
        for i in range(n_samples):
            block_sums[blocks[i], 0] += y[i]
            block_sums[blocks[i], 1] += exposures[row, i]
        for i in range(n_samples):
            means[i] = exposures[row, i] * block_sums[blocks[i], 0] / block_sums[blocks[i], 1]
        effect = 0.0
        for position in range(dispersions.shape[1]):
            dispersion = dispersions[row, position]
            for _ in range(_MOST_STEPS):
                for i in range(n_samples):
                    shrinkage = 1 / (1 + dispersion * means[i])
                    weights[i] = means[i] * (1 + dispersion * y[i]) * shrinkage * shrinkage
                    responses[i] = (y[i] - means[i]) * shrinkage / weights[i]
                _least_squares(covariates, blocks, weights, responses, block_sums, system, steps)
                longest = 0.0
                for i in range(n_samples):
                    longest = max(longest, abs(steps[i]))
                damping = 1 / max(longest, 1)  # a step of up to 1 always raises the likelihood
                for i in range(n_samples):
                    means[i] *= np.exp(damping * steps[i])
                if n_columns:
                    effect += damping * system[-1, -1]
                if longest < _TOLERANCE:
                    break
            size = 1 / dispersion
            deviance = 0.0
            for i in range(n_samples):
                deviance += y[i] * np.log(y[i] / means[i]) - (y[i] + size) * np.log((y[i] + size) / (means[i] + size))
            log_determinant = 0.0
            for block in range(n_blocks):
                log_determinant += np.log(block_sums[block, -1])
            for column in range(n_columns):
                log_determinant += np.log(system[column, column])
            out[0, row, position] = 2 * deviance
            out[1, row, position] = effect
            out[2, row, position] = system[-1, -2] if n_columns else 0
            out[3, row, position] = log_determinant


@kernel
def _least_squares(
    covariates: np.ndarray,
    blocks: np.ndarray,
    weights: np.ndarray,
    responses: np.ndarray,
    block_sums: np.ndarray,
    system: np.ndarray,
    fitted: np.ndarray,
) -> None:
    """Weighted least squares on blocks and covariates, by centring in each block and Gaussian elimination.

    It leaves the blocks' weights in the last column of `block_sums`, the pivots on the diagonal of `system`, and the
    coefficients in its last column.
    """
    n_samples, n_columns = covariates.shape
    block_sums[:] = 0
    system[:] = 0
    for i in range(n_samples):
        block = blocks[i]
        for a in range(n_columns):
            block_sums[block, a] += weights[i] * covariates[i, a]
        block_sums[block, n_columns] += weights[i] * responses[i]
        block_sums[block, n_columns + 1] += weights[i]
    for block in range(len(block_sums)):
        for a in range(n_columns + 1):
            block_sums[block, a] /= block_sums[block, n_columns + 1]
    for i in range(n_samples):
        block = blocks[i]
        for a in range(n_columns):
            weighted = weights[i] * (covariates[i, a] - block_sums[block, a])
            for b in range(a, n_columns):
                system[a, b] += weighted * (covariates[i, b] - block_sums[block, b])
            system[a, n_columns] += weighted * (responses[i] - block_sums[block, n_columns])
    for a in range(n_columns):
        system[a, a] = max(system[a, a], 0) + 1e-12
        for b in range(a + 1, n_columns):
            ratio = system[a, b] / system[a, a]
            for c in range(b, n_columns + 1):
                system[b, c] -= ratio * system[a, c]
    for a in range(n_columns - 1, -1, -1):
        for b in range(a + 1, n_columns):
            system[a, n_columns] -= system[a, b] * system[b, n_columns]
        system[a, n_columns] /= system[a, a]
    for i in range(n_samples):
        block = blocks[i]
        fitted[i] = block_sums[block, n_columns]
        for a in range(n_columns):
            fitted[i] += system[a, n_columns] * (covariates[i, a] - block_sums[block, a])
