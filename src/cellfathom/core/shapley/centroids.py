"""The game behind a Shapley explanation: groups' centroids in all features of all modalities, and who plays.

A feature that has joined counts with the cell's own squared difference from each centroid. One that has not counts
with the mean of that over all cells, so the background is the whole population and adds no noise of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..counts.summary import moments
from ..counts.values import Values
from ..linalg import largest, row_norms, sparse_dot
from ..markers.contrast import FEWEST_IN_GROUP
from ..parallel import each, spans
from .shapley import Attribution, attribute

_CELLS_AT_ONCE = 64
_RESERVED = 0.25  # this share of a group's features is dealt out equally, so that every modality names some


@dataclass(frozen=True)
class Space:
    """One modality's centroids, and the cells to explain in it.

    `centres` has a row for each group, and last the mean of all cells, which also stands in for a group that the
    modality hardly measured. `pull_back` is 1 / (n - 1): a centroid retreats from a cell that leaves by that share
    of their distance. `scale` multiplies squared distances, so that the total variance is the modality's weight.
    `promise` is groups by features of how much each is expected to tell.
    """

    centres: np.ndarray
    variance: np.ndarray
    pull_back: np.ndarray
    promise: np.ndarray
    scale: float
    cells: sparse.csr_array
    measured: np.ndarray

    @classmethod
    def of(cls, values: Values, codes: np.ndarray, n_groups: int, weight: float, rows: np.ndarray) -> Space:
        """Summarise the cells whose code is not negative, and read `rows`, where -1 is a cell that is not measured."""
        summary = moments(values, codes, n_groups)
        total, enough = summary.total(), summary.n >= FEWEST_IN_GROUP
        mean, variance = total.mean(), total.variance() * (1 - 1 / np.maximum(total.n, 1))
        centres = np.where(enough, summary.mean(), mean)
        scale = weight / variance.sum() if variance.sum() > 1e-12 * (mean @ mean) else 0.0
        # To first order, a feature's mean value in a group. The last term is what the centroid's own noise adds.
        promise = (centres - centres.mean(axis=0)) * (centres - mean) - enough * summary.variance() / (summary.n + 1e-9)

        present, position = np.unique(rows[rows >= 0], return_inverse=True)
        block = values.take(present)
        places = np.full(len(rows), len(present))
        places[rows >= 0] = position
        cells = block._replace(indptr=np.append(block.indptr, block.indptr[-1])).select(places).to_csr(len(mean))
        pull_back = np.ravel(enough / np.maximum(summary.n - 1, 1))
        return cls(np.vstack([centres, mean]), variance, pull_back, scale * promise, scale, cells, rows >= 0)

    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances over all features: centres by cells, and from each centre to the mean."""
        mean = self.centres[-1]  # products with offsets from it keep their digits in float32
        offsets = np.ascontiguousarray((self.centres - mean).T, dtype=np.float32)

        def some_cells(span: tuple[int, int]) -> np.ndarray:
            cells = self.cells[slice(*span)]
            exact = cells.astype(np.float64)
            return exact.power(2).sum(axis=1) - 2 * (sparse_dot(cells, offsets).T + exact @ mean)

        parts = each(some_cells, spans(self.cells.shape[0], 4 * _CELLS_AT_ONCE))
        return np.hstack(list(parts)) + row_norms(self.centres)[:, None], row_norms(self.centres - mean)

    def terms(
        self, to_cell: np.ndarray, to_mean: np.ndarray, spread: np.ndarray, own: int, cells: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each player adds to the squared distances before it joins, and its steps: players by groups by cells.

        `to_cell` and `to_mean` are a player's squared distances from the centres, and `spread` its variance. Each cell
        is taken out of its own centroid. Otherwise its noise, summed over thousands of features, would pass for a pull.
        """
        measured = self.measured[cells]
        share, own_to_cell, own_to_mean = self.pull_back[own] * measured, to_cell[:, own], to_mean[:, own, None]
        before = np.repeat((to_mean[:, :-1] + spread[:, None])[:, :, None], len(measured), axis=2)
        before[:, own] += share * (own_to_mean + own_to_cell - to_cell[:, -1]) + share**2 * own_to_cell
        steps = to_cell[:, :-1] - before
        steps[:, own] += share * (2 + share) * own_to_cell
        before *= self.scale
        steps *= self.scale * measured
        return before, steps


class Explained(NamedTuple):
    """One group. The columns of `values` are the named features, then one remainder for each modality."""

    mods: np.ndarray
    columns: np.ndarray
    data: np.ndarray
    values: np.ndarray
    base: np.ndarray
    closeness: np.ndarray
    is_nearest: np.ndarray


def telling(spaces: Sequence[Space], group: int, n_features: int) -> list[np.ndarray]:
    """Each modality's columns among the group's most promising features."""
    best = [largest(space.promise[group], n_features) for space in spaces]
    mods = np.repeat(np.arange(len(spaces)), [len(top) for top in best])
    promises = np.concatenate([space.promise[group, top] for space, top in zip(spaces, best, strict=True)])
    reserved = np.concatenate([np.arange(len(top)) for top in best]) < int(_RESERVED * n_features / len(spaces))
    counts = np.bincount(mods[np.lexsort((-promises, ~reserved | (promises <= 0)))[:n_features]], minlength=len(spaces))
    return [top[:count] for top, count in zip(best, counts, strict=True)]


def explain(spaces: Sequence[Space], codes: np.ndarray, n_features: int, n_orders: int, seed: int) -> list[Explained]:
    """Explain the cells of the spaces, whose groups are the rising `codes`, group by group."""
    wholes = [space.whole() for space in spaces]

    def one_group(group: int) -> Explained:
        first, stop = np.searchsorted(codes, [group, group + 1])
        chosen = telling(spaces, group, n_features)
        shown = [space.cells[first:stop][:, columns].toarray() for space, columns in zip(spaces, chosen, strict=True)]

        def some_cells(span: tuple[int, int]) -> Attribution:
            cells, start, named, rest = slice(first + span[0], first + span[1]), np.zeros(1), [], []
            for space, (to_cell, to_mean), columns, data in zip(spaces, wholes, chosen, shown, strict=True):
                centres = space.centres[:, columns].T
                differences = np.ascontiguousarray(data[slice(*span)].T)[:, None] - centres[:, :, None]
                apart = (centres - centres[:, -1:]) ** 2
                named.append(space.terms(differences**2, apart, space.variance[columns], group, cells)[1])
                spread = space.variance.sum(keepdims=True)
                before, steps = space.terms(to_cell[None, :, cells], to_mean[None], spread, group, cells)
                start = start + before[0]
                rest.append((steps - named[-1].sum(axis=0)) * (len(columns) < len(space.variance)))
            return attribute(start, np.concatenate(named + rest), group, n_orders, seed)

        parts = zip(*map(some_cells, spans(stop - first, _CELLS_AT_ONCE)), strict=True)
        mods = np.repeat(np.arange(len(spaces)), [len(columns) for columns in chosen])
        measured = np.column_stack([space.measured[first:stop] for space in spaces])[:, mods]
        data = np.where(measured, np.hstack(shown), np.nan)
        return Explained(mods, np.concatenate(chosen), data, *map(np.concatenate, parts))

    return list(each(one_group, np.unique(codes).tolist()))
