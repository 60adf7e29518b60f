"""A selection analysed afresh: its sub-clusters and its own map."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..cluster.gaps import merge_without_gap
from ..graph.communities import MIN_SIZE, absorb_strays, by_size, leiden
from ..integrate.fusion import Joint
from ..integrate.views import View
from ..linalg import TINY, row_norms
from . import frame, landmarks

_SHALLOW = 0.3  # of the median depth


class Refit(NamedTuple):
    """Some cells on axes of their own. `views` are linear scores, and `depths` is cells by modalities."""

    names: list[str]
    views: list[View]
    depths: np.ndarray
    weights: np.ndarray
    joint: Joint
    graph: sparse.csr_array

    def clusters(self, resolution: float, rng: np.random.Generator) -> np.ndarray:
        """Leiden clusters, without strays."""
        return absorb_strays(self.graph, leiden(self.graph, resolution, rng), MIN_SIZE)

    def merged(self, labels: np.ndarray) -> np.ndarray:
        """The clusters joined until a gap divides all that are left."""
        # Linear scores: rows of unit length would bend a strong gradient into two ends with a valley between them.
        typical = [np.median(row_norms(view.points[view.measured])) + TINY for view in self.views]
        points = np.hstack([v.points * s for v, s in zip(self.views, np.sqrt(self.weights / typical), strict=True)])
        sound = (self.depths >= _SHALLOW * np.median(self.depths, axis=0))[:, self.weights > 0.1].all(axis=1)
        return merge_without_gap(points, self.graph, labels, sound)


def afresh(
    own: Refit, before: np.ndarray | None, resolution: float, merge: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A selection's own map, turned to match the cells' places `before`, and its sub-clusters."""
    labels = own.clusters(resolution, rng)
    labels = own.merged(labels) if merge else labels
    levels = landmarks.build(own.graph, landmarks.default_fractions(len(labels)), 0, rng)
    layout = frame.lay_out(levels, own.joint.points, 2 if before is None else before.shape[1], rng)[0]
    return layout if before is None else _fitted_to(layout, before), by_size(labels)


def _fitted_to(layout: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Turn, mirror, scale and shift a layout to lie over another."""
    centred = layout - layout.mean(axis=0)
    turn = linalg.orthogonal_procrustes(centred, before - before.mean(axis=0))[0]
    scale = max(frame.spread(before), 0.01 * frame.MAP_SPREAD) / frame.spread(layout)
    return (centred @ turn * scale + before.mean(axis=0)).astype(np.float32)
