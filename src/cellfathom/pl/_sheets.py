"""What the plots of contiguity axes and of both kinds of map share: colours, hulls and nets."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from scipy import spatial

from ..core.grid_maps.grid import Grid
from ..core.linalg import group_means, members_of, row_norms
from ._figure import INK

_HULL_HOLDS = 0.95


def hulls(points: np.ndarray, codes: np.ndarray) -> dict[int, np.ndarray]:
    """The corners of the convex hull of each group of at least three, without its outermost twentieth."""
    found = {}
    for code, rows in enumerate(members_of(codes, codes.max() + 1)):
        if len(rows) >= 3:
            centred = points[rows] - points[rows].mean(axis=0)
            reach = row_norms(np.linalg.svd(centred, full_matrices=False)[0])  # Mahalanobis' distance
            core = points[rows[reach <= np.quantile(reach, _HULL_HOLDS, method="higher")]]
            found[code] = core[spatial.ConvexHull(core, qhull_options="QJ").vertices]
    return found


def draw_hulls(ax: Axes, points: np.ndarray, codes: np.ndarray, colours: list[str] | None = None) -> None:
    """Outline each group, in its colour or else faintly."""
    found = hulls(points, codes)
    edges = colors.to_rgba_array([colours[code] for code in found] if colours else [(INK, 0.3)])
    faces = edges * [1, 1, 1, 0.1]
    width = 1.0 if colours else 0.4
    ax.add_collection(PolyCollection(list(found.values()), facecolors=faces, edgecolors=edges, linewidths=width))


def draw_net(ax: Axes, points: np.ndarray, owners: np.ndarray, grid: Grid) -> None:
    """Each node's hull and centre, joined as in the grid. Empty nodes leave gaps."""
    centres, used = group_means(points, owners, grid.size), pd.Index(np.arange(grid.size)).isin(owners)
    edges = grid.edges()
    draw_hulls(ax, points, owners)
    ax.add_collection(LineCollection(list(centres[edges[used[edges].all(axis=1)]]), colors=INK, linewidths=0.55))
    ax.plot(*centres[used].T, "o", color=INK, markersize=1.8)
