"""Axes that only show inside one region of the data.

Two rare sibling types differ along a direction that is lost in the noise of all the other cells, yet stands out among
their own few hundred. So each region is searched again, and what the global axes missed is added. Regions are far
apart on the global axes, so they can all share the same few extra columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..counts.blocks import Block
from ..graph.communities import leiden
from ..graph.neighbors import assign, nearest
from ..graph.walk import connectivities
from ..linalg import group_means, members_of, row_norms, unit_rows
from ..parallel import each
from ..seeds import sample_rows
from .axes import WIDE_PANEL, Axes, Projection, fit_axes

_SMALLEST_REGION = 40
_CELLS_TO_FIND_REGIONS = 6_000
_TRIED, _MOST_KEPT = 8, 3
_SHARE_OF_SPREAD = 0.4


@dataclass(frozen=True)
class LocalAxes:
    """The regions' centres on the unit-length global axes, and the local axes with the region of each, rising."""

    centres: np.ndarray
    regions: np.ndarray
    projection: Projection

    def columns(self, positions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Of each cell's scores on all local axes, those of its own region, side by side."""
        slots = np.arange(len(self.regions)) - np.searchsorted(self.regions, self.regions)
        out = np.zeros((len(positions), slots.max(initial=-1) + 1), dtype=np.float32)
        if out.size:
            home = assign(positions, self.centres)
            for axis, (region, slot) in enumerate(zip(self.regions, slots, strict=True)):
                out[home == region, slot] = scores[home == region, axis]
        return out


def fit_local_axes(
    blocks: Sequence[Block],
    main: Projection,
    hush: np.ndarray,
    scores: np.ndarray,
    known: np.ndarray,
    rng: np.random.Generator,
) -> tuple[LocalAxes, np.ndarray]:
    """Find local axes in a sample of cells, and the sample's scores on them.

    Regions are cut on `scores`. An axis is new if the scores before batch correction, `known`, do not explain it.
    """
    n_features, nothing = len(main.loadings), main.keep(np.arange(0))
    if not main.relative or n_features < WIDE_PANEL or len(scores) < 4 * _SMALLEST_REGION:
        return LocalAxes(scores[:0], np.arange(0), nothing), scores[:, :0]
    positions = unit_rows(scores)
    few = positions[sample_rows(len(positions), _CELLS_TO_FIND_REGIONS, rng)]
    labels = leiden(connectivities(nearest(few, 15).to_csr()), 1.0, rng)
    centres = group_means(few, labels, labels.max() + 1)
    members = members_of(assign(positions, centres), len(centres))
    starts = np.cumsum([0, *(block.n_rows for block in blocks)])
    generators = rng.spawn(len(centres))

    def search(region: int) -> tuple[Projection, np.ndarray]:
        cells = members[region]
        if len(cells) < _SMALLEST_REGION:
            return nothing, scores[:, :0]
        parts = np.split(cells, np.searchsorted(cells, starts[1:-1]))
        rows = Block.stack(
            block.select(part - start) for block, part, start in zip(blocks, parts, starts, strict=False)
        )
        axes = fit_axes([rows], n_features, _TRIED, generators[region], relative=True, loudest=1.0, passes=5, hush=hush)
        new = _new_axes(axes, known[cells])
        spread = np.sqrt(np.median(row_norms(scores[cells] - scores[cells].mean(axis=0))))
        scales = _SHARE_OF_SPREAD * spread / np.sqrt(max(len(new), 1)) / axes.spread()[new]
        own = np.zeros((len(scores), len(new)), dtype=np.float32)
        own[cells] = (axes.scores * (1 - axes.leverage))[:, new] * scales
        return axes.projection.keep(new, scales), own

    found, own = zip(*each(search, range(len(centres))), strict=True)
    regions = np.repeat(np.arange(len(centres)), [len(part.offsets) for part in found])
    joined = Projection(np.hstack([p.loadings for p in found]), np.concatenate([p.offsets for p in found]), True)
    return LocalAxes(centres, regions, joined), np.hstack(own)


def _new_axes(axes: Axes, known: np.ndarray) -> np.ndarray:
    """The axes clear of noise that are mostly unexplained by the known scores."""
    strong = np.flatnonzero(axes.variances > axes.edge)
    weights = axes.cell_weights[:, None].astype(np.float64)
    found, design = weights * axes.scores[:, strong], weights * np.column_stack([np.ones(len(known)), known])
    left = found - design @ np.linalg.lstsq(design, found)[0]
    freedom = len(known) / max(len(known) - design.shape[1], 1)
    return strong[freedom * row_norms(left.T) > 0.4 * row_norms(found.T)][:_MOST_KEPT]
