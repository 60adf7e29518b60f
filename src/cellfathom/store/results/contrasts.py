"""Contrasts, to and from their slots. Labels are stored as values, never as keys, so any text can be one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.linalg import largest
from ...core.markers.contrast import Statistics
from ..annotations import column, labels
from ..containers import Data, Modality
from ..slots import record, stored

N_MARKERS = 100
"""The default length of the rankings kept in scanpy's format."""
MODES = ("rest", "closest")
"""The references that are not a group's name."""


def write_contrast(
    mod: Modality, key: str, found: Statistics, groups: Sequence[str], params: dict[str, Any], **contents: Any
) -> None:
    """Write one modality's statistics to `varm`, and its top markers, as scanpy ranks them, to `uns`."""
    for name, values in found._asdict().items():
        mod.adata.varm[f"{key}_{name}"] = values
    order = np.column_stack([largest(t, params.get("n_markers")) for t in found.t.T])

    def ranked(values: np.ndarray) -> np.recarray:
        return np.rec.fromarrays(list(values.T), dtype=[(group, values.dtype) for group in groups])

    def top(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, order, axis=0)

    mod.adata.uns[key] = record(
        mod.adata,
        "tl.contrast",
        {"use_raw": False, "corr_method": "benjamini-hochberg", **params},
        groups=np.array(groups, dtype=object),
        names=ranked(np.array(mod.adata.var_names, dtype=object)[order]),
        scores=ranked(top(found.t)),
        logfoldchanges=ranked(top(found.log2_fold_change)),
        pvals=ranked(10 ** top(found.log10_p).astype(np.float64)),
        pvals_adj=ranked(10 ** top(found.log10_q).astype(np.float64)),
        **contents,
    )


def is_marker(table: pd.DataFrame) -> pd.Series:
    """Which rows of `get.contrast` are higher in their group, by the mean and by rank, with p below 0.05."""
    return (table["t"] > 0) & (table["auc"] > 0.5) & (table["log10_p"] < np.log10(0.05))


def memberships(barcodes: pd.Index, grouping: pd.Categorical) -> pd.Series:
    """For each group in use, a hash of its barcodes. It survives reordering the cells and renaming the group."""
    sums = np.zeros(len(grouping.categories) + 1, dtype=np.int64)
    np.add.at(sums, grouping.codes, pd.util.hash_array(barcodes.to_numpy(object), categorize=False).view(np.int64))
    return pd.Series(sums[:-1], grouping.categories).iloc[np.unique(grouping.codes[grouping.codes >= 0])]


def fingerprint(data: Data, grouping: pd.Categorical) -> np.ndarray:
    """Numbers that change if, and only if, any cell changes its group."""
    return np.sort(memberships(data.obs_names, grouping))


def renamed(key: str, entry: dict[str, Any], barcodes: pd.Index, grouping: pd.Categorical) -> dict[str, str]:
    """What each of the entry's `labels` is called now, by its `memberships`, unless a cell has changed its group."""
    now, params = memberships(barcodes, grouping), entry["params"]
    if not np.array_equal(np.sort(now), np.sort(entry["memberships"])):
        raise ValueError(
            f"{key!r} is stale: obs[{params.get('copied_from', params['groupby'])!r}] or the barcodes have changed "
            f"since. Run cf.{entry['made_by']} again."
        )
    return dict(zip(entry["labels"], now.index[pd.Index(now).get_indexer(entry["memberships"])], strict=True))


def contrasted_groups(data: Data, params: dict[str, Any]) -> pd.Categorical:
    """The groups of a contrast as they are now. With `mask_obs` they are a copy of a column, which may have changed."""
    grouping = labels(data, params["groupby"])
    if "copied_from" not in params or column(data, params["copied_from"]) is None:
        return grouping
    source = labels(data, params["copied_from"])
    return pd.Categorical.from_codes(np.where(grouping.codes >= 0, source.codes, -1), source.categories)


def read_contrast(data: Data, mod: Modality, key: str) -> tuple[dict[str, Any], Statistics]:
    """One modality's entry, with the groups under their present names, and its statistics, unless they are stale."""
    entry = stored(mod.adata, key, "tl.contrast")
    params = entry["params"]
    if column(data, params["groupby"]) is not None:
        names = renamed(key, entry, mod.adata.obs_names, contrasted_groups(data, params)[mod.rows])
        reference = params["reference"] if params["reference"] in MODES else names[params["reference"]]
        groups = np.array([names[group] for group in entry["groups"]], dtype=object)
        entry = {**entry, "groups": groups, "params": {**params, "reference": reference}}
    return entry, Statistics(*(np.asarray(mod.adata.varm[f"{key}_{name}"]) for name in Statistics._fields))
