"""The graph that an embedding is made from."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .. import store
from ..core import checks
from ..core.graph.neighbors import nearest_by_metric
from ..core.graph.spectral import diffusion_coordinates
from ..core.graph.walk import Walk, connectivities

_NEIGHBOURS = 15


def graph_and_points(
    provenance: store.Provenance, use_rep: str | None, neighbors_key: str | None, rng: np.random.Generator
) -> tuple[sparse.csr_array, np.ndarray]:
    """A new graph on `use_rep`, or a stored one, by default the integrated graph. With it, points that it follows."""
    if use_rep is not None and neighbors_key is not None:
        raise ValueError("Give either `use_rep` or `neighbors_key`, not both.")
    checks.enough_cells(len(provenance.data.obs_names), "The data")
    if use_rep is not None:
        rep = provenance.embedding(use_rep)
        return connectivities(nearest_by_metric(rep, _NEIGHBOURS, "euclidean", rng).to_csr()), rep
    graph, points = provenance.graph(neighbors_key or "integrated")
    return graph, diffusion_coordinates(Walk.on(graph), rng) if points is None else points
