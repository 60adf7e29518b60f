"""Contrasts, to and from their slots. Labels are stored as values, never as keys, so any text can be one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.explanation.contrast import Statistics
from ..core.linalg import largest
from .annotations import column, labels
from .containers import Data, Modality
from .results import record, stored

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


def memberships(barcodes: pd.Index, grouping: pd.Categorical) -> pd.Series:
    """For each group in use, a hash of its barcodes. It survives reordering the cells and renaming the group."""
    sums = np.zeros(len(grouping.categories) + 1, dtype=np.int64)
    np.add.at(sums, grouping.codes, pd.util.hash_array(barcodes.to_numpy(object), categorize=False).view(np.int64))
    return pd.Series(sums[:-1], grouping.categories).iloc[np.unique(grouping.codes[grouping.codes >= 0])]


def fingerprint(data: Data, grouping: pd.Categorical) -> np.ndarray:
    """Numbers that change if, and only if, any cell changes its group."""
    return np.sort(memberships(data.obs_names, grouping))


def read_contrast(data: Data, mod: Modality, key: str) -> tuple[dict[str, Any], Statistics]:
    """One modality's entry, with the groups under their present names, and its statistics, unless they are stale."""
    entry = stored(mod.adata, key, "tl.contrast")
    params = entry["params"]
    if column(data, params["groupby"]) is not None:
        now = memberships(mod.adata.obs_names, labels(data, params["groupby"])[mod.rows])
        if not np.array_equal(np.sort(now), np.sort(entry["memberships"])):
            raise ValueError(
                f"{key!r} is stale: obs[{params['groupby']!r}] or the barcodes have changed since. "
                "Run cf.tl.contrast again."
            )
        names = dict(zip(entry["labels"], now.index[pd.Index(now).get_indexer(entry["memberships"])], strict=True))
        reference = params["reference"] if params["reference"] in MODES else names[params["reference"]]
        groups = np.array([names[group] for group in entry["groups"]], dtype=object)
        entry = {**entry, "groups": groups, "params": {**params, "reference": reference}}
    return entry, Statistics(*(np.asarray(mod.adata.varm[f"{key}_{name}"]) for name in Statistics._fields))
