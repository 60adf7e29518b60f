"""Where each group's values lie among those of some reference cells: the area under the ROC curve."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..parallel import kernel
from .blocks import Block, by_group
from .summary import Moments
from .values import Values

_BINS = 1_024
"""Bins for a feature that every cell has. Sparser ones get fewer, so that each bin holds a thousandth of the cells."""
_STRIP = 400_000
"""Features are tallied a strip at a time, with about this many bins: all of them would not fit in the cache."""
_MOST_CELLS_TO_SORT, _MOST_PAIRS_TO_SORT = 2_000, 200_000
"""With so few reference cells, and pairs of a group's cell and one of those, a single tie in a bin would show."""

_Ranker: TypeAlias = tuple[np.ndarray, Callable[[Block, np.ndarray, np.ndarray], None]]
"""Each feature's rank of zero, and what adds a block's ranks above that, given its codes, to groups by features."""


def mean_ranks(
    values: Values, codes: np.ndarray, summary: Moments, among: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """For each group and feature, the chance that one of its cells is above one of the reference's, with ties as half.

    `among` marks the groups that make the reference. Only the entries marked in `wanted` are sure to be filled in.
    """
    reference, codes, out = summary.over(among), codes.astype(np.int64), np.zeros(wanted.shape)
    cells, size = np.append(among, False)[codes], reference.n[0]
    is_small = (size <= _MOST_CELLS_TO_SORT) & (among | (summary.n[:, 0] * size <= _MOST_PAIRS_TO_SORT))
    for groups, prepare in ((is_small, _by_sorting), (~is_small, _by_histogram)):
        if (asked := wanted & groups[:, None]).any():
            at_zero, add_ranks = prepare(values, cells, reference)
            sums = _sum(values, codes, asked, add_ranks, wanted.shape, np.float64)
            out[groups] = (at_zero + sums / np.maximum(summary.n, 1))[groups]
    return out


def _sum(
    values: Values,
    codes: np.ndarray,
    wanted: np.ndarray,
    add: Callable[[Block, np.ndarray, np.ndarray], None],
    shape: tuple[int, ...],
    dtype: type,
) -> np.ndarray:
    """One pass of `add` over logged values. If few entries are wanted, the others are dropped before any work."""
    normaliser, is_few = values.normaliser, np.append(wanted.mean(axis=1), 0)[codes].mean() < 0.5

    def of_block(block: Block, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        if is_few:
            kept = Block(np.zeros_like(block.indptr), np.empty_like(block.indices), np.empty_like(block.data))
            _keep(*block, codes, wanted, *kept)
            block = Block(kept.indptr, kept.indices[: kept.indptr[-1]], kept.data[: kept.indptr[-1]])
        out: np.ndarray = np.zeros(shape, dtype)
        add(block._replace(data=normaliser.logged(block, factors)), codes, out)
        return out

    asked = np.where(np.append(wanted.any(axis=1), False)[codes], codes, -1)
    return values.matrix.sum(of_block, values.factors, asked, result_size=int(np.prod(shape)))


@kernel
def _keep(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    codes: np.ndarray,
    wanted: np.ndarray,
    out_indptr: np.ndarray,
    out_indices: np.ndarray,
    out_data: np.ndarray,
) -> None:
    filled = np.uint64(0)
    for row in range(len(codes)):
        if codes[row] >= 0:
            own = wanted[codes[row]]
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                out_indices[filled], out_data[filled] = indices[entry], data[entry]
                filled += np.uint64(own[np.uint32(indices[entry])])
        out_indptr[row + 1] = filled


def _by_sorting(values: Values, cells: np.ndarray, reference: Moments) -> _Ranker:
    """Exact ranks, from the reference's values held in memory."""
    n_cells, n_features = reference.n[0], values.matrix.shape[1]
    held = values.take(np.flatnonzero(cells))
    keys = np.sort((held.indices.astype(np.int64) << 32) + _in_order(held.data) + 2**31)
    table = (keys % 2**32 - 2**31).astype(np.int32)
    starts = np.searchsorted(keys, np.arange(n_features + 1) << 32)
    zeros = n_cells - np.diff(starts)
    at_zero = np.bincount(held.indices[held.data < 0], minlength=n_features) + zeros / 2

    def look_up(block: Block, codes: np.ndarray, out: np.ndarray) -> None:
        _search(*block[:2], _in_order(block.data), codes, table, starts, zeros, at_zero, out)
        out /= n_cells

    return at_zero / n_cells, look_up


def _in_order(logged: np.ndarray) -> np.ndarray:
    """Integers in the order of these floats, and 0 for 0, so that one sort can order by feature and then by value."""
    bits = np.abs(logged).view(np.int32)
    return np.where(logged < 0, -bits, bits)


@kernel
def _search(
    indptr: np.ndarray,
    indices: np.ndarray,
    ordered: np.ndarray,
    codes: np.ndarray,
    table: np.ndarray,
    starts: np.ndarray,
    zeros: np.ndarray,
    at_zero: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            for entry in range(indptr[row], indptr[row + 1]):
                f, value = np.uint32(indices[entry]), ordered[entry]
                if value != 0:
                    below = up_to = starts[f]
                    length = starts[f + 1] - below
                    while length > 0:  # two binary searches side by side, without branches
                        step = (length + 1) // 2
                        below += step * (table[np.uint64(below + step - 1)] < value)
                        up_to += step * (table[np.uint64(up_to + step - 1)] <= value)
                        length -= step
                    out[codes[row], f] += (below + up_to) / 2 - starts[f] + zeros[f] * (value > 0) - at_zero[f]


def _by_histogram(values: Values, cells: np.ndarray, reference: Moments) -> _Ranker:
    """Ranks among any number of cells.

    Ranks do not merge across blocks, but histograms do: one pass counts the reference into fine bins, and one looks
    every cell up in them.
    """
    detected = np.maximum(reference.detected, 1)
    centre = reference.logged / detected
    spread = np.sqrt(np.maximum(reference.squared / detected - centre**2, 1e-8 * centre**2 + 1e-30))
    shares = reference.detected / reference.n
    n_bins = np.ceil(shares * np.clip(1e6 / (shares.sum() + 1e-9), _BINS, 16 * _BINS)) + 8
    binning = np.column_stack([centre, 1 / spread, n_bins]).astype(np.float32)
    starts = np.concatenate([[0], np.cumsum(n_bins.astype(np.int64) + 3)])
    strips = np.searchsorted(starts, np.arange(0, starts[-1], _STRIP) + _STRIP)

    def count(block: Block, codes: np.ndarray, out: np.ndarray) -> None:
        _tally(*block, codes, by_group(codes), strips, binning, starts, out, np.zeros((0, 0)))

    def look_up(block: Block, codes: np.ndarray, out: np.ndarray) -> None:
        _tally(*block, codes, by_group(codes), strips, binning, starts, table, out)

    table = _sum(values, cells.astype(np.int64) - 1, np.ones((1, len(shares)), bool), count, (starts[-1],), np.float32)
    return _to_mid_ranks(table, binning, starts, int(cells.sum())), look_up


@kernel
def _slot(value: np.float32, centre: float, per_unit: float, n_bins: float) -> int:
    """A bin that rises with the value, finest where values are dense. Zero has a bin to itself."""
    standard = (value - centre) * per_unit
    position = (np.float32(0.5) + np.float32(0.5) * standard / (np.float32(1) + abs(standard))) * n_bins
    return int(position) + int(value >= 0) + int(value > 0)


@kernel
def _tally(
    indptr: np.ndarray,
    indices: np.ndarray,
    logged: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    strips: np.ndarray,
    binning: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count the non-zeros into `table` or, if `out` has rows, add up for each group what `table` holds for them."""
    slots, reached = np.empty(binning.shape[0], dtype=np.int64), indptr[:-1].copy()
    for beyond in strips:
        for row in rows:
            first = reached[row]
            length = np.searchsorted(indices[first : indptr[row + 1]], beyond)
            reached[row] += length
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
