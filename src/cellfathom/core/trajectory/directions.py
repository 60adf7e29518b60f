"""The direction in a plane along which each feature rises, from one pass over the matrix."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..counts.blocks import Block
from ..counts.values import Values
from ..linalg import TINY
from ..parallel import kernel

N_SECTORS = 12


class Directions(NamedTuple):
    """Arrays with a row for each feature.

    `arrow` points up the plane fitted to the feature, and its length is that fit's multiple correlation. `radial` is
    the correlation with the distance from the centre. `sectors` are the means in equal sectors round the centre,
    anticlockwise from the right.
    """

    arrow: np.ndarray
    radial: np.ndarray
    sectors: np.ndarray


@kernel
def _add_products(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, design: np.ndarray, sectors: np.ndarray, out: np.ndarray
) -> None:
    """For each feature: its products with the design's three columns, its squares, and its sum in each sector."""
    for row in range(len(sectors)):
        x, y, radius = design[row]
        for entry in range(indptr[row], indptr[row + 1] if sectors[row] >= 0 else 0):
            feature, value = np.uint32(indices[entry]), np.float64(data[entry])
            out[feature, 0] += value * x
            out[feature, 1] += value * y
            out[feature, 2] += value * radius
            out[feature, 3] += value * value
            out[feature, 4 + sectors[row]] += value


def directions(values: Values, offsets: np.ndarray, used: np.ndarray) -> Directions:
    """Regress every feature's logged values on the used cells' offsets from the centre."""
    offsets = np.where(used[:, None], offsets, 0).astype(np.float64)
    turns = np.arctan2(offsets[:, 1], offsets[:, 0]) / (2 * np.pi)
    sectors = np.where(used, np.floor(turns * N_SECTORS).astype(np.int64) % N_SECTORS, -1)
    design = np.column_stack([offsets, np.hypot(*offsets.T)])
    design[used] -= design[used].mean(axis=0)
    shape = (values.matrix.shape[1], 4 + N_SECTORS)

    def of_block(block: Block, design: np.ndarray, sectors: np.ndarray) -> np.ndarray:
        out = np.zeros(shape)
        _add_products(*block, design, sectors, out)
        return out

    sums = values.sum(of_block, design, sectors, result_size=int(np.prod(shape)))
    variation = sums[:, 3] - sums[:, 4:].sum(axis=1) ** 2 / used.sum()
    products = sums[:, :3] / np.sqrt(np.where(variation > 1e-10 * sums[:, 3], variation, np.inf))[:, None]
    scatter = design.T @ design
    slopes = products[:, :2] @ np.linalg.pinv(scatter[:2, :2], rtol=1e-10)
    correlation = np.sqrt(np.clip((slopes * products[:, :2]).sum(axis=1), 0, 1))
    sizes = np.bincount(sectors[used], minlength=N_SECTORS)
    found = (
        slopes * (correlation / (np.hypot(*slopes.T) + TINY))[:, None],
        products[:, 2:] / np.sqrt(scatter[2, 2] + TINY),
        sums[:, 4:] / np.where(sizes > 0, sizes, np.nan),
    )
    return Directions(*(part.astype(np.float32) for part in found))
