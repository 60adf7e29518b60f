"""Matching a query's modalities and features to a reference's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .containers import Modality
from .kinds import PEAK_NAME


def match_modalities(query: Sequence[Modality], reference: Sequence[Modality]) -> list[tuple[Modality, Modality]]:
    """Pairs of a query's and a reference's modality: by name, or else by the assay if that leaves no doubt."""
    pairs = []
    for mod in query:
        alike = [other for other in reference if other.name == mod.name]
        alike = alike or [other for other in reference if other.kind == mod.kind]
        if len(alike) == 1:
            pairs.append((mod, alike[0]))
    if not pairs:
        raise ValueError(
            f"The query's modalities {[mod.name for mod in query]} match none of the reference's "
            f"{[mod.name for mod in reference]}. Give them the same names."
        )
    return pairs


def match_features(query: Modality, known: pd.Index) -> np.ndarray:
    """For each of the query's features, its position in `known`, or -1. Peaks match by overlap, all else by name.

    Repeats of a name are matched in their order.
    """
    names = query.adata.var_names
    table = _numbered(known).get_indexer(_numbered(names))
    if query.kind == "atac" and (table < 0).any():
        table = np.where(table < 0, _overlapping(_peaks(names), _peaks(known), len(names)), table)
    return table.astype(np.int32)


def _numbered(names: pd.Index) -> pd.MultiIndex:
    text = pd.Series(np.asarray(names, dtype=object))
    return pd.MultiIndex.from_arrays([text, text.groupby(text).cumcount()])


def _peaks(names: pd.Index) -> pd.DataFrame:
    parts = pd.Series(np.asarray(names, dtype=object)).str.extract(PEAK_NAME).dropna()
    return pd.DataFrame(
        {
            "chrom": parts[0].str.lower().str.removeprefix("chr"),
            "start": parts[1].astype(int),
            "end": parts[2].astype(int),
        }
    )


def _overlapping(new: pd.DataFrame, old: pd.DataFrame, n_new: int) -> np.ndarray:
    """For each new peak, the old one that it overlaps most, of those nearest its middle."""
    table = np.full(n_new, -1)
    for chrom, theirs in old.sort_values("start").groupby("chrom"):
        ours = new[new["chrom"] == chrom]
        starts, ends = ours[["start"]].to_numpy(), ours[["end"]].to_numpy()
        near = np.clip(np.searchsorted(theirs["start"], (starts + ends) // 2) + np.arange(-2, 2), 0, len(theirs) - 1)
        shared = np.minimum(ends, theirs["end"].to_numpy()[near]) - np.maximum(starts, theirs["start"].to_numpy()[near])
        best = near[np.arange(len(near)), shared.argmax(axis=1)]
        table[ours.index] = np.where(shared.max(axis=1, initial=0) > 0, theirs.index[best], -1)
    return table
