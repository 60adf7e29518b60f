from __future__ import annotations

import pandas as pd

from .. import store
from ..store.results.abundance import Abundance


def abundance(data: store.Data, *, key: str = "abundance") -> pd.DataFrame:
    """The result of `tl.abundance`, with a row for each group in each condition that was tested.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.abundance`.
    key
        The `key_added` of `tl.abundance`.

    Returns
    -------
    The columns `group`, `log2_fold_change` (of `condition` over `reference`, relative to the unchanged groups),
    `log10_p`, `log10_q`, `standard_error` (of the fold change), `pct_in` and `pct_out` (the group's mean percentage of
    a sample's cells in the condition and in the reference), `is_baseline` (whether it is one of the unchanged groups),
    `condition`, `reference` and `design`. A group with fewer than five cells is not tested, and has a p of 1.

    Examples
    --------
    >>> adata = cf.datasets.simulate_study()
    >>> cf.tl.abundance(adata, "cell_type", condition_key="condition", sample_key="donor")
    >>> cf.get.abundance(adata).columns[:4].tolist()
    ['group', 'log2_fold_change', 'log10_p', 'log10_q']
    """
    return Abundance.of(data, key).table
