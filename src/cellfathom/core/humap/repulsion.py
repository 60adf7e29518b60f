"""The repulsion between all pairs of points, by the particle-mesh method: deposit on a grid, convolve, interpolate.

The potential has two terms. The first falls with the inverse square of distance (in three dimensions, the cube). It
acts like the pressure in a fluid, and evens out the density on every scale down to the grid's. The kernel of t-SNE is
flat within its width, so there nothing resists the attraction, and noise condenses into clumps. The second term is
logarithmic, and reaches across the map. It opens a gap between groups that few edges join.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import fft

from ..parallel import kernel, over_rows

_PRESSURE = 7e-4  # between two points
_LONG_RANGE = 0.05  # shared among all points. At three times this, the narrow stretches of a lineage tear.
_FINEST_SPACING = 0.15  # in widths of the attraction's kernel: about the distance between adjacent points
_MOST_NODES = {1: 4_096, 2: 256, 3: 40}  # along each axis, unless the grid would then have fewer nodes than points
_MARGIN = 4  # nodes that interpolation and central differences need beyond the points


def repulsion(points: np.ndarray) -> np.ndarray:
    """The force on each point: minus half the gradient of the sum of pressure / r^dims - long range log(r^2) / n.

    r is the distance to another point, softened: the squared spacing of the grid is added to its square.
    """
    n_points, n_dims = points.shape
    lowest = np.array([column.min() for column in points.T])
    extent = max(float(column.max() - low) for column, low in zip(points.T, lowest, strict=True))
    longest_side = _rounded_up(max(_MOST_NODES[n_dims], n_points ** (1 / n_dims)))
    spacing = max(_FINEST_SPACING, extent / (longest_side - _MARGIN))
    side = min(_rounded_up(extent / spacing + _MARGIN), longest_side)
    strides = tuple(side**axis for axis in reversed(range(n_dims)))  # a tuple's length is known at compile time
    positions = (points - lowest) / np.float32(spacing) + np.float32(1)

    density = np.zeros((side,) * n_dims, dtype=np.float32)
    _deposit(positions, strides, density.ravel())
    padded, steep, logarithmic = _kernel_spectra(side, n_dims)
    spectrum = _PRESSURE / spacing**n_dims * steep + _LONG_RANGE / n_points * logarithmic
    potential = fft.irfftn(fft.rfftn(density, padded) * spectrum, padded)[(slice(side),) * n_dims]

    slopes = np.zeros_like(points)
    over_rows(_read_slopes, n_points, positions, strides, potential.ravel(), slopes, size=65_536)
    return slopes * np.float32(-1 / (2 * spacing))


def _rounded_up(n_nodes: float) -> int:
    """To a multiple of 8, so that consecutive epochs can share a kernel's transform."""
    return 8 * int(np.ceil(n_nodes / 8))


@lru_cache(maxsize=4)
def _kernel_spectra(side: int, n_dims: int) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
    """A shape padded so that the convolution does not wrap round, and on it the transforms of both terms."""
    size = fft.next_fast_len(2 * side - 1, real=True)
    offsets = np.minimum(np.arange(size), size - np.arange(size)).astype(np.float32)
    softened = 1 + sum(np.ix_(*[offsets**2] * n_dims))
    return (size,) * n_dims, fft.rfftn(softened ** (-n_dims / 2)).real, fft.rfftn(-np.log(softened)).real


@kernel
def _corner(positions: np.ndarray, point: int, corner: int, strides: tuple[int, ...]) -> tuple[int, np.float32]:
    """One of the nodes around a point, and its weight in linear interpolation."""
    node = 0
    weight = np.float32(1)
    for axis in range(len(strides)):
        below = int(positions[point, axis])
        fraction = positions[point, axis] - np.float32(below)
        is_above = (corner >> axis) & 1
        node += (below + is_above) * strides[axis]
        weight *= fraction if is_above else np.float32(1) - fraction
    return node, weight


@kernel
def _deposit(positions: np.ndarray, strides: tuple[int, ...], density: np.ndarray) -> None:
    for point in range(len(positions)):
        for corner in range(2 ** len(strides)):
            node, weight = _corner(positions, point, corner, strides)
            density[node] += weight


@kernel
def _read_slopes(
    start: int, stop: int, positions: np.ndarray, strides: tuple[int, ...], potential: np.ndarray, slopes: np.ndarray
) -> None:
    """Interpolate the central differences. In them a point's own deposit cancels, so it does not push itself."""
    for point in range(start, stop):
        for corner in range(2 ** len(strides)):
            node, weight = _corner(positions, point, corner, strides)
            for axis in range(len(strides)):
                difference = potential[node + strides[axis]] - potential[node - strides[axis]]
                slopes[point, axis] += weight * difference / np.float32(2)
