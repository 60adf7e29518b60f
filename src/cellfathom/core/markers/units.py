"""Units: the cells of one group in one sample or batch."""

from __future__ import annotations

import numpy as np
from scipy import sparse


class Units:
    """Each cell's unit, and each unit's group, sample and size. A cell with a negative code in either is in none."""

    def __init__(self, groups: np.ndarray, samples: np.ndarray) -> None:
        self.n_samples = max(int(samples.max()) + 1, 1)
        self.cells = np.flatnonzero((groups >= 0) & (samples >= 0))
        self.codes = np.full(len(groups), -1)
        pairs = groups[self.cells].astype(np.int64) * self.n_samples + samples[self.cells]
        present, self.codes[self.cells], self.sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        self.group, self.sample = np.divmod(present, self.n_samples)

    def __len__(self) -> int:
        return len(self.sizes)

    def totals(self, per_cell: np.ndarray) -> np.ndarray:
        """Each unit's sum of a value that every cell has."""
        return np.bincount(self.codes[self.cells], per_cell[self.cells], len(self))

    def crosstab(self, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Units by labels: the number of cells, or their total weight."""
        n_labels = int(labels.max()) + 1
        entries = self.codes[self.cells] * n_labels + labels[self.cells]
        totals = np.bincount(entries, None if weights is None else weights[self.cells], len(self) * n_labels)
        return totals.reshape(len(self), n_labels)

    def by_sample(self, per_unit: np.ndarray, side: np.ndarray) -> np.ndarray:
        """For each sample, the sum of its units' values or rows, over the groups that `side` marks."""
        units = np.flatnonzero(side[self.group])
        membership = sparse.csr_array((np.ones(len(units)), (self.sample[units], units)), (self.n_samples, len(self)))
        return membership @ per_unit
