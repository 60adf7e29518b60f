"""The test for peaks: whether two sets of cells differ in a peak's share of their reads.

Nearly all of a peak's values are 0, and how many are not is set by depth. No rescaling of the rest undoes that, so a
t-test on normalised values finds markers in whichever group was sequenced deeper. This test models the counts, with
depth as the exposure.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ..counts.blocks import Block
from ..counts.summary import Moments
from ..counts.values import Values

_GRID = np.geomspace(1e-7, 1e3, 200)


class Reads(NamedTuple):
    """Each peak's reads in some cells, those cells' exposure, and the variance of the reads over their mean."""

    counts: np.ndarray
    exposure: float
    dispersion: np.ndarray

    def rate(self) -> np.ndarray:
        """Reads per unit of exposure."""
        return self.counts / self.exposure


def signed_root_deviance(a: Reads, b: Reads) -> np.ndarray:
    """The quasi-Poisson likelihood ratio for equal rates, as a z-score. It stays calibrated for a handful of reads."""
    rate = (a.counts + b.counts) / (a.exposure + b.exposure)
    deviance = 2 * sum(special.kl_div(side.counts, rate * side.exposure) for side in (a, b))
    dispersion = (a.dispersion * b.exposure + b.dispersion * a.exposure) / (a.exposure + b.exposure)
    return np.sign(a.rate() - b.rate()) * np.sqrt(np.maximum(deviance, 0) / dispersion)


@dataclass(frozen=True)
class ReadModel:
    """Each cell's exposure and, if the matrix still holds counts, each feature's dispersion between cells."""

    exposures: np.ndarray
    dispersion: np.ndarray | None

    @classmethod
    def fit(cls, values: Values, tested: np.ndarray, total: Moments) -> ReadModel:
        """Fit to the `tested` cells, whose raw sums are `total`. Any counts will do, and peaks on any scale."""
        found = values.found
        if values.kind != "atac" or (found.scale == "counts" and (found.totals > found.n_detected).any()):
            depths = np.divide(1, values.factors, out=np.zeros(len(tested)), where=values.factors > 0)
            return cls(depths, _dispersion(values, depths * tested, total.linear))
        exposures = found.n_detected / found.n_detected[tested].mean()
        for _ in range(4):
            rates = _unsaturate(total.detected / total.n, exposures[tested])
            exposures = _unsaturate(found.n_detected / len(rates), rates)
        return cls(exposures, None)

    @property
    def by_detection(self) -> bool:
        """Whether the values are binarised or normalised peaks, whose reads are inferred from detection alone."""
        return self.dispersion is None

    def reads(self, cells: np.ndarray, sums: np.ndarray) -> Reads:
        """The reads of some cells, from the sums of their counts or, `by_detection`, their numbers of non-zeros."""
        exposures = self.exposures[cells]
        if self.dispersion is not None:
            return Reads(np.maximum(sums, 0), exposures.sum(), self.dispersion)
        rates = _unsaturate(sums / len(exposures), exposures)
        per_cell = np.clip(rates * exposures.mean(), 1e-9, 30)
        return Reads(rates * exposures.sum(), exposures.sum(), np.expm1(per_cell) / per_cell)


def _dispersion(values: Values, depths: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Squared residuals from one common rate, over the reads: about 2 where insertions come in pairs. At least 1."""
    n_peaks = values.matrix.shape[1]

    def sums(block: Block, depths: np.ndarray) -> np.ndarray:
        squares = block._replace(data=block.data**2).to_csr(n_peaks)
        return np.stack([np.sign(depths) @ squares, depths @ block.to_csr(n_peaks)], dtype=np.float64)

    squared, by_depth = values.matrix.sum(sums, depths.astype(np.float32))
    rate = totals / depths.sum()
    return np.maximum((squared - 2 * rate * by_depth + rate**2 * (depths @ depths)) / np.maximum(totals, 1), 1)


def _unsaturate(shares: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The x at which the mean of 1 - exp(-x * other) equals each share."""
    others = np.sort(others)[np.linspace(0, len(others) - 1, min(len(others), 2_000)).round().astype(int)]
    curve = -np.expm1(-np.outer(_GRID, others)).mean(axis=1)
    rising = curve < curve[-1] * (1 - 1e-4)
    solved = np.exp(np.interp(np.log(np.maximum(shares, 1e-300)), np.log(curve[rising]), np.log(_GRID[rising])))
    return solved * (shares > 0)
