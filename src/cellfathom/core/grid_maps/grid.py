"""The rectangular grid of nodes that a self-organising map and an elastic map both bend through the points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.neighbors import assign
from ..linalg import fix_signs
from ..parallel import kernel, serial_blas

_LONGEST_ASPECT = 2.0
_REACH = 2.0  # standard deviations from the centre to the edge of a flat grid


class Plane(NamedTuple):
    """The points' mean, their first principal axes as rows, and the standard deviation along each."""

    centre: np.ndarray
    axes: np.ndarray
    spreads: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, k: int = 2) -> Plane:
        """The best flat fit of k dimensions. Axes that the points lack are zero."""
        centre = points.mean(axis=0, dtype=np.float64)
        centred = points - centre
        with serial_blas():
            variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
        lacking = max(k - len(variances), 0)
        axes = np.pad(fix_signs(axes[:, ::-1][:, :k]).T, ((0, lacking), (0, 0)))
        return cls(centre, axes, np.pad(np.sqrt(variances[::-1][:k].clip(0)), (0, lacking)))

    def scores(self, points: np.ndarray) -> np.ndarray:
        """The points' coordinates on the axes."""
        return (points - self.centre) @ self.axes.T


class Grid(NamedTuple):
    """Nodes one unit apart. Node `row * columns + column` sits at x = column, y = row."""

    rows: int
    columns: int

    @classmethod
    def shaped_like(cls, plane: Plane, n_nodes: float) -> Grid:
        """About `n_nodes` nodes, in the proportions of the points."""
        aspect = plane.spreads[0] / max(plane.spreads[1], plane.spreads[0] / _LONGEST_ASPECT)
        return cls(max(round(np.sqrt(n_nodes / aspect)), 2), max(round(np.sqrt(n_nodes * aspect)), 2))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return self.rows * self.columns

    def coordinates(self) -> np.ndarray:
        """Each node's x and y."""
        return np.column_stack(np.divmod(np.arange(self.size), self.columns)[::-1])

    def flat_on(self, plane: Plane) -> np.ndarray:
        """Nodes spread evenly over the plane, with the grid's longer side along the first axis."""
        unit = self.coordinates() / [self.columns - 1, self.rows - 1] * 2 - 1
        unit = unit if self.columns >= self.rows else unit[:, ::-1]
        return plane.centre + (_REACH * unit * plane.spreads) @ plane.axes

    def differences(self, order: int) -> sparse.csr_array:
        """A row (-1, 1) for each edge if `order` is 1, and a row (1, -2, 1) for each rib if it is 2."""
        down, across = (sparse.csr_array(np.diff(np.eye(side), order, axis=0)) for side in self)
        along_rows = sparse.kron(sparse.eye_array(self.rows), across, format="csr")
        return sparse.vstack([along_rows, sparse.kron(down, sparse.eye_array(self.columns), format="csr")])

    def edges(self) -> np.ndarray:
        """The two nodes of each edge."""
        return self.differences(1).nonzero()[1].reshape(-1, 2)

    def adjacency(self) -> sparse.csr_array:
        """1 between a node and itself, and the up to eight around it."""
        down, across = (sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(side, side)) for side in self)
        return sparse.csr_array(sparse.kron(down, across, format="csr"))


@kernel
def _add_up(points: np.ndarray, owners: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(points)):
        total, point = sums[owners[row]], points[row]
        for axis in range(len(point)):
            total[axis] += point[axis]


def tally(points: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each point to its nearest node. Returns each node's number of points and their sum, in double precision."""
    owners, sums = assign(points, nodes), np.zeros(nodes.shape)
    _add_up(points, owners, sums)
    return np.bincount(owners, minlength=len(nodes)), sums
