from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.grid_maps import som as kohonen
from ..core.ordination.contiguity import GroupNeighbourhoods, analyse
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ._sheets import grid_for


@repeatable
def som(
    data: store.Data,
    *,
    use_rep: str = "X_integrated",
    shape: int | tuple[int, int] | None = None,
    sigma: float = 0.35,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Fit a batch self-organising map: a grid of metacells in which neighbouring nodes are alike.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    use_rep
        The entry of `obsm` (or `"X"`) to fit.
    shape
        The grid's rows and columns, or one number for both. By default 2.5 times the square root of the number of
        cells, and at most about 625 nodes, in the proportions of the data.
    sigma
        The final width of the neighbourhood, in nodes. Less gives tighter metacells, and more a smoother map.
    key_added
        Write to `obsm[key_added]`, `obs["<key_added>_node"]` and so on.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obs["som_node"]`, each cell's node, numbered along the rows; `obsm["X_som"]`, its place inside that node's square;
    `obsm["som_contiguity"]`, its place in the map's contiguity plane; and `uns["som"]`, with the `prototypes`, the
    `quantisation_error` and the `topographic_error`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.som(mdata, shape=(6, 8))
    >>> len(mdata.uns["som"]["prototypes"])
    48
    """
    data = data.copy() if copy else data
    checks.positive("sigma", sigma)
    keys, provenance = store.Keys.claim(data, key_added, "som", "tl.som"), store.Provenance(data)
    points = provenance.embedding(use_rep)
    grid, plane = grid_for(points, use_rep, shape, kohonen.default_nodes(len(points)))

    found = kohonen.fit(points, grid, plane, sigma, provenance.generator(rng))
    layout = kohonen.positions(points, found, grid)
    in_plane = analyse(points, GroupNeighbourhoods.of(found.owners, grid.adjacency())).scores(points, 2)
    used, codes = np.unique(found.owners, return_inverse=True)

    data.obsm[keys.obsm], data.obsm[keys.part("contiguity")] = layout, in_plane
    store.write_obs(data, keys.part("node"), pd.Categorical.from_codes(codes, list(map(str, used))), share=True)
    data.uns[keys.uns] = provenance.record(
        "tl.som",
        {"use_rep": use_rep, "shape": np.array(grid), "sigma": sigma},
        obs=[keys.part("node")],
        obsm=[keys.obsm, keys.part("contiguity")],
        prototypes=found.prototypes,
        quantisation_error=found.quantisation_error,
        topographic_error=found.topographic_error,
    )
    return data if copy else None
