"""Lebart's contiguity analysis: the directions and features that vary least between neighbours, for their variance."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ..counts.blocks import Block
from ..counts.summary import moments
from ..counts.values import Values
from ..graph.walk import Walk
from ..linalg import TINY, csr_arrays, fix_signs, indicator, row_norms, transposed_dot
from ..parallel import each, kernel, spans

_ENTRIES_AT_ONCE, _MOST_PASSES = 20_000_000, 8


@kernel
def _squared_gaps(
    steps: tuple[np.ndarray, np.ndarray, np.ndarray],
    values: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_features: int,
    span: tuple[int, int],
) -> np.ndarray:
    """For each feature, the sum over some rows of (the mean of the row's neighbours - its own value)^2."""
    (first_step, neighbours, shares), (indptr, indices, data) = steps, values
    gaps, total = np.zeros(n_features, dtype=np.float32), np.zeros(n_features)
    for row in range(*span):
        for step in range(first_step[row] - 1, first_step[row + 1]):  # one step more, for the row itself
            other, share = (row, np.float32(-1)) if step < first_step[row] else (neighbours[step], shares[step])
            features, amounts = indices[indptr[other] : indptr[other + 1]], data[indptr[other] : indptr[other + 1]]
            for entry in range(len(features)):
                gaps[np.uint32(features[entry])] += share * amounts[entry]
        for feature in range(n_features):
            total[feature] += gaps[feature] * gaps[feature]
            gaps[feature] = 0
    return total


@dataclass(frozen=True)
class GraphNeighbourhoods:
    """The neighbourhoods of a weighted graph, for the `rows` that have any."""

    rows: np.ndarray
    graph: sparse.csr_array

    @classmethod
    def of(cls, graph: sparse.csr_array) -> GraphNeighbourhoods:
        """From a symmetric graph on all cells."""
        return cls(np.arange(graph.shape[0]), graph).among(np.arange(graph.shape[0]))

    def among(self, rows: np.ndarray) -> GraphNeighbourhoods:
        """The same for some of the cells, numbered by their positions in `rows`."""
        kept, own = _positions(rows, self.rows)
        graph = self.graph[own][:, own]
        linked = graph.sum(axis=1) != 0
        return GraphNeighbourhoods(kept[linked], graph if linked.all() else graph[linked][:, linked])

    def local_means(self, points: np.ndarray) -> np.ndarray:
        """The mean of each row's neighbours."""
        local = Walk.on(self.graph).local
        return local.back(local.graph @ local.there(points))

    def squared_gaps(self, values: Values, squares: np.ndarray) -> np.ndarray:
        """For each feature, the sum of its squared differences from its local means.

        Neighbours lie in any block of rows, so features are read a share at a time, in a bounded number of passes.
        """
        local, gaps = Walk.on(self.graph).local, np.empty_like(squares)
        passes = int(min(values.found.n_detected.sum() // _ENTRIES_AT_ONCE + 1, _MOST_PASSES, len(squares)))
        rows, cuts = local.there(np.arange(len(self.rows))), spans(len(self.rows), 4_096)
        for first in range(passes):
            columns = np.arange(first, len(squares), passes)
            block = csr_arrays(values.take(columns=columns).select(rows))
            gaps[columns] = sum(each(partial(_squared_gaps, csr_arrays(local.graph), block, len(columns)), cuts))
        return gaps


@dataclass(frozen=True)
class GroupNeighbourhoods:
    """Each of `rows` has its own group and the groups that touch it as neighbours. No graph on cells is formed."""

    rows: np.ndarray
    codes: np.ndarray
    touching: sparse.csr_array

    @classmethod
    def of(cls, codes: np.ndarray, touching: sparse.csr_array | None = None) -> GroupNeighbourhoods:
        """From each cell's group, or -1. Without `touching` the groups are a plain partition."""
        rows = np.flatnonzero(codes >= 0)
        alone = sparse.eye_array(int(codes.max()) + 1, format="csr")
        return cls(rows, codes[rows], alone if touching is None else touching)

    def among(self, rows: np.ndarray) -> GroupNeighbourhoods:
        """The same for some of the cells, numbered by their positions in `rows`."""
        kept, own = _positions(rows, self.rows)
        return GroupNeighbourhoods(kept, self.codes[own], self.touching)

    def local_means(self, points: np.ndarray) -> np.ndarray:
        """The mean of each row's neighbours, itself included."""
        members, pooling = self._operators()
        return (pooling @ (members @ points))[self.codes]

    def squared_gaps(self, values: Values, squares: np.ndarray) -> np.ndarray:
        """For each feature, the sum of its squared differences from its local means, given the sum of its squares."""
        members, pooling = self._operators()

        def group_sums(block: Block, codes: np.ndarray) -> sparse.csr_array:
            return indicator(codes, pooling.shape[0]) @ block.to_csr(len(squares)).astype(np.float64)

        sums = values.sum(group_sums, self.codes, result_size=pooling.shape[0] * len(squares))
        means = pooling @ sums
        return squares - 2 * (sums * means).sum(axis=0) + np.diff(members.indptr) @ (means * means)

    def _operators(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Cells to their groups' sums, and those to the groups' local means."""
        members = indicator(self.codes, self.touching.shape[0])
        return members, sparse.diags_array(1 / np.maximum(self.touching @ np.diff(members.indptr), 1)) @ self.touching


Neighbourhoods: TypeAlias = GraphNeighbourhoods | GroupNeighbourhoods


def _positions(wanted: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the cells that are both wanted and held are in each list, in the order of `wanted`. `held` rises."""
    kept = np.flatnonzero(np.isin(wanted, held))
    return kept, np.searchsorted(held, wanted[kept])


class View(NamedTuple):
    """Axes as columns, scaled so that scores have variance 1, and each one's ratio of local to total variance."""

    centre: np.ndarray
    axes: np.ndarray
    ratios: np.ndarray

    def scores(self, points: np.ndarray, k: int) -> np.ndarray:
        """The points on the first k axes."""
        return ((points - self.centre) @ self.axes[:, :k]).astype(np.float32)


def analyse(points: np.ndarray, neighbourhoods: Neighbourhoods) -> View:
    """Solve V* u = c V u, smallest c first. Directions in which the points do not vary are left out."""
    own = points[neighbourhoods.rows]
    centre, varies = own.mean(axis=0, dtype=np.float64), np.ptp(own, axis=0) > 0
    centred = own - centre
    # Columns are standardised first, so that their units do not decide which directions count as empty.
    scales = varies / np.sqrt(row_norms(centred.T) / len(own) + TINY)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(own) * np.outer(scales, scales))
    real = variances > 1e-8 * variances[-1]
    whitening = scales[:, None] * directions[:, real] / np.sqrt(variances[real])
    centred -= neighbourhoods.local_means(centred)
    ratios, turns = np.linalg.eigh(whitening.T @ (centred.T @ centred / len(own)) @ whitening)
    return View(centre, fix_signs(whitening @ turns), ratios.clip(0))


def describe_features(
    values: Values, neighbourhoods: Neighbourhoods, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's contiguity ratio, and its correlation with each column of scores. NaN if it is constant."""
    n_features, measured = values.matrix.shape[1], np.flatnonzero(values.found.n_detected)
    neighbourhoods = neighbourhoods.among(measured)
    rows = measured[neighbourhoods.rows]
    if len(rows) < 2:
        return np.full(n_features, np.nan), np.full((n_features, scores.shape[1]), np.nan)
    scores = scores[rows] - scores[rows].mean(axis=0, dtype=np.float64)
    scores /= np.sqrt(row_norms(scores.T) + TINY)
    values = values.subset(rows)
    summary = moments(values, np.zeros(len(rows), dtype=int), 1).of(0)
    spread = summary.variance() * (len(rows) - 1)
    spread[spread <= 1e-10 * summary.squared] = np.nan
    loadings = values.sum(lambda block, scores: transposed_dot(block, scores, n_features), scores)
    gaps = neighbourhoods.squared_gaps(values, summary.squared)
    return np.maximum(gaps, 0) / spread, (loadings / np.sqrt(spread)[:, None]).clip(-1, 1)
