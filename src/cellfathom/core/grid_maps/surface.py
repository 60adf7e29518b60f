"""Projecting points onto the sheet that runs through a grid's nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import interpolate

from ..graph.neighbors import nearest
from ..parallel import kernel, over_rows
from .grid import Grid

FINENESS = 3
_NODES_TRIED = 4


class Projected(NamedTuple):
    """Each point's x and y on the unrolled sheet, in grid units, and its distance from the sheet."""

    positions: np.ndarray
    residuals: np.ndarray


@kernel
def _closest_in_triangle(aa: float, ab: float, bb: float, pa: float, pb: float) -> tuple[float, float, float]:
    """The s and t that bring s a + t b closest to p inside the triangle, and |s a + t b - p|^2 - |p|^2.

    The arguments are the dot products of the sides a and b and of p, all measured from one corner.
    """
    determinant, third = aa * bb - ab * ab, aa - 2 * ab + bb
    if determinant > 1e-9 * aa * bb:
        s, t = (pa * bb - pb * ab) / determinant, (pb * aa - pa * ab) / determinant
        if s >= 0 and t >= 0 and s + t <= 1:
            return s, t, -s * pa - t * pb
    on_a = min(max(pa / aa, 0.0), 1.0) if aa > 0 else 0.0
    on_b = min(max(pb / bb, 0.0), 1.0) if bb > 0 else 0.0
    on_third = min(max((pb - pa + aa - ab) / third, 0.0), 1.0) if third > 0 else 0.0
    best = (0.0, 0.0, np.inf)
    for s, t in ((on_a, 0.0), (0.0, on_b), (1 - on_third, on_third)):
        cost = s * (s * aa + 2 * t * ab - 2 * pa) + t * (t * bb - 2 * pb)
        if cost < best[2]:
            best = (s, t, cost)
    return best


@kernel
def _project(start: int, stop: int, points: np.ndarray, nodes: np.ndarray, near: np.ndarray, out: np.ndarray) -> None:
    """Try both triangles of the four squares around each near node. `out` gets x, y and the squared distance."""
    rows, columns, _ = nodes.shape
    tried_for = np.full((rows, columns), -1)
    for i in range(start, stop):
        point = points[i]
        for node in near[i]:
            for row in range(max(node // columns - 1, 0), min(node // columns + 1, rows - 1)):
                for column in range(max(node % columns - 1, 0), min(node % columns + 1, columns - 1)):
                    if tried_for[row, column] == i:
                        continue
                    tried_for[row, column] = i
                    for far in range(2):  # the square's lower left corner, then its upper right one
                        y, x, way = row + far, column + far, 1 - 2 * far
                        corner, beside, above = nodes[y, x], nodes[y, x + way], nodes[y + way, x]
                        aa = ab = bb = pa = pb = pp = 0.0
                        for k in range(len(point)):
                            a, b, p = beside[k] - corner[k], above[k] - corner[k], point[k] - corner[k]
                            aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                            pa, pb, pp = pa + p * a, pb + p * b, pp + p * p
                        s, t, cost = _closest_in_triangle(aa, ab, bb, pa, pb)
                        if pp + cost < out[i, 2]:
                            out[i, 0], out[i, 1], out[i, 2] = x + way * s, y + way * t, pp + cost


def onto_triangles(points: np.ndarray, mesh: np.ndarray) -> Projected:
    """The closest spot among the triangles around each point's few nearest nodes. `mesh` is rows by columns by axes."""
    near = nearest(mesh.reshape(-1, mesh.shape[2]), _NODES_TRIED, points, exact=True).indices
    out = np.full((len(points), 3), np.inf)
    over_rows(_project, len(points), points, np.ascontiguousarray(mesh, dtype=np.float64), near, out)
    return Projected(out[:, :2].astype(np.float32), np.sqrt(out[:, 2].clip(0)).astype(np.float32))


def fine_mesh(nodes: np.ndarray, grid: Grid) -> np.ndarray:
    """A cubic spline through the nodes and one more ring that continues them, sampled `FINENESS` times a unit.

    The grid's own triangles meet in creases, and points on the outside of a crease would all land on its line.
    Without the ring, points beyond the sheet would pile up on its border.
    """
    mesh = np.pad(nodes.astype(np.float64).reshape(*grid, -1), ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    for axis, side in enumerate(mesh.shape[:2]):
        spline = interpolate.CubicSpline(np.arange(side), mesh, axis=axis, bc_type="natural")
        mesh = spline(np.linspace(0, side - 1, FINENESS * (side - 1) + 1))
    return mesh


def project(points: np.ndarray, nodes: np.ndarray, grid: Grid) -> Projected:
    """Place points on the smooth sheet through the nodes. Positions run from -1 to one unit past the last node."""
    positions, residuals = onto_triangles(points, fine_mesh(nodes, grid))
    return Projected(positions / FINENESS - 1, residuals)
