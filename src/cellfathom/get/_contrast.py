from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import store
from ..core import checks
from ..core.markers.ranking import RANKINGS, RankBy, ranking
from ..store.results.contrasts import check_within, contrasted, ranked_by, read_contrast, statistics_columns
from ..store.results.links import genes_of_peaks


def contrast(
    data: store.Data,
    group: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    mod: str | None = None,
    n_features: int | None = None,
    rank_by: RankBy | None = None,
    key: str = "contrast",
    links_key: str = "links",
) -> pd.DataFrame:
    """The result of `tl.contrast` as one long table, by modality and group, with the best markers first.

    Parameters
    ----------
    data
        An AnnData or a MuData, after `tl.contrast`.
    group
        One or several groups. By default all.
    within
        One label of the `within` column of `tl.contrast`, such as a cell type. By default all.
    mod
        One modality. By default all.
    n_features
        Keep this many features of each group and modality. By default all.
    rank_by
        `"specificity"` or `"t"`. By default as in `tl.contrast`.
    key
        The `key_added` of `tl.contrast`.
    links_key
        The `key_added` of `tl.links`, if that was run.

    Returns
    -------
    The columns `mod`, `group`, `feature`, `t`, `log10_p`, `log10_q`, `auc`, `log2_fold_change`, `pct_in` and
    `pct_out` (the percentages of the group's and the reference's cells that have the feature) and `specificity`, which
    is 0 for a feature that is no marker. If there are peaks and genes' positions are known, a last column `gene` gives
    each peak's linked gene, or else the nearest. A contrast with `within` has a column of that name before `group`.

    Examples
    --------
    >>> cf.get.contrast(cf.datasets.processed(), "0", n_features=2)["mod"].tolist()
    ['rna', 'rna', 'atac', 'atac']
    """
    checks.whole("n_features", n_features)
    checks.one_of("rank_by", rank_by, [*RANKINGS, None])
    wanted = None if group is None else [str(name) for name in np.ravel(group)]
    mods = contrasted(data, key, mod)
    check_within(data, key, mod, within)
    found = [read_contrast(data, modality, key, within) for modality in mods]
    known = pd.Index(np.concatenate([entry["groups"] for entry, _ in found])).unique()
    if unknown := [name for name in wanted or () if name not in known]:
        raise KeyError(f"{key!r} has no group {unknown[0]!r}. It has {list(known)}.")

    subsets = list(dict.fromkeys(label for entry, _ in found for label in entry.get("within", ())))
    if links_key != "links":
        store.stored(data, links_key, "tl.links")

    tables = []
    for modality, (entry, statistics) in zip(mods, found, strict=True):
        columns = np.flatnonzero(pd.Index(entry["groups"]).isin(known if wanted is None else wanted))
        order = rank_by or ranked_by(entry["params"])
        best = [ranking(statistics.of(column), order, n_features) for column in columns.tolist()]
        rows, columns = np.concatenate([columns[:0], *best]), np.repeat(columns, [len(own) for own in best])
        table: dict[str, Any] = {
            "mod": pd.Categorical([modality.name], [m.name for m in mods]).repeat(len(rows)),
            **({"within": pd.Categorical(entry["within"], subsets)[columns]} if subsets else {}),
            "group": pd.Categorical(entry["groups"], known)[columns],
            "feature": modality.adata.var_names[rows],
        }
        table |= statistics_columns(statistics.at(rows, columns))
        if modality.kind == "atac" and (genes := genes_of_peaks(data, modality, links_key, rows)) is not None:
            table["gene"] = genes
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)
