"""Shapley values of ClusterShapley's centroid function.

The function sees a cell only through its squared distances to the K centroids, and those are sums over features. So a
player is K numbers, the `steps` by which it moves them when it joins, and a coalition is scored in O(K) whatever the
number of features.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ..linalg import TINY
from ..parallel import kernel

EXACT_UP_TO = 14
"""With so few players, scoring every coalition costs about as much as sampling."""


class Attribution(NamedTuple):
    """Cells by players of values, and each cell's closeness with no players and with all."""

    values: np.ndarray
    base: np.ndarray
    closeness: np.ndarray
    is_nearest: np.ndarray


def closeness(squared: np.ndarray, own: int) -> np.ndarray:
    """One less the distance to centroid `own` over the mean distance to all, from squared distances on axis 0.

    That is 1 - K f for the paper's share of distance f. It rises towards the group, and is comparable across K.
    """
    distances = np.sqrt(np.maximum(squared, TINY))
    return 1 - distances[own] / distances.mean(axis=0)


def attribute(start: np.ndarray, steps: np.ndarray, own: int, n_orders: int, seed: int) -> Attribution:
    """Share out each cell's change in closeness to centroid `own`. The values of a cell always add up to it.

    `start` is centroids by cells of squared distances, and `steps` is players by centroids by cells. Few players get
    their exact values. More get the mean over `n_orders` random orders, half of them the reverse of the others, which
    is unbiased and leaves no error from interactions of two players. All cells see the same orders.
    """
    base, moves = closeness(start, own), steps.any(axis=1)
    playing = moves.any(axis=1)
    first, active = start.astype(np.float32), steps.astype(np.float32)[playing]
    found = np.zeros((len(active), len(base)))
    if len(active) <= EXACT_UP_TO:
        _enumerate(first, active, own, *_coalition_weights(len(active)), found)
    else:
        orders = np.random.default_rng(seed).random((-(-n_orders // 2), len(active))).argsort(axis=1)
        both_ways = np.vstack([orders, orders[:, ::-1]])
        _sample(first, active, own, both_ways, base, found)
    values, end = np.zeros(moves.shape), start + steps.sum(axis=0)
    values[playing] = found * moves[playing]
    score = closeness(end, own)
    values[np.abs(values).argmax(axis=0), np.arange(len(base))] += score - base - values.sum(axis=0)  # only rounding
    return Attribution(values.T, base, score, end.argmin(axis=0) == own)


@cache
def _coalition_weights(n_players: int) -> tuple[np.ndarray, np.ndarray]:
    """For each coalition, by its bits: its weight in the value of a player inside it, and of one outside."""
    sizes = np.arange(n_players)
    weights = np.append(special.beta(sizes + 1, n_players - sizes), 0)
    members = np.bitwise_count(np.arange(2**n_players)).astype(np.int64)
    return weights[members - 1], weights[members]


@kernel
def _enumerate(
    start: np.ndarray, steps: np.ndarray, own: int, inside: np.ndarray, outside: np.ndarray, out: np.ndarray
) -> None:
    """Score all coalitions. Their distances are built by doubling, and the players' sums by folding in half."""
    n_players, n_centroids, n_cells = steps.shape
    squared, total = np.empty(len(inside), np.float32), np.empty(len(inside), np.float32)
    score, tiny = np.empty(len(inside)), np.float32(TINY)
    for cell in range(n_cells):
        total[:] = 0
        for turn in range(n_centroids):
            centroid = (own + 1 + turn) % n_centroids  # its own comes last, and so stays in `squared`
            squared[0] = start[centroid, cell]
            for player in range(n_players):
                step, joined = steps[player, centroid, cell], squared[1 << player : 2 << player]
                for i in range(len(joined)):
                    joined[i] = squared[i] + step
            for i in range(len(total)):
                total[i] += np.sqrt(max(squared[i], tiny))
        without = 0.0
        for i in range(len(total)):
            worth = 1 - n_centroids * np.float64(np.sqrt(max(squared[i], tiny)) / total[i])
            without += outside[i] * worth
            score[i] = (inside[i] + outside[i]) * worth
        for player in range(n_players - 1, -1, -1):
            within, half = 0.0, score[1 << player : 2 << player]
            for i in range(len(half)):
                within += half[i]
                score[i] += half[i]
            out[player, cell] = within - without


@kernel
def _sample(
    start: np.ndarray, steps: np.ndarray, own: int, orders: np.ndarray, base: np.ndarray, out: np.ndarray
) -> None:
    """Let the players join in each order. The inner loops run over cells, so they vectorise however small K is."""
    n_centroids, n_cells = start.shape
    total, before, tiny = np.empty(n_cells, np.float32), np.empty(n_cells), np.float32(TINY)
    for order in orders:
        squared = start.copy()
        before[:] = base
        for player in order:
            total[:] = 0
            for centroid in range(n_centroids):
                now, step = squared[centroid], steps[player, centroid]
                for cell in range(n_cells):
                    now[cell] += step[cell]
                    total[cell] += np.sqrt(max(now[cell], tiny))
            now, credit = squared[own], out[player]
            for cell in range(n_cells):
                worth = 1 - n_centroids * np.float64(np.sqrt(max(now[cell], tiny)) / total[cell])
                credit[cell] += worth - before[cell]
                before[cell] = worth
    out /= len(orders)
