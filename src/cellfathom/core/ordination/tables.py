"""Correspondence analysis of a count table that is a sum over units, and of its replicates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from ..counts.blocks import Block, Matrix, renumbering
from ..linalg import fix_signs, sparse_dot
from ..parallel import each, kernel, spans
from .alignment import Bootstrap, Points, aligned, axes_to_refit, ratio, turns

_ENTRIES_AT_ONCE = 500_000
_LEAST_INERTIA = 1e-12
_QUANTILES, _TABULATED_COUNTS = 1_024, 100


@kernel
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(codes)):
        for entry in range(indptr[row], indptr[row + 1] if codes[row] >= 0 else 0):
            out[codes[row], np.uint32(indices[entry])] += data[entry]


def summed(matrix: Matrix, features: np.ndarray, codes: np.ndarray, n_codes: int) -> np.ndarray:
    """The sums of some features over the cells of each code. Unlike `moments` it holds nothing else, for many codes."""
    table = renumbering(features, matrix.shape[1])

    def of_block(block: Block, codes: np.ndarray) -> np.ndarray:
        out = np.zeros((n_codes, len(features)))
        _add_rows(*(block if len(features) == len(table) else block.select(None, table)), codes, out)
        return out

    return matrix.sum(of_block, codes.astype(np.int64), result_size=n_codes * len(features))


def decompose(tables: np.ndarray, n_axes: int) -> tuple[Points, np.ndarray]:
    """The principal coordinates and all inertias of a stack of tables. Empty rows and columns are at NaN."""
    if tables.shape[1] > tables.shape[2]:
        (columns, rows), inertia = decompose(tables.mT, n_axes)
        return Points(rows, columns), inertia
    by_row, by_column = tables.sum(axis=2)[:, :, None], tables.sum(axis=1)[:, None, :]
    total = by_row.sum(axis=1, keepdims=True)
    residuals = tables * np.nan_to_num(ratio(np.ones(1, tables.dtype), by_row))
    residuals -= by_column / total
    residuals *= np.nan_to_num(ratio(total, by_column) ** 0.5)
    roots = np.sqrt(by_row / total)
    inertia, vectors = np.linalg.eigh((residuals @ residuals.mT * roots * roots.mT).astype(np.float64))
    inertia, vectors = np.maximum(inertia[:, :0:-1], 0), vectors[:, :, ::-1][:, :, :n_axes].astype(tables.dtype)
    rows = ratio(vectors, roots) * np.sqrt(inertia[:, None, :n_axes]).astype(tables.dtype)
    return Points(rows, ratio(residuals.mT @ (vectors * roots), np.sqrt(by_column / total).mT)), inertia


class Correspondence:
    """The analysis of the sum of `parts`, which is units by rows by columns. No column may be empty."""

    def __init__(self, parts: np.ndarray, n_axes: int) -> None:
        self.table = parts.sum(axis=0)
        self.parts = parts.astype(np.float32)
        (rows, columns), inertia = decompose(self.table[None], min(n_axes, min(self.table.shape) - 1))
        self.inertia = inertia[0, inertia[0] > _LEAST_INERTIA]
        n_axes = min(n_axes, len(self.inertia))
        if n_axes == 0:
            raise ValueError("All rows of the table have the same profile, so there are no axes to find.")
        signs = np.sign((fix_signs(columns[0, :, :n_axes]) * columns[0, :, :n_axes]).sum(axis=0))
        self.points = Points(rows[0, :, :n_axes] * signs, columns[0, :, :n_axes] * signs)
        self.masses = self.table.sum(axis=0) / self.table.sum()
        self._standard = Points(*(np.nan_to_num(side / np.sqrt(self.inertia[:n_axes])) for side in self.points))
        self.sizes = Points(parts.sum(axis=2), parts.sum(axis=1))

    def scores(self, matrix: Matrix, features: np.ndarray) -> np.ndarray:
        """Cells as supplementary rows. Those without counts are at NaN."""
        weights = np.zeros((matrix.shape[1], self.points.columns.shape[1] + 1), dtype=np.float32)
        weights[features] = np.column_stack([self._standard.columns, np.ones(len(features))])
        sums = np.vstack(list(matrix.map(lambda block: sparse_dot(block, weights))))
        return ratio(sums[:, :-1], sums[:, -1:])

    def reweighted(self, weights: np.ndarray, kind: Bootstrap) -> Points:
        """The replicates that count each unit as often as a row of `weights` says."""
        weights = weights.astype(np.float32)
        if kind != "partial":
            return self._replicates(lambda some: np.tensordot(weights[slice(*some)], self.parts, 1), len(weights), kind)
        sums = _projected(self.parts, self._standard)
        return Points(
            *(
                ratio(np.tensordot(weights, top, 1), (weights @ bottom.astype(np.float32))[:, :, None])
                for top, bottom in zip(sums, self.sizes, strict=True)
            )
        )

    def recounted(self, n_replicates: int, kind: Bootstrap, rng: np.random.Generator) -> Points:
        """The replicates in which every count is drawn anew."""
        draw, seeds = _poisson(self.table), rng.integers(2**63, size=n_replicates)
        return self._replicates(lambda some: np.stack([draw(seed) for seed in seeds[slice(*some)]]), n_replicates, kind)

    def held_out(self) -> Points:
        """The points when each unit is projected on the axes of all the others.

        Axes bend towards the noise of the units that they were fitted on. With thousands of features that sets even
        identical groups apart, and by the same amount in every unit, so that no resampling would show it.
        """
        n_axes, whole = self.points.columns.shape[1], self.table.astype(np.float32)

        def project(some: tuple[int, int]) -> Points:
            own = self.parts[slice(*some)]
            others = np.maximum(whole - own, 0)
            refits, inertia = decompose(others, n_axes)
            turn = turns("total3", refits.columns, self.points.columns, self.masses)
            spread = np.sqrt(inertia[:, None, :n_axes])
            standard = Points(*(np.nan_to_num(ratio(side, spread * (spread > 1e-5))) @ turn for side in refits))
            return Points(*(side.sum(axis=0) for side in _projected(own, standard)))

        sums = (np.sum(side, axis=0) for side in zip(*each(project, self._batches(len(self.parts))), strict=True))
        return Points(*(ratio(top, size.sum(axis=0)[:, None]) for top, size in zip(sums, self.sizes, strict=True)))

    def _batches(self, n: int) -> list[tuple[int, int]]:
        return spans(n, max(_ENTRIES_AT_ONCE // self.table.size, 1))

    def _replicates(self, tables_of: Callable[[tuple[int, int]], np.ndarray], n: int, kind: Bootstrap) -> Points:
        n_axes = axes_to_refit(kind, self.points.columns.shape[1], len(self.inertia))

        def analyse(some: tuple[int, int]) -> Points:
            tables = tables_of(some)
            if kind != "partial":
                return aligned(kind, decompose(tables, n_axes)[0], self.points, self.masses)
            rows, columns = _projected(tables, self._standard)
            return Points(ratio(rows, tables.sum(axis=2)[:, :, None]), ratio(columns, tables.sum(axis=1)[:, :, None]))

        return Points(*map(np.concatenate, zip(*each(analyse, self._batches(n)), strict=True)))


def _projected(tables: np.ndarray, standard: Points) -> Points:
    """The transition formulas, before the division by each row's and column's total."""
    return Points(tables @ standard.columns.astype(np.float32), tables.mT @ standard.rows.astype(np.float32))


def _poisson(table: np.ndarray) -> Callable[[int], np.ndarray]:
    """A function from a seed to a Poisson draw of the table, which for profiles is as good as a multinomial one.

    It looks draws up among the quantiles of each distinct count, which is ten times faster than drawing them. Those of
    large counts come from the Cornish-Fisher expansion.
    """
    means, which = np.unique(table, return_inverse=True)
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    z = special.ndtri(levels).astype(np.float32)
    quantiles = np.sqrt(means, dtype=np.float32)[:, None] * z + (z**2 - 1) / 6 + means[:, None].astype(np.float32)
    for row, mean in enumerate(means[means <= _TABULATED_COUNTS]):
        quantiles[row] = np.searchsorted(special.pdtr(np.arange(2 * _TABULATED_COUNTS), mean), levels)
    starts = which.reshape(table.shape) * _QUANTILES

    def draw(seed: int) -> np.ndarray:
        bits = np.random.default_rng(seed).bit_generator.random_raw(-(-table.size // 4)).view(np.uint16)
        return quantiles.take(starts + (bits[: table.size] % _QUANTILES).reshape(table.shape))

    return draw
