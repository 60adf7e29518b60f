"""Matching a query's modalities and features to a reference's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.chromatin.genome import Intervals, within
from .containers import Modality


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
        table = np.where(table < 0, _overlapping(Intervals.parse(names), Intervals.parse(known)), table)
    return table.astype(np.int32)


def _numbered(names: pd.Index) -> pd.MultiIndex:
    text = pd.Series(np.asarray(names, dtype=object))
    return pd.MultiIndex.from_arrays([text, text.groupby(text).cumcount()])


def _overlapping(new: Intervals, old: Intervals) -> np.ndarray:
    """For each new peak, the old one that it overlaps most, or -1."""
    ours, theirs = within(new, old, 0)
    shared = np.minimum(new.end[ours], old.end[theirs]) - np.maximum(new.start[ours], old.start[theirs])
    rising = np.argsort(shared, kind="stable")[np.count_nonzero(shared <= 0) :]
    table = np.full(len(new.chrom), -1)
    table[ours[rising]] = theirs[rising]
    return table
