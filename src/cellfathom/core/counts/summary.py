"""The group summary: sums, squares, detection and ranks of every feature in every group, from block passes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..parallel import kernel
from .blocks import Block
from .values import Values

_BINS = 1_024
"""Bins for a feature that every cell has. Sparser ones get fewer, so that each bin holds a thousandth of the cells."""


class Moments(NamedTuple):
    """Sums over each group's cells, as groups by features; `n` and `depth` have one column. All of them add up."""

    n: np.ndarray
    depth: np.ndarray
    detected: np.ndarray
    logged: np.ndarray
    squared: np.ndarray
    linear: np.ndarray

    def of(self, group: int) -> Moments:
        """One group's sums."""
        return Moments(*(part[group] for part in self))

    def total(self) -> Moments:
        """The sums over all groups."""
        return Moments(*(part.sum(axis=0) for part in self))

    def without(self, other: Moments) -> Moments:
        """These sums less those of some of the cells."""
        return Moments(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    def mean(self) -> np.ndarray:
        """The mean logged value."""
        return self.logged / np.maximum(self.n, 1)

    def variance(self) -> np.ndarray:
        """The unbiased variance of the logged values."""
        return np.maximum(self.squared - self.logged * self.mean(), 0) / np.maximum(self.n - 1, 1)


@kernel
def _add_moments(
    indptr: np.ndarray, indices: np.ndarray, logged: np.ndarray, linear: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            sums = out[codes[row]]
            for entry in range(indptr[row], indptr[row + 1]):
                feature, value = np.uint32(indices[entry]), np.float64(logged[entry])
                sums[feature, 0] += value != 0
                sums[feature, 1] += value
                sums[feature, 2] += value * value
                sums[feature, 3] += linear[entry]


def moments(values: Values, codes: np.ndarray, n_groups: int, *, raw: bool = False) -> Moments:
    """Summarise groups in one pass. Cells with a negative code are left out.

    `linear` sums the normalised values on a linear scale or, with `raw`, the stored ones, which makes pseudobulk.
    """
    normaliser, shape = values.normaliser, (n_groups, values.matrix.shape[1], 4)

    def of_block(block: Block, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        out, linear = np.zeros(shape), block.data if raw else normaliser.linear(block, factors)
        _add_moments(block.indptr, block.indices, normaliser.logged(block, factors), linear, codes, out)
        return out

    sums = values.matrix.sum(of_block, values.factors, codes.astype(np.int64), result_size=int(np.prod(shape)))
    labelled = codes >= 0
    sizes, depths = (np.bincount(codes[labelled], w, n_groups)[:, None] for w in (None, values.found.totals[labelled]))
    return Moments(sizes.astype(np.float64), depths, *np.moveaxis(sums, 2, 0))


@kernel
def _slot(value: float, centre: float, per_unit: float, n_bins: float) -> int:
    """A bin that rises with the value, finest where values are dense. Zero has a bin to itself."""
    standard = (value - centre) * per_unit
    position = (np.float32(0.5) + np.float32(0.5) * standard / (np.float32(1) + abs(standard))) * n_bins
    return int(position) + (value >= 0) + (value > 0)


@kernel
def _tally(
    indptr: np.ndarray,
    indices: np.ndarray,
    logged: np.ndarray,
    codes: np.ndarray,
    binning: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count the non-zeros into `table` or, if `out` has rows, add up for each group what `table` holds for them."""
    slots = np.empty(binning.shape[0], dtype=np.int64)
    for row in range(len(codes)):
        if codes[row] >= 0:
            first, length = indptr[row], indptr[row + 1] - indptr[row]
            for i in range(length):  # apart from the lookups, so that many of their cache misses overlap
                f = np.uint32(indices[first + i])
                slots[i] = starts[f] + _slot(logged[first + i], binning[f, 0], binning[f, 1], binning[f, 2])
            for i in range(length):
                if len(out):
                    out[codes[row], np.uint32(indices[first + i])] += table[np.uint64(slots[i])]
                else:
                    table[np.uint64(slots[i])] += logged[first + i] != 0


@kernel
def _to_mid_ranks(counts: np.ndarray, binning: np.ndarray, starts: np.ndarray, n_cells: int) -> np.ndarray:
    """Replace each bin's count by the share of cells below it, less that of zero, and return that of zero."""
    at_zero = np.empty(len(binning))
    for f in range(len(binning)):
        bins = counts[starts[f] : starts[f + 1]]
        zero, n_zeros, below = _slot(np.float32(0), binning[f, 0], binning[f, 1], binning[f, 2]), float(n_cells), 0.0
        for count in bins:
            n_zeros -= count
        for slot in range(len(bins)):
            count = n_zeros if slot == zero else np.float64(bins[slot])
            bins[slot], below = (below + count / 2) / n_cells, below + count
        at_zero[f] = bins[zero]
        for slot in range(len(bins)):
            bins[slot] -= at_zero[f]
    return at_zero


def mean_ranks(values: Values, codes: np.ndarray, summary: Moments, among: np.ndarray) -> np.ndarray:
    """For each group and feature, the chance that one of its cells is above one of `among`, with ties as half.

    Ranks do not merge across blocks, but histograms do: one pass counts the cells of `among` into fine bins, and one
    looks every cell up in them.
    """
    normaliser, total, shape = values.normaliser, summary.total(), summary.logged.shape
    detected = np.maximum(total.detected, 1)
    centre = total.logged / detected
    spread = np.sqrt(np.maximum(total.squared / detected - centre**2, 1e-8 * centre**2 + 1e-30))
    n_bins = (
        np.ceil(_BINS * total.detected / total.n * max(1, min(16, 1e6 * total.n[0] / (_BINS * detected.sum())))) + 8
    )
    binning = np.column_stack([centre, 1 / spread, n_bins]).astype(np.float32)
    starts = np.concatenate([[0], np.cumsum(n_bins.astype(np.int64) + 3)])

    def count(block: Block, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        out = np.zeros(starts[-1], dtype=np.float32)
        _tally(*block[:2], normaliser.logged(block, factors), codes, binning, starts, out, np.zeros((0, 0)))
        return out

    def look_up(block: Block, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        out = np.zeros(shape)
        _tally(*block[:2], normaliser.logged(block, factors), codes, binning, starts, table, out)
        return out

    table = values.matrix.sum(count, values.factors, among.astype(np.int64) - 1, result_size=starts[-1])
    at_zero = _to_mid_ranks(table, binning, starts, int(among.sum()))
    sums = values.matrix.sum(look_up, values.factors, codes.astype(np.int64), result_size=int(np.prod(shape)))
    return at_zero + sums / np.maximum(summary.n, 1)
