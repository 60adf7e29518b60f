"""Placing new cells among a reference's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.neighbors import Neighbours, nearest
from ..graph.walk import Walk, affinities
from ..integrate.views import N_NEIGHBOURS, View
from ..linalg import indicator
from .novelty import on_the_axes


class Placement(NamedTuple):
    """For each new cell: its reference neighbours, and its novelty, which is above 1 for a cell unlike any of them."""

    neighbours: Neighbours
    novelty: np.ndarray


def place(
    references: Sequence[View],
    queries: Sequence[View],
    weights: np.ndarray,
    graph: sparse.csr_array,
    rng: np.random.Generator,
) -> Placement:
    """Find each new cell's neighbours in the modalities that it has, among the reference cells that have them too.

    Reference cells stand at the mean of their neighbours in the joint `graph`, which takes out their own noise.
    """
    pairs = [
        (ours.normalised(), theirs.normalised(like=ours)) for ours, theirs in zip(references, queries, strict=True)
    ]
    measured = np.column_stack([view.measured for view in queries])
    patterns, pattern_of = np.unique(measured, axis=0, return_inverse=True)
    candidates = [
        np.flatnonzero(np.all([references[m].measured for m in np.flatnonzero(p).tolist()], axis=0)) for p in patterns
    ]
    k = min(N_NEIGHBOURS, min(map(len, candidates)) - 1)
    if k < 2:
        raise ValueError(
            "Too few reference cells have all the query's modalities. Map one modality of the query alone."
        )
    out = Placement(
        Neighbours(*(np.empty((len(measured), k), t) for t in (np.int32, np.float32))),
        np.empty(len(measured), np.float32),
    )
    for number, (pattern, known) in enumerate(zip(patterns, candidates, strict=True)):
        cells, used = np.flatnonzero(pattern_of.ravel() == number), np.flatnonzero(pattern)
        scales = np.sqrt((weights[used] + 1e-4) / (weights[used] + 1e-4).sum()).astype(np.float32)
        old, new = (
            np.hstack([pairs[m][side].points[rows] * s for m, s in zip(used, scales, strict=True)])
            for side, rows in enumerate((known, cells))
        )
        targets = Walk.on(graph[known][:, known]).apply(old)
        found = nearest(targets, k, new)
        out.neighbours.indices[cells], out.neighbours.distances[cells] = known[found.indices], found.distances
        out.novelty[cells] = on_the_axes(old, targets, new, found, rng)
    return out


def vote(found: Neighbours, codes: np.ndarray, n_labels: int) -> np.ndarray:
    """Cells by labels: the weighted share of each cell's neighbours with that label. Unlabelled ones count for none."""
    weights = affinities(found.to_csr(n_columns=len(codes))).power(0.5)
    return (Walk.on(weights).steps @ sparse.csr_array(indicator(codes, n_labels).T)).toarray()


def position(found: Neighbours, layout: np.ndarray) -> np.ndarray:
    """The mean of the neighbours that lie together on a map. The plain mean could fall between two groups."""
    places = layout[found.indices]
    centre = np.median(places, axis=1, keepdims=True)
    medoid = np.take_along_axis(places, np.linalg.norm(places - centre, axis=2).argmin(axis=1)[:, None, None], axis=1)
    distances = np.linalg.norm(places - medoid, axis=2)
    near = distances <= np.median(distances, axis=1, keepdims=True)
    return ((places * near[..., None]).sum(axis=1) / near.sum(axis=1, keepdims=True)).astype(np.float32)
