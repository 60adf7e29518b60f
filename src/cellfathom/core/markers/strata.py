"""Contrasts between cells that allow for batches, by Mantel and Haenszel's weights.

A group is compared with the reference's cells of its own batches. Both sides are weighted to the same mix of batches,
in which each batch counts by the information that it holds about their difference. The usual tests then apply, with
Kish's effective number of cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..counts.summary import Moments, group_sums, logged_sums
from ..counts.values import Values
from .count_test import DetectionModel, Reads
from .design import LEAST_INFORMATION, Covariate
from .units import Units

_FEWEST_COMPARED = 3
"""The effective number of cells that each side must keep."""


class Stratification(NamedTuple):
    """Each batch's stratum, the columns that make the strata, and those that coincide with the comparison."""

    strata: np.ndarray
    adjusted: tuple[str, ...] = ()
    confounded: tuple[str, ...] = ()

    def describe(self) -> str:
        """In words."""
        return f"cells within {' and '.join(self.adjusted)}" if self.adjusted else "cells"

    def weights(self, ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each side's cells in each batch, given each side's cells or exposure there."""
        is_in_stratum = self.strata == np.arange(self.strata.max() + 1)[:, None]
        first = (is_in_stratum @ ours)[self.strata]
        second = (is_in_stratum @ theirs)[self.strata]
        both = np.maximum(first + second, 1e-300)
        return second / both, first / both


class Batches(Units):
    """The cells of each group in each batch. A batch is a combination of the labels in some columns."""

    def __init__(self, groups: np.ndarray, columns: Sequence[Covariate]) -> None:
        self._names = [column.name for column in columns]
        self.of_cells = joint_codes([column.values for column in columns])
        first_cells = np.unique(self.of_cells, return_index=True)[1]
        self._labels = [column.values[first_cells] for column in columns]
        super().__init__(groups, self.of_cells)

    def stratify(self, ours: np.ndarray, theirs: np.ndarray) -> Stratification:
        """For two masks over the groups: strata by every column that leaves the sides enough batches in common."""
        sizes = self.by_sample(self.sizes, ours), self.by_sample(self.sizes, theirs)
        is_used = sizes[0] + sizes[1] > 0
        chosen = Stratification(np.zeros(self.n_samples, dtype=np.int64))
        pooled_information = chosen.weights(*sizes)[0] @ sizes[0]
        for name, labels in zip(self._names, self._labels, strict=True):
            if np.ptp(labels[is_used]) == 0:
                continue
            finer = chosen._replace(strata=joint_codes([chosen.strata, labels]), adjusted=(*chosen.adjusted, name))
            weights = finer.weights(*sizes)
            n_compared = min(_effective(*side) for side in zip(weights, sizes, strict=True))
            if weights[0] @ sizes[0] < LEAST_INFORMATION * pooled_information or n_compared < _FEWEST_COMPARED - 1e-6:
                chosen = chosen._replace(confounded=(*chosen.confounded, name))
            else:
                chosen = finer
        return chosen


def joint_codes(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A number from 0 for each combination of some columns' codes."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        codes = np.unique(codes * (int(column.max()) + 2) + column, return_inverse=True)[1]
    return codes


def _effective(weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Kish's effective size, over the batches in the first axis."""
    return (weights * sizes).sum(axis=0) ** 2 / np.maximum((weights**2 * sizes).sum(axis=0), 1e-300)


class _Weighted(NamedTuple):
    """One side of a contrast: its groups, and its weight and its cells or exposure in each batch, as columns."""

    groups: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray

    @property
    def size(self) -> np.ndarray:
        return _effective(self.weights, self.sizes)

    def total(self, batches: Batches, per_unit: np.ndarray) -> np.ndarray:
        """Each feature's weighted sum, on the scale of the effective size."""
        weighted = (self.weights * batches.by_sample(per_unit, self.groups)).sum(axis=0)
        return weighted * self.size / np.maximum((self.weights * self.sizes).sum(axis=0), 1e-300)


def _weighted_sides(
    batches: Batches, sides: tuple[np.ndarray, np.ndarray], sizes: np.ndarray, has: np.ndarray | None
) -> list[_Weighted]:
    """`sizes` is each unit's cells or exposure. With `has`, a batch has no say on the antibodies that it lacks."""
    in_batches = [batches.by_sample(sizes, side)[:, None] * (1 if has is None else has) for side in sides]
    weights = batches.stratify(*sides).weights(*in_batches)
    return [_Weighted(*parts) for parts in zip(sides, weights, in_batches, strict=True)]


class StratifiedCounts:
    """Every unit's counts, from one pass."""

    def __init__(self, values: Values, batches: Batches, has: np.ndarray | None) -> None:
        self._batches = batches
        self._has = has
        self._counts = group_sums(values.matrix, batches.codes, len(batches))
        self._exposures = batches.totals(values.exposures)

    def reads(self, sides: tuple[np.ndarray, np.ndarray], pooled: Sequence[Reads]) -> list[Reads]:
        """Both sides' weighted reads. They keep the dispersions of the `pooled` ones, which include the batches'."""
        weighted = _weighted_sides(self._batches, sides, self._exposures, self._has)
        return [
            Reads(np.maximum(side.total(self._batches, self._counts), 0), side.size + 1e-100, reads.dispersion)
            for side, reads in zip(weighted, pooled, strict=True)
        ]


class StratifiedDetection:
    """Every unit's numbers of non-zeros, from one pass."""

    def __init__(self, values: Values, batches: Batches, model: DetectionModel) -> None:
        self._batches = batches
        self._model = model
        self._detected = group_sums(values.matrix, batches.codes, len(batches), detection=True)
        self._cells_by_depth = batches.cells[np.argsort(model.exposures[batches.cells], kind="stable")]

    def reads(self, sides: tuple[np.ndarray, np.ndarray]) -> list[Reads]:
        """Both sides' reads. Cells at even quantiles of a side's weighted depths stand for it."""
        batches = self._batches
        units = batches.codes[self._cells_by_depth]
        reads = []
        for side in _weighted_sides(batches, sides, batches.sizes, None):
            cumulative = np.cumsum((side.weights[batches.sample, 0] * side.groups[batches.group])[units])
            n_cells = round(side.size.item())
            quantiles = (np.arange(n_cells) + 0.5) / n_cells
            cells = self._cells_by_depth[np.searchsorted(cumulative, quantiles * cumulative[-1])]
            reads.append(self._model.reads(cells, side.total(batches, self._detected) * n_cells / side.size))
        return reads


class StratifiedLogs:
    """Every unit's sums of logged values."""

    def __init__(self, values: Values, batches: Batches, has: np.ndarray | None) -> None:
        self._batches = batches
        self._has = has
        self._detected = group_sums(values.matrix, batches.codes, len(batches), detection=True)
        self._logged = logged_sums(values, batches.codes, len(batches), 1)
        self._squared = logged_sums(values, batches.codes, len(batches), 2)

    def moments(self, sides: tuple[np.ndarray, np.ndarray], pooled: Sequence[Moments]) -> list[Moments]:
        """Both sides' sums, with those that Welch's test reads weighted."""
        weighted = _weighted_sides(self._batches, sides, self._batches.sizes, self._has)
        is_compared = np.minimum(weighted[0].size, weighted[1].size) >= 2
        return [
            replace(
                sums,
                n=np.maximum(side.size, 2),
                detected=side.total(self._batches, self._detected) * is_compared,
                logged=side.total(self._batches, self._logged) * is_compared,
                squared=side.total(self._batches, self._squared) * is_compared,
            )
            for side, sums in zip(weighted, pooled, strict=True)
        ]
