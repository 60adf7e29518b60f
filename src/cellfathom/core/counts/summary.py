"""The group summary: sums, squares and detection of every feature in every group, from one block pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..parallel import kernel
from .blocks import Block, Matrix, by_group
from .values import Values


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

    def over(self, groups: np.ndarray) -> Moments:
        """The sums over some groups."""
        return Moments(*(part[groups].sum(axis=0) for part in self))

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
    indptr: np.ndarray,
    indices: np.ndarray,
    logged: np.ndarray,
    linear: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in rows:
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
        _add_moments(
            block.indptr, block.indices, normaliser.logged(block, factors), linear, codes, by_group(codes), out
        )
        return out

    sums = values.matrix.sum(of_block, values.factors, codes.astype(np.int64), result_size=int(np.prod(shape)))
    labelled = codes >= 0
    sizes, depths = (np.bincount(codes[labelled], w, n_groups)[:, None] for w in (None, values.found.totals[labelled]))
    return Moments(sizes.astype(np.float64), depths, *np.moveaxis(sums, 2, 0))


def unlogged_means(values: Values) -> np.ndarray:
    """Each feature's mean over the measured cells, as stored but for any logarithm."""
    found = moments(values, np.sign(values.found.n_detected) - 1, 1, raw=values.found.scale != "log").of(0)
    return found.linear / found.n


@kernel
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            for entry in range(indptr[row], indptr[row + 1]):
                out[codes[row], np.uint32(indices[entry])] += data[entry]


def group_sums(matrix: Matrix, codes: np.ndarray, n_groups: int, *, detection: bool = False) -> np.ndarray:
    """Only the sums of the stored values, or the numbers of non-zeros: for when there are very many groups."""
    shape = n_groups, matrix.shape[1]

    def of_block(block: Block, codes: np.ndarray) -> np.ndarray:
        out = np.zeros(shape)
        _add_rows(*block[:2], (block.data != 0).astype(np.float32) if detection else block.data, codes, out)
        return out

    return matrix.sum(of_block, codes.astype(np.int64), result_size=int(np.prod(shape)))
