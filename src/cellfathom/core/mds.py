"""Multidimensional scaling of a few thousand points at most."""

from __future__ import annotations

import numpy as np

from .linalg import row_norms, top_eigenpairs


def distances_between(points: np.ndarray) -> np.ndarray:
    """All pairwise Euclidean distances."""
    centred = points - points.mean(axis=0)
    norms, squares = row_norms(centred), centred @ (-2 * centred.T)
    squares += norms
    squares += norms[:, None]
    np.fill_diagonal(squares, 0)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def mds(
    points: np.ndarray, n_dims: int, rng: np.random.Generator, *, by_rank: bool = False, rounds: int = 50
) -> np.ndarray:
    """Start from the principal axes, which is classical scaling, and lower the stress by majorisation (SMACOF).

    With `by_rank`, only the order of the distances is followed. In many dimensions most distances are nearly equal,
    and following their values would lay everything on a ring.
    """
    centred = (points - points.mean(axis=0)).astype(np.float32)
    wanted = distances_between(centred)
    if by_rank:
        levels = np.linspace(0, 1, 200)
        quantiles = np.quantile(wanted[:: max(len(wanted) // 200, 1)], levels)
        wanted = (np.interp(wanted, quantiles, levels**1.25) * quantiles[-1]).astype(np.float32)
    axes = top_eigenpairs(lambda v: centred.T @ (centred @ v), centred.shape[1], n_dims + 6, rng)[1][:, :n_dims]
    layout = np.pad(centred @ axes, ((0, 0), (0, n_dims - axes.shape[1])))
    least = np.float32(1e-3 * wanted.mean() + 1e-12)
    for _ in range(rounds):
        ratios = distances_between(layout)
        np.divide(wanted, np.maximum(ratios, least, out=ratios), out=ratios)
        layout = (ratios.sum(axis=1)[:, None] * layout - ratios @ layout) / len(layout)
    return layout
