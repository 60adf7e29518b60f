"""Pseudobulk: each sample's summed counts on both sides of a contrast, made ready for the test between samples."""

from __future__ import annotations

import numpy as np

from ..counts.summary import CountMoments, group_sums
from ..counts.values import Values
from ..linalg import members_of
from .count_test import DetectionModel, scatter
from .design import Design, Samples
from .panels import Panels
from .sample_test import SampleTest, sample_test

_MOST_TO_NORMALISE = 1_000
_FEWEST_TO_NORMALISE = 20


class CountPseudobulk:
    """Every unit's counts, from one pass, ready for any contrast between groups."""

    def __init__(self, values: Values, samples: Samples, panels: Panels | None) -> None:
        self._samples = samples
        self._counts = group_sums(values.matrix, samples.codes, len(samples))
        self._exposures = samples.totals(values.exposures)
        self._squared_exposures = samples.totals(values.exposures**2)
        self._measured = None if panels is None else samples.crosstab(panels.batches, values.exposures) @ panels.has

    def test(self, sides: tuple[np.ndarray, np.ndarray], ours: CountMoments, theirs: CountMoments) -> SampleTest:
        """The test between two masks over the groups, whose cells have these sums."""
        samples = self._samples
        design = samples.design(*sides)
        observed, expected = self._within_samples(sides[0], ours) + self._within_samples(sides[1], theirs)
        # In units of the noise between cells, so that ten reads in one cell do not weigh as ten cells.
        dispersion = np.maximum(observed / np.maximum(expected, 1e-9), 1)
        counts = samples.rows(self._counts, design, *sides).T / dispersion[:, None]
        exposures = samples.rows(self._exposures if self._measured is None else self._measured, design, *sides).T
        return sample_test(counts, exposures * _size_factors(counts, exposures, design), design)

    def _within_samples(self, side: np.ndarray, sums: CountMoments) -> np.ndarray:
        """The scatter of one side's cells about their own sample's rate, and what it would be for Poisson counts."""
        exposures = self._samples.by_sample(self._exposures, side)
        present = exposures > 0
        exposures = exposures[present]
        squared_exposures = self._samples.by_sample(self._squared_exposures, side)[present]
        counts = self._samples.by_sample(self._counts, side)[present]
        rate = sums.linear / sums.exposure
        between_samples = squared_exposures @ (counts / exposures[:, None] - rate) ** 2
        return np.array([scatter(sums, rate) - between_samples, (1 - squared_exposures / exposures**2) @ counts])


class DetectionPseudobulk:
    """The same for binarised or normalised peaks, whose reads are inferred from detection."""

    def __init__(self, values: Values, samples: Samples, model: DetectionModel) -> None:
        self._samples = samples
        self._model = model
        self._detected = group_sums(values.matrix, samples.codes, len(samples), detection=True)
        self._cells = members_of(samples.codes, len(samples))

    def test(self, sides: tuple[np.ndarray, np.ndarray]) -> SampleTest:
        """The test between two masks over the groups."""
        samples = self._samples
        design = samples.design(*sides)
        reads = []
        for side, members in zip(sides, (design.ours, design.theirs), strict=True):
            for sample in members:
                units = np.flatnonzero(side[samples.group] & (samples.sample == sample))
                cells = np.concatenate([self._cells[unit] for unit in units])
                reads.append(self._model.reads(cells, self._detected[units].sum(axis=0)))
        dispersion = sum(one.dispersion for one in reads) / len(reads)
        counts = np.column_stack([one.counts / dispersion for one in reads])
        exposures = np.array([one.exposure for one in reads])
        return sample_test(counts, exposures * _size_factors(counts, exposures, design), design)


def _size_factors(counts: np.ndarray, exposures: np.ndarray, design: Design) -> np.ndarray:
    """Factors on the samples' exposures by which the typical abundant feature is unchanged.

    This is DESeq2's median of ratios, among the features that differ least between the sides, so that many changes in
    one direction do not shift all others. A small panel is left as it is.
    """
    exposures = np.broadcast_to(exposures, counts.shape)
    complete = np.flatnonzero((exposures > 0).all(axis=1))
    abundant = complete[np.argsort(-counts[complete].sum(axis=1), kind="stable")[:_MOST_TO_NORMALISE]]
    factors = np.ones(counts.shape[1])
    if len(abundant) < _FEWEST_TO_NORMALISE:
        return factors
    counts = counts[abundant]
    exposures = exposures[abundant]
    ratios = np.log((counts[:, design.is_ours].sum(axis=1) + 0.5) / (counts[:, ~design.is_ours].sum(axis=1) + 0.5))
    steady = np.ones(len(counts), dtype=bool)
    for _ in range(3):
        distances = np.abs(ratios - np.median(ratios[steady]))
        steady = distances <= 3.5 * np.median(distances[steady])
    counts = counts[steady]
    exposures = exposures[steady]
    expected = (counts / exposures).mean(axis=1, keepdims=True) * exposures
    for sample, is_deep in enumerate(expected.T >= 10):
        if is_deep.sum() >= _FEWEST_TO_NORMALISE:
            # A Poisson count's median lies 1/6 below its mean.
            factors[sample] = np.median((counts[is_deep, sample] + 1 / 6) / expected[is_deep, sample])
        else:
            factors[sample] = np.nan
    is_known = ~np.isnan(factors)
    return np.where(is_known, factors, np.median(factors[is_known]) if is_known.any() else 1)
