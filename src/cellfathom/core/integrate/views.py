"""One modality's picture of the cells, on a common scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..graph.neighbors import nearest
from ..graph.walk import Walk, connectivities
from ..linalg import TINY, row_norms, unit_rows

N_NEIGHBOURS = 20


@dataclass(frozen=True)
class View:
    """A row for every cell, which is zero where the modality did not measure the cell."""

    points: np.ndarray
    measured: np.ndarray
    is_rna: bool = False

    def normalised(self, like: View | None = None) -> View:
        """Centred, with rows of nearly unit length and a total variance of 1; or changed as another view would be.

        Length mostly reflects a cell's depth and noise. But with few axes direction alone says too little, so the
        fewer there are, the softer the scaling.
        """
        model = (like or self).points[(like or self).measured]
        centre = model.mean(axis=0, dtype=np.float64).astype(np.float32)
        softness = float(np.median(row_norms(model - centre))) * (6 / len(centre)) ** 2
        model = unit_rows(model - centre, softness)
        own = model if like is None else unit_rows(self.points[self.measured] - centre, softness)
        points = np.zeros_like(self.points)
        points[self.measured] = own / np.sqrt(model.var(axis=0).sum() + np.float32(TINY))
        return View(points, self.measured, self.is_rna)


def walk_on(points: np.ndarray) -> Walk:
    """The diffusion operator of some points: a walk on their neighbour graph."""
    return Walk.on(connectivities(nearest(points, N_NEIGHBOURS).to_csr()))
