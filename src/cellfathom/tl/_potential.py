from __future__ import annotations

from .. import store
from ..core import checks
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..core.trajectory.potential import potential_embedding
from ._graphs import graph_and_points


@repeatable
def potential(
    data: store.Data,
    *,
    n_components: int = 2,
    t: int | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Embed the integrated walk as PHATE does, which shows trajectories and their branches.

    It is meant for connected, continuous data. For separate cell types use `tl.humap`.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    n_components
        The embedding's dimensions.
    t
        The diffusion time. By default, the knee of the spectral entropy, doubled until the walk spans the data.
    use_rep
        Walk on the neighbours in this entry of `obsm` instead.
    neighbors_key
        Walk on this graph instead: ours, or any in scanpy's format.
    key_added
        Write to `obsm[key_added]` and `uns[key_added]` instead.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obsm["X_potential"]`, and the time in `uns["potential"]["params"]["t"]`.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.potential(mdata)
    >>> mdata.obsm["X_potential"].shape[1]
    2
    """
    data = data.copy() if copy else data
    checks.whole("n_components", n_components, 1, 100)
    checks.whole("t", t)
    keys, provenance = store.Keys.claim(data, key_added, "potential", "tl.potential"), store.Provenance(data)
    generator = provenance.generator(rng)
    graph, points = graph_and_points(provenance, use_rep, neighbors_key, generator)
    data.obsm[keys.obsm], t = potential_embedding(graph, points, n_components, t, generator)
    params = {"t": t, "use_rep": use_rep, "neighbors_key": neighbors_key}
    data.uns[keys.uns] = provenance.record("tl.potential", params, obsm=[keys.obsm])
    return data if copy else None
