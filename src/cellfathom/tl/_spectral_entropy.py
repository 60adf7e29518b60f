from __future__ import annotations

import numpy as np

from .. import store
from ..core import checks
from ..core.integrate import entropy
from ..core.integrate.views import walk_on
from ..core.parallel import repeatable
from ..core.seeds import Seed, draw_seed


@repeatable
def spectral_entropy(
    data: store.Data,
    *,
    use_rep: store.PerModality[str] = None,
    t_max: int = entropy.LONGEST_TIME,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Trace the spectral entropy of each modality's walk as it is powered, and find its knee.

    Noise diffuses away in the first steps, and the entropy falls fast. After the knee only structure is left. A late
    knee is no sign of quality: pure noise has the latest. The cost is linear in the cells.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `pp.reduce`.
    use_rep
        The embedding to walk on, or a mapping from modality to one. By default `"X_reduced"`.
    t_max
        The longest time. The knee moves with it.
    key_added
        Write to `uns[key_added]` instead.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `uns["spectral_entropy"]`: `entropy[mod]` holds the curve for t = 1 to `t_max`, and `knee[mod]` the knee's index in
    it, which the paper uses as the number of steps.

    Examples
    --------
    >>> mdata = cf.datasets.processed()
    >>> cf.tl.spectral_entropy(mdata)
    >>> mdata.uns["spectral_entropy"]["entropy"]["rna"].shape
    (100,)
    """
    data = data.copy() if copy else data
    checks.whole("t_max", t_max, 3, 1_000)
    key = store.Keys.claim(data, key_added, "spectral_entropy", "tl.spectral_entropy").uns
    provenance = store.Provenance(data)
    seed = draw_seed(provenance.generator(rng))
    curves = {
        name: entropy.spectral_entropy(
            walk_on(view.normalised().points[view.measured]), np.random.default_rng(seed), t_max
        )
        for name, (_, view, _) in store.views(provenance, use_rep).items()
    }
    knees = {name: entropy.knee(curve) for name, curve in curves.items()}
    data.uns[key] = provenance.record("tl.spectral_entropy", {"t_max": t_max}, entropy=curves, knee=knees)
    return data if copy else None
