from __future__ import annotations

import numpy as np

from .. import store
from ..core.integrate import low_rank
from ..core.parallel import repeatable
from ..core.seeds import Seed, draw_seed
from ..store.points import representations, view


@repeatable
def local_low_rank(
    data: store.Data,
    *,
    use_rep: store.PerModality[str] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Denoise each modality's axes by low-rank fits in overlapping patches of about 180 cells.

    A patch's rank is the number of its directions that stand above its own noise level. `tl.integrate` does this
    itself; call it to look at that step, or to use its result elsewhere. Fewer than six axes are left as they are.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `pp.reduce`.
    use_rep
        The embedding to denoise, or a mapping from modality to one. By default `"X_reduced"`.
    key_added
        Write to `obsm[key_added]` and `obs["<key_added>_rank"]` instead.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    In each modality, `obsm["X_low_rank"]`, and `obs["low_rank_rank"]`: the mean rank of each cell's patches.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.local_low_rank(mdata)
    >>> mdata["rna"].obsm["X_low_rank"].shape == mdata["rna"].obsm["X_reduced"].shape
    True
    """
    data = data.copy() if copy else data
    keys, shared = store.Keys.of(data, key_added, "low_rank"), store.Provenance(data)
    seed = draw_seed(shared.generator(rng))
    results = []
    for mod, rep in representations(data, use_rep):
        store.Keys.claim(mod.adata, key_added, "low_rank", "tl.local_low_rank")
        provenance = shared.of_modality(mod)
        own = view(provenance, mod, rep)
        points, ranks = np.zeros_like(own.points), np.zeros(len(own.points), dtype=np.float32)
        fit = low_rank.local_low_rank(own.points[own.measured], np.random.default_rng(seed))
        points[own.measured], ranks[own.measured] = fit
        results.append((mod.adata, provenance, points[mod.rows], ranks[mod.rows], rep))
    for adata, provenance, points, ranks, rep in results:
        adata.obsm[keys.obsm], adata.obs[keys.part("rank")] = points, ranks
        adata.uns[keys.uns] = provenance.record(
            "tl.local_low_rank", {"use_rep": rep}, obs=[keys.part("rank")], obsm=[keys.obsm]
        )
    return data if copy else None
