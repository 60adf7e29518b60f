from __future__ import annotations

import numpy as np
import pandas as pd

from .. import store
from ..core.qc.mixing import make_up, mixing

ALL_CELLS = "all cells"


def batches(
    data: store.Data,
    groupby: str = "integrated_cluster",
    *,
    batch_key: store.BatchKey = None,
    neighbors_key: str | None = None,
) -> pd.DataFrame:
    """Each group's make-up by batch, and how well the batches are mixed in it.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.integrate`.
    groupby
        The column of `obs` that holds the groups.
    batch_key
        One or several columns of `obs`, such as samples or wells. By default the batches that the analysis was given.
    neighbors_key
        The graph in which mixing is measured. By default the one that the groups were made from.

    Returns
    -------
    A row for each group, and a last one for all cells. `n_cells` is followed by `mixing`: the share of graph
    neighbours that are from another batch, over the share that the group's make-up would give by chance. It is 1 for
    full mixing, 0 for none, and NaN in a group of one batch. Then comes a column with each batch's share of the cells.

    Examples
    --------
    >>> mdata = cf.datasets.simulate(600, n_batches=2)
    >>> cf.run(mdata, batch_key="batch")
    >>> cf.get.batches(mdata).columns.tolist()
    ['n_cells', 'mixing', 'b0', 'b1']
    """
    analysis = store.Defaults.behind_column(data, groupby)
    groups = store.labels(data, groupby)
    samples = store.batches.labels(data, analysis.sample_key() if batch_key is None else batch_key)
    if samples is None:
        raise ValueError("The analysis was given no batches. Name their column of obs with `batch_key`.")
    graph = store.Provenance(data).graph(neighbors_key or analysis.required_integration().key)[0]

    tables = []
    for names, codes in ((groups.categories, groups.codes), ([ALL_CELLS], np.zeros(len(groups), dtype=int))):
        counts = make_up(codes, samples.codes, len(names), len(samples.categories))
        sizes = counts.sum(axis=1)
        summary = pd.DataFrame({"n_cells": sizes, "mixing": mixing(graph, codes, samples.codes, counts)}, names)
        tables.append(pd.concat([summary, pd.DataFrame(counts / sizes[:, None], names, samples.categories)], axis=1))
    return pd.concat(tables).rename_axis(groupby)
