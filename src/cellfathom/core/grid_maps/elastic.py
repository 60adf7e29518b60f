"""Gorban and Zinovyev's elastic map: a grid of springs, fitted stiff and then softened."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..parallel import serial_blas
from ..seeds import sample_rows
from .grid import Grid, Plane, tally
from .surface import project

SCHEDULE = np.geomspace((1e-3, 1e-4), (1e-5, 1e-6), 7)
"""The default stretching and bending moduli of each epoch. More stretching would pull the border inside the points."""
DEFAULT_NODES = 900
"""Also for few points: the moduli keep the sheet smooth, and a coarse grid would show as a lattice on the map."""
_MOST_ROUNDS, _MOST_FINAL_ROUNDS, _SETTLED = 30, 8, 2e-4
_SAMPLE_PER_NODE, _MOST_HELD_OUT = 10, 2_500
_LEAST_GAIN = 0.05


class Epoch(NamedTuple):
    """One pair of moduli: the energy after each round, and held-out points' mean squared distance from the sheet."""

    stretch: float
    bend: float
    energies: list[float]
    held_out_error: float


def relax(
    points: np.ndarray, nodes: np.ndarray, grid: Grid, stretch: float, bend: float, most_rounds: int = _MOST_ROUNDS
) -> tuple[np.ndarray, list[float]]:
    """One epoch: assign points and solve for the nodes in turn. Returns the nodes and the energy after each round.

    Bending is scaled by the number of nodes, so that the same moduli give the same sheet on a coarse or a fine grid.
    """
    edges, ribs = grid.differences(1), grid.differences(2)
    springs = stretch * (edges.T @ edges) + bend * grid.size * (ribs.T @ ribs)
    offsets = range(min(2 * grid.columns + 1, grid.size))
    bands = np.array([np.pad(springs.diagonal(offset), (0, offset)) for offset in offsets])
    own_part, centre = bands[0].copy(), points.mean(axis=0, dtype=np.float64)
    variance, energies = points.var(axis=0, dtype=np.float64).sum(), []
    for _ in range(most_rounds):
        counts, sums = tally(points, nodes)
        pull = (sums - np.outer(counts, centre)) / len(points)
        bands[0] = own_part + counts / len(points)
        with serial_blas():
            shifts = linalg.solveh_banded(bands, pull, lower=True, check_finite=False)
        nodes = centre + np.ascontiguousarray(shifts)
        energies.append(float(variance - np.sum(shifts * pull)))  # what the quadratic comes to at its minimum
        if len(energies) > 1 and energies[-2] - energies[-1] <= _SETTLED * energies[-1]:
            break
    return nodes, energies


def fit(
    points: np.ndarray, grid: Grid, plane: Plane, schedule: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, list[Epoch]]:
    """Soften a flat grid on a sample of the points, and end with an epoch on all of them.

    A given schedule is followed to its end. The default one stops when an epoch hardly lowers the held-out error.
    """
    some = rng.permutation(sample_rows(len(points), _SAMPLE_PER_NODE * grid.size + _MOST_HELD_OUT, rng))
    held_out, training = np.split(points[some], [min(len(some) // 5, _MOST_HELD_OUT)])
    nodes, epochs = grid.flat_on(plane), list[Epoch]()
    for stretch, bend in SCHEDULE if schedule is None else schedule:
        softer, energies = relax(training, nodes, grid, stretch, bend)
        error = float(np.mean(project(held_out, softer, grid).residuals ** 2))
        if schedule is None and epochs and error > (1 - _LEAST_GAIN) * epochs[-1].held_out_error:
            break
        nodes = softer
        epochs.append(Epoch(stretch, bend, energies, error))
    stretch, bend = epochs[-1][:2]
    nodes, energies = relax(points, nodes, grid, stretch, bend, _MOST_FINAL_ROUNDS)
    return nodes.astype(np.float32), [*epochs, Epoch(stretch, bend, energies, np.nan)]
