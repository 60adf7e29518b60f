"""From the user's arguments to a grid of nodes, and to an elastic sheet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..core import checks
from ..core.grid_maps import elastic
from ..core.grid_maps.grid import Grid, Plane
from ..core.grid_maps.surface import Projected, project

Schedule: TypeAlias = Sequence[tuple[float, float]] | None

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


def fit_sheet(
    points: np.ndarray, use_rep: str, shape: Any, schedule: Schedule, rng: np.random.Generator
) -> tuple[Projected, dict[str, Any], dict[str, Any]]:
    """The cells on a new sheet, and the parameters and contents of its entry in `uns`."""
    moduli = None if schedule is None else _checked(schedule)
    grid, plane = grid_for(points, use_rep, shape, elastic.DEFAULT_NODES)
    nodes, epochs = elastic.fit(points, grid, plane, moduli, rng)
    placed, variance = project(points, nodes, grid), points.var(axis=0, dtype=np.float64).sum()
    energies = [(number, energy) for number, epoch in enumerate(epochs) for energy in epoch.energies]
    contents = {
        "nodes": nodes,
        "epochs": pd.DataFrame(epochs).drop(columns="energies"),
        "energy": pd.DataFrame(energies, columns=["epoch", "energy"]),
        "unexplained": float(np.mean(placed.residuals**2) / variance),
        "unexplained_by_plane": max(float(1 - np.sum(plane.spreads**2) / variance), 0.0),
        # A sheet passes closer to its own cells than to new ones, which the held-out cells stand for.
        "usual_residual": float(np.sqrt(epochs[-2].held_out_error + 1e-4 * variance)),
    }
    return placed, {"use_rep": use_rep, "shape": np.array(grid), "schedule": moduli}, contents


def _checked(schedule: Any) -> np.ndarray:
    pairs = [schedule] if np.isscalar(schedule) or all(map(np.isscalar, schedule)) else list(schedule)
    if any(np.shape(pair) != (2,) for pair in pairs):
        raise ValueError(f"`schedule` must be pairs of moduli, as in [(1e-3, 1e-4), (1e-5, 1e-6)], not {schedule!r}.")
    for stretch, bend in pairs:
        if not (0 < stretch < np.inf and 0 <= bend < np.inf):
            raise ValueError(f"In `schedule`, stretching must be above 0 and bending at least 0, not {stretch, bend}.")
    return np.array(pairs, dtype=float)
