"""The design of a test between samples: which samples take part, whether they are paired, and what is adjusted for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .units import Units

FEWEST_IN_SAMPLE = 3
"""Cells that a sample needs on one side of a contrast, to count on that side."""
FEWEST_SAMPLES = 2
LEAST_INFORMATION = 0.1
"""A covariate coincides with a comparison if adjusting for it leaves less than this share of the information about the
comparison. That is the usual limit of 10 on the variance inflation factor."""
_LEAST_IMBALANCE = 0.1
"""Samples that are spread over the batches alike, to within this share of their cells, need no adjustment."""


class Covariate(NamedTuple):
    """A column of `obs`, with a value for each cell: a number, or the code of a label.

    Labels and numbers have one value in each unit. A sample may be spread over several batches.
    """

    name: str
    kind: Literal["number", "label", "batch"]
    values: np.ndarray

    def at(self, cells: np.ndarray) -> Covariate:
        """Some cells' values."""
        return self._replace(values=self.values[cells])


class Design(NamedTuple):
    """The samples on each side. If paired, both sides list the same.

    The model has a row for each of `ours` and then of `theirs`. `covariates` has orthogonal columns that span what is
    `adjusted` for. The `confounded` covariates are left out because they coincide with the comparison, and the
    `absorbed` ones because the pairs already allow for them.
    """

    ours: np.ndarray
    theirs: np.ndarray
    paired: bool
    covariates: np.ndarray
    adjusted: tuple[str, ...] = ()
    confounded: tuple[str, ...] = ()
    absorbed: tuple[str, ...] = ()

    @property
    def is_replicated(self) -> bool:
        """Whether both sides have enough samples to test."""
        return min(len(self.ours), len(self.theirs)) >= FEWEST_SAMPLES

    @property
    def is_ours(self) -> np.ndarray:
        """Which rows are on the first side."""
        return np.arange(len(self.ours) + len(self.theirs)) < len(self.ours)

    @property
    def blocks(self) -> np.ndarray:
        """Each row's pair, or 0 if there are none."""
        return np.arange(len(self.is_ours)) % (len(self.ours) if self.paired else 1)

    def describe(self) -> str:
        """In words, such as "3 against 3, adjusted for sex"."""
        samples = f"{len(self.ours)} pairs" if self.paired else f"{len(self.ours)} against {len(self.theirs)}"
        return f"{samples}, adjusted for {' and '.join(self.adjusted)}" if self.adjusted else samples


class Samples(Units):
    """The cells of each group in each sample, and the covariates of those units, the most important first."""

    def __init__(self, groups: np.ndarray, samples: np.ndarray, covariates: Sequence[Covariate] = ()) -> None:
        super().__init__(groups, samples)
        self._covariates = [
            (one, self.totals(one.values)[:, None] if one.kind == "number" else self.crosstab(one.values))
            for one in covariates
        ]

    def design(self, ours: np.ndarray, theirs: np.ndarray) -> Design:
        """For two masks over the groups: paired if at least half of the smaller side's samples are on both."""
        first = np.flatnonzero(self.by_sample(self.sizes, ours) >= FEWEST_IN_SAMPLE)
        second = np.flatnonzero(self.by_sample(self.sizes, theirs) >= FEWEST_IN_SAMPLE)
        both = np.intersect1d(first, second)
        paired = len(both) >= max(FEWEST_SAMPLES, min(len(first), len(second)) / 2)
        if paired:
            first = second = both
        design = Design(first, second, paired, np.empty((len(first) + len(second), 0)))
        if design.is_replicated:
            sizes = self.rows(self.sizes, design, ours, theirs)
            for covariate, totals in self._covariates:
                design = _adjusted(design, covariate, self.rows(totals, design, ours, theirs) / sizes[:, None])
        return design

    def rows(self, per_unit: np.ndarray, design: Design, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """The sums of the units' values for each row of a design."""
        first = self.by_sample(per_unit, ours)[design.ours]
        second = self.by_sample(per_unit, theirs)[design.theirs]
        return np.concatenate([first, second])


def _adjusted(design: Design, covariate: Covariate, means: np.ndarray) -> Design:
    """The design with one more covariate, given each row's mean of it, unless it adds nothing or is confounded."""
    if covariate.kind == "number":
        means = (means - means.mean()) / max(means.std(), 1e-9 * np.abs(means).max(), 1e-300)
    least = _LEAST_IMBALANCE if covariate.kind == "batch" else 1e-4
    if np.ptp(means, axis=0).max() < least:
        return design
    directions, strengths, _ = np.linalg.svd(_residuals(design, means), full_matrices=False)
    directions = directions[:, np.abs(directions * strengths).max(axis=0) >= least]
    if not directions.size:
        return design._replace(absorbed=(*design.absorbed, covariate.name)) if design.paired else design
    n_rows = len(means)
    wider = design._replace(covariates=np.column_stack([design.covariates, directions * np.sqrt(n_rows)]))
    sides = design.is_ours.astype(float)[:, None]
    information = _residuals(wider, sides).var() / sides.var()
    n_parameters = design.blocks.max() + 1 + wider.covariates.shape[1] + 1
    if information < LEAST_INFORMATION or n_parameters >= n_rows:
        return design._replace(confounded=(*design.confounded, covariate.name))
    return wider._replace(adjusted=(*design.adjusted, covariate.name))


def _residuals(design: Design, columns: np.ndarray) -> np.ndarray:
    """What the design's blocks and covariates leave of some columns."""
    by_block = columns.reshape(-1, design.blocks.max() + 1, columns.shape[1])
    centred = (by_block - by_block.mean(axis=0)).reshape(columns.shape)
    return centred - design.covariates @ (design.covariates.T @ centred) / len(columns)
