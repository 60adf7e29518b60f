from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import store
from ..core import checks
from ..core.humap import frame, landmarks
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..store.results.hierarchy import write_hierarchy
from ._graphs import graph_and_points


@repeatable
def humap(
    data: store.Data,
    *,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    fractions: Sequence[float] | None = None,
    beta: float = 0.0,
    n_components: int = 2,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Build a hierarchy of landmarks, and lay out all its levels in one coordinate frame.

    Level 0 holds every cell, and each level above it a part of the one below. Every connected component and every
    well-separated type, however rare, reaches the top.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    use_rep
        Map this entry of `obsm` (or `"X"`) instead of the integrated graph.
    neighbors_key
        Map this graph instead: ours, or any in scanpy's format.
    fractions
        The share of each level that the next one keeps. By default a fifth, until at most 1,000 landmarks are left.
    beta
        The local contribution, from 0 to 1: a point joins the neighbourhood of every landmark among this share of its
        nearest neighbours, besides those that its walks reach.
    n_components
        The map's dimensions: 1, 2 or 3.
    key_added
        Write to `obsm[key_added]`, `obsm["<key_added>_1"]`, `obs["<key_added>_level"]` and so on.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_humap"]`, `obsm["X_humap_<level>"]` (NaN outside the level), `obs["humap_level"]` (each cell's highest
    level) and `uns["humap"]`. Read the hierarchy with `get.landmarks` and `get.parents`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.humap(mdata, fractions=(0.2, 0.2))
    >>> mdata.uns["humap"]["sizes"].tolist()
    [1000, 200, 40]
    """
    data = data.copy() if copy else data
    checks.one_of("n_components", n_components, (1, 2, 3))
    fractions = landmarks.default_fractions(len(data.obs_names)) if fractions is None else np.ravel(fractions).tolist()
    if not all(0 < fraction < 1 for fraction in fractions):
        raise ValueError(f"Each of `fractions` must lie between 0 and 1, not {fractions}.")
    if not 0 <= beta <= 1:
        raise ValueError(f"`beta` must lie from 0 to 1, not {beta}.")
    keys, provenance = store.Keys.claim(data, key_added, "humap", "tl.humap"), store.Provenance(data)
    generator = provenance.generator(rng)
    graph, points = graph_and_points(provenance, use_rep, neighbors_key, generator)

    levels = landmarks.build(graph, fractions, beta, generator)
    layouts = frame.lay_out(levels, points, n_components, generator)

    source = {"use_rep": use_rep} if use_rep else {"neighbors_key": neighbors_key or "integrated"}
    write_hierarchy(provenance, keys, levels, layouts, {"fractions": np.array(fractions), "beta": beta, **source})
    return data if copy else None
