from __future__ import annotations

from functools import partial

import numpy as np

from .. import store
from ..core import checks
from ..core.parallel import repeatable
from ..core.reduce import reduction
from ..core.reduce.batches import harmonise
from ..core.seeds import Seed, draw_seed
from ..store.results.reduction import pack


@repeatable
def reduce(
    data: store.Data,
    *,
    layer: store.PerModality[str] = None,
    batch_key: str | None = None,
    n_components: store.PerModality[int] = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Reduce each modality to a few dozen axes, with the model that suits its values.

    Counts get a robust correspondence analysis; values that are already logged, scaled or reduced get PCA. Features
    and rank are chosen from the data, and axes that only follow sequencing depth are dropped. The matrix is read in
    blocks, and is never changed or made dense. Modalities of hashtags or guides label cells and do not describe them,
    so they are left out, here and in `tl.integrate`.

    Parameters
    ----------
    data
        An AnnData or a MuData, best with raw counts.
    layer
        The layer to read instead of X, or a mapping from modality to layer.
    batch_key
        A column of `obs` that names each cell's sample. Each modality's axes are then corrected with Harmony.
    n_components
        The number of global axes, or a mapping from modality to that. By default the data chooses.
    key_added
        Write to `obsm[key_added]` and `uns[key_added]` instead.
    rng
        A seed or a generator. None draws a fresh seed.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    In each modality, `obsm["X_reduced"]`, where a cell without counts is all zero, and `uns["reduced"]`: the `model`
    that projects further cells, each fitted axis's `signal_to_noise` and `depth_correlation`, and the `dropped_axes`.
    With `batch_key`, also `obsm["X_reduced_uncorrected"]`, which new cells are compared with.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.pp.reduce(mdata)
    >>> mdata["atac"].uns["reduced"]["model"]["transform"]
    'root'
    """
    data = data.copy() if copy else data
    mods, keys = store.modalities(data), store.Keys.of(data, key_added, "reduced")
    layers, ranks = store.per_modality(layer, mods, "layer"), store.per_modality(n_components, mods, "n_components")
    batches = None if batch_key is None else store.complete_labels(data, batch_key, "batch_key").codes
    seed = draw_seed(np.random.default_rng(rng))  # the same for each modality, so that their order does not matter

    mods, results = store.without_tags(data), []
    for mod in mods:
        store.Keys.claim(mod.adata, key_added, "reduced", "pp.reduce")
        checks.whole("n_components", ranks[mod.name])
        values = mod.values(layers[mod.name])
        checks.enough_cells(np.count_nonzero(values.found.n_detected), f"Modality {mod.name!r}")
        correct = None if batches is None else partial(harmonise, batches=batches[mod.rows], seed=seed)
        found = reduction.reduce(values, np.random.default_rng(seed), n_axes=ranks[mod.name], correct=correct)
        if not found.scores.any():
            raise ValueError(f"All cells are alike in modality {mod.name!r}, so it has no axes. Leave it out.")
        params = {"layer": layers[mod.name], "batch_key": batch_key, "kind": mod.kind, "values": values.found.scale}
        results.append(
            (found.scores, found.uncorrected, store.record(mod.adata, "pp.reduce", params, **pack(found, mod, values)))
        )

    for mod, (scores, uncorrected, entry) in zip(mods, results, strict=True):
        mod.adata.obsm[keys.obsm], mod.adata.uns[keys.uns] = scores, entry
        mod.adata.obsm.pop(f"{keys.obsm}_uncorrected", None)
        if uncorrected is not None:
            mod.adata.obsm[f"{keys.obsm}_uncorrected"] = uncorrected
    return data if copy else None
