"""The layout optimiser: a force-directed layout, by gradient descent with momentum.

Neighbours attract, all points repel like the particles of a fluid, and a weak spring ties each point to its
start. The pressure between two points is the same however many there are, so a group's area follows its number
of points. All points move at once from the same positions, so threads cannot change the result.
"""

from __future__ import annotations

import numpy as np

from ..graph.walk import Walk
from ..linalg import csr_arrays
from ..parallel import kernel, over_rows
from .repulsion import repulsion

_FULL_TAIL_UP_TO = 4_000  # points. Larger levels start well arranged, and a tail would only cost them neighbours.
_EPOCHS = 48
_MOMENTUM = 0.9
_COOLING_EPOCHS = 10  # the last ones. Steps shrink over them, or dense regions would be caught mid-oscillation.
_LONGEST_STEP = 1.0


def optimise(start: np.ndarray, walk: Walk, springs: float, pinned: np.ndarray | None = None) -> np.ndarray:
    """Move points from `start`, in widths of the attraction's kernel. Those that are `pinned` repel but do not move.

    Points attract by the symmetric form of `walk`, in which hubs count for less than in its graph. `springs` is the
    springs' stiffness times the root of the number of points, where a typical point's edges have a stiffness of 1.
    """
    n_points, n_dims = start.shape
    local = walk.symmetric
    start = np.ascontiguousarray(local.there(start), dtype=np.float32)
    indptr, indices, weights = csr_arrays(local.graph)
    degrees = local.graph.sum(axis=1) - local.graph.diagonal()
    typical_degree = np.float32(degrees[degrees > 0].mean() if degrees.any() else 1)
    edges = (indptr, indices, weights / typical_degree)
    tail = np.float32(min(1, _FULL_TAIL_UP_TO / n_points))
    stiffness = np.float32(springs / np.sqrt(n_points))
    rates = (1 / (np.maximum(degrees / typical_degree, 0.5) + stiffness)).astype(np.float32)
    # As in UMAP, a point is repelled in proportion to its edges. Otherwise those with few would form a thin halo.
    charges = local.graph.sum(axis=1)[:, None]
    if pinned is not None:
        rates[local.there(pinned)] = 0

    points = start.copy()
    velocity = np.zeros_like(start)
    axes = tuple(range(n_dims))  # a tuple's length is known at compile time
    for epochs_left in range(_EPOCHS, 0, -1):
        cooling = np.float32(min(1, epochs_left / _COOLING_EPOCHS))
        force = charges * repulsion(points) + stiffness * (start - points)
        over_rows(_accelerate, n_points, axes, *edges, points, force, rates, tail, cooling, velocity, size=32_768)
        points += velocity
    return local.back(points)


@kernel
def _accelerate(
    start: int,
    stop: int,
    axes: tuple[int, ...],
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    force: np.ndarray,
    rates: np.ndarray,
    tail: float,
    cooling: float,
    velocity: np.ndarray,
) -> None:
    """Update each point's velocity by `force` and by its neighbours' attraction.

    The pull of t-SNE fades as an edge stretches, so a group that starts far from its neighbours would stay there as
    a false island. A share `tail` of each edge's pull levels off instead, as in the LinLog model.
    """
    n_dims = len(axes)
    zero = np.float32(0)
    for i in range(start, stop):
        pull_x = pull_y = pull_z = zero
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            j = np.uint32(indices[entry])
            dx = points[j, 0] - points[i, 0]
            dy = points[j, 1] - points[i, 1] if n_dims > 1 else zero
            dz = points[j, 2] - points[i, 2] if n_dims > 2 else zero
            cauchy = np.float32(1) / (np.float32(1) + dx * dx + dy * dy + dz * dz)
            strength = weights[entry] * (cauchy + tail * (np.sqrt(cauchy) - cauchy))
            pull_x += strength * dx
            pull_y += strength * dy
            pull_z += strength * dz
        for axis in range(n_dims):
            step = _MOMENTUM * velocity[i, axis] + rates[i] * (force[i, axis] + (pull_x, pull_y, pull_z)[axis])
            velocity[i, axis] = cooling * min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
