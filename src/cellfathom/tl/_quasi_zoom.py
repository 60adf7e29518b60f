from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import store
from ..core import checks
from ..core.cluster.choosing import sub_clusters
from ..core.graph.neighbors import nearest
from ..core.graph.walk import connectivities
from ..core.integrate.views import N_NEIGHBOURS
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..steps.evidence import behind_embedding
from ..store.results.clusters import numbered, overview_homes
from ..store.results.sheets import write_sheet, zoomed_cells
from ._sheets import Schedule, fit_sheet


@repeatable
def quasi_zoom(
    data: store.Data,
    mask_obs: Any = None,
    *,
    basis: str = "elastic",
    region: Sequence[tuple[float, float]] | None = None,
    groupby: str = "integrated_cluster",
    use_rep: str | None = None,
    shape: int | tuple[int, int] | None = None,
    schedule: Schedule = None,
    resolution: float | None = None,
    merge: bool = True,
    key_added: str = "zoom",
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Fit a new sheet to a part of a map where cells are crowded: by default, its densest region.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    mask_obs
        The cells to zoom into, as in `tl.drill_down`: a boolean mask or the name of one, or groups of `groupby`.
    basis
        The map to zoom from: an elastic map, an earlier zoom or drill-down, or any embedding, such as `"tsne"`.
    region
        Choose the cells by their place on `basis` instead: two opposite corners of a box, or the corners of a polygon.
    groupby
        The column of `obs` whose groups `mask_obs` names.
    use_rep
        The entry of `obsm` to fit. By default the one that `basis` was fitted to if it is a sheet, or else
        the joint space of its analysis.
    shape, schedule, rng, copy
        As in `tl.elastic_map`.
    resolution, merge
        How sub-clusters are found, as in `tl.drill_down`.
    key_added
        The name of the result, which a deeper zoom takes as its `basis`.

    Returns
    -------
    `obsm[key_added]`, `obs["<key_added>_cluster"]` and `obs["<key_added>_residual"]`, all missing outside the
    selection, and `uns[key_added]`, as for an elastic map, with the `parent` among its parameters.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.elastic_map(mdata)
    >>> cf.tl.quasi_zoom(mdata, "L0", groupby="lineage")
    >>> cf.tl.quasi_zoom(mdata, basis="zoom", key_added="closer")
    >>> mdata.uns["closer"]["params"]["parent"]
    'zoom'
    """
    data = data.copy() if copy else data
    if resolution is not None:
        checks.positive("resolution", resolution)
    keys, provenance = store.Keys.claim(data, key_added, "", "tl.quasi_zoom"), store.Provenance(data)
    generator = provenance.generator(rng)
    groupby = store.Defaults.behind_embedding(data, basis).groupby(groupby)
    rows, inherited = zoomed_cells(data, basis, keys, mask_obs, groupby, region)
    analysis = store.Defaults.behind_embedding(data, basis)
    integration = analysis.integration()
    use_rep = use_rep or inherited or (integration.params["use_rep"] if integration else "X_integrated")
    points = provenance.embedding(use_rep, partial=True)[rows]
    provenance.column(None if mask_obs is None else groupby, "context")
    if lacking := np.count_nonzero(np.isnan(points[:, 0])):
        raise ValueError(f"{lacking:,} of the selected cells are missing in {use_rep!r}. Set another `use_rep`.")

    placed, params, contents = fit_sheet(points, use_rep, shape, schedule, generator)
    graph = connectivities(nearest(points, N_NEIGHBOURS).to_csr())
    selected = np.isin(np.arange(len(data.obs_names)), rows)
    modalities = behind_embedding(provenance, use_rep, rows) if merge else []
    homes = overview_homes(analysis, groupby, selected)
    codes = np.full(len(selected), -1)
    codes[rows] = sub_clusters(modalities, graph, points, generator, resolution=resolution, merge=merge, homes=homes)
    groups = numbered(codes)

    write_sheet(data, keys, placed, rows)
    store.write_obs(data, keys.part("cluster"), groups)
    params |= {"parent": basis, "resolution": resolution, "merge": merge}
    data.uns[keys.uns] = provenance.record(
        "tl.quasi_zoom",
        params,
        obs=[keys.part("cluster"), keys.part("residual")],
        obsm=[keys.obsm],
        n_clusters=len(groups.categories),
        **contents,
    )
    return data if copy else None
