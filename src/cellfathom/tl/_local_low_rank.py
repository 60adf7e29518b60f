from __future__ import annotations

import numpy as np

from .. import store
from ..core.integrate.views import View
from ..core.linalg import TINY
from ..core.local.factors import posteriors
from ..core.local.neighbourhoods import Neighbourhoods
from ..core.parallel import repeatable
from ..core.seeds import Seed, draw_seed
from ..store.points import representations, view

_ROUNDS = 4  # each brings the noise level closer, which matters here because no residual is kept


@repeatable
def local_low_rank(
    data: store.Data,
    *,
    use_rep: store.PerModality[str] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Denoise each modality's axes by a mixture of local factor models, in overlapping neighbourhoods.

    A neighbourhood's rank is the number of its directions that stand above its own noise level. A noisy cell moves far
    towards its neighbourhoods' means, and a precise one little. `tl.integrate` fits the same model to all modalities
    at once; call this to look at it in each alone. Fewer than six axes are left as they are.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `pp.reduce`.
    use_rep
        The embedding to denoise, or a mapping from modality to one. By default `"X_reduced"`.
    key_added
        Write to `obsm[key_added]` instead, and start the columns' names with `"<key_added>_"`.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    In each modality, `obsm["X_low_rank"]`, the posterior means; `obs["low_rank_uncertainty"]`, their standard
    deviations; and `obs["low_rank_rank"]`, the mean rank of each cell's neighbourhoods.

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
        points, ranks, variances = _denoised(view(provenance, mod, rep), np.random.default_rng(seed))
        columns = {keys.part("rank"): ranks[mod.rows], keys.part("uncertainty"): np.sqrt(variances[mod.rows])}
        results.append((mod.adata, provenance, points[mod.rows], columns, rep))
    for adata, provenance, points, columns, rep in results:
        adata.obsm[keys.obsm] = points
        for name, values in columns.items():
            adata.obs[name] = values
        adata.uns[keys.uns] = provenance.record("tl.local_low_rank", {"use_rep": rep}, obs=columns, obsm=[keys.obsm])
    return data if copy else None


def _denoised(cells: View, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's posterior mean, rank and posterior variance. They are zero for an unmeasured cell."""
    measured = cells.measured
    centre = cells.points[measured].mean(axis=0)
    centred = cells.points[measured] - centre
    spread = np.sqrt(centred.var(axis=0).sum()) + np.float32(TINY)
    neighbourhoods = Neighbourhoods.around(cells.normalised().points[measured], rng)
    trust = np.ones((len(centred), 1), dtype=np.float32)
    fit = None
    for _ in range(_ROUNDS):
        (fit,) = posteriors([centred / spread], trust, np.ones(1), neighbourhoods, fit and [fit])
    assert fit is not None
    points = np.zeros_like(cells.points)
    ranks = np.zeros(len(points), dtype=np.float32)
    variances = np.zeros(len(points), dtype=np.float32)
    points[measured] = centre + spread * fit.points
    ranks[measured] = fit.rank
    variances[measured] = spread**2 * fit.variance
    return points, ranks, variances
