"""Smooth fields over a 2-D layout, and its densest region."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

_PIXELS, _MARGIN = 240, 0.08
_LEVELS = np.linspace(0.1, 0.9, 17)
_LARGEST_AREA = 0.25


class Raster(NamedTuple):
    """Square pixels over a layout: each point's row and column, the image's shape, and the blur's width in pixels."""

    pixels: tuple[np.ndarray, np.ndarray]
    shape: tuple[int, int]
    extent: tuple[float, float, float, float]
    blur: float

    @classmethod
    def over(cls, layout: np.ndarray) -> Raster:
        """The blur narrows with the number of points, as in Scott's rule."""
        side = float(np.ptp(layout, axis=0).max()) or 1.0
        low, step = layout.min(axis=0) - _MARGIN * side, side / _PIXELS
        x, y = ((layout - low) / step).astype(int).T
        rows, columns = (int(axis.max() + _MARGIN * _PIXELS) + 1 for axis in (y, x))
        extent = (low[0], low[0] + columns * step, low[1], low[1] + rows * step)
        return cls((y, x), (rows, columns), extent, 0.08 * _PIXELS * len(layout) ** (-1 / 6))

    def blurred(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The points, or their weights, summed under a Gaussian that is 1 at its centre."""
        sums = np.bincount(np.ravel_multi_index(self.pixels, self.shape), weights, self.shape[0] * self.shape[1])
        peak = 2 * np.pi * self.blur**2
        return ndimage.gaussian_filter(peak * sums.reshape(self.shape), self.blur, mode="constant")


def densest_region(layout: np.ndarray) -> np.ndarray:
    """Which points lie inside a contour around the highest peak of the density.

    It is the lowest contour, from a tenth of the peak upwards, whose points fit in a quarter of the layout's area.
    """
    raster = Raster.over(layout)
    density, whole = raster.blurred(), np.ptp(layout, axis=0)
    top = density[raster.pixels].argmax()
    for level in _LEVELS:
        islands = ndimage.label(density >= level * density[raster.pixels][top])[0][raster.pixels]
        inside = islands == islands[top]
        if np.prod(np.ptp(layout[inside], axis=0)[whole > 0] / whole[whole > 0]) <= _LARGEST_AREA:
            break
    return inside
