"""Kohonen's batch self-organising map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..graph.neighbors import nearest
from ..linalg import TINY
from ..parallel import serial_blas
from ..seeds import sample_rows
from .grid import Grid, Plane, tally

_ORDERING_ROUNDS, _SETTLING_ROUNDS = 14, 2
_SAMPLE_PER_NODE = (2, 12)  # a wide neighbourhood pools many nodes, so it needs few points in each


class Som(NamedTuple):
    """The prototypes and each point's nearest one.

    The quantisation error is the mean distance to that prototype. The topographic error is the share of points whose
    two nearest prototypes do not touch on the grid.
    """

    prototypes: np.ndarray
    owners: np.ndarray
    quantisation_error: float
    topographic_error: float


def default_nodes(n_points: int) -> float:
    """More nodes for more points, up to a cap that keeps the time linear."""
    return min(2.5 * np.sqrt(n_points), 625)


def step(points: np.ndarray, prototypes: np.ndarray, grid: Grid, sigma: float) -> np.ndarray:
    """Move each prototype to the mean of all points, weighted by a Gaussian of their nodes' distance on the grid."""
    counts, sums = tally(points, prototypes)
    # The Gaussian is a product of one for rows and one for columns, so no matrix of nodes by nodes is needed.
    down, across = (np.exp(-0.5 * (np.subtract.outer(*[np.arange(side)] * 2) / sigma) ** 2) for side in grid)
    table = np.column_stack([sums, counts]).reshape(grid.rows, -1)
    blurred = (across @ (down @ table).reshape(*grid, -1)).reshape(grid.size, -1)
    weights = blurred[:, -1:]
    return np.where(weights > TINY, blurred[:, :-1] / np.maximum(weights, TINY), prototypes)


def fit(points: np.ndarray, grid: Grid, plane: Plane, sigma: float, rng: np.random.Generator) -> Som:
    """Order the map on fresh samples while the neighbourhood shrinks to `sigma`, then settle it on all points."""
    prototypes = grid.flat_on(plane)
    widths = np.geomspace(max(max(grid) / 4, sigma), sigma, _ORDERING_ROUNDS)
    sizes = np.geomspace(*_SAMPLE_PER_NODE, _ORDERING_ROUNDS) * max(grid.size, 100)
    with serial_blas():
        for width, size in zip(widths, sizes, strict=True):
            prototypes = step(points[sample_rows(len(points), int(size), rng)], prototypes, grid, width)
        for _ in range(_SETTLING_ROUNDS):
            prototypes = step(points, prototypes, grid, sigma)
    best = nearest(prototypes, 2, points, exact=True)
    apart = np.abs(np.diff(grid.coordinates()[best.indices], axis=1)).max(axis=2) > 1
    return Som(prototypes.astype(np.float32), best.indices[:, 0], float(best.distances[:, 0].mean()), apart.mean())


def positions(points: np.ndarray, som: Som, grid: Grid) -> np.ndarray:
    """Each point inside its node's square, shifted towards the neighbouring nodes that it leans to."""
    slopes = np.gradient(som.prototypes.astype(np.float64).reshape(*grid, -1), axis=(1, 0))
    to_steps = np.linalg.pinv(np.stack(slopes, axis=3).reshape(grid.size, -1, 2), rtol=1e-3)
    away = points - som.prototypes[som.owners]
    steps = np.column_stack([np.einsum("ij,ij->i", away, to_steps[som.owners, axis]) for axis in range(2)])
    return (grid.coordinates()[som.owners] + 0.45 * np.tanh(2 * steps)).astype(np.float32)
