from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from .. import store
from ..core.counts.summary import group_sums
from ..core.markers.units import Units


def pseudobulk(
    data: store.Data,
    groupby: str | None = None,
    *,
    sample_key: str,
    mod: str | None = None,
    mask_obs: str | ArrayLike | None = None,
    layer: str | None = None,
) -> AnnData:
    """Sum the counts of each sample, or of each group in each sample, for edgeR, DESeq2 and the like.

    Cells without a group, a sample or any counts are left out.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    groupby
        The column of `obs` that holds the groups, if there are any.
    sample_key
        The column of `obs` that names each cell's sample.
    mod
        The modality, if there are several.
    mask_obs
        Use only these cells.
    layer
        The layer that holds the counts, if X does not. By default the one that the analysis read.

    Returns
    -------
    A row for each sample and group that has cells. Its `obs` holds both, `n_cells`, and every other column that has
    one value in each sample, such as the condition.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(500, n_batches=2)
    >>> cf.get.pseudobulk(mdata, "lineage", sample_key="batch", mod="rna").shape
    (10, 2000)
    """
    modality = store.modality(data, mod)
    columns = {sample_key: store.labels(data, sample_key, "sample_key")[modality.rows]}
    if groupby is not None:
        columns[groupby] = store.labels(data, groupby)[modality.rows]
    layers = store.Defaults.behind_column(data, groupby).layers(layer, [modality], holding=store.COUNTS)
    values = modality.values(layers[modality.name])
    if not values.found.is_linear:
        raise ValueError(
            f"Pseudobulk sums counts, but modality {modality.name!r} holds {values.found.scale} values. "
            "Name the `layer` that holds its counts."
        )
    used = values.found.n_detected > 0
    if mask_obs is not None:
        used &= store.mask(data, mask_obs)[modality.rows]
    samples = Units(np.where(used, 0 if groupby is None else columns[groupby].codes, -1), columns[sample_key].codes)
    if not len(samples.sizes):
        raise ValueError(f"No cell is left to sum. Check `mask_obs`, and that {list(columns)} hold labels.")

    cells = samples.cells
    first = cells[np.unique(samples.codes[cells], return_index=True)[1]]
    obs = pd.DataFrame({name: labels[first].remove_unused_categories() for name, labels in columns.items()})
    barcodes = obs.astype(str).agg("_".join, axis=1)
    obs["n_cells"], sample = samples.sizes, samples.sample[samples.codes]
    for name in data.obs.columns.difference(obs.columns, sort=False):
        own = store.required_column(data, name, "data").iloc[modality.rows]
        if own.iloc[cells].groupby(sample[cells]).nunique(dropna=False).max() == 1:
            obs[name] = own.iloc[first].array
    sums, var = group_sums(values.matrix, samples.codes, len(first)), modality.adata.var
    return AnnData(
        sums.astype(np.int64) if values.found.scale == "counts" else sums,
        obs=obs.set_axis(barcodes.to_numpy(object)),
        var=var.to_memory() if hasattr(var, "to_memory") else var.copy(),
    )
