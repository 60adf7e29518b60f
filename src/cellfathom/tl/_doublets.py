from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store
from ..core.parallel import repeatable
from ..core.seeds import Seed
from ..steps.doublets import reduced_modality, score_samples
from ..store.results.qc import DOUBLET
from ..store.results.reduction import projected_scores, unpack


@repeatable
def score_doublets(
    data: store.Data,
    *,
    batch_key: store.BatchKey = None,
    key_added: str | None = None,
    rng: Seed = 0,
    copy: bool = False,
) -> store.Data | None:
    """Score how much each cell looks like two, from all modalities. Nothing is removed.

    As in Scrublet and Solo, the cells are compared with sums of random pairs of them. Here the sums are made on the
    axes of `pp.reduce`, and a cell's depth counts as further evidence. The score is roughly the chance of being a
    doublet, and 0.25 is a fair threshold. Doublets of like cells are seldom found.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `pp.reduce`.
    batch_key
        One or several columns of `obs` that name each cell's sample. Each is scored by itself, on axes without batch
        correction. By default those that `pp.reduce` or `pp.qc` was given.
    key_added
        Write to `obs[key_added]` and `uns[key_added]` instead.
    rng
        A seed or a generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    `obs["qc_doublet_score"]`, which is NaN in samples of fewer than 100 cells.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500)
    >>> cf.pp.reduce(mdata)
    >>> cf.tl.score_doublets(mdata)
    >>> bool(mdata.obs["qc_doublet_score"].median() < 0.1)
    True
    """
    data = data.copy() if copy else data
    mods = store.without_tags(data)
    key = store.Keys.claim(data, key_added, DOUBLET, "tl.score_doublets").uns
    provenance = store.Provenance(data)
    generator = provenance.generator(rng)
    defaults = store.Defaults(data)

    batch_key = store.batches.columns(batch_key) or defaults.sample_key()
    samples = store.batches.codes(data, batch_key)
    if samples is None:
        samples = np.zeros(len(data.obs_names), dtype=int)
    provenance.batches(batch_key)

    modalities = []
    for mod in mods:
        reduction = defaults.required_reduction(mod)
        if "left_out" not in reduction:
            provenance.result(reduction, any_cells=True)
            axes = projected_scores(reduction)
            model, names = unpack(reduction)
            table = _positions(mod.adata.var_names, names)
            modalities.append(reduced_modality(mod, axes, reduction.read_again(mod), model, table, generator))
    scores = score_samples(modalities, samples, generator)

    store.write_obs(data, key, scores)
    data.uns[key] = provenance.record(
        "tl.score_doublets", {"batch_key": store.batches.as_parameter(batch_key)}, obs=[key]
    )
    return data if copy else None


def _positions(features: pd.Index, fitted: pd.Index) -> np.ndarray:
    """Each feature's position among the fitted ones, or -1. Features that share a name count as the first of them."""
    positions = pd.Series(np.arange(len(fitted)), fitted)[~fitted.duplicated()]
    return positions.reindex(features, fill_value=-1).to_numpy(np.int32)
