"""Samples as replicates: which of them a contrast can use, and their summed counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..counts.summary import group_sums
from ..counts.values import Values
from ..linalg import members_of
from .count_test import ReadModel
from .sample_test import sample_test

FEWEST_IN_SAMPLE = 3
"""Cells that a sample needs on one side of a contrast, to count on that side."""
FEWEST_SAMPLES = 2


class Design(NamedTuple):
    """The samples on each side of a contrast. If paired, both sides list the same."""

    ours: np.ndarray
    theirs: np.ndarray
    paired: bool

    @property
    def is_replicated(self) -> bool:
        """Whether both sides have enough samples to test."""
        return min(len(self.ours), len(self.theirs)) >= FEWEST_SAMPLES


class Samples:
    """The cells of each group in each sample, called a unit. Cells with a negative code in either are in none."""

    def __init__(self, groups: np.ndarray, samples: np.ndarray) -> None:
        known, n_samples = (groups >= 0) & (samples >= 0), max(int(samples.max()) + 1, 1)
        self.units = np.full(len(groups), -1)
        present, self.units[known] = np.unique(
            groups[known].astype(np.int64) * n_samples + samples[known], return_inverse=True
        )
        self.group, self.sample = np.divmod(present, n_samples)
        self.sizes = np.bincount(self.units[known], minlength=len(present))

    def design(self, ours: np.ndarray, theirs: np.ndarray) -> Design:
        """For two masks over the groups: paired if at least half of the smaller side's samples are on both."""
        first, second = (
            np.flatnonzero(np.bincount(self.sample, self.sizes * side[self.group]) >= FEWEST_IN_SAMPLE)
            for side in (ours, theirs)
        )
        both = np.intersect1d(first, second)
        if len(both) >= max(FEWEST_SAMPLES, min(len(first), len(second)) / 2):
            return Design(both, both, True)
        return Design(first, second, False)


class Pseudobulk:
    """Every unit's counts, from one pass, ready for any contrast between groups."""

    def __init__(self, values: Values, model: ReadModel, samples: Samples) -> None:
        self._model, self._samples = model, samples
        self._sums = group_sums(values.matrix, samples.units, len(samples.sizes), detection=model.by_detection)
        self._cells = members_of(samples.units, len(samples.sizes))

    def test(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """t, its degrees of freedom and the log2 fold change, between two masks over the groups."""
        design, reads = self._samples.design(ours, theirs), []
        for side, members in ((ours, design.ours), (theirs, design.theirs)):
            for sample in members:
                units = np.flatnonzero(side[self._samples.group] & (self._samples.sample == sample))
                cells = np.concatenate([self._cells[unit] for unit in units])
                reads.append(self._model.reads(cells, self._sums[units].sum(axis=0)))
        # In units of the noise between cells, so that ten reads in one cell do not weigh as ten cells.
        dispersion = sum(one.dispersion for one in reads) / len(reads)
        counts = np.column_stack([one.counts / dispersion for one in reads])
        return sample_test(counts, np.array([one.exposure for one in reads]), len(design.ours), design.paired)
