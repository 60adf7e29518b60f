from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.graph.communities import MIN_SIZE, absorb_strays, by_size, leiden
from ..core.graph.spectral import spectral_clusters
from ..core.graph.walk import Walk
from ..core.parallel import repeatable
from ..core.seeds import Seed


@repeatable
def cluster(
    data: store.Data,
    *,
    resolution: float = 1.0,
    method: Literal["leiden", "spectral"] = "leiden",
    n_clusters: int | None = None,
    min_size: int = MIN_SIZE,
    neighbors_key: str = "integrated",
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Cluster the joint graph. Clusters are numbered from the largest.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    resolution
        For Leiden: higher values give more clusters.
    method
        Leiden, or the spectral clustering of the integrated diffusion paper.
    n_clusters
        For spectral clustering. By default it is read from the widest gap among the 30 largest eigenvalues.
    min_size
        Smaller clusters are merged into the one that they are most connected to.
    neighbors_key
        The graph: ours, or any in scanpy's format.
    key_added
        The column of `obs` to write, by default `"<neighbors_key>_cluster"`.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obs["integrated_cluster"]`, and under the same key in `uns` the parameters and the number of `merged_cells`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.cluster(mdata, method="spectral", n_clusters=5, key_added="lineages")
    >>> mdata.obs["lineages"].nunique()
    5
    """
    data = data.copy() if copy else data
    checks.one_of("method", method, ("leiden", "spectral"))
    checks.positive("resolution", resolution)
    checks.whole("min_size", min_size)
    checks.whole("n_clusters", n_clusters, 1, min(len(data.obs_names) // 2, 200))
    if method == "leiden" and n_clusters is not None:
        raise ValueError("Leiden takes a `resolution`. To ask for `n_clusters`, set method='spectral'.")
    key = store.Keys.claim(data, key_added, f"{neighbors_key}_cluster", "tl.cluster").uns
    provenance = store.Provenance(data)
    graph = provenance.graph(neighbors_key)[0]
    generator = provenance.generator(rng)

    if method == "leiden":
        found = leiden(graph, resolution, generator)
    else:
        found = spectral_clusters(Walk.on(graph), n_clusters, generator)
    merged = absorb_strays(graph, found, min_size)
    codes = by_size(merged)

    params = {"method": method, "resolution": resolution, "n_clusters": n_clusters, "neighbors_key": neighbors_key}
    store.write_obs(data, key, pd.Categorical.from_codes(codes, [str(code) for code in range(codes.max() + 1)]))
    data.uns[key] = provenance.record("tl.cluster", params, obs=[key], merged_cells=np.count_nonzero(merged != found))
    return data if copy else None
