"""Layouts that share one coordinate frame: each starts from the one above it, and is tied to that one's points."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..graph.neighbors import assign
from ..mds import mds
from ..seeds import sample_rows
from .landmarks import TOP_SIZE, Level
from .layout import optimise

MAP_SPREAD = 10.0
"""The top level's spread, which sets the frame's unit."""
_ATTRACTION, _EPOCHS, _ANCHOR_STIFFNESS = 1.6, 56, 0.06


def spread(points: np.ndarray) -> float:
    """The root mean square distance from the centre."""
    return float(np.sqrt(points.var(axis=0).sum())) + 1e-12


def _natural_spread(n_points: int) -> float:
    """About the spread, in kernel widths, at which that many points' forces balance."""
    return 16 * (n_points / 1_000) ** 0.2


def lay_out(levels: Sequence[Level], points: np.ndarray, n_dims: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every level's layout, from level 0 up. `points` gives the top level its global arrangement."""
    layouts = [_overview(levels[-1].graph, points[levels[-1].cells], n_dims, rng)]
    for above, level in zip(levels[:0:-1], levels[-2::-1], strict=True):
        anchors = np.isin(level.cells, above.cells)
        layouts.insert(0, unfold(level.graph, layouts[0][above.parents], anchors, MAP_SPREAD, rng))
    return layouts


def _overview(graph: sparse.csr_array, points: np.ndarray, n_dims: int, rng: np.random.Generator) -> np.ndarray:
    """Start from scaling. Gather each cluster under strong attraction, so that none is torn, and then let it open."""
    n, size = len(points), _natural_spread(len(points))
    few = points[sample_rows(n, TOP_SIZE, rng)]
    layout = mds(few, n_dims, rng, by_rank=True, rounds=30)[assign(points, few)]
    for target, epochs, attraction, stiffness in ((size / 4, 60, 4.0, 0.3), (size, 200, 1.2, 0.04)):
        start = layout * (target / spread(layout)) + _jitter(layout, rng) / 5
        layout = optimise(start, graph, np.ones(n), epochs=epochs, attraction=attraction, home=np.full(n, stiffness))
    return (layout - layout.mean(axis=0)) * np.float32(MAP_SPREAD / spread(layout))


def unfold(
    graph: sparse.csr_array,
    start: np.ndarray,
    anchors: np.ndarray,
    frame_spread: float,
    rng: np.random.Generator,
    *,
    pinned: np.ndarray | None = None,
) -> np.ndarray:
    """Lay out points that start at their landmarks. Springs hold the `anchors`, and the `pinned` do not move at all.

    `frame_spread` is the spread that the layout is meant to have, in the frame's units.
    """
    zoom = np.float32(_natural_spread(len(start)) / frame_spread)
    mobility = np.ones(len(start)) if pinned is None else 1.0 - pinned
    jittered = start * zoom + _jitter(start, rng) * ~anchors[:, None]
    home = anchors * _ANCHOR_STIFFNESS * max(1, (TOP_SIZE / max(anchors.sum(), 1)) ** 0.5)
    return optimise(jittered, graph, mobility, epochs=_EPOCHS, attraction=_ATTRACTION, home=home) / zoom


def _jitter(layout: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 0.05 * rng.standard_normal(layout.shape, dtype=np.float32)
