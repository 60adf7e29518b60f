from __future__ import annotations

import numpy as np

from .. import store
from ..core.integrate import low_rank
from ..core.parallel import repeatable
from ..core.seeds import Seed, draw_seed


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
    keys, seed = (
        store.Keys.claim(data, key_added, "low_rank", "tl.local_low_rank"),
        draw_seed(np.random.default_rng(rng)),
    )
    results = []
    for mod, view, rep in store.views(data, use_rep).values():
        points, ranks = np.zeros_like(view.points), np.zeros(len(view.points), dtype=np.float32)
        fit = low_rank.local_low_rank(view.points[view.measured], np.random.default_rng(seed))
        points[view.measured], ranks[view.measured] = fit
        results.append((mod.adata, points[mod.rows], ranks[mod.rows], rep))
    for adata, points, ranks, rep in results:
        adata.obsm[keys.obsm], adata.obs[keys.part("rank")] = points, ranks
        adata.uns[keys.uns] = store.record(adata, "tl.local_low_rank", {"use_rep": rep})
    return data if copy else None
