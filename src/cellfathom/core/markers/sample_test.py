"""A negative binomial likelihood ratio test on a few samples' counts, with empirical Bayes dispersions.

The model is that of DESeq2 and edgeR. They test at one estimate of each feature's dispersion, which a few samples leave
very uncertain. Here the p-value is averaged over the dispersion's posterior, as limma's moderated t does for normal
data. The prior is learnt from features of similar abundance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import interpolate, special

from . import glm
from .design import Design

FEWEST_READS = 5

_FITTED = np.linspace(np.log(1e-4), np.log(8), 11)
"""The log dispersions at which the model is fitted."""
_GRID = np.linspace(_FITTED[0], _FITTED[-1], 91)
"""Those to which the fits are interpolated."""
_SPLINES = interpolate.CubicSpline(_FITTED, np.eye(len(_FITTED)))
_AT_GRID = _SPLINES(_GRID).T
_AT_RAISED = _SPLINES(np.minimum(_GRID + np.log1p(special.expit(_GRID) / 2), _FITTED[-1])).T
"""Samples' rates have a longer upper tail than the model's gamma distribution. If they are log-normal, a fitted
dispersion d falls short by about d squared over 2. So the test raises it by that, but by half at most."""


def _normal_on_grid(centre: np.ndarray | float, width: float) -> np.ndarray:
    return special.softmax(-0.5 * ((_GRID - centre) / width) ** 2, axis=-1)


_COMPONENTS = _normal_on_grid(_GRID[::6, None], 0.7)
"""A prior is a mixture of these log-normal distributions, so it is smooth, and never sure of one dispersion."""
_VAGUE_MIXTURE = special.softmax(-0.5 * ((_GRID[::6] - np.log(0.05)) / 2) ** 2)
_VAGUE_FEATURES = 3
"""Each prior is drawn towards the vague one by the weight of this many features. That matters for small panels."""
_FEATURES_PER_PRIOR = 500
_MOST_PRIORS = 10
_EM_STEPS = 30


class SampleTest(NamedTuple):
    """Arrays over features. `z` is the normal score of the two-sided p, with the sign of the change.

    `precision` is one over a sample's squared coefficient of variation. It tells how well a change could be seen, and
    not whether there is one.
    """

    z: np.ndarray
    log2_fold_change: np.ndarray
    standard_error: np.ndarray
    dispersion: np.ndarray
    precision: np.ndarray


def sample_test(counts: np.ndarray, exposures: np.ndarray, design: Design) -> SampleTest:
    """Test the design's first side against its second.

    `counts` is features by samples, scaled so that sampling alone would make them Poisson. `exposures` has a row for
    each feature, or one for all, and is 0 where a feature was not measured. A feature with too few reads gets only a
    fold change, and NaN for all else. That fold change is 0 if it has no reads, or if one side has not measured it.
    """
    exposures = np.broadcast_to(exposures, counts.shape)
    is_ours = design.is_ours
    smaller_side = np.minimum(exposures[:, is_ours].sum(axis=1), exposures[:, ~is_ours].sum(axis=1))
    totals = np.where(smaller_side > 0, counts.sum(axis=1), 0)
    rows = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals > 0)]
    counts = counts[rows]
    exposures = np.maximum(exposures[rows] / smaller_side[rows, None], 1e-9)
    with_sides = np.column_stack([design.covariates, is_ours])

    tested = slice(np.count_nonzero(totals >= FEWEST_READS))
    dispersion = np.full(len(rows), np.exp(_FITTED[0]))
    z, dispersion[tested] = _likelihood_ratio(counts[tested], exposures[tested], design.blocks, with_sides)
    half_a_read_more = counts + exposures / 2  # on the smaller side
    estimate = glm.fit(half_a_read_more, exposures, design.blocks, with_sides, dispersion[:, None])

    result = SampleTest(*np.full((len(SampleTest._fields), len(totals)), np.nan))
    result.log2_fold_change[:] = 0
    result.log2_fold_change[rows] = estimate.effect[:, 0] / np.log(2)
    rows = rows[tested]
    result.z[rows] = np.sign(estimate.effect[tested, 0]) * z
    result.standard_error[rows] = estimate.information[tested, 0] ** -0.5 / np.log(2)
    result.dispersion[rows] = dispersion[tested]
    result.precision[rows] = 1 / (dispersion[tested] + 1 / counts[tested].mean(axis=1))
    return result


def _likelihood_ratio(
    counts: np.ndarray, exposures: np.ndarray, blocks: np.ndarray, covariates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The absolute z of the last covariate, and the dispersion's posterior geometric mean."""
    dispersions = np.exp(_FITTED)
    full = glm.fit(counts, exposures, blocks, covariates, dispersions)
    null = glm.fit(counts, exposures, blocks, covariates[:, :-1], dispersions)
    log_posterior = _log_posterior(glm.adjusted_log_likelihood(counts, full, dispersions) @ _AT_GRID)
    z_by_dispersion = np.abs(np.sqrt(np.maximum(null.deviance - full.deviance, 0)) @ _AT_RAISED)
    log_tail = special.logsumexp(log_posterior + special.log_ndtr(-z_by_dispersion), axis=1)
    return np.abs(special.ndtri_exp(log_tail)), np.exp(np.exp(log_posterior) @ _GRID)


def _log_posterior(log_likelihood: np.ndarray) -> np.ndarray:
    """Of each feature's dispersion on the grid. The features are in order of falling abundance.

    Each run of features gets its own prior, by expectation maximisation. That starts from the prior of the run before,
    which so carries over where counts are too low to say anything.
    """
    n_features = len(log_likelihood)
    likelihood = special.softmax(log_likelihood, axis=1)
    log_joint = log_likelihood.copy()
    mixture = _VAGUE_MIXTURE
    for rows in np.array_split(np.arange(n_features), np.clip(n_features // _FEATURES_PER_PRIOR, 1, _MOST_PRIORS)):
        evidence = likelihood[rows] @ _COMPONENTS.T
        for _ in range(_EM_STEPS):
            n_explained = mixture * (1 / (evidence @ mixture) @ evidence)
            mixture = (n_explained + _VAGUE_FEATURES * _VAGUE_MIXTURE) / (len(rows) + _VAGUE_FEATURES)
        log_joint[rows] += np.log(mixture @ _COMPONENTS)
    return special.log_softmax(log_joint, axis=1)
