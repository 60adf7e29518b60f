"""Doublet scores, from simulated doublets as in Scrublet (Wolock et al., 2019) and Solo (Bernstein et al., 2020).

A small network learns to tell the cells from sums of random pairs of them. Here the sums are made on the reduced axes
of all modalities, so the counts of only a few cells are read.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..linalg import TINY, members_of, row_norms, unit_rows
from ..seeds import sample_rows
from .classifier import fit_network
from .pairs import Reduced

FEWEST_CELLS = 100
"""A smaller sample is not scored."""
EXPECTED_RATE = 0.05
"""The share of doublets that is assumed beforehand: the score of a cell about which nothing can be told."""
_CELLS_TO_FIT = 20_000
_DOUBLETS_PER_CELL, _MOST_DOUBLETS = 10, 20_000
_CELLS_PER_STEP, _STEPS = 10, (150, 500)
_PENALTY, _LEAST_PENALTY = 4.0, 0.001
"""The ridge penalty falls with the number of cells, as a prior's weight does."""
_JITTER, _JITTERED_CELLS = 0.4, 750
"""The noise on each axis, whose spread is about 1. In samples of more cells it falls, as a standard error does."""
_DEPTH_SLOPE, _DEPTH_RIDGE = 2.0, 0.05
_LEAST_DEPTH_VARIANCE = 0.01
_FEW_AXES = 2
"""With about this many axes or fewer, direction alone says too little, and rows keep some of their length."""


def doublet_scores(modalities: Sequence[Reduced], samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Roughly each cell's chance of being a doublet, judged within its sample. NaN for sample -1 and small samples.

    Every cell in a sample must have been measured in some modality.
    """
    scores = np.full(len(samples), np.nan, dtype=np.float32)
    for cells in members_of(samples, max(samples.max() + 1, 1)):
        if len(cells) >= FEWEST_CELLS:
            present = [modality.subset(cells) for modality in modalities if modality.depths[cells].any()]
            scores[cells] = _score_sample(present, rng)
    return scores


def _score_sample(modalities: Sequence[Reduced], rng: np.random.Generator) -> np.ndarray:
    n_cells = len(modalities[0].depths)
    first, second = _random_pairs(modalities, min(_DOUBLETS_PER_CELL * n_cells, _MOST_DOUBLETS), rng)
    directions = [_directions(modality, first, second, rng) for modality in modalities]
    cells, doublets = (np.hstack(parts) for parts in zip(*directions, strict=True))

    n_steps = int(np.clip(n_cells // _CELLS_PER_STEP, *_STEPS))
    jitter = _JITTER * min(_JITTERED_CELLS / n_cells, 1) ** 0.5
    network = fit_network(cells, doublets, n_steps, max(_PENALTY / n_cells, _LEAST_PENALTY), rng, jitter)
    # The cells include the real doublets, so the expected rate times the density ratio is a chance, and not odds.
    chances = EXPECTED_RATE * np.exp(np.minimum(network.log_ratios(cells), 30))
    # Depth can at most double that, since single cells vary widely in depth. It lowers it for shallow cells.
    excess_depth = _excess_depth(modalities, cells, sample_rows(n_cells, _CELLS_TO_FIT, rng))
    chances *= 2 * special.expit(_DEPTH_SLOPE * excess_depth)
    return chances / np.hypot(1, chances)  # the same when small, and never above 1


def _random_pairs(modalities: Sequence[Reduced], n_pairs: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Pairs of cells that have the same modalities, or else a lack of one would tell cells from doublets."""
    patterns = sum((modality.depths > 0) << bit for bit, modality in enumerate(modalities))
    order = np.argsort(patterns, kind="stable")
    in_order = np.take(patterns, order)
    first = rng.integers(len(order), size=n_pairs)
    starts = np.searchsorted(in_order, in_order[first], side="left")
    stops = np.searchsorted(in_order, in_order[first], side="right")
    return order[first], order[rng.integers(starts, stops)]


def _directions(
    modality: Reduced, first: np.ndarray, second: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cells and the pairs' doublets, centred and with rows of nearly equal length.

    A mean of two cells is nearer the centre than either. Were lengths kept, every central cell would look a doublet.
    """
    is_measured = modality.depths > 0
    centre = modality.axes.sum(axis=0, dtype=np.float64).astype(np.float32) / int(is_measured.sum())
    cells = (modality.axes - centre) * is_measured[:, None]
    doublets = (modality.doublets(first, second, rng) - centre) * is_measured[first, None]

    softness = float(np.median(row_norms(cells)[is_measured])) * (_FEW_AXES / len(centre)) ** 2
    cells = unit_rows(cells, softness)
    scale = np.float32(np.sqrt(len(centre) / (row_norms(cells)[is_measured].mean(dtype=np.float64) + 1e-12)))
    return cells * scale, unit_rows(doublets, softness) * scale


def _excess_depth(modalities: Sequence[Reduced], points: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """By how many standard deviations each cell is deeper than its place predicts, over all modalities."""
    excess = np.zeros(len(points))
    for modality in modalities:
        depths = modality.depths
        is_measured = depths > 0
        rows = fitted[is_measured[fitted]]
        logs = np.log(np.where(is_measured, depths, 1), dtype=np.float32)
        if len(rows) < FEWEST_CELLS or np.ptp(logs[rows]) == 0:
            continue
        known = points[rows] - points[rows].mean(axis=0)
        gram = (known.T @ known).astype(np.float64) + _DEPTH_RIDGE * len(rows) * np.eye(points.shape[1])
        slopes = np.linalg.solve(gram, known.T @ (logs[rows] - logs[rows].mean()))
        residuals = logs - points @ slopes.astype(np.float32)
        residuals -= residuals[rows].mean()
        excess += is_measured * residuals / (residuals[rows].var() + _LEAST_DEPTH_VARIANCE)
    return excess / (excess.std() + TINY)
