"""Each cell's level of antibody background, by which its antibody counts are normalised.

A panel's total, or its geometric mean, follows what the cell expresses: dividing by it raises the background of cells
with few positive antibodies, which then looks like a marker. As in dsb (Mulè et al., 2022), a cell's technical level is
read from the antibodies that it lacks, and from isotype controls. Here that level is a weighted sum of counts, so it is
proportional to sequencing depth however low the counts are. No empty droplets are needed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..parallel import kernel
from .blocks import Block, Matrix

_ISOTYPE = re.compile(r"isotype|ig[gm].*(control|ctrl)|(control|ctrl).*ig[gm]|(mouse|rat|hamster)[\W_]*ig[gm]", re.I)
_CELLS_TO_FIT = 2_000
_ROUNDS = 6
_POSITIVE_FOLD = 3.0
"""A count is positive if it is above this many times the background, by more than sampling would explain."""
_CONTROL_WEIGHT = 4.0
"""An isotype control counts this many times as much as another antibody that is as steady."""
_WEIGHT_OF_TOTAL = 1.0
"""The cell's total weighs as much as this many background counts, and so decides only where there are next to none."""


class Panel(NamedTuple):
    """For each antibody: its background in a cell of level 1, the weight of its counts, and whether it is a control."""

    background: np.ndarray
    weights: np.ndarray
    is_control: np.ndarray

    def levels(self, block: Block, relative_totals: np.ndarray) -> np.ndarray:
        """The background levels of a block's cells."""
        levels = np.empty(block.n_rows)
        _levels(*block, relative_totals, *self, levels)
        return levels


def isotype_controls(names: Iterable[str]) -> list[int]:
    """The positions of names like `IgG1_control`, `Mouse-IgG2a` or `Isotype_1`. `IgG` or `IgM` alone is a marker."""
    return [position for position, name in enumerate(names) if _ISOTYPE.search(str(name))]


def cell_backgrounds(matrix: Matrix, totals: np.ndarray, controls: list[int]) -> np.ndarray:
    """Each cell's background level, which is about 1 in a typical cell and 0 in an empty one."""
    measured = np.flatnonzero(totals > 0)
    sample = measured[:: -(-len(measured) // _CELLS_TO_FIT)]
    relative_totals = totals / np.median(totals[measured])
    is_control = np.isin(np.arange(matrix.shape[1]), controls)
    panel = _fit_panel(matrix.take(sample), relative_totals[sample], is_control)
    return np.concatenate(list(matrix.map(panel.levels, relative_totals)))


def _fit_panel(block: Block, relative_totals: np.ndarray, is_control: np.ndarray) -> Panel:
    """Fit the antibodies' backgrounds and the cells' levels in turn, from below, so as to settle on the lower mode."""
    counts = block.to_csr(len(is_control)).toarray().astype(np.float64)
    background = 1 / np.mean(1 / (counts + 1), axis=0) - 1
    panel = Panel(background, 1 / (1 + background), is_control)
    for _ in range(_ROUNDS):
        levels = panel.levels(block, relative_totals)
        levels /= np.median(levels)
        is_negative = is_control | (counts <= _highest_negative(np.outer(levels, panel.background)))
        exposures = levels[:, None] * is_negative
        negative_counts = counts * is_negative
        background = negative_counts.sum(axis=0) / np.maximum(exposures.sum(axis=0), 1e-9)
        scatter = np.sum((negative_counts - exposures * background) ** 2, axis=0)
        dispersion = scatter / np.maximum(negative_counts.sum(axis=0), 1e-9)
        dispersion = np.maximum(dispersion, 1 + 0.05 * background)  # or one antibody could come to set the level alone
        # An antibody that many cells have is more often weakly positive, which cannot be told from background.
        weights = is_negative.mean(axis=0) ** 2 / dispersion
        panel = Panel(background, np.minimum(weights * np.where(is_control, _CONTROL_WEIGHT, 1), 1), is_control)
    return panel


@kernel
def _highest_negative(expected: Any) -> Any:
    return _POSITIVE_FOLD * expected + 2 * np.sqrt(expected) + 2


@kernel
def _levels(
    indptr: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    relative_totals: np.ndarray,
    background: np.ndarray,
    weights: np.ndarray,
    is_control: np.ndarray,
    out: np.ndarray,
) -> None:
    """Observed over expected counts of a cell's negative antibodies, found in rounds from a low start."""
    expected_counts = weights * background
    row_counts = np.zeros(len(background))
    for row in range(len(out)):
        row_counts[:] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            row_counts[np.uint32(indices[entry])] = counts[entry]

        total_weight = 1e-9
        inverse_ratios = 1e-9
        for j in range(len(background)):  # the harmonic mean of the ratios, which positive antibodies hardly raise
            total_weight += expected_counts[j]
            inverse_ratios += expected_counts[j] * (background[j] + 1) / (row_counts[j] + 1)
        level = total_weight / inverse_ratios

        for _ in range(_ROUNDS):
            observed = _WEIGHT_OF_TOTAL * relative_totals[row]
            expected = _WEIGHT_OF_TOTAL
            for j in range(len(background)):
                is_negative = is_control[j] | (row_counts[j] <= _highest_negative(level * background[j]))
                observed += is_negative * weights[j] * row_counts[j]
                expected += is_negative * expected_counts[j]
            if observed / expected == level:
                break
            level = observed / expected
        out[row] = level
