"""The grid that a self-organising map or an elastic map starts from."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core import checks
from ..core.manifolds.grid import Grid, Plane

_LONGEST_SIDE, _MOST_AXES = 100, 2_000


def check_points(points: np.ndarray, use_rep: str) -> None:
    """Refuse points that are too few, all alike, or too wide for a covariance matrix."""
    checks.enough_cells(len(points), repr(use_rep))
    if points.shape[1] > _MOST_AXES:
        raise ValueError(
            f"{use_rep!r} has {points.shape[1]:,} columns, and at most {_MOST_AXES:,} can be used. "
            "Set `use_rep` to a reduction, such as 'X_integrated'."
        )
    if not np.ptp(points, axis=0).any():
        raise ValueError(f"All {len(points):,} cells are identical in {use_rep!r}, so there is nothing to map.")


def grid_for(points: np.ndarray, use_rep: str, shape: Any, default_nodes: float) -> tuple[Grid, Plane]:
    """The user's grid, or one in the proportions of the points, and the points' principal plane."""
    check_points(points, use_rep)
    plane = Plane.through(points)
    if shape is None:
        return Grid.shaped_like(plane, default_nodes), plane
    if np.shape(shape) not in ((), (2,)):
        raise ValueError(f"`shape` must be the numbers of rows and of columns, or one number for both, not {shape!r}.")
    sides = np.broadcast_to(shape, 2).tolist()
    for side in sides:
        checks.whole("shape", side, 2, _LONGEST_SIDE)
    return Grid(*sides), plane
