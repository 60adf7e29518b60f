"""The multilevel layout: each level starts from the one above it, and all are drawn in the frame of level 0."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..graph.neighbors import assign
from ..graph.walk import Walk
from ..mds import mds
from ..seeds import sample_rows
from .landmarks import TOP_SIZE, Level
from .layout import optimise

MAP_SPREAD = 10.0
"""The spread of a whole map, which sets the frame's unit."""
_SPREAD_OF_ONE = {1: 0.004, 2: 0.12, 3: 0.2}  # by dimension. A start much wider than the forces make it would tear.
_LANDMARK_SPRINGS = 0.4  # they keep the global arrangement, which the forces alone would let drift
_CELL_SPRINGS = 0.2  # weaker, so that the cells' own graph has the last word
_PART_SPRINGS = 2.0  # they also stand in for the pressure of the points that were left out
_JITTER = 0.01  # parts the points that start at one place


def spread(points: np.ndarray) -> float:
    """The root mean square distance from the centre."""
    return float(np.sqrt(points.var(axis=0).sum())) + 1e-12


def lay_out(levels: Sequence[Level], points: np.ndarray, n_dims: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every level's layout, from level 0 up. `points` gives the top level its global arrangement.

    The upper levels' own layouts only serve as starts. A landmark is drawn where its cell ends up on level 0, so no
    level shows a gap or a neighbourhood that the cells' own graph does not bear out.
    """
    layout = _scaling(points[levels[-1].cells], n_dims, rng)
    layout *= _start_spread(len(layout), n_dims) / spread(layout)
    layout = optimise(_jittered(layout, rng), levels[-1].walk, _LANDMARK_SPRINGS)
    for above, level in zip(levels[:0:-1], levels[-2::-1], strict=True):
        zoom = _start_spread(len(level.cells), n_dims) / _start_spread(len(above.cells), n_dims)
        springs = _CELL_SPRINGS if level is levels[0] else _LANDMARK_SPRINGS
        layout = optimise(_jittered(zoom * (above.shares @ layout), rng), level.walk, springs)
    layout -= layout.mean(axis=0)
    layout *= MAP_SPREAD / spread(layout)
    return [layout[level.cells] for level in levels]


def lay_out_part(
    graph: sparse.csr_array, start: np.ndarray, context: np.ndarray, n_level: int, rng: np.random.Generator
) -> np.ndarray:
    """Lay out again some of a level's `n_level` points on their own graph, in the frame of the whole map.

    The `context` points, which follow them in the result, repel them and stay where they are.
    """
    zoom = _start_spread(n_level, start.shape[1]) / MAP_SPREAD
    n_points = len(start) + len(context)
    graph = graph.copy()
    graph.resize((n_points, n_points))
    is_context = np.arange(n_points) >= len(start)
    start = np.vstack([_jittered(zoom * start, rng), zoom * context])
    return optimise(start, Walk.on(graph), _PART_SPRINGS, is_context) / zoom


def _start_spread(n_points: int, n_dims: int) -> float:
    """In the optimiser's units, the spread that gives each of that many points the same room."""
    return _SPREAD_OF_ONE[n_dims] * float(n_points) ** (1 / n_dims)


def _scaling(points: np.ndarray, n_dims: int, rng: np.random.Generator) -> np.ndarray:
    """Multidimensional scaling of a sample. Every other point takes the place of the nearest in it."""
    sample = points[sample_rows(len(points), TOP_SIZE, rng)]
    return mds(sample, n_dims, rng, by_rank=True, rounds=30)[assign(points, sample)]


def _jittered(layout: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return layout + _JITTER * rng.standard_normal(layout.shape, dtype=np.float32)
