"""One pass that says what a matrix holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..parallel import kernel
from .blocks import Block, Matrix

Kind: TypeAlias = Literal["rna", "atac", "protein"]
Scale: TypeAlias = Literal["counts", "linear", "log", "scaled"]

SMALLEST_COMPOSITION = 8
"""With fewer features a cell's total is signal rather than sequencing depth, so it is not divided out."""
LARGEST_LOG = 20.0
"""No logarithm of a normalised count is larger: log2 of a million."""


class OnlyZerosError(ValueError):
    """A matrix holds nothing but zeros."""


@dataclass(frozen=True)
class Survey:
    """What a matrix holds.

    `scale` is "counts" for whole numbers, "linear" for other values too large to be logarithms (normalised or
    corrected counts), "log" for the remaining values without a negative one, and otherwise "scaled".
    """

    scale: Scale
    totals: np.ndarray
    n_detected: np.ndarray

    @property
    def is_linear(self) -> bool:
        """Whether values are proportional to molecules."""
        return self.scale in ("counts", "linear")


@kernel
def _scan(indptr: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        total, detected, negative, fractional, large = 0.0, 0, 0, 0, 0
        for value in data[indptr[row] : indptr[row + 1]]:
            total += value
            detected += value != 0
            negative += value < 0
            fractional += value != np.floor(value)
            large += value > LARGEST_LOG
        out[row, 0], out[row, 1], out[row, 2], out[row, 3], out[row, 4] = total, detected, negative, fractional, large


def _scan_block(block: Block) -> np.ndarray:
    out = np.empty((block.n_rows, 5))
    _scan(block.indptr, block.data, out)
    return out


def survey(matrix: Matrix, name: str) -> Survey:
    """Survey a matrix, refusing NaN and infinite values. `name` says in the message which matrix it was."""
    totals, detected, negative, fractional, large = np.vstack(list(matrix.map(_scan_block))).T
    if (broken := np.flatnonzero(~np.isfinite(totals))).size:
        raise ValueError(
            f"{name} has NaN or infinite values in {len(broken):,} cells (the first is row {broken[0]}). "
            "Remove those cells from this modality, or use a layer that holds the raw counts."
        )
    if not detected.any():
        raise OnlyZerosError(f"{name} holds only zeros. Leave this modality out, or use a layer that holds the counts.")
    scale: Scale = (
        "scaled" if negative.any() else "counts" if not fractional.any() else "linear" if large.any() else "log"
    )
    return Survey(scale, totals.copy(), detected.astype(np.int64))
