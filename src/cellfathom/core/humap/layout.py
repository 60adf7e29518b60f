"""The layout optimiser: neighbours attract, all points repel, and each point has a mobility.

The forces are those of t-SNE with exaggeration, a family that includes UMAP's equilibrium (Böhm, Berens and Kobak,
2022). Repulsion is read from a field on a grid instead of being sampled, so it has no noise and few epochs suffice.
All points move at once from the same positions, so threads cannot change the result.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import fft, sparse

from ..graph.locality import Local
from ..linalg import csr_arrays
from ..parallel import kernel, over_rows

_SPACING = 0.5  # of the grid, in kernel widths
_MOST_NODES = {1: 4_096, 2: 256, 3: 40}  # along each axis
_LONGEST_STEP, _MOMENTUM = 2.0, 0.9


def optimise(
    start: np.ndarray,
    graph: sparse.csr_array,
    mobility: np.ndarray,
    *,
    epochs: int,
    attraction: float,
    home: np.ndarray,
) -> np.ndarray:
    """Move points from `start`, in units of the kernel's width. A mobility of 0 pins a point and 1 frees it.

    Row i of `graph` holds the points that attract point i. `home` is, for each point, the stiffness of a spring that
    ties it to where it started.
    """
    n, n_dims = start.shape
    local = Local.of(graph)
    graph, start, mobility, home = local.graph, *map(local.there, (start, mobility, home))
    indptr, indices, weights = csr_arrays(graph)
    degrees = graph.sum(axis=1) - graph.diagonal()
    typical = np.float32(degrees[degrees > 0].mean() if degrees.any() else 1)
    weights = weights * np.float32(attraction / typical)
    home = home.astype(np.float32)
    rates = (mobility / (attraction * np.maximum(degrees / typical, 0.5) + home)).astype(np.float32)
    start = np.ascontiguousarray(start, dtype=np.float32)
    points, moved, velocity = start.copy(), np.empty_like(start), np.zeros_like(start)
    axes = tuple(range(n_dims))  # as a tuple, so that its length is known when the kernels are compiled
    for epoch in range(epochs):
        momentum = np.float32(_MOMENTUM * min(1, 8 * (1 - (epoch + 1) / epochs)))
        push = _repulsion(points, axes)
        over_rows(
            _move,
            n,
            axes,
            indptr,
            indices,
            weights,
            push,
            rates,
            home,
            start,
            momentum,
            points,
            velocity,
            moved,
            size=32_768,
        )
        points, moved = moved, points
    return local.back(points)


@kernel
def _move(
    first: int,
    stop: int,
    axes: tuple[int, ...],
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    push: np.ndarray,
    rates: np.ndarray,
    home: np.ndarray,
    start: np.ndarray,
    momentum: float,
    points: np.ndarray,
    velocity: np.ndarray,
    moved: np.ndarray,
) -> None:
    n_dims, zero, one = len(axes), np.float32(0), np.float32(1)
    for i in range(first, stop):
        fx = fy = fz = zero
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint32(indices[entry])
            dx = points[j, 0] - points[i, 0]
            dy = points[j, 1] - points[i, 1] if n_dims > 1 else zero
            dz = points[j, 2] - points[i, 2] if n_dims > 2 else zero
            pull = weights[entry] / (one + dx * dx + dy * dy + dz * dz)
            fx, fy, fz = fx + pull * dx, fy + pull * dy, fz + pull * dz
        for axis in range(n_dims):
            force = (fx, fy, fz)[axis] + push[i, axis] + home[i] * (start[i, axis] - points[i, axis])
            step = min(max(momentum * velocity[i, axis] + rates[i] * force, -_LONGEST_STEP), _LONGEST_STEP)
            velocity[i, axis], moved[i, axis] = step, points[i, axis] + step


def _repulsion(points: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """For each point, sum q^2 (y_i - y_j) over the mean of sum q, where q = 1 / (1 + |y_i - y_j|^2)."""
    low = np.array([points[:, axis].min() for axis in axes])
    extent = max(float(points[:, axis].max() - low[axis]) for axis in axes)
    spacing = _SPACING * 2 ** (np.ceil(4 * np.log2(max(extent / _SPACING / (_MOST_NODES[len(axes)] - 4), 1))) / 4)
    side = 8 * int(np.ceil((extent / spacing + 4) / 8))
    origin, strides = (low - spacing).astype(np.float32), tuple(side**axis for axis in reversed(axes))
    density = np.zeros((side,) * len(axes), dtype=np.float32)
    _exchange(0, len(points), points, origin, 1 / spacing, strides, density.ravel(), points[:0])
    shape, spectrum = _kernel_spectrum(side, spacing, len(axes))
    potential = fft.irfftn(fft.rfftn(density, shape) * spectrum, shape)[(slice(side),) * len(axes)]
    total = max(float((potential * density).sum(dtype=np.float64)) / len(points) - 1, 1)
    field = np.ascontiguousarray(potential) * np.float32(-1 / (4 * spacing * total))
    push = np.zeros_like(points)
    over_rows(_exchange, len(points), points, origin, 1 / spacing, strides, field.ravel(), push, size=65_536)
    return push


@lru_cache(maxsize=4)
def _kernel_spectrum(side: int, spacing: float, n_dims: int) -> tuple[tuple[int, ...], np.ndarray]:
    """The transform of q on a grid padded so that the convolution does not wrap round."""
    size = fft.next_fast_len(2 * side - 1, real=True)
    offsets = (np.minimum(np.arange(size), size - np.arange(size)) * spacing).astype(np.float32)
    return (size,) * n_dims, fft.rfftn(1 / (1 + sum(np.ix_(*[offsets**2] * n_dims)))).real


@kernel
def _exchange(
    start: int,
    stop: int,
    points: np.ndarray,
    origin: np.ndarray,
    per_unit: float,
    strides: tuple[int, ...],
    grid: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Spread each point over the nodes around it or, if `slopes` has rows, read the grid's central differences."""
    for i in range(start, stop):
        for corner in range(2 ** len(strides)):
            node, share = 0, 1.0
            for axis in range(len(strides)):
                position = max((points[i, axis] - origin[axis]) * per_unit, 1.0)
                above = (corner >> axis) & 1
                node += (int(position) + above) * strides[axis]
                share *= position - int(position) if above else 1 - position + int(position)
            if len(slopes) == 0:
                grid[node] += share
            else:
                for axis in range(len(strides)):
                    slopes[i, axis] += share * (grid[node + strides[axis]] - grid[node - strides[axis]])
