"""Axes that only show inside one region of the data.

Two rare sibling types differ along a direction that is lost in the noise of all the other cells, yet stands out among
their own few hundred. So the factor model is fitted again in each region. What the global axes missed becomes a further
linear axis, on which every cell is scored, so that no score jumps at a region's border.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import tuning
from ..counts.blocks import Block
from ..graph.communities import leiden
from ..graph.neighbors import assign, nearest
from ..graph.walk import connectivities
from ..linalg import group_means, members_of, unit_rows
from ..parallel import each
from ..seeds import sample_rows
from .axes import Axes, Projection, ScoredAxes, fit_axes


class _Candidate(NamedTuple):
    """One axis of one region, with its cells' leave-one-out scores."""

    cells: np.ndarray
    scores: np.ndarray
    projection: Projection
    variance: float
    edge: float


def regional_axes(
    blocks: Sequence[Block], whole: Axes, known: ScoredAxes, positions: np.ndarray, rng: np.random.Generator
) -> ScoredAxes:
    """The axes that regions of a sample of cells add to the `known` ones, each uncorrelated with those before it.

    `whole` is the global fit to the same `blocks`. Regions are cut on `positions`, which are corrected for batches.
    """
    n_known = known.scores.shape[1]
    candidates = sorted(_candidates(blocks, whole, positions, rng), key=lambda axis: axis.edge / axis.variance)
    if not candidates:
        return known.keep(np.arange(0))
    projection = Projection.join([axis.projection for axis in candidates])
    all_scores = np.vstack(list(each(projection, blocks)))
    weights = whole.cell_weights.astype(np.float64)
    top_excess = max(whole.variances[0] - whole.edge, max(axis.variance - axis.edge for axis in candidates))

    for number, axis in enumerate(candidates):
        scores = all_scores[:, number]
        scores[axis.cells] = axis.scores
        if not _is_new(axis.scores, known.scores[axis.cells], weights[axis.cells]):
            continue
        coefficients, residuals = _regress(scores, known.scores, weights)
        spread = tuning.LOCAL_AXIS_GAIN * ((axis.variance - axis.edge) / top_excess) ** tuning.AXIS_EXPONENT
        scale = spread / np.sqrt(np.average(residuals**2, weights=weights**2))
        loadings = axis.projection.loadings - known.projection.loadings @ coefficients[1:, None]
        offsets = axis.projection.offsets - known.projection.offsets @ coefficients[1:] + coefficients[0]
        new = Projection(loadings.astype(np.float32), offsets.astype(np.float32), relative=True)
        known = known.followed_by(ScoredAxes(new, residuals[:, None].astype(np.float32)).keep(np.arange(1), scale))
        if known.scores.shape[1] == n_known + tuning.SPARE_AXES:
            break
    return known.keep(np.arange(n_known, known.scores.shape[1]))


def _candidates(
    blocks: Sequence[Block], whole: Axes, positions: np.ndarray, rng: np.random.Generator
) -> list[_Candidate]:
    """Every axis that stands above the noise edge of its own Leiden region."""
    directions = unit_rows(positions)
    few = directions[sample_rows(len(directions), tuning.FITTED_CELLS[0], rng)]
    labels = leiden(connectivities(nearest(few, tuning.N_NEIGHBOURS).to_csr()), 1.0, rng)
    centres = group_means(few, labels, labels.max() + 1)
    members = members_of(assign(directions, centres), len(centres))
    regions = [cells for cells in members if len(cells) >= tuning.NEIGHBOURHOOD_SIZE]
    starts = np.cumsum([0, *(block.n_rows for block in blocks)])
    generators = rng.spawn(len(regions))

    def search(region: int) -> list[_Candidate]:
        cells = regions[region]
        parts = np.split(cells, np.searchsorted(cells, starts[1:-1]))
        rows = Block.stack(block.select(parts[i] - starts[i]) for i, block in enumerate(blocks))
        axes = fit_axes(
            [rows],
            len(whole.mean),
            tuning.SPARE_AXES,
            generators[region],
            relative=True,
            max_norm_ratio=1.0,
            downweights=whole.downweights,
        )
        scores = axes.leave_one_out()
        return [
            _Candidate(cells, scores[:, axis], axes.projection.keep(np.array([axis])), axes.variances[axis], axes.edge)
            for axis in np.flatnonzero(axes.variances > axes.edge)
        ]

    return [axis for axes in each(search, range(len(regions))) for axis in axes]


def _regress(scores: np.ndarray, known: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted least squares of one axis on the known ones: the coefficients, intercept first, and the residuals."""
    design = np.column_stack([np.ones(len(known)), known])
    weighted = design * weights[:, None]
    coefficients = np.linalg.lstsq(weighted.T @ weighted, weighted.T @ (scores * weights))[0]
    return coefficients, scores - design @ coefficients


def _is_new(scores: np.ndarray, known: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the known axes leave much of an axis unexplained, by the adjusted R squared."""
    residuals = _regress(scores, known, weights)[1]
    freedom = max(len(known) - known.shape[1] - 1, 1) / len(known)
    return bool(np.sum((weights * residuals) ** 2) > tuning.NEW_SHARE * freedom * np.sum((weights * scores) ** 2))
