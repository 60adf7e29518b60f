"""Principal components of standardised features, and their replicates, from each unit's sums and products."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..counts.blocks import Block, renumbering
from ..counts.values import Values
from ..linalg import fix_signs, indicator, members_of
from ..parallel import each, spans
from .alignment import Bootstrap, Points, aligned, axes_to_refit, ratio

_ROWS_AT_ONCE = 8_192
_REPLICATES_AT_ONCE = 16


class Sums(NamedTuple):
    """For each unit: the cells of each group, the sums of each group's features, and the products of the features."""

    cells: np.ndarray
    features: np.ndarray
    products: np.ndarray


class Standardised(NamedTuple):
    """Some features of a matrix, with the mean and the standard deviation of their logged values."""

    values: Values
    features: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def dense(self, block: Block, factors: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Some rows of a block, a few thousand at a time."""
        table = renumbering(self.features, self.values.matrix.shape[1])
        for span in spans(len(rows), _ROWS_AT_ONCE):
            some = rows[slice(*span)]
            part = block.select(some, table)
            part = part._replace(data=self.values.normaliser.logged(part, factors[some]))
            yield (part.to_csr(len(self.features)).toarray() - self.mean) / self.spread

    def sums(self, units: np.ndarray, n_units: int, groups: np.ndarray, n_groups: int) -> Sums:
        """One pass. Cells whose unit is negative are left out."""
        p = len(self.features)

        def of_block(
            block: Block, factors: np.ndarray, units: np.ndarray, groups: np.ndarray
        ) -> tuple[np.ndarray, ...]:
            sums, products = np.zeros((n_units, n_groups, p)), np.zeros((n_units, p, p))
            for unit, rows in enumerate(members_of(units, n_units)):
                for dense in self.dense(block, factors, rows) if len(rows) else ():
                    sums[unit] += indicator(groups[rows[: len(dense)]], n_groups) @ dense
                    products[unit] += dense.T @ dense
                    rows = rows[len(dense) :]
            return sums, products

        cells = np.bincount((units * n_groups + groups)[units >= 0], minlength=n_units * n_groups)
        found = self.values.matrix.sum(of_block, self.values.factors, units, groups, result_size=n_units * p * p)
        return Sums(cells.reshape(n_units, n_groups).astype(np.float64), *found)

    def scores(self, axes: np.ndarray) -> np.ndarray:
        """Every cell on some axes."""

        def of_block(block: Block, factors: np.ndarray) -> np.ndarray:
            return np.vstack([dense @ axes for dense in self.dense(block, factors, np.arange(block.n_rows))])

        return np.vstack(list(self.values.matrix.map(of_block, self.values.factors))).astype(np.float32)


class Components:
    """Features lie at their correlations with the components, and groups at their cells' mean scores."""

    def __init__(self, sums: Sums, n_axes: int) -> None:
        self.sums = sums
        means, _, covariance = self._moments(np.ones((1, len(sums.cells))))
        inertia, vectors = np.linalg.eigh(covariance[0])
        self.inertia = inertia[inertia > 1e-6][::-1]
        self.axes = fix_signs(vectors[:, ::-1][:, : min(n_axes, len(self.inertia))])
        self.points = Points(means[0] @ self.axes, self.axes * np.sqrt(self.inertia[: self.axes.shape[1]]))
        self.masses = np.full(len(self.axes), 1 / len(self.axes))
        self.sizes = Points(sums.cells, np.repeat(sums.cells.sum(axis=1)[:, None], len(self.axes), axis=1))

    def reweighted(self, weights: np.ndarray, kind: Bootstrap) -> Points:
        """The replicates that count each unit as often as a row of `weights` says."""
        p, n_axes = len(self.axes), axes_to_refit(kind, self.axes.shape[1], len(self.inertia))

        def analyse(some: tuple[int, int]) -> Points:
            means, centre, covariance = self._moments(weights[slice(*some)])
            variance = np.einsum("bii->bi", covariance)
            spread = np.sqrt(np.where(variance > 1e-9, variance, np.nan))[:, :, None]
            if kind == "partial":
                with_scores = covariance @ self.axes
                of_scores = np.sqrt(np.maximum((with_scores * self.axes).sum(axis=1, keepdims=True), 0))
                return Points(means @ self.axes, ratio(with_scores / spread, of_scores))
            scale = np.nan_to_num(1 / spread)
            correlations = (covariance * scale * scale.mT).astype(np.float32)
            pairs = [linalg.eigh(one, subset_by_index=(p - n_axes, p - 1), check_finite=False) for one in correlations]
            inertia, axes = (np.stack(part)[..., ::-1] for part in zip(*pairs, strict=True))
            columns = np.where(np.isnan(spread), np.nan, axes * np.sqrt(np.maximum(inertia, 0))[:, None])
            return aligned(kind, Points((means - centre[:, None]) @ (axes * scale), columns), self.points, self.masses)

        sides = zip(*each(analyse, spans(len(weights), _REPLICATES_AT_ONCE)), strict=True)
        return Points(*(np.concatenate(side, dtype=np.float32) for side in sides))

    def _moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each replicate: the groups' means, the overall mean and the covariance."""
        cells, features, products = (np.tensordot(weights, part, 1) for part in self.sums)
        n = cells.sum(axis=1)[:, None]
        centre = features.sum(axis=1) / n
        return ratio(features, cells[:, :, None]), centre, products / n[:, None] - centre[:, :, None] * centre[:, None]
