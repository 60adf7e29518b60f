"""The group summary: sums, squares and detection of every feature in every group, from one block pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from .. import checks
from ..parallel import kernel, spans
from .blocks import BLOCK_ENTRIES, Block, Matrix, by_group
from .values import Values

_ROWS_AT_ONCE = 8_000
_N_SUMS = 4
"""Of each feature in each group: its detection, and its logged, squared and linear values."""


@dataclass(frozen=True)
class Moments:
    """Sums over each group's cells, as groups by features; `n` and `depth` have one column. All of them add up."""

    n: np.ndarray
    depth: np.ndarray
    detected: np.ndarray
    logged: np.ndarray
    squared: np.ndarray
    linear: np.ndarray

    def of(self, group: int) -> Self:
        """One group's sums."""
        return type(self)(*(part[group] for part in vars(self).values()))

    def total(self) -> Self:
        """The sums over all groups."""
        return type(self)(*(part.sum(axis=0) for part in vars(self).values()))

    def over(self, groups: np.ndarray) -> Self:
        """The sums over some groups."""
        return type(self)(*(part[groups].sum(axis=0) for part in vars(self).values()))

    def without(self, other: Self) -> Self:
        """These sums less those of some of the cells."""
        return type(self)(*(part - getattr(other, name) for name, part in vars(self).items()))

    def mean(self) -> np.ndarray:
        """The mean logged value."""
        return self.logged / np.maximum(self.n, 1)

    def variance(self) -> np.ndarray:
        """The unbiased variance of the logged values."""
        return np.maximum(self.squared - self.logged * self.mean(), 0) / np.maximum(self.n - 1, 1)


@dataclass(frozen=True)
class CountMoments(Moments):
    """The same with `linear` for the counts, and the sums that give their scatter about a rate times the exposure."""

    counts_squared: np.ndarray
    counts_by_exposure: np.ndarray
    exposure: np.ndarray
    exposure_squared: np.ndarray


@kernel
def _add_moments(
    indptr: np.ndarray,
    indices: np.ndarray,
    logged: np.ndarray,
    linear: np.ndarray,
    exposures: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    with_scatter = out.shape[2] > _N_SUMS
    for row in rows:
        sums = out[codes[row]]
        exposure = exposures[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            feature = np.uint32(indices[entry])
            value = np.float64(logged[entry])
            amount = np.float64(linear[entry])
            sums[feature, 0] += value != 0
            sums[feature, 1] += value
            sums[feature, 2] += value * value
            sums[feature, 3] += amount
            if with_scatter:
                sums[feature, 4] += amount * amount
                sums[feature, 5] += amount * exposure


def moments(values: Values, codes: np.ndarray, n_groups: int, *, raw: bool = False) -> Moments:
    """Summarise groups in one pass. Cells with a negative code are left out.

    `linear` sums the normalised values on a linear scale or, with `raw`, the stored ones, which makes pseudobulk.
    """
    return Moments(*_sums(values, codes, n_groups, _N_SUMS, raw=raw))


def count_moments(values: Values, codes: np.ndarray, n_groups: int) -> CountMoments:
    """As `moments` with `raw`, and from the same pass what a test of counts needs."""
    exposures = values.exposures
    sums = _sums(values, codes, n_groups, _N_SUMS + 2, raw=True)
    sums += [_group_totals(exposures, codes, n_groups), _group_totals(exposures**2, codes, n_groups)]
    return CountMoments(*sums)


def _sums(values: Values, codes: np.ndarray, n_groups: int, n_sums: int, *, raw: bool) -> list[np.ndarray]:
    normaliser = values.normaliser
    shape = n_groups, values.matrix.shape[1], n_sums

    def of_block(block: Block, factors: np.ndarray, exposures: np.ndarray, codes: np.ndarray) -> np.ndarray:
        out = np.zeros(shape)
        logged = normaliser.logged(block, factors)
        linear = block.data if raw else normaliser.linear(block, factors)
        _add_moments(block.indptr, block.indices, logged, linear, exposures, codes, by_group(codes), out)
        return out

    per_cell = values.factors, values.exposures, codes.astype(np.int64)
    sums = values.matrix.sum(of_block, *per_cell, result_size=int(np.prod(shape)))
    sizes = _group_totals(np.ones(len(codes)), codes, n_groups)
    return [sizes, _group_totals(values.found.totals, codes, n_groups), *np.moveaxis(sums, 2, 0)]


def _group_totals(per_cell: np.ndarray, codes: np.ndarray, n_groups: int) -> np.ndarray:
    labelled = codes >= 0
    return np.bincount(codes[labelled], per_cell[labelled], n_groups)[:, None]


def unlogged_means(values: Values) -> np.ndarray:
    """Each feature's mean over the measured cells, as stored but for any logarithm."""
    found = moments(values, np.sign(values.found.n_detected) - 1, 1, raw=values.found.scale != "log").of(0)
    return found.linear / found.n


_Entries: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            for entry in range(indptr[row], indptr[row + 1]):
                out[codes[row], np.uint32(indices[entry])] += data[entry]


def group_sums(matrix: Matrix, codes: np.ndarray, n_groups: int, *, detection: bool = False) -> np.ndarray:
    """Only the sums of the stored values, or the numbers of non-zeros: for when there are very many groups."""
    if detection:
        return _sums_of(lambda block: (block.data != 0).astype(np.float32), matrix, codes, n_groups)
    return _sums_of(lambda block: block.data, matrix, codes, n_groups)


def logged_sums(values: Values, codes: np.ndarray, n_groups: int, power: int) -> np.ndarray:
    """The same for a power of the logged values."""
    normaliser = values.normaliser

    def amounts(block: Block, factors: np.ndarray) -> np.ndarray:
        return normaliser.logged(block, factors).astype(np.float64) ** power

    return _sums_of(amounts, values.matrix, codes, n_groups, values.factors)


def _sums_of(
    amounts: Callable[..., np.ndarray], matrix: Matrix, codes: np.ndarray, n_groups: int, *per_cell: np.ndarray
) -> np.ndarray:
    """Groups by features: the sums of `amounts(block, *per_cell)`, which has a value for each entry of a block.

    Each block is summed into a table of its own, unless that would be larger than the block. Then all go into one.
    """
    shape = n_groups, matrix.shape[1]
    size = int(np.prod(shape))
    per_cell = codes.astype(np.int64), *per_cell

    def entries(block: Block, codes: np.ndarray, *others: np.ndarray) -> _Entries:
        return block.indptr, block.indices, amounts(block, *others), codes

    def of_block(block: Block, *arguments: np.ndarray) -> np.ndarray:
        out = np.zeros(shape)
        _add_rows(*entries(block, *arguments), out)
        return out

    if size <= BLOCK_ENTRIES:
        return matrix.sum(of_block, *per_cell, result_size=size)
    what = f"The sums of {shape[1]:,} features in {n_groups:,} parts of samples"
    checks.fits_in_memory(8 * size, what, "Use fewer groups, samples or batches.")
    total = np.zeros(shape)
    for start, stop in spans(len(codes), _ROWS_AT_ONCE):
        for part in matrix.subset(np.arange(start, stop)).map(entries, *(one[start:stop] for one in per_cell)):
            _add_rows(*part, total)
    return total
