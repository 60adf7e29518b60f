"""The two ways into a selection: analyse it afresh, or open the next level of the hierarchy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..diffusion.fusion import Recipe, fuse
from ..diffusion.views import N_NEIGHBOURS, View
from ..diffusion.weights import weigh
from ..graph.communities import MIN_SIZE, absorb_strays, by_size, leiden
from ..graph.gaps import merge_without_gap
from ..graph.walk import connectivities
from . import frame, landmarks

_SHALLOW = 0.3  # of the median depth


class Closeup(NamedTuple):
    """A selection's own map, sub-clusters, joint positions and mean modality weights."""

    layout: np.ndarray
    labels: np.ndarray
    points: np.ndarray
    weights: np.ndarray


def afresh(
    views: Sequence[View],
    depths: np.ndarray,
    paired: np.ndarray,
    before: np.ndarray | None,
    resolution: float,
    merge: bool,
    rng: np.random.Generator,
) -> Closeup:
    """Integrate, cluster and map a selection's own axes. The map is turned to match the cells' places `before`.

    `depths` is cells by modalities, in detected features.
    """
    views = [view.normalised() for view in views]
    weights = weigh(views, rng, paired).weights
    joint = fuse(views, weights, N_NEIGHBOURS, rng, Recipe())
    graph = connectivities(joint.neighbours.to_csr())
    labels = absorb_strays(graph, leiden(graph, resolution, rng), MIN_SIZE)
    if merge:
        measured = np.hstack([view.points * np.sqrt(weight) for view, weight in zip(views, weights, strict=True)])
        sound = (depths >= _SHALLOW * np.median(depths, axis=0))[:, weights > 0.1].all(axis=1)
        labels = merge_without_gap(measured, graph, labels, sound)
    levels = landmarks.build(graph, landmarks.default_fractions(len(labels)), 0, rng)
    layout = frame.lay_out(levels, joint.points, 2 if before is None else before.shape[1], rng)[0]
    return Closeup(
        layout if before is None else _fitted_to(layout, before),
        by_size(labels),
        joint.points,
        joint.weights.mean(axis=0),
    )


def _fitted_to(layout: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Turn, mirror, scale and shift a layout to lie over another."""
    centred = layout - layout.mean(axis=0)
    turn = linalg.orthogonal_procrustes(centred, before - before.mean(axis=0))[0]
    scale = max(frame.spread(before), 0.01 * frame.MAP_SPREAD) / frame.spread(layout)
    return (centred @ turn * scale + before.mean(axis=0)).astype(np.float32)


def opened(
    graph: sparse.csr_array,
    start: np.ndarray,
    anchors: np.ndarray,
    room: float,
    context: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Lay out a selection's points, which start at their landmarks, followed by `context` points, which stay put.

    `room` is the spread that the selection has on the full map.
    """
    n, n_context = len(start), len(context)
    graph = sparse.block_diag([graph, sparse.csr_array((n_context, n_context), dtype=np.float32)], format="csr")
    start, pinned = np.vstack([start, context]), np.arange(n + n_context) >= n
    room = max(frame.spread(start), room, 0.01 * frame.MAP_SPREAD)
    return frame.unfold(sparse.csr_array(graph), start, np.append(anchors, pinned[n:]), room, rng, pinned=pinned)
