"""Differential abundance: which groups hold more or fewer cells in one condition, with samples as replicates.

Each group's numbers of cells get the negative binomial test between samples. Against each sample's total, a fall in one
group would be a rise in all others. So, as in scCODA and ANCOM-BC, most groups are taken to be unchanged, and those are
the reference. No group is a part of its own reference.
"""

from __future__ import annotations

import numpy as np

from .markers.design import Design
from .markers.sample_test import SampleTest, sample_test

_CHANGED = 2.5
"""A group whose fold change lies this many standard errors from the common shift counts as changed."""
_ROUNDS = 3


def abundance_test(counts: np.ndarray, design: Design) -> tuple[SampleTest, np.ndarray]:
    """The test of each group, and which groups are the reference. `counts` is groups by the design's rows."""
    is_steady = np.ones(len(counts), dtype=bool)
    exposures = counts.sum(axis=0).astype(float)
    weights = np.ones(counts.shape)
    for _ in range(_ROUNDS):
        common = sample_test(counts, exposures, design)
        is_steady = _steady_groups(common)
        # Each count's weight in the score of the sample's size, so that a large but erratic group does not set it.
        expected = np.outer(counts.sum(axis=1), exposures / exposures.sum())
        weights = 1 / (1 + np.nan_to_num(common.dispersion)[:, None] * expected)
        exposures = _sample_sizes(counts, expected, weights, is_steady[None])[0][0]

    is_other = ~np.eye(len(counts), dtype=bool)
    references = is_other & is_steady
    references = np.where(references.any(axis=1, keepdims=True), references, is_other)
    expected = np.outer(counts.sum(axis=1), exposures / exposures.sum())
    exposures, variances = _sample_sizes(counts, expected, weights, references)
    # The reference's cells were sampled too.
    sampling_noise = 1 + (expected * variances).mean(axis=1, keepdims=True)
    return sample_test(counts / sampling_noise, exposures, design), is_steady


def _steady_groups(test: SampleTest) -> np.ndarray:
    """The groups that are unchanged under the common shift by which the fewest have changed.

    The number of changed groups is counted softly, as the sum of squared z-scores that are capped at `_CHANGED`.
    """
    is_tested = ~np.isnan(test.z)
    if not is_tested.any():
        return ~is_tested
    folds = test.log2_fold_change[is_tested]
    shifts = np.linspace(folds.min(), folds.max(), 500)
    distances = np.abs(folds - shifts[:, None]) / test.standard_error[is_tested]
    best = (np.minimum(distances, _CHANGED) ** 2).sum(axis=1).argmin()
    is_steady = is_tested.copy()
    is_steady[is_tested] = distances[best] < _CHANGED
    return is_steady


def _sample_sizes(
    counts: np.ndarray, expected: np.ndarray, weights: np.ndarray, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's size by each row of `references`, and the Poisson variance of its logarithm.

    Half a cell is added, so that a sample without any of the reference's cells still has a size.
    """
    observed = references @ (weights * counts) + 0.5
    due = references @ (weights * expected) + 0.5
    return expected.sum(axis=0) * observed / due, references @ (weights**2 * expected) / due**2
