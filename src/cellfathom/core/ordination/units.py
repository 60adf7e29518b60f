"""The units that a bootstrap draws, and how much independent evidence they amount to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..linalg import TINY, indicator, members_of

FEWEST_UNITS = 3
MOST_NUMBERS = 100_000_000
"""The most that the sums of all units may hold."""
_PACKETS = (50, 200)
_NUMBERS_IN_PACKETS = 10_000_000


class Evidence(NamedTuple):
    """For each point: the degrees of freedom of its replicates' covariance, and the factor that makes it unbiased."""

    df: np.ndarray
    inflation: np.ndarray


class Units(NamedTuple):
    """Each cell's unit, or -1 to leave it out, and the stratum within which each unit is drawn."""

    codes: np.ndarray
    strata: np.ndarray

    @classmethod
    def packets(cls, used: np.ndarray, groups: np.ndarray, numbers_each: int, rng: np.random.Generator) -> Units:
        """Cells dealt at random into packets, so that a replicate costs the same for any number of cells.

        A sum over packets drawn with replacement has the variance of a sum over cells drawn with replacement. Large
        groups reach every packet, and each cell of a small one is in a packet of its own.
        """
        cells = rng.permutation(np.flatnonzero(used))
        n_packets = min(len(cells), int(np.clip(_NUMBERS_IN_PACKETS // numbers_each, *_PACKETS)))
        codes = np.full(len(used), -1)
        codes[cells[np.argsort(groups[cells], kind="stable")]] = np.arange(len(cells)) % n_packets
        return cls(codes, np.zeros(n_packets, dtype=int))

    def draw(self, n_replicates: int, rng: np.random.Generator) -> np.ndarray:
        """Replicates by units: how often each was drawn."""
        weights = np.zeros((n_replicates, len(self.strata)))
        for members in members_of(self.strata, self.strata.max() + 1):
            weights[:, members] = rng.multinomial(len(members), np.full(len(members), 1 / len(members)), n_replicates)
        return weights

    def evidence(self, sizes: np.ndarray) -> Evidence:
        """From each point's weight in each unit (units by points). A point in fewer than three units gets NaN.

        Units of unequal weight count as fewer (Kish), and strata are pooled by their variances (Satterthwaite).
        """
        strata = indicator(self.strata, self.strata.max() + 1)
        sizes = sizes / (sizes.sum(axis=0, dtype=np.float64) + TINY)
        variance = strata @ sizes**2
        n = np.maximum((strata @ sizes) ** 2 / (variance + TINY), 1)
        seen = (variance * (n - 1) / n).sum(axis=0)
        df = seen**2 / ((variance**2 * (n - 1) / n**2).sum(axis=0) + TINY)
        enough = (np.count_nonzero(sizes, axis=0) >= FEWEST_UNITS) & (df > 1.1)
        return Evidence(np.where(enough, df, np.nan), np.where(enough, variance.sum(axis=0) / (seen + TINY), np.nan))


def affordable(n_numbers: int, remedy: str) -> None:
    """Refuse sums that would not fit in memory."""
    if n_numbers > MOST_NUMBERS:
        raise ValueError(f"The bootstrap would hold {n_numbers:,} sums, and the limit is {MOST_NUMBERS:,}. {remedy}")
